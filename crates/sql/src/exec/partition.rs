//! Locking and changing a row that a statement has reached through a partitioned table.
//!
//! The statement's expressions read the slots of the table that it names. A partition shares those
//! slots, unless its columns are in other places. It then has slots of its own, and the row is
//! copied between the two.

use std::borrow::Cow;
use std::sync::Arc;

use tarn_catalog::{
    ColumnMap, IndexKind, IntoSql, Oid, Relation, Storage, TriggerEvent, partitions_changed,
};
use tarn_mvcc::{LockMode, Locked, Outcome, RowLock};
use tarn_plan::{OnConflict, Slot, SystemColumn, TableUse};
use tarn_types::{Result, Value, bail, err};

use super::Execution;
use super::modify::{ChangeOutcome, Modifier, check_self_modified, with_triggers};
use crate::cluster::Move;
use crate::table::trigger::Images;
use crate::table::{RowId, check_storage, integrity};

/// One partition, as one use of a partitioned table reaches it.
pub(super) struct PartitionUse {
    pub source: TableUse,
    /// From the named table to the partition, if they do not share slots.
    columns: Option<ColumnMap>,
    /// For each of its indexes, the position of the named table's that it is attached to.
    indexes: Vec<Option<usize>>,
}

impl PartitionUse {
    /// Lists the slots of each column that has two: the named table's, and then its own.
    fn slot_pairs(&self, named: &TableUse) -> impl Iterator<Item = (Slot, Slot)> {
        self.columns.iter().flat_map(move |columns| {
            let system = SystemColumn::ALL
                .map(|(column, _)| (named.system(column), self.source.system(column)));
            columns
                .pairs()
                .map(move |(theirs, own)| (named.column(theirs), self.source.column(own)))
                .chain(system)
        })
    }

    /// Copies the row in its slots to those of the named table.
    pub fn copy_back(&self, named: &TableUse, slots: &mut [Value]) {
        self.slot_pairs(named).for_each(|(theirs, own)| slots[theirs.0] = slots[own.0].clone());
    }
}

impl Execution {
    /// Returns the partition of the row in a partitioned table's slots, with the row in its slots.
    pub(super) fn partition_of_row(
        &mut self,
        named: &TableUse,
        mode: LockMode,
    ) -> Result<Arc<PartitionUse>> {
        let oid = Oid::of(&self.slots[named.system(SystemColumn::TableOid).0])?;
        let partition = match self.partitions.get(&(named.first, oid)) {
            Some(known) => known.clone(),
            None => {
                let table = self.context.catalog().lock_table(oid, mode)?;
                self.use_partition(named, table.ok_or_else(|| partitions_changed(&named.table))?)?
            }
        };
        check_storage(&partition.source.table, &partition.source.storage)?;
        partition
            .slot_pairs(named)
            .for_each(|(theirs, own)| self.slots[own.0] = self.slots[theirs.0].clone());
        Ok(partition)
    }

    fn use_partition(
        &mut self,
        named: &TableUse,
        table: Arc<Relation>,
    ) -> Result<Arc<PartitionUse>> {
        if let Some(known) = self.partitions.get(&(named.first, table.oid)) {
            return Ok(known.clone());
        }
        let catalog = self.context.catalog();
        let ancestors = catalog.ancestors(&table)?;
        let Some(depth) = ancestors.iter().position(|ancestor| ancestor.oid == named.table.oid)
        else {
            return Err(partitions_changed(&named.table));
        };
        let attached_to = |mut original: Option<Oid>| {
            for ancestor in &ancestors[..depth] {
                original = ancestor.indexes[ancestor.index_position(original?)?].inherited_from;
            }
            named.table.index_position(original?)
        };
        let indexes = table.indexes.iter().map(|index| attached_to(index.inherited_from)).collect();
        let storage = match catalog.is_seen_by(&self.view) {
            true => Storage::newest(&table),
            false => Storage::seen_by(&self.view, &table, catalog)?,
        };
        let columns =
            Some(ColumnMap::new(&named.table, &table)?).filter(|columns| !columns.is_identity());
        let mut source = TableUse { table, storage, has_partitions: false, ..named.clone() };
        if columns.is_some() {
            source.first = Slot(self.slots.len());
            self.slots.extend(source.slots().map(|_| Value::Null));
        }
        let key = (named.first, source.table.oid);
        Ok(self
            .partitions
            .entry(key)
            .or_insert(Arc::new(PartitionUse { source, columns, indexes }))
            .clone())
    }

