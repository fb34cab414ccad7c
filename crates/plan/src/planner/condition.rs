//! Rewriting conditions, and what follows from them.

use tarn_types::{Cast, Coercion, Comparison, Type, Value};

use super::simplify::simplified;
use crate::expr::{Callee, Expr, Op, Slot, Slots};

/// How much one substitution may add to an expression, which keeps nested substitutions from
/// doubling its size.
const ADDED_PARTS_MAX: usize = 256;

/// Only this many terms of an OR's first arm are looked for in the others.
const SHARED_TERMS_MAX: usize = 16;

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

/// Splits a condition into the terms that must all hold, in the forms that the planner knows.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    let mut all = Vec::new();
    let simple = simplified(condition);
    for term in simple.as_ref().unwrap_or(condition).terms() {
        match term.op {
            Op::Or if let Some(list) = as_list(&term.args) => all.push(list),
            Op::Or if !term.is_volatile() => factor(term, &mut all),
            Op::Const(Value::Bool(true)) => {}
            _ => all
                .push(compare_dates(term).or_else(|| widen(term)).unwrap_or_else(|| term.clone())),
        }
    }
    all
}

/// Turns `a = 1 OR a = 2` into `a IN (1, 2)`.
fn as_list(arms: &[Expr]) -> Option<Expr> {
    let [column, first] =
        arms.first()?.as_equality().filter(|[left, _]| left.as_slot().is_some())?;
    let value =
        |arm: &Expr| arm.as_equality().filter(|[left, _]| *left == column)?[1].as_const().cloned();
    let mut values: Vec<_> = arms.iter().map(value).collect::<Option<_>>()?;
    values.sort_unstable();
    let list = Expr::constant(Value::array(values), first.ty.array()?);
    Some(Expr::boolean(Op::In { sorted: true }, vec![column.clone(), list]))
}

/// Turns `(a AND b) OR (a AND c)` into `a` and `b OR c`.
fn factor(or: &Expr, out: &mut Vec<Expr>) {
    let Some((first, others)) = or.args.split_first() else { return out.push(or.clone()) };
    let is_shared = |term: &&Expr| others.iter().all(|arm| arm.terms().any(|other| other == *term));
    let shared: Vec<_> = first.terms().take(SHARED_TERMS_MAX).filter(is_shared).collect();
    if shared.is_empty() {
        return out.push(or.clone());
    }
    out.extend(shared.iter().copied().cloned());
    out.extend(weaken(or, |term| !shared.contains(&term)));
}

/// Returns an OR with only the terms of each arm that pass `is_kept`, unless an arm is left with
/// none.
pub fn weaken(or: &Expr, is_kept: impl Fn(&Expr) -> bool) -> Option<Expr> {
    let arm = |arm: &Expr| Expr::all(arm.terms().filter(|term| is_kept(term)).cloned().collect());
    Some(Expr::boolean(Op::Or, or.args.iter().map(arm).collect::<Option<_>>()?))
}

/// Recognizes a comparison that is a call because its sides have different types.
fn mixed_comparison(term: &Expr) -> Option<(Comparison, &[Type])> {
    use Comparison::*;
    let Op::Call(Callee::Builtin(function), types) = &term.op else { return None };
    Some((
        [Eq, Ne, Lt, Le, Gt, Ge]
            .into_iter()
            .find(|comparison| comparison.symbol() == function.name)?,
        types,
    ))
}

