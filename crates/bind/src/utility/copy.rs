//! Binding COPY.

use std::sync::Arc;
use tarn_plan::Slots;

use pg_query::{Node, protobuf as ast};
use tarn_catalog::{Oid, Privileges, Relation, RelationRef};
use tarn_mvcc::LockMode;
use tarn_plan::{Expr, Plan, Program, Verb};
use tarn_types::{Result, bail, err};

use crate::binder::{Binder, EnclosingClause, Selected, TargetEntry};
use crate::command::{Command, CopyOptions, CopyStatement};
use crate::dml::Destination;
use crate::parse::{named, options, refuse, required, string};

impl Binder<'_> {
    pub(super) fn copy(&mut self, copy: &ast::CopyStmt) -> Result<Command> {
        refuse([(copy.is_program, "COPY with PROGRAM")])?;
        match (named(&copy.filename), copy.is_from) {
            (Some(_), true) => {
                self.env.auth().require_role(Oid::READ_SERVER_FILES, "COPY from a file")?
            }
            (Some(_), false) => {
                self.env.auth().require_role(Oid::WRITE_SERVER_FILES, "COPY to a file")?
            }
            (None, _) => {}
        }
        let listed: Vec<_> = copy.attlist.iter().map(string).collect::<Result<_>>()?;
        let mut into = None;
        let mut condition = None;
        let program = if copy.is_from {
            // The program gives each row's defaults.
            let name = required(&copy.relation)?;
            match self.open(name, LockMode::RowExclusive)? {
                RelationRef::View(view)
                    if view.has_instead_of(tarn_catalog::TriggerEvent::Insert) => {}
                other => _ = copied_table(other, "to")?,
            }
            let to = self.destination(&copy.relation, Verb::Insert)?;
            let positions = copied_columns(&to.source.table, &listed)?;
            positions.iter().for_each(|&at| self.note_written(&to, at, Privileges::INSERT));
            self.require_through(&to, Privileges::INSERT, &Slots::new())?;
            if self.guarded(&to.source, to.accessor())?.is_some() {
                return Err(err!(
                    FEATURE_NOT_SUPPORTED,
                    "COPY FROM not supported with row-level security"
                )
                .with_hint("Use INSERT statements instead."));
            }
            condition = self.copy_condition(&to, &copy.where_clause)?;
            // A field may ask for its column's default only under that option.
            let needs_all =
                options(&copy.options).any(|option| matches!(option, Ok(("default", _))));
            let given = positions
                .iter()
                .filter(|_| !needs_all)
                .map(|&at| (at, Expr::null(to.column(at).ty)));
            let values =
                self.with_defaults(&to, given.collect(), ast::OverridingKind::OverridingNotSet)?;
            let targets =
                values.into_iter().map(|expr| TargetEntry { name: "".into(), expr }).collect();
            into = Some((to.source, positions));
            self.finish(Verb::Insert, Selected { plan: Plan::unit(), targets })?
        } else if copy.query.is_some() {
            self.inner_program(&copy.query)?
        } else {
            self.table_program(required(&copy.relation)?, &listed)?
        };
        let columns: Vec<_> = match (&into, &program.columns) {
            (Some((target, positions)), _) => {
                positions.iter().map(|&at| target.table.columns[at].name.clone()).collect()
            }
            (None, Some(columns)) => columns.iter().map(|column| column.name.clone()).collect(),
            (None, None) => bail!(FEATURE_NOT_SUPPORTED, "COPY query must have a RETURNING clause"),
        };
        let options = CopyOptions::parse(&copy.options, copy.is_from, &columns)?;
        let table =
            copy.relation.as_ref().and(self.draft.tables.first()).map(|(table, _)| table.oid);
        Ok(Command::Copy(
            program,
            CopyStatement { options, columns, table, file: named(&copy.filename), into, condition },
        ))
    }

    fn copy_condition(
        &mut self,
        to: &Destination,
        clause: &Option<Box<Node>>,
    ) -> Result<Option<Expr>> {
        const PLACE: &str = "COPY FROM WHERE conditions";
        let Some(node) = clause else { return Ok(None) };
        let subqueries = self.draft.subqueries.len();
        let condition = self.in_scope(|binder| {
            binder.add_relation(to.relation.clone())?;
            binder
                .in_clause(EnclosingClause::plain(PLACE), |binder| binder.condition("WHERE", node))
        })?;
        if self.draft.subqueries.len() > subqueries {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in COPY FROM WHERE condition");
        }
        // The row is tested before it has these.
        for slot in condition.slots() {
            match to.source.position_of(slot) {
                None => {
                    bail!(INVALID_COLUMN_REFERENCE, "system columns are not supported in {PLACE}")
                }
                Some(position) if to.column(position).is_generated() => bail!(
                    INVALID_COLUMN_REFERENCE,
                    "generated columns are not supported in {PLACE}"
                ),
                Some(_) => {}
            }
        }
        Ok(Some(condition))
    }

    fn table_program(&mut self, name: &ast::RangeVar, listed: &[&str]) -> Result<Arc<Program>> {
        let mode = LockMode::AccessShare;
        let table = copied_table(self.open(name, mode)?, "from")?;

        if table.is_partitioned() {
            return Err(err!(
                WRONG_OBJECT_TYPE,
                "cannot copy from partitioned table \"{}\"",
                table.name
            )
            .with_hint("Try the COPY (SELECT ...) TO variant."));
        }
        let positions = copied_columns(&table, listed)?;
        if !self.require_of(self.accessor(), &table, Privileges::SELECT)?.is_empty() {
            let granted = self.granted_columns(self.accessor(), &table, Privileges::SELECT)?;
            if !positions.iter().all(|position| granted.contains(position)) {
                return Err(table.denied());
            }
        }
        let (source, _) = self.use_table(table.clone(), mode, &name.relname)?;
        let target = |position: usize| {
            let column = &table.columns[position];
            TargetEntry {
                name: column.name.as_str().into(),
                expr: Expr::slot(source.column(position), column.ty, column.typmod),
            }
        };
        let targets = positions.into_iter().map(target).collect();
        let plan = self.readable_rows(source, false)?;
        self.finish(Verb::Select, Selected { plan, targets })
    }
}

fn copied_table(relation: RelationRef, direction: &str) -> Result<Arc<Relation>> {
    if let RelationRef::View(_) | RelationRef::Sequence(_) = relation {
        bail!(
            WRONG_OBJECT_TYPE,
            "cannot copy {direction} {} \"{}\"",
            relation.kind().noun(),
            relation.name()
        );
    }
    if direction == "from" { relation.into_rows() } else { relation.into_table() }
}

/// Returns the positions of the columns that COPY lists, or of all that are not generated.
fn copied_columns(table: &Relation, listed: &[&str]) -> Result<Vec<usize>> {
    if listed.is_empty() {
        return Ok(table
            .live_columns()
            .filter(|entry| !entry.1.is_generated())
            .map(|entry| entry.0)
            .collect());
    }
    let mut positions = Vec::new();
    for name in listed {
        let position = table.column(name)?;
        if table.columns[position].is_generated() {
            return Err(err!(INVALID_COLUMN_REFERENCE, "column \"{name}\" is a generated column")
                .with_detail("Generated columns cannot be used in COPY."));
        }
        if positions.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        positions.push(position);
    }
    Ok(positions)
}
