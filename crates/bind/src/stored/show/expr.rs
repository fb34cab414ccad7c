//! Printing a bound expression as PostgreSQL does: with its casts spelled out.

use crate::expr::COLLATE;
use std::cmp::Ordering;

use tarn_catalog::Relation;
use tarn_plan::{Callee, Expr, Op, check_stack};
use tarn_types::{Error, Result, Type, Value, quote_identifier, quote_literal};

use super::Style;
use crate::env::BinderEnv;
use crate::expr::KEYWORD;

/// How tightly a piece of text holds together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Quantified,
    Or,
    And,
    Not,
    Operator,
    Sum,
    Product,
    Atom,
}

pub(crate) struct Printer<'a> {
    pub env: &'a dyn BinderEnv,
    pub table: &'a Relation,
    pub style: Style,
    /// Whether the slots are those of OLD and NEW.
    pub has_images: bool,
    pub subjects: Vec<&'a Expr>,
}

impl<'a> Printer<'a> {
    pub fn print(&mut self, expr: &'a Expr) -> Result<String> {
        self.operand(expr, Precedence::Quantified)
    }

    /// Prints an expression with parentheses if its precedence is below `least`.
    fn operand(&mut self, expr: &'a Expr, least: Precedence) -> Result<String> {
        let (text, precedence) = self.bare(expr)?;
        let least = if self.style == Style::Exact { Precedence::Atom } else { least };
        Ok(if precedence < least { format!("({text})") } else { text })
    }

    fn list(&mut self, exprs: &'a [Expr], separator: &str, least: Precedence) -> Result<String> {
        Ok(exprs
            .iter()
            .map(|expr| self.operand(expr, least))
            .collect::<Result<Vec<_>>>()?
            .join(separator))
    }

