//! Evaluating expressions.

use std::cmp::Ordering;

use smallvec::SmallVec;
use tarn_catalog::Transient;
use tarn_plan::{Callee, Expr, Op, Slot, call_builtin, check_stack};
use tarn_types::{Array, Error, Function, Record, Result, Type, Value, Wide};

use super::value_set::Outcome;
use super::{Execution, ordered_set, rows, subscript};

pub(super) type ArgumentValues = SmallVec<[Value; 3]>;

/// Bounds the work that is wasted if [`Execution::arithmetic`] gives up on an expression.
const ARITHMETIC_DEPTH_MAX: u8 = 4;

const STEPS_PER_CHECK: u8 = 4;

impl Execution {
    #[inline]
    pub fn eval(&mut self, expr: &Expr) -> Result<Value> {
        match self.leaf(expr) {
            Some(&Value::Int(value)) => Ok(Value::Int(value)),
            Some(value) => Ok(value.clone()),
            None => self.compute(expr),
        }
    }

    /// Returns whether a condition is true, as opposed to false or null.
    #[inline]
    pub fn holds(&mut self, condition: &Expr) -> Result<bool> {
        if let (Op::Compare(comparison), [left, right]) = (&condition.op, &condition.args[..])
            && let (Some(left), Some(right)) = (self.leaf(left), self.leaf(right))
        {
            return Ok(compare(left, right).is_some_and(|ordering| comparison.holds(ordering)));
        }
        self.compound_holds(condition)
    }

    /// Null and false are alike here, so AND stops at either.
    fn compound_holds(&mut self, condition: &Expr) -> Result<bool> {
        let decisive = match condition.op {
            Op::And => false,
            Op::Or => true,
            _ => return Ok(matches!(self.eval(condition)?, Value::Bool(true))),
        };
        check_stack()?;
        for arg in &condition.args {
            if self.holds(arg)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }

    #[inline]
    pub fn passes(&mut self, filter: &Option<Expr>) -> Result<bool> {
        filter.as_ref().map_or(Ok(true), |condition| self.holds(condition))
    }

    /// Replaces the contents of `out` with the values of `exprs`.
    pub fn eval_into<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        out: &mut Vec<Value>,
    ) -> Result<()> {
        out.clear();
        let mut held = Transient::default();
        for expr in exprs {
            self.hold(out.last(), &mut held)?;
            out.push(self.eval(expr)?);
        }
        Ok(())
    }

