//! LOCK TABLE.

use std::collections::BTreeSet;
use tarn_bind::TableName;

use tarn_catalog::{Privileges, RelationBody, RelationRef, Requirement, no_relation};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, bail};

use crate::transaction::Context;

pub(super) fn lock(
    context: &Context,
    TableName { name, is_only }: &TableName,
    mode: LockMode,
    wait: Wait,
) -> Result<()> {
    let catalog = context.catalog();
    // Unlike a query, LOCK reports a missing schema as such.
    catalog.schemas_for(name)?;
    let strong =
        Privileges::MAINTAIN | Privileges::UPDATE | Privileges::DELETE | Privileges::TRUNCATE;
    let requirement = Requirement::AnyOf(match mode {
        LockMode::AccessShare => strong | Privileges::INSERT | Privileges::SELECT,
        LockMode::RowShare | LockMode::RowExclusive => strong | Privileges::INSERT,
        _ => strong,
    });
    match catalog.lock_for(name, mode, wait, requirement)? {
        Some(RelationRef::Table(table) | RelationRef::View(table))
            if table.materialization.is_none() =>
        {
            // Locking a view locks all that it reads.
            let mut unvisited =
                if *is_only && table.is_partitioned() { Vec::new() } else { vec![table] };
            let mut seen = BTreeSet::new();
            while let Some(table) = unvisited.pop() {
                if table.is_partitioned() {
                    for oid in catalog.partitions(&table)?.oids() {
                        if !catalog.lock_oid(oid, mode, wait)? {
                            bail!(
                                LOCK_NOT_AVAILABLE,
                                "could not obtain lock on a partition of relation \"{name}\""
                            );
                        }
                        unvisited.extend(catalog.table(oid)?);
                    }
                }
                let RelationBody::View { query, .. } = &table.body else { continue };
                for (name, oid) in
                    query.resolutions.relations.iter().filter(|relation| seen.insert(relation.1))
                {
                    let role = context.auth().lender_of(&table)?.unwrap_or(context.auth().role());
                    let accessor = context.auth().authority_of(role)?;
                    if let (Some(inner), Requirement::AnyOf(any_of)) =
                        (catalog.table(*oid)?, requirement)
                        && !context.auth().privileges_on(&inner, &accessor)?.intersects(any_of)
                    {
                        return Err(inner.denied());
                    }
                    if !catalog.lock_oid(*oid, mode, wait)? {
                        bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on relation \"{name}\"");
                    }
                    unvisited.extend(catalog.table(*oid)?);
                }
            }
            Ok(())
        }

        // Readers of a system table take no lock, so a lock would keep nobody out.
        Some(RelationRef::System(_)) if mode == LockMode::AccessShare => Ok(()),
        Some(RelationRef::System(_)) => Err(Error::unsupported("locking a system catalog")),
        Some(other) => Err(other.wrong_kind(format!("cannot lock relation \"{}\"", name.name))),
        None => Err(no_relation(name)),
    }
}
