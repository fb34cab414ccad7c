//! A segment tree over a partition, which gives an aggregate of any frame in logarithmic time.

use tarn_plan::{Expr, call_builtin};
use tarn_types::{
    Accumulator, Body, Call, Error, Function, Numeric, Result, Type, Value, functions, operators,
};

use super::WHAT;
use super::frame::FrameRows;
use crate::exec::aggregate::function;
use crate::exec::eval::overload;
use crate::exec::{Execution, RowStore};

pub(super) struct SegmentTree {
    /// For each row, how many of the rows before it the aggregate counts.
    counts: RowStore,
    /// The first level has a node for each row. Node `n` of any other level combines nodes `2n` and
    /// `2n + 1` of the level before. A frame that slides reads each level in order.
    levels: Vec<RowStore>,
    /// The aggregate that combines two nodes, and their type. `count` has no nodes.
    combine: Option<(&'static Function, Type)>,
    ending: Ending,
}

/// What turns the combined nodes into the result.
enum Ending {
    Nothing,
    Mean,
}

impl SegmentTree {
    /// Returns `None` if the aggregate cannot be put together from parts. A sum of floats cannot,
    /// since its result depends on the order of the additions.
    pub fn new(call: &Expr, args: &mut RowStore, ex: &Execution) -> Result<Option<SegmentTree>> {
        let Ok((aggregate, types)) = function(call) else { return Ok(None) };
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
        let counts = RowStore::new(ex.connection(), WHAT);
        let mut segment_tree = SegmentTree { counts, levels: Vec::new(), combine, ending };
        segment_tree.fill(args, ex)?;
        Ok(Some(segment_tree))
    }

    fn fill(&mut self, args: &mut RowStore, ex: &Execution) -> Result<()> {
        let mut level = RowStore::new(ex.connection(), WHAT);
        let mut count = 0;
        self.counts.push([Value::Int(count)])?;
        for row in 0..args.len() {
            ex.context.check()?;
            let row = args.row(row)?;
            count += i64::from(matches!(row, [args @ .., Value::Bool(true)]
                if !args.iter().any(Value::is_null)));
            self.counts.push([Value::Int(count)])?;
            match (self.combine, &row[0]) {
                (Some((_, Type::NUMERIC)), &Value::Int(value)) => {
                    level.push([Numeric::from(value).into()])?;
                }
                (Some(_), value) => level.push([value.clone()])?,
                (None, _) => {}
            }
        }
        while level.len() > 0 {
            let mut above = RowStore::new(ex.connection(), WHAT);
            for node in 0..level.len() / 2 {
                ex.context.check()?;
                let mut total = Total::new(self.combine, ex)?;
                total.add(&mut level, 2 * node)?;
                total.add(&mut level, 2 * node + 1)?;
                above.push([total.accumulator.finish()?])?;
            }
            self.levels.push(std::mem::replace(&mut level, above));
        }
        Ok(())
    }

    pub fn over(&mut self, frame: &FrameRows, ex: &Execution) -> Result<Value> {
        let nonempty = || frame.iter().filter(|rows| !rows.is_empty());
        let mut count = 0;
        for rows in nonempty() {
            count += self.counts.row(rows.end)?[0].as_int()?;
            count -= self.counts.row(rows.start)?[0].as_int()?;
        }
        if self.combine.is_none() {
            return Ok(count.into());
        }
        // The parts stay in the order of the rows, which decides between equal values such as 1.0
        // and 1.00.
        let mut total = Total::new(self.combine, ex)?;
        for rows in nonempty() {
            let mut low = rows.start;
            let mut high = rows.end;
            let mut height = 0;
            while low < high {
                if low % 2 == 1 {
                    total.add(&mut self.levels[height], low)?;
                }
                low = low.div_ceil(2);
                high /= 2;
                height += 1;
            }
            for level in (0..height).rev().filter(|level| (rows.end >> level) % 2 == 1) {
                total.add(&mut self.levels[level], (rows.end >> level) - 1)?;
            }
        }
        match (total.accumulator.finish()?, &self.ending) {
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

/// Combines nodes.
struct Total<'a> {
    accumulator: Box<dyn Accumulator>,
    function: &'static Function,
    ty: Type,
    ex: &'a Execution,
}

impl<'a> Total<'a> {
    fn new(combine: Option<(&'static Function, Type)>, ex: &'a Execution) -> Result<Total<'a>> {
        let Some((function @ Function { body: Body::Aggregate(new), .. }, ty)) = combine else {
            return Err(Error::internal("a summary has no aggregate"));
        };
        Ok(Total { accumulator: new(), function, ty, ex })
    }

    fn add(&mut self, level: &mut RowStore, node: usize) -> Result<()> {
        let args = level.row(node)?;
        if args[0].is_null() {
            return Ok(());
        }
        let env = &*self.ex.context;
        self.accumulator.add(&Call { args, types: &[self.ty], env, locale: self.function.locale })
    }
}
