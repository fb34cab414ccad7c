//! The system tables that list constraints and defaults.

use std::rc::Rc;

use tarn_bind::{Style, show_default, show_expr};
use tarn_catalog::{
    Constraint, ConstraintKind, ForeignKey, Index, IndexKind, KeyAction, Oid, Relation, Timing,
};
use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, Value};

use super::{letter, stored};
use crate::transaction::Context;

system_table!(PG_CONSTRAINT: Table pg_constraint 2606, for constraint in constraints {
    oid: OID = constraint.constraint.oid,
    conname: NAME = constraint.constraint.name.as_str(),
    connamespace: OID = constraint.table.schema,
    contype: CHAR = letter(constraint.letter()),
    condeferrable: BOOL = constraint.constraint.timing != Timing::NotDeferrable,
    condeferred: BOOL = constraint.constraint.timing == Timing::InitiallyDeferred,
    conenforced: BOOL = constraint.constraint.is_enforced(),
    convalidated: BOOL = constraint.constraint.is_valid(),
    conrelid: OID = constraint.table.oid,
    contypid: OID = 0,
    conindid: OID = constraint.index().unwrap_or(Oid(0)),
    conparentid: OID = 0,
    confrelid: OID = constraint.key().map_or(Oid(0), |key| key.parent),
    confupdtype: CHAR = letter(constraint.key().map_or(' ', |key| action_letter(key.on_update))),
    confdeltype: CHAR = letter(constraint.key().map_or(' ', |key| action_letter(key.on_delete))),
    confmatchtype: CHAR = letter(constraint.key().map_or(' ', |key| if key.match_full { 'f' } else { 's' })),
    conislocal: BOOL = true,
    coninhcount: INT2 = 0,
    connoinherit: BOOL = constraint.index().is_some(),
    conperiod: BOOL = false,
    conkey: INT2_ARRAY = numbers(&constraint.columns()),
    confkey: INT2_ARRAY = constraint.key().map(|key| numbers(&key.parent_columns)),
    conpfeqop: OID_ARRAY = Null,
    conppeqop: OID_ARRAY = Null,
    conffeqop: OID_ARRAY = Null,
    confdelsetcols: INT2_ARRAY = constraint.key().map(|key| numbers(&key.cleared)),
    conexclop: OID_ARRAY = Null,
    conbin: TEXT = constraint.condition.as_deref(),
});

pub(super) struct ListedConstraint {
    pub table: Rc<Relation>,
    pub constraint: Constraint,
    /// The text of a check.
    pub condition: Option<String>,
}

pub(super) fn constraints(context: &Context, view: &View) -> Result<Vec<ListedConstraint>> {
    let mut all = Vec::new();
    for table in stored(context, view).tables()?.into_iter().map(Rc::new) {
        for constraint in &table.constraints {
            let condition = match &constraint.kind {
                ConstraintKind::Check(source) => {
                    Some(show_expr(context, &table, source, Style::Exact)?)
                }
                _ => None,
            };
            all.push(ListedConstraint {
                table: table.clone(),
                constraint: constraint.clone(),
                condition,
            });
        }
    }
    Ok(all)
}

impl ListedConstraint {
    pub fn key(&self) -> Option<&ForeignKey> {
        self.constraint.foreign_key()
    }

    pub fn letter(&self) -> char {
        match self.constraint.kind {
            ConstraintKind::NotNull(_) => 'n',
            ConstraintKind::Check(_) => 'c',
            ConstraintKind::ForeignKey(_) => 'f',
            ConstraintKind::Key(_)
                if self.own_index().is_some_and(|index| index.kind == IndexKind::PrimaryKey) =>
            {
                'p'
            }
            ConstraintKind::Key(_) => 'u',
        }
    }

    pub fn own_index(&self) -> Option<&Index> {
        let ConstraintKind::Key(oid) = self.constraint.kind else { return None };
        self.table.indexes.iter().find(|index| index.oid == oid)
    }

    fn index(&self) -> Option<Oid> {
        self.own_index().map(|index| index.oid).or(self.key().map(|key| key.parent_index))
    }

    pub fn columns(&self) -> Vec<usize> {
        match &self.constraint.kind {
            ConstraintKind::NotNull(position) => vec![*position],
            ConstraintKind::Check(source) => source.columns_of(self.table.oid).collect(),
            ConstraintKind::ForeignKey(key) => key.columns.clone(),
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

system_table!(PG_ATTRDEF: Table pg_attrdef 2604, for (oid, table, position, text) in defaults {
    oid: OID = oid,
    adrelid: OID = table,
    adnum: INT2 = position as i16 + 1,
    adbin: TEXT = text,
});

fn defaults(context: &Context, view: &View) -> Result<Vec<(Oid, Oid, usize, String)>> {
    let mut all = Vec::new();
    for table in stored(context, view).relations()? {
        for (position, column) in table.live_columns() {
            let text = show_default(context, &table, position, Style::Exact)?;
            all.extend(text.map(|text| (column.default_oid, table.oid, position, text)));
        }
    }
    Ok(all)
}
