//! Binding window functions and the windows that they work over.

use std::cmp::Reverse;
use std::sync::Arc;

use pg_query::{Node, protobuf as ast};
use tarn_catalog::Name;
use tarn_plan::{
    Exclusion, Expr, Frame, FrameBound, FrameOffset, FrameUnit, Plan, SortKey, Step, Window,
    WindowCall, WindowFunction,
};
use tarn_types::{Coercion, Result, Signature, Type, bail, err, key, resolve_function};

use super::aggregate::check_call_count;
use super::coerce::require_equality;
use super::operator::unresolved_error;
use crate::binder::{Binder, EnclosingClause, NamedWindow};
use crate::parse::{child, contents, refuse};

/// The bits of `frame_options`, from PostgreSQL's `parsenodes.h`. The bits of a frame's end are the
/// bits of its start, shifted left by one.
mod option {
    pub const IS_GIVEN: i32 = 0x1;
    pub const ROWS: i32 = 0x4;
    pub const GROUPS: i32 = 0x8;
    pub const CURRENT_ROW: i32 = 0x200;
    pub const PRECEDING: i32 = 0x800;
    pub const FOLLOWING: i32 = 0x2000;
    pub const EXCLUDE_CURRENT_ROW: i32 = 0x8000;
    pub const EXCLUDE_GROUP: i32 = 0x10000;
    pub const EXCLUDE_TIES: i32 = 0x20000;
}

/// Returns a window function that is not an aggregate, with its parameters and its result.
fn lookup(name: &str) -> Option<(WindowFunction, &'static [&'static [Type]], Type)> {
    const VALUE: Type = Type::ANYCOMPATIBLE;
    const SHIFT: &[&[Type]] = &[&[VALUE], &[VALUE, Type::INT4], &[VALUE, Type::INT4, VALUE]];
    Some(match name {
        "row_number" => (WindowFunction::RowNumber, &[&[]], Type::INT8),
        "rank" => (WindowFunction::Rank, &[&[]], Type::INT8),
        "dense_rank" => (WindowFunction::DenseRank, &[&[]], Type::INT8),
        "percent_rank" => (WindowFunction::PercentRank, &[&[]], Type::FLOAT8),
        "cume_dist" => (WindowFunction::CumeDist, &[&[]], Type::FLOAT8),
        "ntile" => (WindowFunction::Ntile, &[&[Type::INT4]], Type::INT4),
        "lag" => (WindowFunction::Lag, SHIFT, VALUE),
        "lead" => (WindowFunction::Lead, SHIFT, VALUE),
        "first_value" => (WindowFunction::FirstValue, &[&[VALUE]], VALUE),
        "last_value" => (WindowFunction::LastValue, &[&[VALUE]], VALUE),
        "nth_value" => (WindowFunction::NthValue, &[&[VALUE, Type::INT4]], VALUE),
        _ => return None,
    })
}

