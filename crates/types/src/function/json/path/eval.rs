//! Following a path through a document, depth first.

use crate::regex::Options;
use std::slice;

use bigdecimal::RoundingMode;

use crate::cast::{Cast, Coercion};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::jsonpath::{Expr, Path, Step, Test, regex_options};
use crate::numeric::Numeric;
use crate::regex::Regex;
use crate::size::check_size;
use crate::ty::Type;
use crate::value::{Comparison, JsonKind, Jsonb, Value};
use crate::{bail, err};

/// Whether an error is about the data, which makes a condition unknown, and can be silenced.
pub(super) fn is_suppressible(error: &Error) -> bool {
    error.code.to_string().starts_with("22")
}

impl Path {
    /// Appends the items that the path selects. After an error, those found before it remain.
    pub(super) fn select(
        &self,
        root: &Jsonb,
        variables: &Jsonb,
        env: &dyn Env,
        out: &mut Vec<Jsonb>,
    ) -> Result<()> {
        let is_lax = !self.is_strict;
        let scope =
            Scope { root, variables, env, current: root, last: 0, is_lax, is_lenient: is_lax };
        let mut items = Selection::default();
        let outcome = scope.select(&self.body, &mut items);
        out.append(&mut items.list);
        outcome
    }
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    root: &'a Jsonb,
    variables: &'a Jsonb,
    env: &'a dyn Env,
    current: &'a Jsonb,
    last: i64,
    is_lax: bool,
    /// Whether a step that does not fit its item selects nothing, as opposed to failing.
    is_lenient: bool,
}

/// What a path has selected, within the limit on the size of a value.
#[derive(Default)]
struct Selection {
    list: Vec<Jsonb>,
    bytes: usize,
}

fn push(item: Jsonb, out: &mut Selection) -> Result<()> {
    // Arrays and objects are shared with the document.
    out.bytes += size_of::<Jsonb>() + if item.kind().is_scalar() { item.heap_bytes() } else { 0 };
    check_size(out.bytes).map(|()| out.list.push(item))
}

/// Returns `None` if an error was suppressed.
fn suppressing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if is_suppressible(&error) => Ok(None),
        other => other.map(Some),
    }
}

