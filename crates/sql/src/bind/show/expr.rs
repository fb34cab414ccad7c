//! Printing a bound expression as PostgreSQL does: with its casts spelled out.

use std::cmp::Ordering;

use tarn_types::{
    Comparison, Error, Result, Type, Value, Volatility, quote_identifier, quote_literal,
};

use super::Style;
use crate::builtin::SessionFunction;
use crate::catalog::Table;
use crate::context::Context;
use crate::error::check_stack;
use crate::expr::{Callee, Expr, Op};

static KEYWORD: SessionFunction =
    SessionFunction::internal("keyword", Type::ANY, Volatility::Stable, |_, _| {
        Err(Error::internal("an expression that is only for show was run"))
    });

/// Stands for a word such as CURRENT_DATE, in an expression that is only to be printed.
pub(in crate::bind) fn keyword(word: String, ty: Type) -> Expr {
    Expr::new(
        Op::Call(Callee::Session(&KEYWORD), [].into()),
        vec![Expr::constant(word, Type::TEXT)],
        ty,
    )
}

/// How tightly a piece of text holds together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Quantified,
    Or,
    And,
    Not,
    Operator,
    Sum,
    Product,
    Atom,
}

pub(super) struct Printer<'a> {
    pub context: &'a Context,
    pub table: &'a Table,
    pub style: Style,
    pub subjects: Vec<&'a Expr>,
}

impl<'a> Printer<'a> {
    pub fn print(&mut self, expr: &'a Expr) -> Result<String> {
        self.operand(expr, Rank::Quantified)
    }

    /// Prints an expression where one that ranks below `least` would come apart.
    fn operand(&mut self, expr: &'a Expr, least: Rank) -> Result<String> {
        let (text, rank) = self.bare(expr)?;
        let least = if self.style == Style::Exact { Rank::Atom } else { least };
        Ok(if rank < least { format!("({text})") } else { text })
    }

    fn list(&mut self, exprs: &'a [Expr], separator: &str, least: Rank) -> Result<String> {
        Ok(exprs
            .iter()
            .map(|it| self.operand(it, least))
            .collect::<Result<Vec<_>>>()?
            .join(separator))
    }