impl Binder<'_> {
    /// Binds a call if it is to a function that works only over a window.
    pub fn window_function(&mut self, call: &ast::FuncCall, name: &Name) -> Result<Option<Expr>> {
        let is_builtin = name.schema.as_ref().is_none_or(|schema| schema == "pg_catalog");
        let Some((function, overloads, returns)) = lookup(&name.name).filter(|_| is_builtin) else {
            return Ok(None);
        };
        let clause = self.scope().clause.of_window_arguments();
        let args = self.in_clause(clause, |binder| binder.exprs(&call.args))?;
        let types: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        let signature = |&arguments| Signature { arguments, variadic: false, returns };
        let signatures: Vec<_> = overloads.iter().map(signature).collect();
        let resolved = resolve_function(&signatures, &types).map_err(|unresolved| {
            let types = types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
            unresolved_error("function", &format!(" {name}({types})"), unresolved)
        })?;
        if call.over.is_none() {
            bail!(WRONG_OBJECT_TYPE, "window function {name} requires an OVER clause");
        }
        refuse([(call.agg_filter.is_some(), "FILTER on a window function that is no aggregate")])?;
        let args = self.coerce_arguments(args, &resolved)?;
        self.window_call(call, name, function, args, resolved.returns).map(Some)
    }

    /// Hands a call to the step for its window, and returns the slot of its result.
    pub fn window_call(
        &mut self,
        call: &ast::FuncCall,
        name: &Name,
        function: WindowFunction,
        args: Vec<Expr>,
        ty: Type,
    ) -> Result<Expr> {
        refuse([
            (call.agg_distinct, "DISTINCT in a window function"),
            (!call.agg_order.is_empty(), "ORDER BY among the arguments of a window function"),
        ])?;
        match self.scope().clause {
            EnclosingClause { allows_windows: true, .. } => {}
            EnclosingClause::WINDOW => {
                bail!(WINDOWING_ERROR, "window function calls cannot be nested")
            }
            EnclosingClause::AGGREGATE => bail!(
                GROUPING_ERROR,
                "aggregate function calls cannot contain window function calls"
            ),
            EnclosingClause { name, .. } => {
                bail!(WINDOWING_ERROR, "window functions are not allowed in {name}")
            }
        }
        self.forbid_locking("window functions")?;
        let filter = self.filter_clause(call)?;
        let NamedWindow { partition, order, frame, .. } = match call.over.as_deref() {
            Some(over) if over.name.is_empty() => self.window_definition(over)?,
            over => self.named_window(over.map_or("", |over| &over.name))?,
        };
        let collation = self.common_collation(&args)?;
        let partition = self.equality_keys(partition)?;
        let order = self.sort_keys(order)?;
        let call = WindowCall { function, args, filter, frame };
        let slot = self.new_slot("", &name.name);
        let windows = &mut self.scope().windows;
        let window = match windows
            .iter()
            .position(|window| window.partition == partition && window.order == order)
        {
            Some(position) => &mut windows[position],
            None => windows.push_mut(Window { partition, order, ..Window::default() }),
        };
        if let Some((slot, _)) = window.calls.iter().find(|(_, known)| *known == call)
            && !call.exprs().any(Expr::is_volatile)
        {
            return Ok(Expr::slot(*slot, ty, -1).collated(collation));
        }
        window.calls.push((slot, call));
        check_call_count(
            windows.iter().map(|window| window.calls.len()).sum(),
            "window functions",
        )?;
        Ok(Expr::slot(slot, ty, -1).collated(collation))
    }

    pub fn window_clause(&mut self, definitions: &[Node]) -> Result<()> {
        for node in definitions {
            let syntax = contents!(node, WindowDef)?;
            if self.named_window(&syntax.name).is_ok() {
                bail!(WINDOWING_ERROR, "window \"{}\" is already defined", syntax.name);
            }
            let definition = self.window_definition(syntax)?;
            self.scope().named_windows.push(definition);
        }
        Ok(())
    }

    fn named_window(&mut self, name: &str) -> Result<NamedWindow> {
        let found = self.scope().named_windows.iter().find(|window| window.name == name);
        found.cloned().ok_or_else(|| err!(UNDEFINED_OBJECT, "window \"{name}\" does not exist"))
    }

    fn window_definition(&mut self, syntax: &ast::WindowDef) -> Result<NamedWindow> {
        let mut partition = Vec::new();
        let mut order = Vec::new();
        let key = |binder: &mut Self, node| {
            let key =
                binder.in_clause(EnclosingClause::WINDOW_DEFINITION, |binder| binder.expr(node))?;
            binder.known(key)
        };
        for node in &syntax.partition_clause {
            require_equality(partition.push_mut(key(self, node)?).ty)?;
        }
        for node in &syntax.order_clause {
            let by = contents!(node, SortBy)?;
            let expr = key(self, child(&by.node)?)?;
            order.push(SortKey { order: self.sort_order(by, expr.ty)?, expr });
        }
        if !syntax.refname.is_empty() {
            let name = &syntax.refname;
            let base = self.named_window(name)?;
            if !partition.is_empty() {
                bail!(WINDOWING_ERROR, "cannot override PARTITION BY clause of window \"{name}\"");
            }
            if !order.is_empty() && !base.order.is_empty() {
                bail!(WINDOWING_ERROR, "cannot override ORDER BY clause of window \"{name}\"");
            }
            if base.has_frame_clause {
                bail!(
                    WINDOWING_ERROR,
                    "cannot copy window \"{name}\" because it has a frame clause"
                );
            }
            partition = base.partition;
            order.extend(base.order);
        }
        let frame = self.frame(syntax, &order)?;
        let has_frame_clause = syntax.frame_options & option::IS_GIVEN != 0;
        Ok(NamedWindow { name: syntax.name.clone(), partition, order, frame, has_frame_clause })
    }

    fn frame(&mut self, syntax: &ast::WindowDef, order: &[SortKey]) -> Result<Frame> {
        let has = |bits: i32| syntax.frame_options & bits != 0;
        let (unit, unit_name) = match () {
            () if has(option::ROWS) => (FrameUnit::Rows, "ROWS"),
            () if has(option::GROUPS) => (FrameUnit::Groups, "GROUPS"),
            () => (FrameUnit::Range, "RANGE"),
        };
        let exclusion = match () {
            () if has(option::EXCLUDE_CURRENT_ROW) => Exclusion::CurrentRow,
            () if has(option::EXCLUDE_GROUP) => Exclusion::Group,
            () if has(option::EXCLUDE_TIES) => Exclusion::Ties,
            () => Exclusion::Nothing,
        };
        if unit == FrameUnit::Groups && order.is_empty() {
            bail!(WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause");
        }
        let bounds = [FrameBound::Unbounded, FrameBound::Unbounded];
        let mut frame = Frame { unit, bounds, exclusion, key: None };
        for (side, offset) in [&syntax.start_offset, &syntax.end_offset].into_iter().enumerate() {
            if has(option::CURRENT_ROW << side) {
                frame.bounds[side] = FrameBound::Current;
            } else if has((option::PRECEDING | option::FOLLOWING) << side) {
                let distance = self.without_variables(unit_name, child(offset)?)?;
                let follows = has(option::FOLLOWING << side);
                let offset = if unit == FrameUnit::Range {
                    self.range_offset(order, distance, follows, &mut frame.key)?
                } else {
                    let distance = self.argument_of(unit_name, distance, Type::INT8)?;
                    FrameOffset { distance, follows, edge: None }
                };
                frame.bounds[side] = FrameBound::Offset(Box::new(offset));
            }
        }
        Ok(frame)
    }

    /// Binds an offset of RANGE. Also sets `key` to the sort key, in a type in which moving it
    /// cannot overflow or wrap.
    fn range_offset(
        &mut self,
        order: &[SortKey],
        distance: Expr,
        follows: bool,
        key: &mut Option<Expr>,
    ) -> Result<FrameOffset> {
        let [SortKey { expr, order }] = order else {
            bail!(
                WINDOWING_ERROR,
                "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"
            );
        };
        const UNSUPPORTED: &str = "RANGE with offset PRECEDING/FOLLOWING is not supported";
        let ty = expr.ty;
        let (key_type, distance_type) = match ty {
            Type::INT2 | Type::INT4 | Type::INT8 => (Type::NUMERIC, Type::INT8),
            Type::NUMERIC => (ty, ty),
            Type::FLOAT4 | Type::FLOAT8 => (Type::FLOAT8, Type::FLOAT8),
            Type::DATE => (Type::TIMESTAMP, Type::INTERVAL),
            Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::INTERVAL => (ty, Type::INTERVAL),
            _ if ty.name() == "time" => (Type::INTERVAL, Type::INTERVAL),
            _ => bail!(FEATURE_NOT_SUPPORTED, "{UNSUPPORTED} for column type {ty}"),
        };
        let distance = self.coerce(distance, distance_type, Coercion::Implicit, |from| {
            err!(FEATURE_NOT_SUPPORTED, "{UNSUPPORTED} for column type {ty} and offset type {from}")
        })?;
        let key = key.insert(self.explicit(expr.clone(), key_type, -1)?);
        let symbol = if follows == order.descending { "-" } else { "+" };
        let edge = self.operator(symbol, vec![key.clone(), distance.clone()])?;
        Ok(FrameOffset { distance, follows, edge: Some(edge) })
    }

    /// Adds a step for each window, with the sorts that they need.
    pub fn add_windows(&mut self, mut plan: Plan, query_order: Vec<Expr>) -> Plan {
        // The order is PostgreSQL's, which lets windows share sorts and leaves the rows as the
        // query's own ORDER BY wants them, if any window does.
        let mut known = query_order;
        let mut windows = std::mem::take(&mut self.scope().windows);
        windows.sort_by_cached_key(|window| {
            let mut rank = |key: &Expr| {
                known.iter().position(|other| other == key).unwrap_or_else(|| {
                    known.push(key.clone());
                    known.len() - 1
                })
            };
            let order = window.order.iter().map(|key| (rank(&key.expr), key.order.descending));
            let order: Vec<_> = order.collect();
            let partition = window.partition.iter().map(|key| (rank(key), false));
            Reverse(partition.chain(order).collect::<Vec<_>>())
        });
        plan = self.expand_sets_for(plan, windows.iter().flat_map(Window::exprs));
        let mut sorted_by = Vec::new();
        for mut window in windows {
            let keys = window.partition.iter_mut();
            let keys = keys.chain(window.order.iter_mut().map(|key| &mut key.expr));
            let volatile = keys.filter(|key| key.is_volatile());
            plan =
                plan.compute(volatile.map(|key| key.move_to(self.new_slot("", "key"))).collect());
            let ascending =
                |expr: &Expr| SortKey { expr: expr.clone(), order: key::Order::ASCENDING };
            let keys = window.partition.iter().map(ascending).chain(window.order.iter().cloned());
            let keys: Vec<_> = keys.collect();
            if !sorted_by.starts_with(&keys) {
                plan = plan.sort(keys.clone());
                sorted_by = keys;
            }
            plan = plan.then(Step::Window(Arc::new(window)));
        }
        plan
    }
}
