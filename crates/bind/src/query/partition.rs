//! Opening the partitions that the planner keeps.
//!
//! A partition is read with the privileges of the table that the statement names, so nothing is
//! checked here. A snapshot reads the partitions that it sees, even one that is gone by now.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use tarn_catalog::{
    Catalog, CatalogReader, ColumnMap, Oid, Partitions, Relation, Storage, no_relation_with_oid,
    partitions_changed,
};
use tarn_mvcc::{LockMode, View};
use tarn_plan::{Expr, PartitionEnv, Program, TableUse, When};
use tarn_types::Result;

use crate::binder::Binder;
use crate::env::BinderEnv;
use crate::stored::bind_partition_key;

struct PartitionOpener<'a> {
    env: &'a dyn BinderEnv,
    view: Option<&'a View>,
    will_run: bool,
    may_defer: bool,
    /// The relations that have been locked.
    tables: RefCell<Vec<(Arc<Relation>, LockMode)>>,
    expanded: RefCell<Vec<(Arc<Relation>, Arc<Partitions>)>>,
    is_deferred: Cell<bool>,
}

impl Binder<'_> {
    pub(super) fn optimize(&mut self, program: &mut Program) -> Result<()> {
        let opener = PartitionOpener {
            env: self.env,
            view: self.view,
            will_run: !self.is_recording() && !self.mode.shows_query(),
            may_defer: self.signature.arguments.is_none(),
            tables: std::mem::take(&mut self.draft.tables).into(),
            expanded: RefCell::default(),
            is_deferred: Cell::new(false),
        };
        let planned = tarn_plan::optimize(self.env, &opener, program, &self.draft.uses);
        self.draft.tables = opener.tables.into_inner();
        self.draft.partitions.append(&mut opener.expanded.into_inner());
        self.draft.awaits_arguments |= opener.is_deferred.get();
        planned
    }
}

impl PartitionEnv for PartitionOpener<'_> {
    fn partitions(&self, source: &TableUse) -> Result<Option<Arc<Partitions>>> {
        let catalog = self.env.catalog();
        let table = &source.table;
        let partitions = match (&source.when, self.view) {
            _ if !self.will_run => return Ok(None),
            (When::Unopened, _) => return Ok(None),
            (When::Past(past), _) => return catalog.at(past).partitions(table).map(Some),
            (When::Now, Some(view)) => catalog.partitions_seen_by(view, table)?,
            (When::Now, None) => catalog.partitions(table)?,
        };
        let mut expanded = self.expanded.borrow_mut();
        if !expanded.iter().any(|(_, known)| Arc::ptr_eq(known, &partitions)) {
            expanded.push((table.clone(), partitions.clone()));
        }
        Ok(Some(partitions))
    }

    fn key(&self, source: &TableUse) -> Result<Option<Vec<Expr>>> {
        let mut columns = source.table.partition_key.iter().flat_map(|key| &key.columns);
        let key = match source.when {
            _ if columns.all(|column| column.position().is_some()) => {
                bind_partition_key(self.env, &source.table)?
            }
            When::Now => self.env.table_exprs(&source.table)?.partition_key.clone(),
            // What an old expression calls may have changed since.
            When::Past(_) | When::Unopened => return Ok(None),
        };
        Ok(Some(key.iter().map(|expr| expr.moved(&|position| source.column(position).0)).collect()))
    }

    fn open(&self, parent: &TableUse, oid: Oid) -> Result<(TableUse, ColumnMap)> {
        let catalog = self.env.catalog();
        let (table, storage, columns) = match &parent.when {
            When::Past(past) => {
                let table =
                    catalog.at(past).table(oid)?.ok_or_else(|| no_relation_with_oid(oid))?;
                (table.clone(), Storage::newest(&table), ColumnMap::new(&parent.table, &table)?)
            }
            _ => self.open_now(catalog, &parent.table, oid)?,
        };
        let alias = if parent.alias == parent.table.name {
            table.name.as_str().into()
        } else {
            parent.alias.clone()
        };
        let has_partitions = table.is_partitioned();
        Ok((
            TableUse {
                table,
                storage,
                when: parent.when.clone(),
                first: parent.first,
                alias,
                has_partitions,
            },
            columns,
        ))
    }

    fn defer(&self) -> bool {
        self.is_deferred.set(self.may_defer);
        self.may_defer
    }
}

impl PartitionOpener<'_> {
    fn open_now(
        &self,
        catalog: Catalog,
        parent: &Relation,
        oid: Oid,
    ) -> Result<(Arc<Relation>, Storage, ColumnMap)> {
        let mut tables = self.tables.borrow_mut();
        let modes =
            tables.iter().filter(|(table, _)| table.oid == parent.oid).map(|(_, mode)| *mode);
        let mode = modes.max().unwrap_or(LockMode::AccessShare);
        let newest =
            catalog.lock_table(oid, mode)?.filter(|table| table.parent() == Some(parent.oid));
        match (newest, self.view) {
            (Some(table), view) => {
                let storage = match view {
                    Some(view) if view.is_repeatable() || !catalog.is_seen_by(view) => {
                        Storage::seen_by(view, &table, catalog)?
                    }
                    _ => Storage::newest(&table),
                };
                tables.push((table.clone(), mode));
                let columns = ColumnMap::new(parent, &table)?;
                Ok((table, storage, columns))
            }
            (None, Some(view)) => {
                open_former(&CatalogReader::of(catalog.database(), view), parent, oid)
            }
            (None, None) => Err(no_relation_with_oid(oid)),
        }
    }
}

/// Opens a partition that has been detached or dropped since the snapshot, as it was then.
fn open_former(
    seen: &CatalogReader,
    parent: &Relation,
    oid: Oid,
) -> Result<(Arc<Relation>, Storage, ColumnMap)> {
    let is_alike = |old: &Relation| {
        let types = |table: &Relation| {
            Vec::from_iter(table.columns.iter().map(|column| (column.ty.oid(), column.dropped)))
        };
        old.rewrites == parent.rewrites && types(old) == types(parent)
    };
    let Some((table, old_parent)) = seen.table(oid)?.zip(seen.table(parent.oid)?.filter(is_alike))
    else {
        return Err(partitions_changed(parent));
    };
    let storage = Storage { rows: table.space, indexes: vec![None; table.indexes.len()] };
    let columns = ColumnMap::new(&old_parent, &table)?;
    Ok((Arc::new(table), storage, columns))
}
