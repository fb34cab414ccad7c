//! Erasing the files that nothing can read.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use tarn_catalog::IntoSql;
use tarn_mvcc::CommitSeq;
use tarn_sql::lake::Host;
use tarn_types::Result;

use crate::catalog::records::ScheduledFile;
use crate::catalog::store::Catalog;
use crate::catalog::writable;
use crate::lake::Lake;
use crate::network::wait;
use crate::shared::link::Link;

/// Erases the scheduled files that no snapshot, and no point in the history window, can read.
pub fn expired_files(host: &Host) -> Result<usize> {
    let link = writable_link(host)?;
    let lake = Lake::of(host)?;
    let catalog = Catalog::of(&host.newest()?);
    let mut scheduled = catalog.committed::<ScheduledFile>()?;
    scheduled.retain(|(file, _)| file.is_unlisted);
    if scheduled.is_empty() {
        return Ok(0);
    }
    let readers = host.engine().readable_commits(host.database().database_id()).sql()?;
    scheduled.retain(|(file, unlisted)| !readers.may_see(CommitSeq(file.after.0 + 1), *unlisted));
    let mut unread: Vec<ScheduledFile> = scheduled.into_iter().map(|(file, _)| file).collect();
    let mut erased = Vec::new();
    link.iter().try_for_each(|link| link.retain_unread(host, &mut unread))?;
    let erase = |file: &ScheduledFile| {
        host.env().check()?;
        let home = lake.folders.home(&catalog, host.database(), file.storage)?;
        let place = lake.folders.place(&home.of_table(file.table).join(&file.path))?;
        wait(host.env(), place.erase())
    };
    // One storage that fails does not hold up the others.
    let mut failures = BTreeMap::new();
    for file in unread {
        if let Entry::Vacant(sound) = failures.entry(file.storage) {
            match erase(&file) {
                Ok(()) => erased.push(file),
                Err(error) => _ = sound.insert(error),
            }
        }
    }
    let outcome = failures.into_values().next().map_or(Ok(()), Err);
    match link {
        _ if erased.is_empty() => {}
        Some(link) => link.forget(host, &erased)?,
        None => catalog.forget(host.engine(), &erased)?,
    }
    outcome.map(|()| erased.len())
}

/// Erases the files that ended transactions were writing, on any node. Returns how many.
pub fn abandoned_files(host: &Host) -> Result<usize> {
    let lake = Lake::of(host)?;
    let link = writable_link(host)?;
    let pass = || -> Result<usize> {
        let own = lake.writer.intents.clean_up()?;
        Ok(own + link.as_ref().map_or(Ok(0), |link| link.clean_up(host))?)
    };
    // The second pass learns the outcomes of the removals that the first left under way.
    let at_once = pass()?;
    lake.folders.removals.settle(host.env())?;
    Ok(at_once + pass()?)
}

fn writable_link(host: &Host) -> Result<Option<Arc<Link>>> {
    writable::require_own(host)?;
    Ok(Lake::of(host)?.links.of_host(host))
}
