//! Following a path through a document, depth first.

use std::cell::RefCell;

use bigdecimal::RoundingMode;

use super::item::{Item, Variables, Zones, is_suppressible};
use super::method;
use super::object_id::ObjectIds;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::jsonpath::{Expr, Path, Step, Test, regex_options};
use crate::numeric::Numeric;
use crate::regex::{Options, Regex};
use crate::size::check_size;

use crate::value::{Comparison, JsonKind, Jsonb};
use crate::{bail, err};

/// All that a path needs besides its document.
pub(super) struct Context<'a> {
    pub variables: &'a Variables,
    pub zones: Zones,
    pub env: &'a dyn Env,
}

impl Path {
    /// Appends the items that the path selects. After an error, those found before it remain.
    pub(super) fn select(
        &self,
        root: &Jsonb,
        context: &Context,
        out: &mut Vec<Item>,
    ) -> Result<()> {
        let Context { mut variables, zones, env } = *context;
        let mut ids = ObjectIds::default();
        let mut root = Item::from(root);
        let numbered;
        if self.needs_object_ids {
            root = ids.add_document(&root.json).into();
            if variables.values != Jsonb::Null {
                numbered = Variables {
                    values: ids.add_document(&variables.values),
                    moments: variables.moments.clone(),
                };
                variables = &numbered;
            }
        }
        let is_lax = !self.is_strict;
        let scope = Scope {
            root: &root,
            variables,
            zones,
            ids: &RefCell::new(ids),
            env,
            current: &root,
            last: 0,
            is_lax,
            is_lenient: is_lax,
        };
        let mut items = Selection::default();
        let outcome = scope.select(&self.body, &mut items);
        out.append(&mut items.list);
        outcome
    }
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    root: &'a Item,
    variables: &'a Variables,
    zones: Zones,
    ids: &'a RefCell<ObjectIds>,
    env: &'a dyn Env,
    current: &'a Item,
    last: i64,
    is_lax: bool,
    /// Whether a step that does not fit its item selects nothing, as opposed to failing.
    is_lenient: bool,
}

/// What a path has selected, within the limit on the size of a value.
#[derive(Default)]
struct Selection {
    list: Vec<Item>,
    bytes: usize,
}

fn push(item: impl Into<Item>, out: &mut Selection) -> Result<()> {
    let item: Item = item.into();
    // Arrays and objects are shared with the document.
    out.bytes +=
        size_of::<Item>() + if item.json.kind().is_scalar() { item.json.heap_bytes() } else { 0 };
    check_size(out.bytes).map(|()| out.list.push(item))
}

