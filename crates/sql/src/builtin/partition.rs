//! Functions that describe partitioned tables and their partitions.

use std::sync::Arc;

use tarn_catalog::{Catalog, Oid, Relation};
use tarn_mvcc::LockMode;
use tarn_types::{Result, Type as T, Value};

use super::Registry;
use crate::exec::Execution;

pub(super) fn register(r: &mut Registry) {
    r.stable("pg_get_partkeydef", &[T::OID], T::TEXT, |ex, args| {
        let text =
            described(ex, args)?.map(|table| tarn_bind::partition_key_text(&*ex.context, &table));
        Ok(text.transpose()?.flatten().into())
    });
    r.stable("pg_get_partition_constraintdef", &[T::OID], T::TEXT, |ex, args| {
        let text = described(ex, args)?
            .map(|table| tarn_bind::partition_constraint_text(&*ex.context, &table));
        Ok(text.transpose()?.flatten().into())
    });
    r.stable("pg_partition_root", &[T::REGCLASS], T::REGCLASS, |ex, args| {
        Ok(lineage(ex.context.catalog(), Oid::of(&args[0])?)?.pop().into())
    });
    r.table("pg_partition_ancestors", &[T::REGCLASS], &[("relid", T::REGCLASS)], |ex, args| {
        let lineage = lineage(ex.context.catalog(), Oid::of(&args[0])?)?;
        Ok(Box::new(lineage.into_iter().map(|oid| Ok(vec![oid.into()]))))
    });
    let columns = &[
        ("relid", T::REGCLASS),
        ("parentrelid", T::REGCLASS),
        ("isleaf", T::BOOL),
        ("level", T::INT4),
    ];
    r.table("pg_partition_tree", &[T::REGCLASS], columns, |ex, args| {
        Ok(Box::new(tree(ex.context.catalog(), Oid::of(&args[0])?)?.into_iter().map(Ok)))
    });
}

fn described(ex: &Execution, args: &[Value]) -> Result<Option<Arc<Relation>>> {
    let table = ex.context.catalog().table(Oid::of(&args[0])?)?;
    table.iter().try_for_each(|table| ex.context.auth().require_definition_of(table))?;
    Ok(table)
}

/// A table or an index, in a tree of partitions.
struct Member {
    oid: Oid,
    table: Arc<Relation>,
}

impl Member {
    fn find(catalog: Catalog, oid: Oid) -> Result<Option<Member>> {
        let table = match catalog.table(oid)? {
            Some(table) => Some(table),
            None => catalog.owner_of(oid)?.filter(|table| table.index_position(oid).is_some()),
        };
        table.iter().try_for_each(|table| catalog.auth().require_definition_of(table))?;
        let member = table.map(|table| Member { oid, table });
        Ok(member.filter(|member| member.table.is_partitioned() || member.parent().is_some()))
    }

    fn parent(&self) -> Option<Oid> {
        let index = self.table.index_position(self.oid);
        index.map_or(self.table.parent(), |position| self.table.indexes[position].inherited_from)
    }
}

/// Returns a table or an index and then its ancestors, or nothing if it is in no tree.
fn lineage(catalog: Catalog, oid: Oid) -> Result<Vec<Oid>> {
    let mut lineage = Vec::new();
    let mut next = Some(oid);
    while let Some(member) = next.map_or(Ok(None), |oid| Member::find(catalog, oid))? {
        lineage.push(member.oid);
        next = member.parent();
    }
    Ok(lineage)
}

fn tree(catalog: Catalog, root: Oid) -> Result<Vec<Vec<Value>>> {
    let mut members = Vec::from_iter(Member::find(catalog, root)?.map(|member| (member, 0)));
    let mut rows = Vec::new();
    while let Some((member, level)) = members.get(rows.len()) {
        let is_leaf = !member.table.is_partitioned();
        rows.push(vec![
            member.oid.into(),
            member.parent().into(),
            is_leaf.into(),
            Value::Int(*level),
        ]);
        let mut below = Vec::new();
        for table in catalog.lock_partitions(&member.table, LockMode::AccessShare)? {
            let oid = if member.oid == member.table.oid {
                Some(table.oid)
            } else {
                table.heir_of_index(member.oid).map(|index| index.oid)
            };
            below.extend(oid.map(|oid| (Member { oid, table }, level + 1)));
        }
        below.sort_by_key(|(member, _)| member.oid);
        members.append(&mut below);
    }
    Ok(rows)
}
