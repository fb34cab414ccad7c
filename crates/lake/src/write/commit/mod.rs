//! The pre-commit step: turning a transaction's pending changes into the next lake snapshot.
//!
//! On one node nothing here can conflict. Table locks have kept definitions still, the writer lock
//! has kept deletes and compactions apart, and an insert conflicts with nothing. So the step writes
//! the delete files first, and holds its lock only to give out ids, unless `deletes` has guessed
//! wrong.

mod conflict;
mod definitions;
mod deletes;
mod expiry;
mod files;
mod inline;
mod merges;
mod small;
mod snapshot;
mod work;

use std::sync::Arc;
use tarn_catalog::IntoSql;
use tarn_sql::lake::Host;
use tarn_types::Result;

use self::files::FileChanges;
use self::work::CommitWork;
use super::writer::Writer;
use crate::catalog::key::Record;
use crate::catalog::pending::LakeRequest;
use crate::catalog::records::{Registered, Schema, SharedFolder, Storage, TableHistory};
use crate::catalog::store::Catalog;
use crate::catalog::touched::Touched;
use crate::catalog::writable;

pub fn prepare(writer: &Arc<Writer>, host: &Host) -> Result<()> {
    let mut touched = std::mem::take(&mut *Touched::of(host)?);
    let catalog = Catalog::of(host);
    let requests = catalog.all::<LakeRequest>()?;
    let link = writer.links.of_host(host);
    touched.schemas = touched.schemas && catalog.last_snapshot()?.is_some();
    if touched.tables.is_empty() && requests.is_empty() && !touched.schemas {
        return Ok(());
    }
    if link.is_some() {
        conflict::check_definitions(host, &touched)?;
    }
    let mut file_changes = Vec::new();
    for table in touched.tables.iter().filter_map(|&oid| host.table(oid).transpose()) {
        file_changes.extend(FileChanges::prepare(writer, host, table?)?);
    }
    if touched.schemas {
        host.lake_tables()?.iter().try_for_each(|table| touched.note_table(table))?;
    }
    let work = CommitWork { touched, requests, file_changes };
    if writable::is_foreign(host)? {
        return work.require_only_grants(host);
    }
    let Some(link) = link else {
        if let Some(ids) = work.as_small(host)? {
            return work.number_small(writer, host, &ids);
        }
        host.transaction().pre_commit().sql()?;
        writer.tips.lock().remove(&host.database().lake);
        return work.number(writer, &host.newest()?, false).map(drop);
    };
    link.commit(host, |host| {
        work.touched.pin.iter().flatten().try_for_each(|&pin| link.require_lease(pin))?;
        work.check(host)?;
        let journal = work.number(writer, host, true)?;
        let names = [
            TableHistory::KIND,
            Schema::KIND,
            <Registered<Storage>>::KIND,
            <Registered<SharedFolder>>::KIND,
        ];
        if journal.keys.iter().any(|key| names.contains(&key[0])) {
            conflict::check_names(&Catalog::of(host))?;
        }
        Ok(journal)
    })
}