fn only_number(items: Vec<Item>) -> Option<Numeric> {
    match <[Item; 1]>::try_from(items) {
        Ok([Item { json: Jsonb::Number(number), .. }]) => Some(number),
        _ => None,
    }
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
            Expr::Root => return push(self.root.clone(), out),
            Expr::Current => return push(self.current.clone(), out),
            Expr::Last => Jsonb::Number(self.last.into()),
            Expr::Variable(name) => match self.variables.get(name) {
                Some(item) => return push(item, out),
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
                return self.unwrapped(operand)?.into_iter().try_for_each(|item| match item.json {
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

    fn items(self, expr: &Expr) -> Result<Vec<Item>> {
        let mut items = Selection::default();
        self.select(expr, &mut items).map(|()| items.list)
    }

    /// In lax mode, an array stands for its elements.
    fn unwrapped(self, expr: &Expr) -> Result<Vec<Item>> {
        let mut out = Selection::default();
        for item in self.items(expr)? {
            match &item.json {
                Jsonb::Array(elements) if self.is_lax => {
                    elements.iter().try_for_each(|element| push(element, &mut out))?
                }
                _ => push(item, &mut out)?,
            }
        }
        Ok(out.list)
    }

    fn arithmetic(self, symbol: char, [left, right]: &[Expr; 2]) -> Result<Numeric> {
        let (left, right) = (self.unwrapped(left)?, self.unwrapped(right)?);
        let single = |items, side| {
            only_number(items).ok_or_else(|| {
                err!(
                    SINGLETON_SQL_JSON_ITEM_REQUIRED,
                    "{side} operand of jsonpath operator {symbol} is not a single numeric value"
                )
            })
        };
        let (a, b) = (single(left, "left")?, single(right, "right")?);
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
    fn follow(self, item: &Item, steps: &[Step], unwraps: bool, out: &mut Selection) -> Result<()> {
        self.env.check()?;
        let [step, rest @ ..] = steps else { return push(item.clone(), out) };
        let mut next = |item: Item| self.follow(&item, rest, self.is_lax, out);
        let needs = |what: &str| format!("jsonpath {what} can only be applied to an");
        let json = &item.json;
        match (step, json) {
            (Step::Method("type"), _) => next(Jsonb::String(item.type_name().into()).into()),
            (Step::Method("size"), Jsonb::Array(all)) => {
                next(Jsonb::Number((all.len() as i64).into()).into())
            }
            (Step::Method("size"), _) if self.is_lax => next(Jsonb::Number(1.into()).into()),
            (Step::Elements, Jsonb::Array(elements)) => {
                elements.iter().map(Item::from).try_for_each(next)
            }
            (Step::Elements, _) if self.is_lax => next(item.clone()),
            (Step::Subscripts(list), Jsonb::Array(elements)) => {
                self.subscripts(list, elements.len(), &mut |at| next((&elements[at]).into()))
            }
            (Step::Subscripts(list), _) if self.is_lax => {
                self.subscripts(list, 1, &mut |_| next(item.clone()))
            }
            (Step::Elements | Step::Subscripts(_) | Step::Method("size"), _) => {
                self.misfit(|| err!(SQL_JSON_ARRAY_NOT_FOUND, "{} array", needs("array accessor")))
            }
            (&Step::Descendants(first, last), _) => {
                let lenient = Scope { is_lenient: true, ..self };
                let mut pending = vec![(json, 0)];
                while let Some((part, level)) = pending.pop() {
                    let is_wanted_leaf =
                        [first, last] == [u32::MAX; 2] && level > 0 && part.kind().is_scalar();
                    if level >= first || is_wanted_leaf {
                        lenient.follow(
                            &Item { json: part.clone(), moment: item.moment },
                            rest,
                            self.is_lax,
                            out,
                        )?;
                    }
                    pending.extend(
                        part.children()
                            .rev()
                            .map(|child| (child, level + 1))
                            .filter(|_| level < last),
                    );
                }
                Ok(())
            }
            (_, Jsonb::Array(elements)) if unwraps => elements
                .iter()
                .try_for_each(|element| self.follow(&element.into(), steps, false, out)),
            (Step::Member(key), _) => match json.get(key) {
                Some(value) => next(value.into()),
                None => self.misfit(|| match json {
                    Jsonb::Object(_) => err!(
                        SQL_JSON_MEMBER_NOT_FOUND,
                        "JSON object does not contain key \"{key}\""
                    ),
                    _ => err!(SQL_JSON_MEMBER_NOT_FOUND, "{} object", needs("member accessor")),
                }),
            },
            (Step::Members, Jsonb::Object(_)) => json.children().map(Item::from).try_for_each(next),
            (Step::Members, _) => self.misfit(|| {
                err!(SQL_JSON_OBJECT_NOT_FOUND, "{} object", needs("wildcard member accessor"))
            }),
            (Step::Filter(test), _) => match (Scope { current: item, ..self }).test(test)? {
                Some(true) => next(item.clone()),
                _ => Ok(()),
            },
            (Step::Method("keyvalue"), Jsonb::Object(members)) => {
                let id = Jsonb::Number(self.ids.borrow().of(json).into());
                members.iter().try_for_each(|(key, value)| {
                    let fields = [
                        ("id", id.clone()),
                        ("key", Jsonb::String(key.clone())),
                        ("value", value.clone()),
                    ];
                    let pair =
                        Jsonb::Object(fields.map(|(name, field)| (name.into(), field)).into());
                    self.ids.borrow_mut().add_object(&pair);
                    next(pair.into())
                })
            }
            (Step::Method("keyvalue"), _) => {
                bail!(SQL_JSON_OBJECT_NOT_FOUND, "{} object", needs("item method .keyvalue()"))
            }
            (Step::Method(name), _) => next(method::scalar(name, item, self.env)?.into()),
            (Step::Decimal(arguments), _) => {
                next(method::decimal(arguments, item, self.env)?.into())
            }
            (Step::DateTime(pattern), _) => {
                next(method::datetime(pattern.as_deref(), item, self.env)?)
            }
            (Step::Moment(name, ty, precision), _) => {
                next(method::moment(name, *ty, precision.as_ref(), item, self.zones, self.env)?)
            }
        }
    }

    fn subscripts(
        self,
        subscripts: &[(Expr, Option<Expr>)],
        length: usize,
        next: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let last = length as i64 - 1;
        let index = |expr| {
            let index = match only_number(Scope { last, ..self }.items(expr)?) {
                Some(n) => n.round(0, RoundingMode::Down)?.to_i64(),
                None => None,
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
            (from.max(0)..=to.min(last)).try_for_each(|at| next(at as usize))?;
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
                self.any(left, &right, |a, b| self.compare(*comparison, a, b))
            }
            Test::StartsWith([text, start]) => self.any(text, &self.items(start)?, |a, b| {
                Ok(a.as_string().zip(b.as_string()).map(|(text, start)| text.starts_with(start)))
            }),
            Test::LikeRegex { text, pattern, flags } => {
                self.any(text, &[Jsonb::Null.into()], |item, _| {
                    let Some(text) = item.as_string() else { return Ok(None) };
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
        right: &[Item],
        test: impl Fn(&Item, &Item) -> Result<Option<bool>>,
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

    fn compare(self, comparison: Comparison, a: &Item, b: &Item) -> Result<Option<bool>> {
        if let Some((a, b)) = a.moment.zip(b.moment) {
            return Ok(a
                .compare(b, self.zones, self.env)?
                .map(|ordering| comparison.holds(ordering)));
        }
        Ok(match (a.json.kind(), b.json.kind()) {
            (kind, other) if kind == other && a.moment.or(b.moment).is_none() => {
                kind.is_scalar().then(|| comparison.holds(a.json.cmp(&b.json)))
            }
            (JsonKind::Null, _) | (_, JsonKind::Null) => Some(comparison == Comparison::Ne),
            _ => None,
        })
    }
}
