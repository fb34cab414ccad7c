//! The row type of a table or a view: its whole row, and the result of a function that returns it.
//!
//! `*` stands for the columns that there were when it was written. A whole row follows its
//! relation instead. It has today's columns under today's names, whatever aliases say, and a view
//! depends only on the fields that it picks from it.

use std::sync::Arc;

use pg_query::{Node, NodeEnum};
use tarn_catalog::{Dependency, Function, Oid, Relation, RelationLayout};
use tarn_plan::{Callee, Expr, Op, Slot};
use tarn_types::{Result, Type};

use crate::binder::{Binder, FromItem, NameResolution, RowField, Shape, TargetEntry};

impl Binder<'_> {
    pub fn whole_row(&mut self, relation: FromItem) -> Result<Expr> {
        if let (true, [only]) = (relation.is_scalar, &relation.columns[..]) {
            return Ok(only.expr.clone());
        }
        let row = match relation.row {
            Some(fields) => self.stored_row(fields, relation.row_type)?,
            None if relation.row_type.is_some() => {
                let field =
                    |column: TargetEntry| RowField { known_as: column.name.clone(), column };
                self.stored_row(
                    relation.columns.into_iter().map(field).collect(),
                    relation.row_type,
                )?
            }
            None => self.record(relation.columns)?,
        };
        let table = relation.row_type.filter(|oid| !oid.is_built_in());
        let table = table.map_or(Ok(None), |oid| self.env.catalog().table(oid))?;
        let declared = table.filter(|table| table.as_sequence().is_none()).map(|table| table.oid);
        let row = row.declared_as(declared);
        let Some(witness) = relation.witness else { return Ok(row) };
        let ty = row.ty;
        let typmod = row.typmod;
        Ok(Expr::typed(Op::Case, vec![witness.null_test(), Expr::null(ty), row], ty, typmod)
            .declared_as(declared))
    }

    /// Makes the whole row in a table's own expression follow that table. `relation` has today's
    /// columns, each in the slot whose number is its position.
    pub fn follow_table(
        &mut self,
        relation: &mut FromItem,
        table: &Relation,
        known: Option<&RelationLayout>,
    ) {
        let positions = || table.live_columns().map(|(at, _)| at);
        relation.keep_row(positions(), known);
        if self.is_recording() {
            let columns = positions().map(|at| (Slot(at), Dependency::Column(table.oid, at)));
            self.draft.row_uses.slots.extend(columns);
        }
    }

    fn stored_row(&mut self, fields: Vec<RowField>, relation: Option<Oid>) -> Result<Expr> {
        let known = |RowField { column, known_as }: &RowField| {
            (
                known_as.to_string(),
                column.expr.ty,
                column.expr.typmod,
                column.expr.collation().named(),
            )
        };
        let typmod = self.shape_number(fields.iter().map(known).collect());
        let row =
            Expr { typmod, ..self.record(fields.into_iter().map(|field| field.column).collect())? };
        if let Some(shown) = self.mode.shown() {
            shown.whole_rows.extend(relation);
        }
        if let (true, Op::Row(names)) = (self.is_recording(), &row.op) {
            self.draft.row_uses.whole.push(names.clone());
            for (position, field) in row.args.iter().enumerate() {
                let column = field.as_slot().and_then(|slot| self.column_behind(slot));
                self.draft.row_uses.fields.extend(column.map(|column| (typmod, position, column)));
            }
        }
        Ok(row)
    }

    /// Binds a value from which a field is picked. An item of FROM offers its columns as its own
    /// name does, so `(t).a` is `t.a`.
    pub fn selection_base(&mut self, node: &Node) -> Result<Expr> {
        let relation = match &node.node {
            Some(NodeEnum::ColumnRef(name)) => self.whole_relation(name)?,
            _ => None,
        };
        match relation {
            Some(relation) => self.whole_row(FromItem { row: None, row_type: None, ..relation }),
            None => self.expr(node),
        }
    }

    /// Returns the table whose row a function returns and follows, with the names that the text
    /// knows its columns by.
    pub fn result_layout(
        &mut self,
        function: &Function,
    ) -> Result<Option<(Arc<Relation>, RelationLayout)>> {
        let catalog = self.env.catalog();
        let table = function.followed_table().map_or(Ok(None), |oid| catalog.table(oid))?;
        let fits = |table: &Arc<Relation>| table.live_columns().count() == function.results.len();
        let Some(table) = table.filter(fits) else { return Ok(None) };
        if let Some(layout) = self.layout(&table)? {
            return Ok(Some((table, layout)));
        }
        let mut layout = catalog.layout_of(&table)?;
        // A record that lacks the table is from an earlier release, in which a function kept the
        // columns that it was created with.
        if let NameResolution::Recorded(_) = self.names {
            let stored = catalog.newest().overloads(function.schema, &function.name)?;
            let made = stored.into_iter().find(|stored| stored.oid == function.oid);
            layout.columns =
                columns_made_with(&table, made.map(|made| made.results).unwrap_or_default());
        }
        Ok(Some((table, layout)))
    }

    /// Returns the shape of a function's results.
    pub fn result_shape(&mut self, function: &Function) -> Result<Shape> {
        let mut shape: Shape =
            function.result_fields().map(|field| (field.name, field.ty, -1, None)).collect();
        let Some((table, layout)) = self.result_layout(function)? else { return Ok(shape) };
        for (field, (at, column)) in shape.iter_mut().zip(table.live_columns()) {
            field.3 = column.collation;
            field.0 = layout.name_of(at).unwrap_or_default().to_owned();
        }
        if self.is_recording() {
            self.depend_on(Dependency::Table(table.oid))?;
            let number = self.shape_number(shape.clone());
            let columns = table.live_columns().map(|(at, _)| Dependency::Column(table.oid, at));
            self.draft
                .row_uses
                .fields
                .extend(columns.enumerate().map(|(at, column)| (number, at, column)));
        }
        Ok(shape)
    }

    /// A function that returns the row of a table with one column yields only that value. For a
    /// call of such a function, returns the name and the shape's number that make a row of it
    /// again.
    pub fn only_field(&mut self, call: &Expr) -> Result<Option<(String, i32)>> {
        let Op::Call(Callee::Sql(function), _) = &call.op else { return Ok(None) };
        let (Some(table), [(name, _)]) = (function.followed_table(), &function.results[..]) else {
            return Ok(None);
        };
        // A text whose record lacks the table was made when the call stood for the bare value.
        if let NameResolution::Recorded(resolutions) = &self.names
            && resolutions.layouts.iter().all(|layout| layout.relation != table)
        {
            return Ok(None);
        }
        let shape = self.result_shape(function)?;
        Ok(Some((name.clone(), self.shape_number(shape))))
    }

    /// Takes the columns of a call in FROM, one for each that its table has now. Returns them as
    /// the text knows them, with the whole row.
    pub fn result_columns(
        &mut self,
        (table, layout): &(Arc<Relation>, RelationLayout),
        mut columns: Vec<TargetEntry>,
    ) -> FromItem {
        let positions = || table.live_columns().map(|(at, _)| at);
        for (target, at) in columns.iter_mut().zip(positions()) {
            target.name = table.columns[at].name.as_str().into();
            let slot = target.expr.as_slot().filter(|_| self.is_recording());
            self.draft
                .row_uses
                .slots
                .extend(slot.map(|slot| (slot, Dependency::Column(table.oid, at))));
        }
        let mut relation = FromItem::new("", columns);
        relation.keep_row(positions(), Some(layout));
        let known = |(at, name): &(usize, String)| {
            let live = positions().position(|position| position == *at);
            let dropped = || Expr::null(table.columns[*at].ty);
            let expr = live.map_or_else(dropped, |live| relation.columns[live].expr.clone());
            TargetEntry { name: name.into(), expr }
        };
        FromItem { columns: layout.columns.iter().map(known).collect(), ..relation }
    }

    /// Records that a field of a record is picked.
    pub fn note_field(&mut self, record: &Expr, position: usize) {
        let picked = self
            .draft
            .row_uses
            .fields
            .iter()
            .filter(|field| (field.0, field.1) == (record.typmod, position));
        self.draft.depends_on.extend(picked.map(|(.., column)| *column));
    }

    /// Records the columns that expressions read as dependencies of what is being recorded.
    pub fn note_columns<'e>(&mut self, exprs: impl Iterator<Item = &'e Expr>) {
        if !self.is_recording() {
            return;
        }
        let mut unvisited: Vec<_> = exprs.collect();
        while let Some(expr) = unvisited.pop() {
            match &expr.op {
                Op::Slot(slot) => self.draft.depends_on.extend(self.column_behind(*slot)),
                Op::Row(names)
                    if self.draft.row_uses.whole.iter().any(|row| Arc::ptr_eq(row, names)) => {}
                // A subquery's arguments only list what its own expressions read, and those
                // expressions are noted too.
                Op::Subquery { .. } => {}
                _ => unvisited.extend(&expr.args),
            }
        }
    }

    fn column_behind(&self, slot: Slot) -> Option<Dependency> {
        let of_table = self.column_in(slot).map(|(table, at)| Dependency::Column(table.oid, at));
        of_table.or_else(|| Some(self.draft.row_uses.slots.iter().find(|entry| entry.0 == slot)?.1))
    }
}

/// Finds which of a table's columns a function's stored results were. A column that has been
/// dropped since is left out, and must not let the next one take its place.
fn columns_made_with(table: &Relation, results: Vec<(String, Type)>) -> Vec<(usize, String)> {
    let mut results = results.into_iter().peekable();
    let mut found = Vec::new();
    for (position, column) in table.columns.iter().enumerate() {
        let result = results.next_if(|(name, _)| !column.dropped || *name == column.name);
        found.extend(result.filter(|_| !column.dropped).map(|(name, _)| (position, name)));
    }
    found
}
