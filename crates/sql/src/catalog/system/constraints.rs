//! The system tables that list constraints and defaults.

use std::rc::Rc;

use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, Value};

use super::{letter, stored};
use crate::bind::{Style, show_default, show_expr};
use crate::catalog::{Constraint, ForeignKey, IndexKind, KeyAction, Oid, Rule, Table, Timing};
use crate::context::Context;

system_table!(PG_CONSTRAINT: Table pg_constraint 2606, for it in constraints {
    oid: OID = it.constraint.oid,
    conname: NAME = it.constraint.name.as_str(),
    connamespace: OID = it.table.schema,
    contype: CHAR = letter(it.letter()),
    condeferrable: BOOL = it.constraint.timing != Timing::NotDeferrable,
    condeferred: BOOL = it.constraint.timing == Timing::InitiallyDeferred,
    conenforced: BOOL = it.constraint.is_enforced(),
    convalidated: BOOL = it.constraint.is_valid(),
    conrelid: OID = it.table.oid,
    contypid: OID = 0,
    conindid: OID = it.index().unwrap_or(Oid(0)),
    conparentid: OID = 0,
    confrelid: OID = it.key().map_or(Oid(0), |key| key.parent),
    confupdtype: CHAR = letter(it.key().map_or(' ', |key| action_letter(key.on_update))),
    confdeltype: CHAR = letter(it.key().map_or(' ', |key| action_letter(key.on_delete))),
    confmatchtype: CHAR = letter(it.key().map_or(' ', |key| if key.match_full { 'f' } else { 's' })),
    conislocal: BOOL = true,
    coninhcount: INT2 = 0,
    connoinherit: BOOL = it.index().is_some(),
    conperiod: BOOL = false,
    conkey: INT2_ARRAY = numbers(&it.columns()),
    confkey: INT2_ARRAY = it.key().map(|key| numbers(&key.parent_columns)),
    conpfeqop: OID_ARRAY = Null,
    conppeqop: OID_ARRAY = Null,
    conffeqop: OID_ARRAY = Null,
    confdelsetcols: INT2_ARRAY = it.key().map(|key| numbers(&key.cleared)),
    conexclop: OID_ARRAY = Null,
    conbin: TEXT = it.condition.as_deref(),
});

pub(super) struct Listed {
    pub table: Rc<Table>,
    pub constraint: Constraint,
    /// The text of a check.
    pub condition: Option<String>,
}

pub(super) fn constraints(context: &Context, view: &View) -> Result<Vec<Listed>> {
    let mut all = Vec::new();
    for table in stored(context, view).tables()?.into_iter().map(Rc::new) {
        for constraint in &table.constraints {
            let condition = match &constraint.rule {
                Rule::Check(source) => Some(show_expr(context, &table, source, Style::Exact)?),
                _ => None,
            };
            all.push(Listed { table: table.clone(), constraint: constraint.clone(), condition });
        }
    }
    Ok(all)
}

impl Listed {
    pub fn key(&self) -> Option<&ForeignKey> {
        self.constraint.foreign_key()
    }

    pub fn letter(&self) -> char {
        match self.constraint.rule {
            Rule::NotNull(_) => 'n',
            Rule::Check(_) => 'c',
            Rule::ForeignKey(_) => 'f',
            Rule::Key(_) if self.own_index().is_some_and(|it| it.kind == IndexKind::PrimaryKey) => {
                'p'
            }
            Rule::Key(_) => 'u',
        }
    }

    pub fn own_index(&self) -> Option<&crate::catalog::Index> {
        let Rule::Key(oid) = self.constraint.rule else { return None };
        self.table.indexes.iter().find(|index| index.oid == oid)
    }

    fn index(&self) -> Option<Oid> {
        self.own_index().map(|index| index.oid).or(self.key().map(|key| key.parent_index))
    }

    pub fn columns(&self) -> Vec<usize> {
        match &self.constraint.rule {
            Rule::NotNull(position) => vec![*position],
            Rule::Check(source) => source.columns_of(self.table.oid).collect(),
            Rule::ForeignKey(key) => key.columns.clone(),
            Rule::Key(_) => self.own_index().into_iter().flat_map(|it| it.positions()).collect(),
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