/// Casts the fixed side of `created >= current_date` to the other's type, so an index can answer.
fn widen(term: &Expr) -> Option<Expr> {
    /// Beyond this many days from the year 2000, the cast could fail where the comparison would
    /// not.
    const DAYS_MAX: u64 = 1_000_000;
    let (comparison, types) = mixed_comparison(term)?;
    let narrow = match types {
        [Type::DATE, _] | [Type::TIMESTAMP, Type::TIMESTAMPTZ] => 0,
        [_, Type::DATE] | [Type::TIMESTAMPTZ, Type::TIMESTAMP] => 1,
        _ => return None,
    };
    let from = types[narrow];
    let to = types[1 - narrow];
    let unit = if from == Type::DATE { 1 } else { MICROSECONDS_PER_DAY };
    let is_safe = match term.args[narrow].op {
        Op::Const(Value::Int(n)) => (n / unit).unsigned_abs() < DAYS_MAX,
        _ => term.args[narrow]
            .parts()
            .all(|part| !matches!(part.op, Op::Slot(_) | Op::Subquery { .. })),
    };
    let cast = Cast::find(from, to, Coercion::Implicit).filter(|_| is_safe)?;
    let mut args = term.args.clone();
    args[narrow] = Expr::new(Op::Cast(cast, [from, to]), vec![args[narrow].take()], to);
    Some(Expr::boolean(Op::Compare(comparison), args))
}

/// Turns a comparison of a date with a constant timestamp, such as a date plus an interval, into a
/// comparison of two dates, which an index can answer.
fn compare_dates(term: &Expr) -> Option<Expr> {
    use Comparison::*;
    let (comparison, types) = mixed_comparison(term)?;
    let (date, comparison, instant) = match (types, &term.args[..]) {
        ([Type::DATE, Type::TIMESTAMP], [date, instant]) => (date, comparison, instant),
        ([Type::TIMESTAMP, Type::DATE], [instant, date]) => (date, comparison.flipped(), instant),
        _ => return None,
    };
    let instant = instant
        .as_const()?
        .as_int()
        .ok()
        .filter(|micros| ![i64::MIN, i64::MAX].contains(micros))?;
    let comparison = match comparison {
        _ if instant % MICROSECONDS_PER_DAY == 0 => comparison,
        Lt | Le => Le,
        Gt | Ge => Gt,
        Eq | Ne => return None,
    };
    let day = Expr::constant(instant.div_euclid(MICROSECONDS_PER_DAY), Type::DATE);
    Some(Expr::boolean(Op::Compare(comparison), vec![date.clone(), day]))
}

/// Returns an expression with `values` in the place of their slots, if that means the same and
/// costs little more.
pub fn substitute(expr: &Expr, values: &[(Slot, Expr)]) -> Option<Expr> {
    fn replace(expr: &mut Expr, values: &[(Slot, Expr)], room: &mut usize) -> Option<()> {
        let value_of = |slot| {
            let found = values.iter().find(|(own, _)| *own == slot);
            found.map(|(_, value)| value).filter(|value| value.as_slot() != Some(slot))
        };
        match expr.op {
            // The subquery itself would go on reading the slot.
            Op::Subquery { .. } => expr.slots().all(|slot| value_of(slot).is_none()).then_some(()),
            Op::Slot(slot) => {
                let Some(value) = value_of(slot) else { return Some(()) };
                *room = room.checked_sub(value.parts().count() - 1)?;
                *expr = Expr { ty: expr.ty, ..value.clone() };
                (!value.is_volatile() && value.subqueries().count() == 0).then_some(())
            }
            _ => expr.args.iter_mut().try_for_each(|arg| replace(arg, values, room)),
        }
    }
    let mut expr = expr.clone();
    let mut room = ADDED_PARTS_MAX;
    replace(&mut expr, values, &mut room).map(|()| expr)
}

/// Returns whether a condition cannot hold if all of `slots` are null.
pub(super) fn rejects_nulls(condition: &Expr, slots: &Slots) -> bool {
    match (&condition.op, &condition.args[..]) {
        (Op::And, args) => args.iter().any(|arg| rejects_nulls(arg, slots)),
        (Op::Or, args) => args.iter().all(|arg| rejects_nulls(arg, slots)),
        (Op::Not, [Expr { op: Op::IsNull, args, .. }]) => is_nulled(&args[0], slots),
        (Op::In { .. } | Op::Is(_), [value, ..]) => is_nulled(value, slots),
        _ => is_nulled(condition, slots),
    }
}

