//! Choosing the kernel for an expression.

use arrow::array::ArrayRef;
use tarn_plan::{Callee, Expr, Op, Slot};
use tarn_sql::lake::batch::{Columns, Evaluate, Evaluator, check_batch_size, is_about_value};
use tarn_types::{Error, Result, Type, Value};

use super::{Kernel, logic, number, text};
use crate::column::form::Form;
use crate::column::sql_type::SqlType;
use crate::column::vector;

/// Makes kernels for the batches of one layout.
#[derive(Clone, Copy)]
pub struct Compiler<'a> {
    pub layout: &'a [(Slot, Form)],
    pub evaluator: &'a Evaluator,
    /// Whether a numeric may get a form that does not hold every possible value.
    pub may_decline: bool,
}

type Eval = fn(&(dyn Evaluate + 'static), &Expr, &[Slot], Columns) -> Result<Vec<Value>>;

impl Compiler<'_> {
    pub fn value(&self, expr: &Expr) -> Result<Kernel> {
        let kernel = self.kernel(expr)?;
        // `extract` of an infinite date is infinite, which no decimal holds.
        let is_extract =
            |expr: &Expr| matches!(expr.op, Op::Call(Callee::Builtin(f), _) if f.name == "extract");
        let may_be_infinite =
            matches!(kernel.form, Form::Decimal(_)) && expr.parts().any(is_extract);
        if (kernel.form.may_overflow() || may_be_infinite) && !self.may_decline {
            return self.by_rows(expr, Form::Opaque, Evaluate::eval);
        }
        self.with_fallback(kernel, expr, Evaluate::eval)
    }

    /// Returns the kernel of a condition. In its result, null and false mean the same.
    pub fn condition(&self, expr: &Expr) -> Result<Kernel> {
        match self.native(expr)?.filter(|kernel| kernel.form == Form::Bool) {
            Some(kernel) => self.with_fallback(kernel, expr, Evaluate::test),
            None => self.by_rows(expr, Form::Bool, Evaluate::test),
        }
    }

    pub fn slot(&self, slot: Slot) -> Result<Kernel> {
        let position = self.layout.iter().rposition(|(known, _)| *known == slot);
        let position = position.ok_or_else(|| Error::internal("a batch lacks a slot"))?;
        Ok(Kernel::column(position, self.layout[position].1))
    }

    /// Returns the form for values that the row executor has made.
    pub fn form_of(&self, ty: Type, typmod: i32) -> Form {
        match Form::of_type(SqlType { ty, typmod }) {
            Form::Decimal(_) if !self.may_decline => Form::Opaque,
            form => form,
        }
    }

    /// Makes a kernel fall back on the row executor for a batch on which it gives up.
    fn with_fallback(&self, kernel: Kernel, expr: &Expr, eval: Eval) -> Result<Kernel> {
        if expr.is_leaf() {
            return Ok(kernel);
        }
        let exact = self.by_rows(expr, kernel.form, eval)?;
        Ok(Kernel::new(kernel.form, move |batch| match kernel.eval(batch) {
            Err(error) if is_about_value(&error) => exact.eval(batch),
            result => result,
        }))
    }

    /// Returns a kernel that has the row executor evaluate each row.
    fn by_rows(&self, expr: &Expr, form: Form, eval: Eval) -> Result<Kernel> {
        let mut slots: Vec<_> = expr.slots().collect();
        slots.sort_unstable();
        slots.dedup();
        let columns: Vec<_> = slots.iter().map(|&slot| self.slot(slot)).collect::<Result<_>>()?;
        let expr = expr.clone();
        let evaluator = self.evaluator.clone();
        Ok(Kernel::new(form, move |batch| {
            let inputs: Vec<_> =
                columns.iter().map(|column| column.eval(batch)).collect::<Result<_>>()?;
            let mut results = Vec::new();
            let mut bytes = 0;
            for run in vector::runs(&inputs, 0..batch.num_rows()) {
                check_batch_size(batch.num_rows(), bytes)?;
                let unpack = |(column, input): (&Kernel, &ArrayRef)| {
                    column.form.unpack(&input.slice(run.start, run.len()))
                };
                let values = columns.iter().zip(&inputs).map(unpack).collect::<Result<_>>()?;
                let more = eval(&*evaluator, &expr, &slots, Columns { rows: run.len(), values })?;
                if run.len() == batch.num_rows() {
                    return form.pack(&more);
                }
                bytes += more.iter().map(Value::heap_bytes).sum::<usize>();
                results.extend(more);
            }
            form.pack(&results)
        }))
    }

    fn kernel(&self, expr: &Expr) -> Result<Kernel> {
        match self.native(expr)? {
            Some(kernel) => Ok(kernel),
            None => self.by_rows(expr, self.form_of(expr.ty, expr.typmod), Evaluate::eval),
        }
    }

    /// Returns `None` if the top of the expression has no kernel of its own.
    fn native(&self, expr: &Expr) -> Result<Option<Kernel>> {
        let args = || expr.args.iter().map(|arg| self.kernel(arg)).collect::<Result<Vec<_>>>();
        let only = || self.kernel(&expr.args[0]);
        Ok(match &expr.op {
            Op::Slot(slot) => Some(self.slot(*slot)?),
            Op::Const(Value::Null) => {
                Some(Kernel::constant(Value::Null, self.form_of(expr.ty, -1)))
            }
            Op::Const(value) => Some(Kernel::literal(value)),
            Op::Compare(comparison) => {
                pair(args()?).and_then(|[left, right]| logic::compare(*comparison, left, right))
            }
            Op::And => logic::decide(false, args()?),
            Op::Or => logic::decide(true, args()?),
            Op::Not => logic::not(only()?),
            Op::IsNull => Some(logic::is_null(only()?)),
            Op::In { .. } if let Some(Value::Array(list)) = expr.args[1].as_const() => {
                logic::contains(only()?, list.elements())
            }
            Op::Case => logic::case(args()?),
            Op::Coalesce => logic::coalesce(args()?),
            Op::Cast(_, [Type::BPCHAR, Type::TEXT | Type::VARCHAR]) => text::unpad(only()?),
            Op::Cast(_, types) => number::cast(only()?, *types),
            Op::Call(Callee::Builtin(function), _) if function.locale.is_deterministic() => {
                call(function.name, function.signature.arguments, args()?)
            }
            _ => None,
        })
    }
}

fn pair(args: Vec<Kernel>) -> Option<[Kernel; 2]> {
    args.try_into().ok()
}

fn call(name: &str, types: &[Type], args: Vec<Kernel>) -> Option<Kernel> {
    match (name, types) {
        ("+" | "-" | "*" | "/" | "%", &[left, right]) => {
            number::arithmetic(name, [left, right], pair(args)?)
        }
        ("extract", [Type::TEXT, Type::DATE]) => number::extract(pair(args)?),
        ("~~", [Type::TEXT, Type::TEXT]) => text::like(pair(args)?),
        ("!~~", [Type::TEXT, Type::TEXT]) => logic::not(text::like(pair(args)?)?),
        ("substring" | "substr", [Type::TEXT, Type::INT4, Type::INT4]) => {
            text::substring(args.try_into().ok()?)
        }
        _ => None,
    }
}