    /// Computes expressions into slots. `held` counts the memory of the values until the next call.
    pub(super) fn fill<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = (&'a Slot, &'a Expr)>,
        held: &mut Transient,
    ) -> Result<()> {
        *held = Transient::default();
        for (slot, expr) in exprs {
            self.slots[slot.0] = self.eval(expr)?;
            self.hold(self.slots.get(slot.0), held)?;
        }
        Ok(())
    }

    pub(super) fn arguments(&mut self, exprs: &[Expr]) -> Result<ArgumentValues> {
        let mut values = ArgumentValues::new();
        let mut held = Transient::default();
        for expr in exprs {
            self.hold(values.last(), &mut held)?;
            values.push(self.eval(expr)?);
        }
        Ok(values)
    }

    #[inline]
    fn pair(&mut self, first: &Expr, second: &Expr) -> Result<[Value; 2]> {
        let first = self.eval(first)?;
        if second.is_leaf() {
            return Ok([first, self.eval(second)?]);
        }
        let mut held = Transient::default();
        self.hold(Some(&first), &mut held)?;
        Ok([first, self.eval(second)?])
    }

    fn value_and_list(&mut self, value: &Expr, list: &Expr) -> Result<(Value, Outcome)> {
        let value = self.eval(value)?;
        let mut held = Transient::default();
        self.hold(Some(&value), &mut held)?;
        Ok((value, self.list(list)?))
    }

    /// Counts the memory of a value that is held while others are computed. Each value is limited
    /// in size, but a statement can name any number of them.
    #[inline]
    pub(super) fn hold(&self, value: Option<&Value>, held: &mut Transient) -> Result<()> {
        value.map_or(Ok(()), |value| held.add_value(value, &self.context.connection.memory))
    }

    #[inline]
    pub(super) fn leaf<'a>(&'a self, expr: &'a Expr) -> Option<&'a Value> {
        match &expr.op {
            Op::Slot(slot) => self.slots.get(slot.0),
            Op::Const(value) => Some(value),
            Op::Parameter(index) => self.parameters.get(*index),
            Op::Subject => self.subjects.last(),
            _ => None,
        }
    }

    fn compute(&mut self, expr: &Expr) -> Result<Value> {
        check_stack()?;
        // One row may take any number of slow steps, so cancels are checked here. Reading the clock
        // at every step would cost more than most steps do.
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(STEPS_PER_CHECK) {
            self.context.check()?;
        }
        let args = &expr.args[..];
        Ok(match (&expr.op, args) {
            (Op::Compare(comparison), [left, right]) => {
                let ordering = match (self.leaf(left), self.leaf(right)) {
                    (Some(left), Some(right)) => compare(left, right),
                    _ => self.pair(left, right).map(|[left, right]| compare(&left, &right))?,
                };
                ordering.map(|ordering| comparison.holds(ordering)).into()
            }
            (Op::Call(..), [_, _])
                if let Some(result) = self.arithmetic(expr, ARITHMETIC_DEPTH_MAX) =>
            {
                Value::Numeric(result.into())
            }
            (Op::Call(callee, types), [only]) => {
                let args = [self.eval(only)?];
                self.call(callee, &args, types)?
            }
            (Op::Call(callee, types), [first, second]) => {
                let args = self.pair(first, second)?;
                self.call(callee, &args, types)?
            }
            (Op::Call(callee, types), _) => {
                let args = self.arguments(args)?;
                self.call(callee, &args, types)?
            }
            (Op::Cast(cast, _), [arg]) => cast.apply(self.eval(arg)?, &*self.context)?,
            (Op::Fit { ty, typmod, explicit }, [arg]) => match self.eval(arg)? {
                Value::Null => Value::Null,
                value => ty.apply_typmod(value, *typmod, *explicit)?,
            },
            (Op::Same, [left, right]) => {
                self.pair(left, right).map(|[left, right]| left == right)?.into()
            }
            (Op::And, _) => decide(false, args.iter().map(|arg| self.eval(arg)))?,
            (Op::Or, _) => decide(true, args.iter().map(|arg| self.eval(arg)))?,
            (Op::Not, [arg]) => match self.eval(arg)? {
                Value::Bool(value) => Value::Bool(!value),
                _ => Value::Null,
            },
            (Op::IsNull, [arg]) => self.eval(arg)?.is_null().into(),
            (Op::Is(truth), [arg]) => (self.eval(arg)? == Value::Bool(*truth)).into(),
            (Op::Case, [branches @ .., default]) => {
                for branch in branches.chunks(2) {
                    if self.holds(&branch[0])? {
                        return self.eval(&branch[1]);
                    }
                }
                self.eval(default)?
            }
            (Op::Coalesce, _) => {
                let mut values = args.iter().map(|arg| self.eval(arg));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))?
            }
            (Op::Extreme(ordering), _) => {
                let values = self.arguments(args)?.into_iter().filter(|value| !value.is_null());
                values.reduce(|a, b| if b.cmp(&a) == *ordering { b } else { a }).unwrap_or_default()
            }
            (Op::With, [subject, body]) => {
                let subject = self.eval(subject)?;
                let mut held = Transient::default();
                self.hold(Some(&subject), &mut held)?;
                self.subjects.push(subject);
                let result = self.eval(body);
                self.subjects.pop();
                result?
            }
            (Op::Array { stacked: false }, _) => Array::of(self.arguments(args)?.into_vec())?,
            (Op::Array { stacked: true }, _) => Array::stack(self.arguments(args)?.into_vec())?,
            (Op::Subscript, [name, _]) if name.ty == Type::NAME => {
                subscript::byte(&self.arguments(args)?)?
            }
            (Op::Subscript, _) => subscript::element(&self.arguments(args)?)?,
            (Op::Slice, _) => subscript::slice(&self.arguments(args)?)?,
            (Op::Row(fields), _) => {
                Record::new(fields.clone(), self.arguments(args)?.into_vec())?.into()
            }
            (Op::Field(position), [row]) => rows::field(&self.eval(row)?, *position)?,
            (Op::Conform(fields), [row]) => rows::conform(self.eval(row)?, fields)?,
            (Op::FieldsAreNull(are_null), [row]) => {
                rows::fields_are_null(&self.eval(row)?, *are_null)?.into()
            }
            (Op::CompareRows(comparison), [left, right]) => {
                let [left, right] = self.pair(left, right)?;
                rows::compare(*comparison, &left, &right)?
            }
            (Op::QuantifiedRows { all, comparison }, [row, others]) => {
                match self.value_and_list(row, others)? {
                    (row, Outcome::Value(others)) => {
                        rows::quantify(*comparison, *all, &row, &others)?
                    }
                    (row, Outcome::Spilled(set)) => set.quantify(*comparison, *all, &row)?,
                }
            }
            (Op::OrderedSet(function, orders), [rows, direct @ ..]) => {
                let rows = self.eval(rows)?;
                let direct = self.arguments(direct)?;
                ordered_set::evaluate(*function, orders, &rows, &direct, self)?
            }
            (Op::In { sorted }, [value, list]) => match (self.leaf(value), self.leaf(list)) {
                (Some(value), Some(list)) => contains(value, list, *sorted)?,
                _ => match self.value_and_list(value, list)? {
                    (value, Outcome::Value(list)) => contains(&value, &list, *sorted)?,
                    (value, Outcome::Spilled(set)) => set.contains(&value)?,
                },
            },
            (Op::Sorted(slot), [list]) => {
                if self.slots[slot.0].is_null()
                    && let Value::Array(list) = self.eval(list)?
                {
                    let mut elements = list.elements().to_vec();
                    elements.sort_unstable();
                    self.slots[slot.0] = Value::array(elements);
                }
                self.slots[slot.0].clone()
            }
            (Op::Quantified { all, test, types }, [value, list]) => {
                let (value, list) = self.value_and_list(value, list)?;
                let mut test = |element: Value| {
                    self.context.check()?;
                    self.call(test, &[value.clone(), element], types)
                };
                match list {
                    Outcome::Value(Value::Null) => Value::Null,
                    Outcome::Value(list) => {
                        decide(!all, list.as_array()?.elements().iter().cloned().map(test))?
                    }
                    Outcome::Spilled(set) => decide(!all, set.values().map(|value| test(value?)))?,
                }
            }
            (Op::Subquery { index, kind, volatile }, outer) => {
                self.subquery(*index, *kind, outer, *volatile)?.into_value()?
            }
            _ => return Err(Error::internal("an expression has the wrong arguments")),
        })
    }

    /// Adds, subtracts and multiplies numerics without making a value of each step. Returns `None`
    /// if there is anything else in the expression, or a number is null or too large.
    fn arithmetic(&self, expr: &Expr, depth: u8) -> Option<Wide> {
        let (Op::Call(Callee::Builtin(function), types), [left, right]) =
            (&expr.op, &expr.args[..])
        else {
            return None;
        };
        let operand = |expr| match self.leaf(expr) {
            Some(Value::Numeric(number)) => number.wide(),
            Some(_) => None,
            None => self.arithmetic(expr, depth.checked_sub(1)?),
        };
        match (&types[..], function.name.as_bytes()) {
            ([Type::NUMERIC, _], b"+") => {
                operand(left)?.aligned(operand(right)?, i128::checked_add)
            }
            ([Type::NUMERIC, _], b"-") => {
                operand(left)?.aligned(operand(right)?, i128::checked_sub)
            }
            ([Type::NUMERIC, _], b"*") => operand(left)?.multiply(operand(right)?),
            _ => None,
        }
    }

    #[inline]
    pub fn call(&mut self, callee: &Callee, args: &[Value], types: &[Type]) -> Result<Value> {
        if callee.is_strict() && args.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        match callee {
            Callee::Builtin(function) => call_builtin(function, args, types, &*self.context),
            Callee::Session(function) => self.call_session(function, args),
            Callee::Sql(function) => {
                Ok(self.call_sql(function, args)?.next().transpose()?.unwrap_or_default())
            }
        }
    }
}