impl Scope<'_> {
    fn select(self, expr: &Expr, out: &mut Selection) -> Result<()> {
        let item = match expr {
            Expr::Literal(literal) => literal.clone(),
            Expr::Root => self.root.clone(),
            Expr::Current => self.current.clone(),
            Expr::Last => Jsonb::Number(self.last.into()),
            Expr::Variable(name) => match self.variables.get(name) {
                Some(value) => value.clone(),
                None => bail!(UNDEFINED_OBJECT, "could not find jsonpath variable \"{name}\""),
            },
            Expr::Test(test) => self.test(test)?.map_or(Jsonb::Null, Jsonb::Boolean),
            Expr::Access(base, steps) => {
                return self
                    .items(base)?
                    .iter()
                    .try_for_each(|item| self.follow(item, steps, self.is_lax, out));
            }
            Expr::Sign(sign, operand) => {
                return self.unwrapped(operand)?.into_iter().try_for_each(|item| match item {
                    Jsonb::Number(n) => {
                        push(Jsonb::Number(if *sign == '-' { n.negate() } else { n }), out)
                    }
                    _ => bail!(
                        SQL_JSON_NUMBER_NOT_FOUND,
                        "operand of unary jsonpath operator {sign} is not a numeric value"
                    ),
                });
            }
            Expr::Arithmetic(symbol, sides) => Jsonb::Number(self.arithmetic(*symbol, sides)?),
        };
        push(item, out)
    }

    fn items(self, expr: &Expr) -> Result<Vec<Jsonb>> {
        let mut items = Selection::default();
        self.select(expr, &mut items).map(|()| items.list)
    }

    /// In lax mode, an array stands for its elements.
    fn unwrapped(self, expr: &Expr) -> Result<Vec<Jsonb>> {
        let mut out = Selection::default();
        for item in &self.items(expr)? {
            let parts = if self.is_lax && item.kind() == JsonKind::Array {
                item.as_elements()
            } else {
                slice::from_ref(item)
            };
            parts.iter().try_for_each(|part| push(part.clone(), &mut out))?;
        }
        Ok(out.list)
    }

    fn arithmetic(self, symbol: char, [left, right]: &[Expr; 2]) -> Result<Numeric> {
        let (a, b) = match (&self.unwrapped(left)?[..], &self.unwrapped(right)?[..]) {
            ([Jsonb::Number(a)], [Jsonb::Number(b)]) => (a.clone(), b.clone()),
            (left, _) => bail!(
                SINGLETON_SQL_JSON_ITEM_REQUIRED,
                "{} operand of jsonpath operator {symbol} is not a single numeric value",
                if let [Jsonb::Number(_)] = left { "right" } else { "left" }
            ),
        };
        match symbol {
            '+' => a.add(&b),
            '-' => a.subtract(&b),
            '*' => a.multiply(&b),
            '/' => a.divide(&b),
            _ => a.remainder(&b),
        }
    }

    fn misfit(self, error: impl FnOnce() -> Error) -> Result<()> {
        if self.is_lenient { Ok(()) } else { Err(error()) }
    }

    /// Applies steps to an item. With `unwraps`, a step that is not meant for arrays applies to
    /// each element of an array.
    fn follow(
        self,
        item: &Jsonb,
        steps: &[Step],
        unwraps: bool,
        out: &mut Selection,
    ) -> Result<()> {
        self.env.check()?;
        let [step, rest @ ..] = steps else { return push(item.clone(), out) };
        let mut next = |item: &Jsonb| self.follow(item, rest, self.is_lax, out);
        let needs = |what: &str| format!("jsonpath {what} can only be applied to an");
        match (step, item) {
            (Step::Method("type"), _) => next(&Jsonb::String(item.kind().name().into())),
            (Step::Method("size"), Jsonb::Array(all)) => {
                next(&Jsonb::Number((all.len() as i64).into()))
            }
            (Step::Method("size"), _) if self.is_lax => next(&Jsonb::Number(1.into())),
            (Step::Elements, Jsonb::Array(elements)) => elements.iter().try_for_each(next),
            (Step::Elements, _) if self.is_lax => next(item),
            (Step::Subscripts(list), Jsonb::Array(elements)) => {
                self.subscripts(list, elements, &mut next)
            }
            (Step::Subscripts(list), _) if self.is_lax => {
                self.subscripts(list, slice::from_ref(item), &mut next)
            }
            (Step::Elements | Step::Subscripts(_) | Step::Method("size"), _) => {
                self.misfit(|| err!(SQL_JSON_ARRAY_NOT_FOUND, "{} array", needs("array accessor")))
            }
            (&Step::Descendants(first, last), _) => {
                let lenient = Scope { is_lenient: true, ..self };
                let mut pending = vec![(item, 0)];
                while let Some((item, level)) = pending.pop() {
                    let is_wanted_leaf =
                        [first, last] == [u32::MAX; 2] && level > 0 && item.kind().is_scalar();
                    if level >= first || is_wanted_leaf {
                        lenient.follow(item, rest, self.is_lax, out)?;
                    }
                    pending.extend(
                        item.children()
                            .rev()
                            .map(|child| (child, level + 1))
                            .filter(|_| level < last),
                    );
                }
                Ok(())
            }
            (_, Jsonb::Array(elements)) if unwraps => {
                elements.iter().try_for_each(|element| self.follow(element, steps, false, out))
            }
            (Step::Member(key), _) => match item.get(key) {
                Some(value) => next(value),
                None => self.misfit(|| match item {
                    Jsonb::Object(_) => err!(
                        SQL_JSON_MEMBER_NOT_FOUND,
                        "JSON object does not contain key \"{key}\""
                    ),
                    _ => err!(SQL_JSON_MEMBER_NOT_FOUND, "{} object", needs("member accessor")),
                }),
            },
            (Step::Members, Jsonb::Object(_)) => item.children().try_for_each(next),
            (Step::Members, _) => self.misfit(|| {
                err!(SQL_JSON_OBJECT_NOT_FOUND, "{} object", needs("wildcard member accessor"))
            }),
            (Step::Filter(test), _) => match (Scope { current: item, ..self }).test(test)? {
                Some(true) => next(item),
                _ => Ok(()),
            },
            (Step::Method(name), _) => {
                match suppressing(convert(name, item, self.env))?.flatten() {
                    Some(result) => next(&result),
                    None => bail!(
                        NON_NUMERIC_SQL_JSON_ITEM,
                        "jsonpath item method .{name}() cannot be applied to this {}",
                        item.kind().name()
                    ),
                }
            }
        }
    }

    fn subscripts(
        self,
        subscripts: &[(Expr, Option<Expr>)],
        elements: &[Jsonb],
        next: &mut dyn FnMut(&Jsonb) -> Result<()>,
    ) -> Result<()> {
        let last = elements.len() as i64 - 1;
        let index = |expr| {
            let index = match &(Scope { last, ..self }).items(expr)?[..] {
                [Jsonb::Number(n)] => n.round(0, RoundingMode::Down)?.to_i64(),
                _ => None,
            };
            index.filter(|&index| i32::try_from(index).is_ok()).ok_or_else(|| {
                err!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is not a single integer")
            })
        };
        for (from, to) in subscripts {
            let from = index(from)?;
            let to = to.as_ref().map_or(Ok(from), index)?;
            if from < 0 || from > to || to > last {
                self.misfit(|| {
                    err!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is out of bounds")
                })?;
            }
            (from.max(0)..=to.min(last)).try_for_each(|at| next(&elements[at as usize]))?;
        }
        Ok(())
    }

    fn test(self, test: &Test) -> Result<Option<bool>> {
        let logic = |[a, b]: &[Test; 2], decisive| match self.test(a)? {
            a if a == Some(decisive) => Ok(a),
            a => self.test(b).map(|b| if b == Some(!decisive) { a } else { b }),
        };
        match test {
            Test::And(sides) => logic(sides, false),
            Test::Or(sides) => logic(sides, true),
            Test::Not(test) => Ok(self.test(test)?.map(|truth| !truth)),
            Test::IsUnknown(test) => Ok(Some(self.test(test)?.is_none())),
            Test::Exists(path) => {
                let mut found = Selection::default();
                let is_complete = suppressing(self.select(path, &mut found))?.is_some();
                Ok((is_complete || (self.is_lax && !found.list.is_empty()))
                    .then_some(!found.list.is_empty()))
            }
            Test::Compare(comparison, [left, right]) => {
                let Some(right) = suppressing(self.unwrapped(right))? else { return Ok(None) };
                self.any(left, &right, |a, b| Ok(compare(*comparison, a, b)))
            }
            Test::StartsWith([text, start]) => {
                self.any(text, &self.items(start)?, |a, b| match (a, b) {
                    (Jsonb::String(text), Jsonb::String(start)) => {
                        Ok(Some(text.starts_with(&**start)))
                    }
                    _ => Ok(None),
                })
            }
            Test::LikeRegex { text, pattern, flags } => {
                self.any(text, &[Jsonb::Null], |item, _| {
                    let Jsonb::String(text) = item else { return Ok(None) };
                    let ctype = Options::ctype_for(self.env.locale(), text, pattern);
                    Regex::cached(pattern, Options { ctype, ..regex_options(flags) })?
                        .is_match(text, self.env)
                        .map(Some)
                })
            }
        }
    }

    /// Tests each pair. A true pair decides in lax mode, and an unknown pair decides in strict
    /// mode.
    fn any(
        self,
        left: &Expr,
        right: &[Jsonb],
        test: impl Fn(&Jsonb, &Jsonb) -> Result<Option<bool>>,
    ) -> Result<Option<bool>> {
        let Some(left) = suppressing(self.unwrapped(left))? else { return Ok(None) };
        let mut result = Some(false);
        for (a, b) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))) {
            self.env.check()?;
            match test(a, b)? {
                Some(false) => {}
                truth if truth.is_some() == self.is_lax => return Ok(truth),
                truth => result = truth,
            }
        }
        Ok(result)
    }
}

