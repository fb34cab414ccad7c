//! What keeps each file that is no longer part of any table.

use std::collections::BTreeMap;

use tarn_catalog::IntoSql;
use tarn_mvcc::{CommitSeq, KeptFor};
use tarn_sql::lake::Host;
use tarn_types::Result;

use crate::catalog::records::{EndedFile, ScheduledFile, TableHistory};
use crate::catalog::store::Catalog;
use crate::lake::Lake;

pub struct HeldFile {
    pub table: Option<String>,
    pub path: String,
    pub held_by: &'static str,
    /// Which one of that kind.
    pub holder: Option<String>,
}

pub fn held_files(host: &Host) -> Result<Vec<HeldFile>> {
    let catalog = Catalog::of(host);
    let tables: BTreeMap<_, _> =
        catalog.all::<TableHistory>()?.into_iter().map(|table| (table.oid, table)).collect();
    let folders = &Lake::of(host)?.folders;
    let held = |table, storage, path: &str, (held_by, holder)| -> Result<HeldFile> {
        let folder =
            folders.place(&folders.home(&catalog, host.database(), storage)?.of_table(table))?;
        let name = tables.get(&table).and_then(|history| history.names.last());
        let table = name.map(|(_, name)| name.name.clone());
        Ok(HeldFile { table, path: folders.file(&folder, path)?.to_string(), held_by, holder })
    };
    let mut all = Vec::new();
    for ended in catalog.all::<EndedFile>()? {
        let stored = ended.stored();
        let last = stored.life.end.map(|end| (end.0 - 1).to_string());
        if let Some(table) = tables.get(&stored.table) {
            all.push(held(stored.table, table.storage, &stored.path, ("lake snapshot", last))?);
        }
    }
    let database = host.database().database_id();
    let readers = host.engine().readable_commits(database).sql()?;
    let named = host.view.named_snapshots(database).sql()?;
    for (file, unlisted) in catalog.committed::<ScheduledFile>()? {
        let listed = CommitSeq(file.after.0 + 1)..unlisted;
        // A name outlasts the window and any transaction.
        let name = named.iter().find(|named| listed.contains(&named.commit));
        let holder = match (name, readers.kept_for(listed.start, listed.end)) {
            _ if !file.is_unlisted => continue,
            (Some(named), _) => ("named snapshot", Some(named.name.clone())),
            (None, Some(KeptFor::Window)) => ("history window", None),
            (None, Some(KeptFor::Snapshot(commit))) => ("transaction", Some(commit.0.to_string())),
            (None, None) => ("nothing", None),
        };
        all.push(held(file.table, file.storage, &file.path, holder)?);
    }
    Ok(all)
}