    fn bare(&mut self, expr: &'a Expr) -> Result<(String, Precedence)> {
        check_stack()?;
        self.env.check()?;
        let args = &expr.args[..];
        let atom = match (&expr.op, args) {
            (Op::Const(value), _) => self.constant(value, expr.ty, -1)?,
            (Op::Slot(_), _) if self.table.is_of_domain() => "VALUE".to_owned(),
            (Op::Slot(slot), _) if self.has_images => {
                let column = &self.table.columns[slot.0 % self.table.columns.len()];
                format!("{}.{}", self.image_of(*slot), quote_identifier(&column.name))
            }
            (Op::Row(_), [first, ..])
                if self.has_images
                    && expr.declared == Some(self.table.oid)
                    && let Some(slot) = first.as_slot() =>
            {
                format!("{}.*", self.image_of(slot))
            }
            (Op::Slot(slot), _) => quote_identifier(&self.table.columns[slot.0].name).into_owned(),
            (Op::Cast(..), [row @ Expr { op: Op::Row(_), .. }]) if expr.ty.is_composite() => {
                format!("{}::{}", self.print(row)?, self.type_text(expr.ty, -1)?)
            }
            (Op::Row(_), _) if expr.declared.is_none() => {
                format!("ROW({})", self.list(args, ", ", Precedence::Quantified)?)
            }
            (&Op::Field(index), [row]) if let Some(composite) = row.ty.as_composite() => format!(
                "({}).{}",
                self.print(row)?,
                quote_identifier(&composite.members[index].name)
            ),
            (Op::Cast(..), [arg]) if let Some(domain) = expr.declared => {
                self.cast(arg, self.env.catalog().type_name(domain)?.unwrap_or_default())?
            }
            (Op::Cast(..), [arg]) => self.cast(arg, self.type_text(expr.ty, -1)?)?,
            (&Op::Fit { ty, typmod, .. }, [arg]) => match (&arg.op, &arg.args[..]) {
                (Op::Const(value), _) if ty != Type::NUMERIC => self.constant(value, ty, typmod)?,
                (Op::Cast(..), [inner]) => self.cast(inner, ty.format(typmod))?,
                _ => self.cast(arg, ty.format(typmod))?,
            },
            (Op::Call(Callee::Session(function), _), [word])
                if std::ptr::eq(*function, &KEYWORD) =>
            {
                word.as_const().map_or(Ok(""), Value::as_str)?.to_owned()
            }
            (Op::Call(Callee::Session(function), _), [operand, name])
                if std::ptr::eq(*function, &COLLATE) =>
            {
                let name = name.as_const().map_or(Ok(""), Value::as_str)?;
                format!("({} COLLATE {name})", self.operand(operand, Precedence::Atom)?)
            }
            (Op::Call(callee, _), _) if is_operator(callee) => {
                return self.operation(&self.operator_name(callee)?, args);
            }
            (Op::Call(Callee::Builtin(function), _), [Expr { op: Op::Const(field), .. }, from])
                if function.name == "extract" =>
            {
                format!("EXTRACT({} FROM {})", field.as_str()?, self.print(from)?)
            }
            (Op::Call(Callee::Builtin(function), _), [integer, _])
                if function.name == "bit" && expr.typmod > 0 =>
            {
                self.cast(integer, expr.ty.format(expr.typmod))?
            }
            // Such a name stands for syntax, and is no function to PostgreSQL.
            (Op::Call(Callee::Builtin(function), _), _) if function.name.contains(' ') => {
                return Err(Error::unsupported("showing this expression"));
            }
            (Op::Call(Callee::Sql(function), _), _) => {
                format!(
                    "{}({})",
                    self.env.catalog().function_name(function)?,
                    self.list(args, ", ", Precedence::Quantified)?
                )
            }
            (Op::Call(callee, _), _) => format!(
                "{}({})",
                quote_identifier(callee.name()),
                self.list(args, ", ", Precedence::Quantified)?
            ),
            (Op::Compare(comparison), [left, _]) => {
                return self.operation(&self.comparison_name(comparison.symbol(), left.ty)?, args);
            }
            (Op::And, _) => {
                return Ok((self.list(args, " AND ", Precedence::And)?, Precedence::And));
            }
            (Op::Or, _) => return Ok((self.list(args, " OR ", Precedence::Or)?, Precedence::Or)),
            (Op::Not, [arg]) => {
                return match self.test(arg, true)? {
                    Some(test) => Ok(test),
                    None => Ok((
                        format!("NOT {}", self.operand(arg, Precedence::Not)?),
                        Precedence::Not,
                    )),
                };
            }
            (Op::Coalesce, _) => {
                format!("COALESCE({})", self.list(args, ", ", Precedence::Quantified)?)
            }
            (Op::Extreme(Ordering::Greater), _) => {
                format!("GREATEST({})", self.list(args, ", ", Precedence::Quantified)?)
            }
            (Op::Extreme(_), _) => {
                format!("LEAST({})", self.list(args, ", ", Precedence::Quantified)?)
            }
            (Op::Array { .. }, []) => format!("ARRAY[]::{}", self.type_text(expr.ty, -1)?),
            (Op::Array { .. }, _) => {
                format!("ARRAY[{}]", self.list(args, ", ", Precedence::Quantified)?)
            }
            (Op::Subscript, [array, subscripts @ ..]) if array.as_slot().is_some() => {
                format!(
                    "{}[{}]",
                    self.print(array)?,
                    self.list(subscripts, "][", Precedence::Quantified)?
                )
            }
            (Op::Case, [branches @ .., default]) => {
                let mut text = "\nCASE".to_owned();
                for branch in branches.chunks(2) {
                    text += &format!(
                        "\n    WHEN {} THEN {}",
                        self.print(&branch[0])?,
                        self.print(&branch[1])?
                    );
                }
                format!("{text}\n    ELSE {}\nEND", self.print(default)?)
            }
            (Op::With, [subject, body]) => {
                self.subjects.push(subject);
                return self.bare(body).inspect(|_| _ = self.subjects.pop());
            }
            (Op::Subject, _) if let Some(subject) = self.subjects.pop() => {
                return self.bare(subject).inspect(|_| self.subjects.push(subject));
            }
            _ => {
                return self
                    .test(expr, false)?
                    .ok_or_else(|| Error::unsupported("showing this expression"));
            }
        };
        Ok((atom, Precedence::Atom))
    }