fn compare(comparison: Comparison, a: &Jsonb, b: &Jsonb) -> Option<bool> {
    match (a.kind(), b.kind()) {
        (kind, other) if kind == other => kind.is_scalar().then(|| comparison.holds(a.cmp(b))),
        (JsonKind::Null, _) | (_, JsonKind::Null) => Some(comparison == Comparison::Ne),
        _ => None,
    }
}

/// Applies a method that makes one scalar from another, if it can be applied.
fn convert(method: &str, item: &Jsonb, env: &dyn Env) -> Result<Option<Jsonb>> {
    let cast = |value: Value, from, to| {
        let cast = Cast::find(from, to, Coercion::Explicit);
        cast.ok_or_else(|| Error::internal("numbers and text cast to numbers"))?.apply(value, env)
    };
    let (value, ty) = match item {
        Jsonb::Number(n) => (n.clone().into(), Type::NUMERIC),
        Jsonb::String(text) => (Value::text(text), Type::TEXT),
        Jsonb::Boolean(b) if matches!(method, "boolean" | "string") => {
            (b.to_string().into(), Type::TEXT)
        }
        _ => return Ok(None),
    };
    let through = |via| {
        Ok::<_, Error>(
            cast(cast(value.clone(), ty, via)?, via, Type::NUMERIC)?.as_numeric()?.clone(),
        )
    };
    let number = match (method, item) {
        ("string", _) => return Ok(Some(Jsonb::String(ty.to_text(&value, env)?.into()))),
        ("boolean", Jsonb::Number(n)) => {
            return Ok(Some(Jsonb::Boolean(Type::INT4.parse(&n.to_string(), env)?.as_int()? != 0)));
        }
        ("boolean", _) => return Ok(Some(Jsonb::Boolean(cast(value, ty, Type::BOOL)?.as_bool()?))),
        ("abs", Jsonb::Number(n)) => n.abs(),
        ("floor", Jsonb::Number(n)) => n.round(0, RoundingMode::Floor)?,
        ("ceiling", Jsonb::Number(n)) => n.round(0, RoundingMode::Ceiling)?,
        ("double", Jsonb::Number(n)) => through(Type::FLOAT8).map(|_| n.clone())?,
        ("double", _) => through(Type::FLOAT8)?,
        ("number", _) => through(Type::NUMERIC)?,
        ("integer", _) => through(Type::INT4)?,
        ("bigint", _) => through(Type::INT8)?,
        _ => return Ok(None),
    };
    Ok(matches!(number, Numeric::Finite(_)).then_some(Jsonb::Number(number)))
}
