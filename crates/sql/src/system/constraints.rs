//! The system tables that list constraints and defaults.

use super::operators::equality_of;
use super::operators::exclusion_operators;
use super::texts;
use crate::exec::Request;
use std::sync::Arc;
use tarn_catalog::STANDARD_DOMAINS;

use tarn_bind::{Style, show_default, show_expr};
use tarn_catalog::{
    Constraint, ConstraintKind, ForeignKey, Index, IndexKind, KeyAction, Oid, Relation, Timing,
};
use tarn_types::Value::Null;
use tarn_types::{Result, Value};

use super::letter;
use crate::transaction::Context;

system_table!(PG_CONSTRAINT: Table pg_constraint 2606, for constraint in with_those_of_domains(request)
    by oid: Object, conrelid: Object, confrelid: Referenced, connamespace: Schema {
    oid: OID = constraint.constraint.oid,
    conname: NAME = constraint.constraint.name.as_str(),
    connamespace: OID = constraint.table.schema,
    contype: CHAR = letter(constraint.letter()),
    condeferrable: BOOL = constraint.constraint.timing != Timing::NotDeferrable,
    condeferred: BOOL = constraint.constraint.timing == Timing::InitiallyDeferred,
    conenforced: BOOL = constraint.constraint.is_enforced(),
    convalidated: BOOL = constraint.constraint.is_valid(),
    conrelid: OID = if constraint.table.is_of_domain() { Oid(0) } else { constraint.table.oid },
    contypid: OID = if constraint.table.is_of_domain() { constraint.table.oid } else { Oid(0) },
    conindid: OID = constraint.index().unwrap_or(Oid(0)),
    conparentid: OID = constraint.constraint.inherited_from.filter(|_| constraint.index().is_some()).unwrap_or(Oid(0)),
    confrelid: OID = constraint.key().map_or(Oid(0), |key| key.parent),
    confupdtype: CHAR = letter(constraint.key().map_or(' ', |key| action_letter(key.on_update))),
    confdeltype: CHAR = letter(constraint.key().map_or(' ', |key| action_letter(key.on_delete))),
    confmatchtype: CHAR = letter(constraint.key().map_or(' ', |key| if key.match_full { 'f' } else { 's' })),
    conislocal: BOOL = constraint.constraint.inherited_from.is_none(),
    coninhcount: INT2 = i16::from(constraint.constraint.inherited_from.is_some()),
    connoinherit: BOOL = constraint.is_no_inherit(),
    conperiod: BOOL = constraint.own_index().is_some_and(Index::is_temporal),
    conkey: INT2_ARRAY = (!constraint.table.is_of_domain()).then(|| constraint.column_numbers()),
    confkey: INT2_ARRAY = constraint.key().map(|key| numbers(&key.parent_columns)),
    conpfeqop: OID_ARRAY = constraint.equalities(),
    conppeqop: OID_ARRAY = constraint.equalities(),
    conffeqop: OID_ARRAY = constraint.equalities(),
    confdelsetcols: INT2_ARRAY = constraint.key().map(|key| numbers(&key.cleared)),
    conexclop: OID_ARRAY = texts(constraint.own_index().into_iter().flat_map(exclusion_operators)),
    conbin: PG_NODE_TREE = constraint.condition(request.context)?,
});

pub(super) struct ListedConstraint {
    pub table: Arc<Relation>,
    pub constraint: Constraint,
}

pub(super) fn constraints(request: &Request) -> Result<Vec<ListedConstraint>> {
    let mut all = Vec::new();
    for table in request.tables()? {
        all.extend(table.constraints.iter().map(|constraint| ListedConstraint {
            table: table.clone(),
            constraint: constraint.clone(),
        }));
    }
    Ok(all)
}

fn with_those_of_domains(request: &Request) -> Result<Vec<ListedConstraint>> {
    let mut all = constraints(request)?;
    all.extend(domain_constraints(request)?);
    Ok(all)
}

pub(super) fn domain_constraints(request: &Request) -> Result<Vec<ListedConstraint>> {
    let mut all = Vec::new();
    for ty in request.user_types()?.iter().chain(STANDARD_DOMAINS.iter().map(Arc::as_ref)) {
        let Some(row) = ty.as_domain() else { continue };
        let table =
            Arc::new(Relation { schema: ty.schema, access: ty.access.clone(), ..row.clone() });
        all.extend(row.constraints.iter().map(|constraint| ListedConstraint {
            table: table.clone(),
            constraint: constraint.clone(),
        }));
    }
    Ok(all)
}

