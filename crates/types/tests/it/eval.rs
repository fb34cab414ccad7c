//! Evaluates just enough SQL to drive the crate as a binder would.
//!
//! ```text
//! query      = expression [" FROM " operand " x"]
//! expression = [operand] operator operand | operand
//! operand    = ('text' | NULL | x | name(expression, ..)) {"::" type}
//! ```

use tarn_types::Locale;
use tarn_types::*;

use crate::SESSION;

/// A type and its rows: one for a scalar, any number for a set.
#[derive(Clone)]
struct Column(Type, Vec<Value>);

/// The result's type and rows, or the error.
pub fn answer(query: &str) -> String {
    let rows = || {
        let (expression, from) = query.split_once(" FROM ").unwrap_or((query, "NULL"));
        let x = Parser { rest: from, x: None }.operand()?;
        let Column(ty, values) = Parser { rest: expression, x: Some(x) }.expression()?;
        let show = |value: &Value| match value {
            Value::Null => Ok(" NULL".into()),
            _ => Ok(format!(" <{}>", ty.to_text(value, &SESSION)?)),
        };
        Ok(format!("{}{}", ty.name(), values.iter().map(show).collect::<Result<String>>()?))
    };
    rows().unwrap_or_else(|error: Error| match error.code {
        // The SQL layer words these.
        SqlState::UNDEFINED_FUNCTION | SqlState::AMBIGUOUS_FUNCTION | SqlState::CANNOT_COERCE => {
            error.code.to_string()
        }
        code => format!("{code} {error}"),
    })
}

struct Parser<'a> {
    rest: &'a str,
    x: Option<Column>,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (taken, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
        self.rest = rest;
        taken
    }

    fn name(&mut self) -> &'a str {
        self.take(|c| c.is_alphanumeric() || c == '_' || c == '"').trim_matches('"')
    }

    fn operator(&mut self) -> &'a str {
        self.take(|c| "+-*/<>=~!@#%^&|".contains(c))
    }

    fn expression(&mut self) -> Result<Column> {
        let prefix = self.operator();
        let first = self.operand()?;
        match (prefix, self.operator()) {
            ("", "") => Ok(first),
            ("", infix) => call(operators(infix), resolve_operator, vec![first, self.operand()?]),
            _ => call(operators(prefix), resolve_operator, vec![first]),
        }
    }

    fn operand(&mut self) -> Result<Column> {
        let mut column = self.primary()?;
        while self.eat("::") {
            let ty = Type::from_name(self.name())?;
            let mut arguments = Vec::new();
            if self.eat("(") {
                arguments.extend(self.take(|c| c != ')').split(',').flat_map(str::parse::<i32>));
                self.eat(")");
            }
            let typmod = ty.typmod(&arguments)?;
            let values = cast(column, ty, Coercion::Explicit)?.into_iter();
            column = Column(
                ty,
                values.map(|v| ty.apply_typmod(v, typmod, true)).collect::<Result<_>>()?,
            );
        }
        Ok(column)
    }

    fn primary(&mut self) -> Result<Column> {
        if self.eat("'") {
            let (text, rest) = self.rest.split_once('\'').unwrap();
            self.rest = rest;
            return Ok(Column(Type::UNKNOWN, vec![text.into()]));
        }
        let name = self.name();
        if !self.eat("(") {
            let null = Column(Type::UNKNOWN, vec![Value::Null]);
            return Ok(if name == "x" { self.x.clone().unwrap() } else { null });
        }
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.expression()?);
            self.eat(",");
        }
        if name.ends_with("send") {
            let Column(ty, values) = &arguments[0];
            let mut bytes = Vec::new();
            ty.write(&values[0], Format::Binary, &SESSION, &mut bytes)?;
            return Ok(Column(Type::BYTEA, vec![bytes.into()]));
        }
        call(functions(name), resolve_function, arguments)
    }
}

fn cast(Column(from, values): Column, to: Type, context: Coercion) -> Result<Vec<Value>> {
    let cast = Cast::find(from, to, context).ok_or(err!(CANNOT_COERCE, "{from} to {to}"))?;
    values.into_iter().map(|value| cast.apply(value, &SESSION)).collect()
}

type Resolver = fn(&[Signature], &[Type]) -> Result<Resolved, Unresolved>;

fn call(overloads: &[Function], resolve: Resolver, arguments: Vec<Column>) -> Result<Column> {
    let signatures: Vec<_> = overloads.iter().map(|function| function.signature).collect();
    let given: Vec<_> = arguments.iter().map(|argument| argument.0).collect();
    let Resolved { index, arguments: types, returns } = match resolve(&signatures, &given) {
        Ok(resolved) => resolved,
        Err(Unresolved::NoMatch) => bail!(UNDEFINED_FUNCTION, "{given:?}"),
        Err(Unresolved::Untyped) => bail!(DATATYPE_MISMATCH, "{given:?}"),
        Err(Unresolved::Ambiguous) => bail!(AMBIGUOUS_FUNCTION, "{given:?}"),
    };
    let function = &overloads[index];
    let coerced = arguments.into_iter().zip(&types).map(|(a, &ty)| cast(a, ty, Coercion::Implicit));
    let columns = coerced.collect::<Result<Vec<_>>>()?;

    // The first argument gives the rows, and the others are the same for each.
    let row = |n: usize| columns.iter().map(|column| column[n % column.len()].clone()).collect();
    let rows: Vec<Vec<Value>> = (0..columns.first().map_or(1, Vec::len)).map(row).collect();
    let mut calls = (rows.iter())
        .filter(|args| !(function.strict && args.contains(&Value::Null)))
        .map(|args| Call { args, types: &types, env: &SESSION, locale: Locale::C });
    let values = match function.body {
        Body::Scalar(body) => vec![calls.next().map_or(Ok(Value::Null), |call| body(&call))?],
        Body::Compare(test) => {
            vec![calls.next().map(|call| test.holds(call.args[0].cmp(&call.args[1]))).into()]
        }
        Body::Set(body) => calls.next().map_or(Ok(vec![]), |call| body(&call)?.collect())?,
        Body::Aggregate(start) => {
            let mut accumulator = start();
            calls.try_for_each(|call| accumulator.add(&call))?;
            vec![accumulator.finish()?]
        }
    };
    Ok(Column(returns, values))
}