    fn bare(&mut self, expr: &'a Expr) -> Result<(String, Rank)> {
        check_stack()?;
        self.context.check()?;
        let args = &expr.args[..];
        let atom = match (&expr.op, args) {
            (Op::Const(value), _) => self.constant(value, expr.ty, -1)?,
            (Op::Slot(slot), _) => quote_identifier(&self.table.columns[slot.0].name).into_owned(),
            (Op::Cast(..), [arg]) => self.cast(arg, expr.ty.format(-1))?,
            (&Op::Fit { ty, typmod, .. }, [arg]) => match (&arg.op, &arg.args[..]) {
                (Op::Const(value), _) if ty != Type::NUMERIC => self.constant(value, ty, typmod)?,
                (Op::Cast(..), [inner]) => self.cast(inner, ty.format(typmod))?,
                _ => self.cast(arg, ty.format(typmod))?,
            },
            (Op::Call(Callee::Session(it), _), [word]) if std::ptr::eq(*it, &KEYWORD) => {
                word.as_const().map_or(Ok(""), Value::as_str)?.to_owned()
            }
            (Op::Call(callee, _), _) if is_operator(callee) => {
                return self.operation(callee.name(), args);
            }
            (Op::Call(Callee::Builtin(it), _), [Expr { op: Op::Const(field), .. }, from])
                if it.name == "extract" =>
            {
                format!("EXTRACT({} FROM {})", field.as_str()?, self.print(from)?)
            }
            (Op::Call(Callee::Sql(function), _), _) => {
                format!(
                    "{}({})",
                    self.context.catalog().function_name(function)?,
                    self.list(args, ", ", Rank::Quantified)?
                )
            }
            (Op::Call(callee, _), _) => format!(
                "{}({})",
                quote_identifier(callee.name()),
                self.list(args, ", ", Rank::Quantified)?
            ),
            (Op::Compare(comparison), _) => return self.operation(symbol(*comparison), args),
            (Op::And, _) => return Ok((self.list(args, " AND ", Rank::And)?, Rank::And)),
            (Op::Or, _) => return Ok((self.list(args, " OR ", Rank::Or)?, Rank::Or)),
            (Op::Not, [arg]) => {
                return match self.test(arg, true)? {
                    Some(test) => Ok(test),
                    None => Ok((format!("NOT {}", self.operand(arg, Rank::Not)?), Rank::Not)),
                };
            }
            (Op::Coalesce, _) => format!("COALESCE({})", self.list(args, ", ", Rank::Quantified)?),
            (Op::Extreme(Ordering::Greater), _) => {
                format!("GREATEST({})", self.list(args, ", ", Rank::Quantified)?)
            }
            (Op::Extreme(_), _) => format!("LEAST({})", self.list(args, ", ", Rank::Quantified)?),
            (Op::Array { .. }, []) => format!("ARRAY[]::{}", expr.ty),
            (Op::Array { .. }, _) => format!("ARRAY[{}]", self.list(args, ", ", Rank::Quantified)?),
            (Op::Subscript, [array, subscripts @ ..]) if array.as_slot().is_some() => {
                format!(
                    "{}[{}]",
                    self.print(array)?,
                    self.list(subscripts, "][", Rank::Quantified)?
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
        Ok((atom, Rank::Atom))
    }

    /// Prints a test that has a negated form of its own, if the expression is one.
    fn test(&mut self, expr: &'a Expr, is_negated: bool) -> Result<Option<(String, Rank)>> {
        let not = if is_negated { " NOT" } else { "" };
        let rest = match (&expr.op, &expr.args[..]) {
            (Op::IsNull, _) => format!("IS{not} NULL"),
            (Op::Is(truth), _) => format!("IS{not} {}", if *truth { "TRUE" } else { "FALSE" }),
            (Op::Same, [_, other]) => {
                format!(
                    "IS{} DISTINCT FROM {}",
                    if is_negated { "" } else { " NOT" },
                    self.operand(other, Rank::Atom)?
                )
            }
            (Op::In { .. }, [_, list]) => {
                format!("{} ({})", if is_negated { "<> ALL" } else { "= ANY" }, self.print(list)?)
            }
            (Op::Quantified { all, test, .. }, [_, list]) if !is_negated => {
                format!(
                    "{} {} ({})",
                    test.name(),
                    if *all { "ALL" } else { "ANY" },
                    self.print(list)?
                )
            }
            _ => return Ok(None),
        };
        let rank = if let Op::In { .. } | Op::Quantified { .. } = expr.op {
            Rank::Quantified
        } else {
            Rank::Operator
        };
        Ok(Some((format!("{} {rest}", self.operand(&expr.args[0], Rank::Atom)?), rank)))
    }

    fn operation(&mut self, symbol: &str, args: &'a [Expr]) -> Result<(String, Rank)> {
        let (rank, sides) = match symbol {
            "+" | "-" => (Rank::Sum, [Rank::Sum, Rank::Product]),
            "*" | "/" | "%" => (Rank::Product, [Rank::Product, Rank::Atom]),
            _ => (Rank::Operator, [Rank::Atom; 2]),
        };
        match args {
            [left, right] => Ok((
                format!(
                    "{} {symbol} {}",
                    self.operand(left, sides[0])?,
                    self.operand(right, sides[1])?
                ),
                rank,
            )),
            _ => Ok((format!("{symbol} {}", self.list(args, "", Rank::Atom)?), Rank::Operator)),
        }
    }

    fn cast(&mut self, arg: &'a Expr, to: String) -> Result<String> {
        let arg = self.operand(arg, Rank::Atom)?;
        Ok(if self.style == Style::Exact {
            format!("({arg})::{to}")
        } else {
            format!("{arg}::{to}")
        })
    }

    fn constant(&self, value: &Value, ty: Type, typmod: i32) -> Result<String> {
        let text =
            if value.is_null() { "NULL".to_owned() } else { ty.to_text(value, self.context)? };
        let is_unsigned = text.starts_with(|first: char| first.is_ascii_digit());
        Ok(match (value, ty) {
            (Value::Bool(value), _) => value.to_string(),
            (_, Type::INT4) if is_unsigned => text,
            (_, Type::NUMERIC) if is_unsigned && text.contains('.') => text,
            (Value::Null, Type::UNKNOWN) => text,
            (_, Type::UNKNOWN) => quote_literal(&text),
            (Value::Null, _) => format!("NULL::{}", ty.format(typmod)),
            _ => format!("'{}'::{}", text.replace('\'', "''"), ty.format(typmod)),
        })
    }
}

fn is_operator(callee: &Callee) -> bool {
    matches!(callee, Callee::Builtin(function) if !function.name.starts_with(char::is_alphabetic))
}

fn symbol(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Eq => "=",
        Comparison::Ne => "<>",
        Comparison::Lt => "<",
        Comparison::Le => "<=",
        Comparison::Gt => ">",
        Comparison::Ge => ">=",
    }
}
