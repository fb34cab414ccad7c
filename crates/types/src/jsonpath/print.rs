//! Writing a path as PostgreSQL does.

use std::fmt::{Display, Formatter, Result};

use super::{Expr, Path, Step, Test};
use crate::json::quote;
use crate::value::{Comparison, Jsonb};

/// The priority of what needs no parentheses anywhere.
const TIGHTEST: u8 = 6;

fn quoted(text: &str) -> String {
    let mut out = String::new();
    quote(text, &mut out);
    out
}

/// Prints an operand, in parentheses unless its `own` priority is above that of the `outer`
/// operator.
fn operand(part: &impl Display, own: u8, outer: u8) -> String {
    if own <= outer { format!("({part})") } else { part.to_string() }
}

impl Expr {
    fn priority(&self) -> u8 {
        match self {
            Expr::Test(test) => test.priority(),
            Expr::Arithmetic('+' | '-', _) => 3,
            Expr::Arithmetic(..) => 4,
            Expr::Sign(..) => 5,
            _ => TIGHTEST,
        }
    }

    fn under(&self, outer: u8) -> String {
        operand(self, self.priority(), outer)
    }

    fn enclosed(&self) -> String {
        let is_regex = matches!(self, Expr::Test(test) if matches!(**test, Test::LikeRegex { .. }));
        self.under(TIGHTEST - u8::from(!is_regex))
    }
}

impl Test {
    fn priority(&self) -> u8 {
        match self {
            Test::Or(_) => 0,
            Test::And(_) => 1,
            Test::Compare(..) | Test::StartsWith(_) => 2,
            _ => TIGHTEST,
        }
    }
}

impl Display for Path {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}{}", if self.is_strict { "strict " } else { "" }, self.body.enclosed())
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let own = self.priority();
        match self {
            Expr::Literal(literal) => f.write_str(&literal.printed().unwrap_or_default()),
            Expr::Root => f.write_str("$"),
            Expr::Current => f.write_str("@"),
            Expr::Last => f.write_str("last"),
            Expr::Variable(name) => write!(f, "${}", quoted(name)),
            Expr::Access(base, steps) => {
                match **base {
                    Expr::Literal(Jsonb::Number(_)) | Expr::Test(_) => write!(f, "({base})")?,
                    _ => f.write_str(&base.enclosed())?,
                }
                steps.iter().try_for_each(|step| step.fmt(f))
            }
            Expr::Sign(sign, operand) => write!(f, "{sign}{}", operand.under(own)),
            Expr::Arithmetic(symbol, sides) => {
                write!(f, "{} {symbol} {}", sides[0].under(own), sides[1].under(own))
            }
            Expr::Test(test) => test.fmt(f),
        }
    }
}

impl Display for Test {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let own = self.priority();
        let side = |side: &Test| operand(side, side.priority(), own);
        match self {
            Test::And(sides) => write!(f, "{} && {}", side(&sides[0]), side(&sides[1])),
            Test::Or(sides) => write!(f, "{} || {}", side(&sides[0]), side(&sides[1])),
            Test::Not(test) => write!(f, "!({test})"),
            Test::IsUnknown(test) => write!(f, "({test}) is unknown"),
            Test::Exists(path) => write!(f, "exists ({path})"),
            Test::Compare(Comparison::Eq, [a, b]) => write!(f, "{a} == {b}"),
            Test::Compare(Comparison::Ne, [a, b]) => write!(f, "{a} != {b}"),
            Test::Compare(comparison, [a, b]) => write!(f, "{a} {} {b}", comparison.symbol()),
            Test::StartsWith([text, start]) => write!(f, "{text} starts with {start}"),
            Test::LikeRegex { text, pattern, flags } => {
                write!(f, "{} like_regex {}", text.enclosed(), quoted(pattern))?;
                if flags.is_empty() { Ok(()) } else { write!(f, " flag \"{flags}\"") }
            }
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let level = |n: u32| if n == u32::MAX { "last".into() } else { n.to_string() };
        match *self {
            Step::Member(ref key) => write!(f, ".{}", quoted(key)),
            Step::Members => f.write_str(".*"),
            Step::Elements => f.write_str("[*]"),
            Step::Subscripts(ref subscripts) => {
                let texts = subscripts.iter().map(|subscript| match subscript {
                    (index, None) => index.to_string(),
                    (first, Some(last)) => format!("{first} to {last}"),
                });
                write!(f, "[{}]", texts.collect::<Vec<_>>().join(","))
            }
            Step::Descendants(0, u32::MAX) => f.write_str(".**"),
            Step::Descendants(first, last) if first == last => write!(f, ".**{{{}}}", level(first)),
            Step::Descendants(first, last) => {
                write!(f, ".**{{{} to {}}}", level(first), level(last))
            }
            Step::Filter(ref test) => write!(f, "?({test})"),
            Step::Method(name) | Step::Moment(name, _, None) => write!(f, ".{name}()"),
            Step::Moment(name, _, Some(ref precision)) => write!(f, ".{name}({precision})"),
            Step::DateTime(ref pattern) => {
                write!(f, ".datetime({})", pattern.as_deref().map(quoted).unwrap_or_default())
            }
            Step::Decimal(ref arguments) => {
                let texts: Vec<_> = arguments.iter().map(ToString::to_string).collect();
                write!(f, ".decimal({})", texts.join(","))
            }
        }
    }
}
