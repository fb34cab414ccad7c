//! A segment tree over a partition, which gives an aggregate of any frame in logarithmic time.

use tarn_catalog::Budget;
use tarn_plan::{Expr, call_builtin};
use tarn_types::{Body, Call, Error, Function, Numeric, Result, Type, Value, functions, operators};

use super::WHAT;
use super::frame::FrameRows;
use crate::exec::Execution;
use crate::exec::aggregate::function;
use crate::exec::buffer::RowBuffer;
use crate::exec::eval::overload;

pub(super) struct SegmentTree {
    /// For each row, how many of the rows before it the aggregate counts.
    counts: Vec<i64>,
    /// Node `n` combines nodes `2n` and `2n + 1`. The second half of the nodes are the rows.
    nodes: Vec<Value>,
    /// The aggregate that combines two nodes, and their type. `count` has no nodes.
    combine: Option<(&'static Function, Type)>,
    ending: Ending,
    budget: Budget,
}

/// What turns the combined nodes into the result.
enum Ending {
    Nothing,
    Mean,
}

impl SegmentTree {
    /// Returns `None` if the aggregate cannot be put together from parts. A sum of floats cannot,
    /// since its result depends on the order of the additions.
    pub fn new(call: &Expr, args: &RowBuffer, ex: &Execution) -> Result<Option<SegmentTree>> {
        let (aggregate, types) = function(call)?;
        let is_exact = |ty| matches!(ty, Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC);
        let sum = |ty| Ok::<_, Error>(Some((overload(functions("sum"), &[ty])?, ty)));
        let (combine, ending) = match (aggregate.name, types) {
            ("count", _) => (None, Ending::Nothing),
            ("min" | "max" | "bool_and" | "bool_or" | "every" | "bit_and" | "bit_or", &[ty])
            | ("sum", &[ty @ (Type::INT2 | Type::INT4 | Type::INTERVAL)]) => {
                (Some((aggregate, ty)), Ending::Nothing)
            }
            ("sum", &[ty]) if is_exact(ty) => (sum(Type::NUMERIC)?, Ending::Nothing),
            ("avg", &[ty]) if is_exact(ty) => (sum(Type::NUMERIC)?, Ending::Mean),
            _ => return Ok(None),
        };
        let budget = Budget::new(&ex.context.connection.memory, WHAT);
        let mut segment_tree =
            SegmentTree { counts: vec![0], nodes: Vec::new(), combine, ending, budget };
        segment_tree.fill(args, ex)?;
        Ok(Some(segment_tree))
    }

    fn fill(&mut self, args: &RowBuffer, ex: &Execution) -> Result<()> {
        let len = args.len();
        self.budget.add(2 * len * (size_of::<Value>() + size_of::<i64>()))?;
        for row in 0..len {
            let counts = matches!(args.row(row), [args @ .., Value::Bool(true)]
                if !args.iter().any(Value::is_null));
            self.counts.push(self.counts[row] + i64::from(counts));
        }
        let Some((_, ty)) = self.combine else { return Ok(()) };
        self.nodes.resize(2 * len, Value::Null);
        for node in (1..2 * len).rev() {
            ex.context.check()?;
            self.nodes[node] = match node.checked_sub(len).map(|row| &args.row(row)[0]) {
                Some(&Value::Int(value)) if ty == Type::NUMERIC => Numeric::from(value).into(),
                Some(value) => value.clone(),
                None => self.combined(&self.nodes[2 * node..][..2], ex)?,
            };
            self.budget.add(self.nodes[node].heap_bytes())?;
        }
        Ok(())
    }

    fn combined<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a Value>,
        ex: &Execution,
    ) -> Result<Value> {
        let Some((Function { body: Body::Aggregate(new), locale, .. }, ty)) = self.combine else {
            return Err(Error::internal("a summary has no aggregate"));
        };
        let mut accumulator = new();
        for node in nodes.into_iter().filter(|node| !node.is_null()) {
            let args = std::slice::from_ref(node);
            accumulator.add(&Call { args, types: &[ty], env: &*ex.context, locale: *locale })?;
        }
        accumulator.finish()
    }

    pub fn over(&self, frame: &FrameRows, ex: &Execution) -> Result<Value> {
        let count: i64 =
            frame.iter().map(|rows| self.counts[rows.end] - self.counts[rows.start]).sum();
        if self.combine.is_none() {
            return Ok(count.into());
        }
        // The parts stay in the order of the rows, which decides between equal values such as 1.0
        // and 1.00.
        let len = self.nodes.len() / 2;
        let mut parts = Vec::new();
        for rows in frame {
            let mut low = rows.start + len;
            let mut high = rows.end + len;
            let mut from_end = Vec::new();
            while low < high {
                parts.extend((low % 2 == 1).then(|| &self.nodes[low]));
                from_end.extend((high % 2 == 1).then(|| &self.nodes[high - 1]));
                low = low.div_ceil(2);
                high /= 2;
            }
            parts.extend(from_end.into_iter().rev());
        }
        match (self.combined(parts, ex)?, &self.ending) {
            (total, Ending::Mean) if count > 0 => {
                let args = &[total, Numeric::from(count).into()];
                let types = &[Type::NUMERIC; 2];
                let divide = overload(operators("/"), types)?;
                call_builtin(divide, args, types, &*ex.context)
            }
            (total, _) => Ok(total),
        }
    }
}