impl ListedConstraint {
    /// Returns the text of a check.
    pub fn condition(&self, context: &Context) -> Result<Option<String>> {
        let ConstraintKind::Check(source) = &self.constraint.kind else { return Ok(None) };
        show_expr(context, &self.table, source, Style::Exact).map(Some)
    }

    /// Returns the operators by which a foreign key compares its columns.
    fn equalities(&self) -> Value {
        texts(
            self.key()
                .into_iter()
                .flat_map(|key| &key.columns)
                .map(|&at| equality_of(self.table.columns[at].ty)),
        )
    }

    pub fn key(&self) -> Option<&ForeignKey> {
        self.constraint.foreign_key()
    }

    pub fn letter(&self) -> char {
        match self.constraint.kind {
            ConstraintKind::NotNull(_) => 'n',
            ConstraintKind::Check(_) => 'c',
            ConstraintKind::ForeignKey(_) => 'f',
            ConstraintKind::Trigger(_) => 't',
            ConstraintKind::Key(_)
                if self.own_index().is_some_and(|index| index.kind == IndexKind::PrimaryKey) =>
            {
                'p'
            }
            ConstraintKind::Key(_)
                if self.own_index().is_some_and(|index| index.kind == IndexKind::Plain) =>
            {
                'x'
            }
            ConstraintKind::Key(_) => 'u',
        }
    }

    pub fn own_index(&self) -> Option<&Index> {
        let ConstraintKind::Key(oid) = self.constraint.kind else { return None };
        self.table.indexes.iter().find(|index| index.oid == oid)
    }

    fn is_no_inherit(&self) -> bool {
        let is_in_tree = self.constraint.inherited_from.is_some()
            || (self.table.is_partitioned() && self.key().is_some());
        ((self.index().is_some() || self.letter() == 't') && !is_in_tree)
            || self.constraint.no_inherit
    }

    fn index(&self) -> Option<Oid> {
        self.own_index().map(|index| index.oid).or(self.key().map(|key| key.parent_index))
    }

    /// An expression in an exclusion constraint has the number zero.
    fn column_numbers(&self) -> Value {
        let Some(index) = self.own_index() else { return numbers(&self.columns()) };
        texts(index.columns.iter().map(|column| column.position().map_or(0, |at| at as i16 + 1)))
    }

    pub fn columns(&self) -> Vec<usize> {
        match &self.constraint.kind {
            ConstraintKind::NotNull(position) => vec![*position],
            ConstraintKind::Check(source) => source.columns_of(self.table.oid).collect(),
            ConstraintKind::ForeignKey(key) => key.columns.clone(),
            ConstraintKind::Trigger(_) => Vec::new(),
            ConstraintKind::Key(_) => {
                self.own_index().into_iter().flat_map(|index| index.positions()).collect()
            }
        }
    }
}

fn numbers(positions: &[usize]) -> Value {
    if positions.is_empty() {
        Null
    } else {
        Value::array(positions.iter().map(|&at| (at as i16 + 1).into()).collect())
    }
}

fn action_letter(action: KeyAction) -> char {
    match action {
        KeyAction::NoAction => 'a',
        KeyAction::Restrict => 'r',
        KeyAction::Cascade => 'c',
        KeyAction::SetNull => 'n',
        KeyAction::SetDefault => 'd',
    }
}

system_table!(PG_ATTRDEF: Table pg_attrdef 2604, for (table, position) in defaults(request)
    by oid: Object, adrelid: Object {
    oid: OID = table.columns[position].default_oid,
    adrelid: OID = table.oid,
    adnum: INT2 = position as i16 + 1,
    adbin: PG_NODE_TREE = show_default(request.context, &table, position, Style::Exact)?,
});

fn defaults(request: &Request) -> Result<Vec<(Arc<Relation>, usize)>> {
    let mut all = Vec::new();
    for table in request.relations()? {
        all.extend(
            table
                .live_columns()
                .filter(|(_, column)| column.default.is_some())
                .map(|(position, _)| (table.clone(), position)),
        );
    }
    Ok(all)
}
