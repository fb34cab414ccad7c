//! Writing to the partitions of a table.
//!
//! A command writes as it would to any table, through one [`Writer`] and one set of [`Triggers`].
//! Those are exchanged for the partition's own before each row.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_catalog::{ColumnMap, Oid, Relation, Storage, Trigger, TriggerTiming};
use tarn_types::{Result, Value, err};

use super::router::Router;
use super::trigger::Triggers;
use super::{Writer, check_storage};

pub(crate) struct PartitionWriters {
    named: Arc<Relation>,
    /// The positions, in the named table, of the columns that the command assigns to.
    assigned: Vec<usize>,
    router: Router,
    /// The writers that are not in use, among them that of the named table.
    idle: BTreeMap<Oid, (Writer, Option<Box<Triggers>>)>,
    /// The partitions whose columns are in other places than the named table's.
    layouts: BTreeMap<Oid, ColumnMap>,
    /// Whether some partition runs code that may read the others, so that no write may be put off.
    pub is_watched: bool,
}

impl PartitionWriters {
    /// Returns `None` unless the table that `writer` writes is partitioned.
    #[inline]
    pub fn of(writer: &Writer, assigned: impl FnOnce() -> Vec<usize>) -> Result<Option<Box<Self>>> {
        if !writer.table.is_partitioned() {
            return Ok(None);
        }
        Ok(Some(Box::new(PartitionWriters {
            named: writer.table.clone(),
            assigned: assigned(),
            router: Router::new(&writer.context, &writer.view, &writer.table)?,
            idle: BTreeMap::new(),
            layouts: BTreeMap::new(),
            is_watched: false,
        })))
    }

    /// Switches to the partition that a row of the named table belongs in. Returns the row as that
    /// partition has its columns, if that is otherwise.
    pub fn route(
        &mut self,
        values: &[Value],
        writer: &mut Writer,
        triggers: &mut Option<Box<Triggers>>,
    ) -> Result<Option<Vec<Value>>> {
        let partition = self.router.route(values)?;
        self.switch(&partition, writer, triggers)?;
        Ok(self.layouts.get(&partition.oid).map(|columns| columns.row(values)))
    }

    /// Exchanges a writer and its triggers for those of a partition that has been locked.
    pub fn switch(
        &mut self,
        table: &Arc<Relation>,
        writer: &mut Writer,
        triggers: &mut Option<Box<Triggers>>,
    ) -> Result<()> {
        if writer.table.oid == table.oid {
            return Ok(());
        }
        let (next_writer, next_triggers) = match self.idle.remove(&table.oid) {
            Some(known) => known,
            None => self.open(table, writer, triggers)?,
        };
        let last = std::mem::replace(writer, next_writer);
        self.idle.insert(last.table.oid, (last, std::mem::replace(triggers, next_triggers)));
        Ok(())
    }

    fn open(
        &mut self,
        table: &Arc<Relation>,
        current: &mut Writer,
        triggers: &Option<Box<Triggers>>,
    ) -> Result<(Writer, Option<Box<Triggers>>)> {
        let (context, view) = (current.context.clone(), current.view.clone());
        if view.is_repeatable() && !context.catalog().is_seen_by(&view) {
            check_storage(table, &Storage::seen_by(&view, table, context.catalog())?)?;
        }
        let columns = ColumnMap::new(&self.named, table)?;
        let named = self.idle.get(&self.named.oid).map_or(triggers, |(_, named)| named);
        let triggers = Triggers::of_partition(
            &context,
            &view,
            table,
            &columns.positions(&self.assigned),
            named.as_deref(),
        )?;
        if !columns.is_identity() {
            self.layouts.insert(table.oid, columns);
        }
        let writer = Writer::new(context.clone(), view.clone(), table.clone())?;
        if !self.is_watched
            && (writer.may_look() || table.triggers.iter().any(Trigger::interrupts_writes))
        {
            self.is_watched = true;
            for earlier in self.idle.values_mut().map(|(writer, _)| writer).chain([current]) {
                earlier.finish()?;
                *earlier = Writer::new(context.clone(), view.clone(), earlier.table.clone())?;
            }
        }
        Ok((writer, triggers))
    }

    /// Switches back to the named table, and ends the writes to all its partitions.
    pub fn finish(
        &mut self,
        writer: &mut Writer,
        triggers: &mut Option<Box<Triggers>>,
    ) -> Result<()> {
        self.switch(&self.named.clone(), writer, triggers)?;
        std::mem::take(&mut self.idle).into_values().try_for_each(|(mut writer, _)| writer.finish())
    }
}

impl Writer {
    /// Fails if a trigger of the partitioned table has given a new row the key of another partition.
    pub fn check_stays(&mut self, values: &[Value]) -> Result<()> {
        let is_inherited = |trigger: &Trigger| {
            trigger.inherited_from.is_some() && trigger.timing == TriggerTiming::Before
        };
        if !self.table.triggers.iter().any(is_inherited) || self.belongs(values)? {
            return Ok(());
        }
        Err(err!(
            FEATURE_NOT_SUPPORTED,
            "moving row to another partition during a BEFORE FOR EACH ROW trigger is not supported"
        )
        .with_detail(format!(
            "Before the triggers ran, the row was to be in partition \"{}\".",
            self.table.name
        )))
    }
}