    /// Fails if a row that another transaction has deleted has in fact gone to another partition.
    pub(super) fn check_not_moved(&self, table: &Relation, row: RowId) -> Result<()> {
        if table.parent().is_none() {
            return Ok(());
        }
        let moved_rows = &self.context.connection.cluster.0.moved_rows;
        match moved_rows.find(table.oid, row.0, self.view.snapshot().xmin()) {
            Move::None => Ok(()),
            Move::By(mover)
                if self.context.engine().outcome(mover).sql()? == Some(Outcome::Aborted) =>
            {
                Ok(())
            }
            Move::By(_) | Move::Unknown => bail!(
                SERIALIZATION_FAILURE,
                "tuple to be locked was already moved to another partition due to concurrent update"
            ),
        }
    }
}

impl Modifier {
    /// Returns the use of the table that the writer writes: a partition's, or else the statement's.
    #[inline]
    pub(super) fn target(&self) -> &TableUse {
        self.partition.as_ref().map_or(&self.modify.target, |partition| &partition.source)
    }

    /// Returns the position in [`target`](Self::target) of a column of the statement's table.
    #[inline]
    pub(super) fn position(&self, named: usize) -> usize {
        let columns = self.partition.as_ref().and_then(|partition| partition.columns.as_ref());
        columns.map_or(named, |columns| columns.position(named))
    }

    /// Shows the statement's expressions the row in the target's slots.
    #[inline]
    pub(super) fn copy_back(&self, ex: &mut Execution) {
        if let Some(partition) = &self.partition {
            partition.copy_back(&self.modify.target, &mut ex.slots);
        }
    }

    /// Exchanges the new row with the row that the statement's expressions see.
    #[inline]
    pub(super) fn swap_new(&mut self, ex: &mut Execution) {
        ex.slots[self.target().columns()].swap_with_slice(&mut self.new);
        self.copy_back(ex);
    }

    /// Gives the new row the order of columns that the statement's table has.
    pub(super) fn restore_order(&mut self) {
        if let Some(columns) =
            self.partition.as_ref().and_then(|partition| partition.columns.as_ref())
        {
            let mut row = vec![Value::Null; self.modify.target.table.columns.len()];
            columns
                .pairs()
                .for_each(|(theirs, own)| row[theirs] = std::mem::take(&mut self.new[own]));
            self.new = row;
        }
    }

    /// Turns to the partition of the row that the input has given.
    #[inline]
    pub(super) fn enter_partition(&mut self, ex: &mut Execution) -> Result<()> {
        let Some(partitions) = &mut self.partitions else { return Ok(()) };
        let partition = ex.partition_of_row(&self.modify.target, LockMode::RowExclusive)?;
        partitions.switch(
            &self.partition.insert(partition).source.table,
            &mut self.writer,
            &mut self.triggers,
        )
    }

    /// Turns to the partition that the new row belongs in.
    #[inline]
    pub(super) fn route(&mut self, ex: &mut Execution) -> Result<()> {
        let Some(partitions) = &mut self.partitions else { return Ok(()) };
        if let Some(row) = partitions.route(&self.new, &mut self.writer, &mut self.triggers)? {
            self.new = row;
        }
        if self.target().table.oid != self.writer.table.oid {
            self.partition =
                Some(ex.use_partition(&self.modify.target, self.writer.table.clone())?);
        }
        Ok(())
    }