/// Returns the overload of a built-in function that takes exactly these types.
pub(super) fn overload(
    overloads: &'static [Function],
    types: &[Type],
) -> Result<&'static Function> {
    let found = overloads.iter().find(|function| function.signature.arguments == types);
    found.ok_or_else(|| Error::internal("a built-in function is missing"))
}

#[inline]
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => Some(left.cmp(right)),
        (Value::Numeric(left), Value::Numeric(right)) => Some(left.cmp(right)),
        (Value::Null, _) | (_, Value::Null) => None,
        _ => Some(left.cmp(right)),
    }
}

/// Computes OR if `decisive` is true, and AND if it is false. Stops at the first decisive value.
pub(super) fn decide(decisive: bool, values: impl Iterator<Item = Result<Value>>) -> Result<Value> {
    let mut result = Value::Bool(!decisive);
    for value in values {
        match value? {
            Value::Bool(value) if value == decisive => return Ok(Value::Bool(decisive)),
            Value::Null => result = Value::Null,
            _ => {}
        }
    }
    Ok(result)
}

fn contains(value: &Value, list: &Value, sorted: bool) -> Result<Value> {
    if list.is_null() {
        return Ok(Value::Null);
    }
    let elements = list.as_array()?.elements();
    let has = |value| {
        if sorted { elements.binary_search(value).is_ok() } else { elements.contains(value) }
    };
    Ok(match value {
        _ if elements.is_empty() => Value::Bool(false),
        Value::Null => Value::Null,
        _ if has(value) => Value::Bool(true),
        _ if has(&Value::Null) => Value::Null,
        _ => Value::Bool(false),
    })
}