/// Returns whether an expression must be null if all of `slots` are.
fn is_nulled(expr: &Expr, slots: &Slots) -> bool {
    let is_strict = match &expr.op {
        Op::Slot(slot) => return slots.contains(slot),
        Op::Call(callee, _) => callee.is_strict(),
        op => matches!(op, Op::Compare(_) | Op::Cast(..) | Op::Fit { .. } | Op::Not),
    };
    is_strict && expr.args.iter().any(|arg| is_nulled(arg, slots))
}

/// Returns whether every row that meets `known` can be seen to meet `wanted`.
pub fn implies(known: &Expr, wanted: &Expr) -> bool {
    match (&known.op, &wanted.op, &wanted.args[..]) {
        _ if known == wanted => true,
        (Op::Or, ..) => known.args.iter().all(|arm| implies(arm, wanted)),
        (_, Op::And, terms) => terms.iter().all(|term| implies(known, term)),
        (Op::And, ..) => known.args.iter().any(|term| implies(term, wanted)),
        (_, Op::Or, arms) => arms.iter().any(|arm| implies(known, arm)),
        (_, Op::Not, [Expr { op: Op::IsNull, args, .. }]) => {
            args[0].as_slot().is_some_and(|slot| rejects_nulls(known, &[slot].into()))
        }
        _ => as_limit(known).zip(as_limit(wanted)).is_some_and(|(known, wanted)| {
            known.0 == wanted.0
                && known.2.iter().all(|value| narrows(known.1, value, wanted.1, wanted.2))
        }),
    }
}

/// Reads a condition as an expression that must compare with one of some constants.
fn as_limit(condition: &Expr) -> Option<(&Expr, Comparison, &[Value])> {
    let (subject, comparison, values) = match (&condition.op, &condition.args[..]) {
        (Op::Compare(comparison), [subject, Expr { op: Op::Const(value), .. }]) => {
            (subject, *comparison, std::slice::from_ref(value))
        }
        (Op::Compare(comparison), [Expr { op: Op::Const(value), .. }, subject]) => {
            (subject, comparison.flipped(), std::slice::from_ref(value))
        }
        (Op::In { .. }, [subject, Expr { op: Op::Const(Value::Array(list)), .. }]) => {
            (subject, Comparison::Eq, list.elements())
        }
        (Op::Not, [subject]) => (subject, Comparison::Eq, &[Value::Bool(false)][..]),
        _ => (condition, Comparison::Eq, &[Value::Bool(true)][..]),
    };
    (!values.iter().any(Value::is_null)).then_some((subject, comparison, values))
}

/// Returns whether `x known value` implies `x wanted limit` for one of the limits.
fn narrows(known: Comparison, value: &Value, wanted: Comparison, limits: &[Value]) -> bool {
    use Comparison::*;
    limits.iter().any(|limit| match (known, wanted) {
        (Eq, _) => wanted.holds(value.cmp(limit)),
        (Lt, Lt | Le | Ne) | (Le, Le) => value <= limit,
        (Gt, Gt | Ge | Ne) | (Ge, Ge) => value >= limit,
        (Le, Lt | Ne) => value < limit,
        (Ge, Gt | Ne) => value > limit,
        (Ne, Ne) => value == limit,
        _ => false,
    })
}

/// Reads a condition as `key op value`, where the value reads none of the slots `own`.
pub(super) fn comparison<'a>(
    condition: &'a Expr,
    key: &Expr,
    own: &Slots,
) -> Option<(Comparison, &'a Expr)> {
    let (Op::Compare(comparison), [left, right]) = (&condition.op, &condition.args[..]) else {
        return None;
    };
    [(left, *comparison, right), (right, comparison.flipped(), left)]
        .into_iter()
        .find(|(side, _, value)| *side == key && !value.reads_any(own))
        .map(|(_, comparison, value)| (comparison, value))
}