    /// Returns the positions of the target's indexes whose conflicts the statement handles.
    pub(super) fn arbiters<'c>(&self, on_conflict: &'c OnConflict) -> Result<Cow<'c, [usize]>> {
        let Some(partition) = &self.partition else {
            return Ok(Cow::Borrowed(&on_conflict.arbiters));
        };
        let indexes = &partition.source.table.indexes;
        let is_arbiter = |&position: &usize| match on_conflict.names_arbiters {
            true => partition.indexes[position]
                .is_some_and(|named| on_conflict.arbiters.contains(&named)),
            false => indexes[position].kind > IndexKind::Plain || indexes[position].excludes(),
        };
        let arbiters: Vec<_> = (0..indexes.len()).filter(is_arbiter).collect();
        if arbiters.iter().any(|&position| indexes[position].is_deferrable) {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "ON CONFLICT does not support deferrable unique constraints/exclusion constraints as arbiters"
            );
        }
        Ok(Cow::Owned(arbiters))
    }

    /// Returns whether the new row belongs in another partition than the row that it replaces.
    #[inline]
    pub(super) fn must_move(&mut self) -> Result<bool> {
        Ok(self.partition.is_some() && !self.writer.belongs(&self.new)?)
    }

    /// Fails if the update of an upsert would move its row.
    pub(super) fn check_conflict_stays(&mut self) -> Result<()> {
        if !self.must_move()? {
            return Ok(());
        }
        Err(err!(FEATURE_NOT_SUPPORTED, "invalid ON UPDATE specification").with_detail(
            "The result tuple would appear in a different partition than the original tuple.",
        ))
    }

    /// Deletes a locked row, and inserts the new row in its own partition. The row triggers are those
    /// of a delete and an insert, but to foreign keys and transition tables it is an update.
    pub(super) fn move_row(&mut self, row: RowId, ex: &mut Execution) -> Result<ChangeOutcome> {
        let event = TriggerEvent::Delete;
        if let Locked::SelfModified(by) = self.writer.lock(row, RowLock::Update)? {
            return check_self_modified(by, event, ex).map(|()| ChangeOutcome::Repeated);
        }
        if self.is_preceded(event) && !self.before_change(event, row, ex)? {
            return Ok(ChangeOutcome::Skipped);
        }
        let old = ex.slots[self.target().columns()].to_vec();
        let (left, left_exprs) = (self.writer.table.clone(), self.writer.table_exprs.clone());
        let mover = ex.context.transaction.writing_xid().sql()?;
        ex.context.connection.cluster.0.moved_rows.note(left.oid, row.0, mover);
        self.write_half(event, Images { old: Some(&old), new: None }, |writer| {
            writer.delete(row, &old)
        })?;

        ex.fill_image(&self.modify.old, Some(&self.modify.target));
        self.restore_order();
        self.route(ex)?;
        let arrives = self.prepare_insert(|policies| &policies.updated, ex)?;
        let new = std::mem::take(&mut self.new);
        let row = self.writer.new_row_id()?;
        if arrives {
            self.write_half(
                TriggerEvent::Insert,
                Images { old: None, new: Some(&new) },
                |writer| writer.insert(row, &new, &[]),
            )?;
        }
        integrity::note_move(
            &self.writer,
            (&left, &left_exprs),
            &old,
            arrives.then_some(&new[..]),
        )?;
        self.new = new;
        if !arrives {
            return Ok(ChangeOutcome::Skipped);
        }

        self.yield_new(row, false, ex).map(|()| ChangeOutcome::Done)
    }

    /// Does the delete or the insert of a row that moves.
    fn write_half(
        &mut self,
        event: TriggerEvent,
        images: Images,
        write: impl FnOnce(&mut crate::table::Writer) -> Result<()>,
    ) -> Result<()> {
        self.set_moving(true);
        with_triggers(&mut self.triggers, event, images, || write(&mut self.writer))?;
        self.set_moving(false);
        Ok(())
    }

    fn set_moving(&mut self, is_moving: bool) {
        self.writer.is_moving = is_moving;
        self.triggers.iter_mut().for_each(|triggers| triggers.is_moving = is_moving);
    }
}