    /// Prints a test that has a negated form of its own, if the expression is one.
    fn test(&mut self, expr: &'a Expr, is_negated: bool) -> Result<Option<(String, Precedence)>> {
        let not = if is_negated { " NOT" } else { "" };
        let rest = match (&expr.op, &expr.args[..]) {
            (Op::IsNull, _) => format!("IS{not} NULL"),
            (Op::Is(truth), _) => format!("IS{not} {}", if *truth { "TRUE" } else { "FALSE" }),
            (Op::Same, [_, other]) => {
                format!(
                    "IS{} DISTINCT FROM {}",
                    if is_negated { "" } else { " NOT" },
                    self.operand(other, Precedence::Atom)?
                )
            }
            (Op::In { .. }, [value, list]) => {
                let (symbol, quantifier) = if is_negated { ("<>", "ALL") } else { ("=", "ANY") };
                format!(
                    "{} {quantifier} ({})",
                    self.comparison_name(symbol, value.ty)?,
                    self.print(list)?
                )
            }
            (Op::Quantified { all, test, .. }, [_, list]) if !is_negated => {
                format!(
                    "{} {} ({})",
                    self.operator_name(test)?,
                    if *all { "ALL" } else { "ANY" },
                    self.print(list)?
                )
            }
            _ => return Ok(None),
        };
        let precedence = if let Op::In { .. } | Op::Quantified { .. } = expr.op {
            Precedence::Quantified
        } else {
            Precedence::Operator
        };
        Ok(Some((format!("{} {rest}", self.operand(&expr.args[0], Precedence::Atom)?), precedence)))
    }

    fn image_of(&self, slot: tarn_plan::Slot) -> &'static str {
        if slot.0 < self.table.columns.len() { "old" } else { "new" }
    }

    fn operator_name(&self, operator: &Callee) -> Result<String> {
        if let Callee::Sql(operator) = operator {
            return self.env.catalog().function_name(operator);
        }
        let extension =
            if let Callee::Builtin(function) = operator { function.extension } else { None };
        self.qualified(operator.name(), extension)
    }

    fn comparison_name(&self, symbol: &str, ty: Type) -> Result<String> {
        self.qualified(symbol, ty.extension().filter(|_| ty.element().is_none()))
    }

    fn qualified(&self, symbol: &str, extension: Option<&str>) -> Result<String> {
        let catalog = self.env.catalog();
        if let Some(name) = extension
            && let Some(extension) = catalog.newest().extension(name)?
            && let qualified = catalog.member_name(&extension, symbol)?
            && qualified != symbol
        {
            return Ok(format!("OPERATOR({qualified})"));
        }
        Ok(symbol.to_owned())
    }

    fn operation(&mut self, symbol: &str, args: &'a [Expr]) -> Result<(String, Precedence)> {
        let (precedence, sides) = match symbol {
            "+" | "-" => (Precedence::Sum, [Precedence::Sum, Precedence::Product]),
            "*" | "/" | "%" => (Precedence::Product, [Precedence::Product, Precedence::Atom]),
            _ => (Precedence::Operator, [Precedence::Atom; 2]),
        };
        match args {
            [left, right] => Ok((
                format!(
                    "{} {symbol} {}",
                    self.operand(left, sides[0])?,
                    self.operand(right, sides[1])?
                ),
                precedence,
            )),
            _ => Ok((
                format!("{symbol} {}", self.list(args, "", Precedence::Atom)?),
                Precedence::Operator,
            )),
        }
    }

    fn type_text(&self, ty: Type, typmod: i32) -> Result<String> {
        self.env.catalog().type_text(ty, typmod)
    }

    fn cast(&mut self, arg: &'a Expr, to: String) -> Result<String> {
        let arg = self.operand(arg, Precedence::Atom)?;
        Ok(if self.style == Style::Exact {
            format!("({arg})::{to}")
        } else {
            format!("{arg}::{to}")
        })
    }

    pub fn constant(&self, value: &Value, ty: Type, typmod: i32) -> Result<String> {
        let text = if value.is_null() { "NULL".to_owned() } else { ty.to_text(value, self.env)? };
        let is_unsigned = text.starts_with(|first: char| first.is_ascii_digit());
        Ok(match (value, ty) {
            (Value::Bool(value), _) => value.to_string(),
            (_, Type::INT4) if is_unsigned => text,
            (_, Type::NUMERIC) if is_unsigned && text.contains('.') => text,
            (Value::Null, Type::UNKNOWN) => text,
            (_, Type::UNKNOWN) => quote_literal(&text),
            (Value::Null, _) => format!("NULL::{}", self.type_text(ty, typmod)?),
            _ => format!("'{}'::{}", text.replace('\'', "''"), self.type_text(ty, typmod)?),
        })
    }
}

fn is_operator(callee: &Callee) -> bool {
    matches!(callee, Callee::Sql(function) if function.is_operator())
        || matches!(callee, Callee::Builtin(function) if !function.name.starts_with(char::is_alphabetic))
}
