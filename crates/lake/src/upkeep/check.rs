//! Finding the files that are missing, damaged or orphaned.

use std::collections::BTreeSet;

use tarn_sql::lake::Host;
use tarn_types::{Result, SqlState};

use crate::catalog::key::Key;
use crate::catalog::records::{ScheduledFile, StoredFile, TableHistory};
use crate::catalog::store::Catalog;
use crate::lake::Lake;
use crate::network::wait;
use crate::shared::server::RetryPolicy;
use crate::storage::file::File;
use crate::storage::place::Place;

const ORPHANED: &str = "orphaned";

pub struct Fault {
    pub problem: &'static str,
    pub table: Option<String>,
    pub place: Place,
    pub detail: String,
}

impl Fault {
    /// An orphan takes room, but changes no answer.
    pub fn is_harmless(&self) -> bool {
        self.problem == ORPHANED
    }
}

/// Reads every file that a lake snapshot lists, and looks for files that none lists.
pub fn faults(host: &Host) -> Result<Vec<Fault>> {
    let lake = Lake::of(host)?;
    let catalog = Catalog::of(host);
    let mut faults = Vec::new();
    for (place, stored) in lake.listed_files(&catalog, host.database())? {
        let Err(error) = verify(host, &place, &stored) else { continue };
        let problem = match error.code {
            SqlState::UNDEFINED_FILE => "missing",
            SqlState::DATA_CORRUPTED => "damaged",
            _ => return Err(error),
        };
        let history = catalog.get::<TableHistory>(Key::of(stored.table.0))?;
        let table = history.and_then(|mut history| history.names.pop()).map(|(_, name)| name.name);
        faults.push(Fault { problem, table, place, detail: error.to_string() });
    }
    faults.extend(orphans(host)?.into_iter().map(|place| {
        let detail = format!("file \"{place}\" is in no table, and no transaction is writing it");
        Fault { problem: ORPHANED, table: None, place, detail }
    }));
    Ok(faults)
}

fn verify(host: &Host, place: &Place, stored: &StoredFile) -> Result<()> {
    let file = wait(host.env(), File::open(place.clone(), Some(stored.checksums.clone())))?;
    file.pieces().try_for_each(|range| {
        host.env().check().and_then(|()| wait(host.env(), file.read(&[range])).map(drop))
    })
}

fn orphans(host: &Host) -> Result<Vec<Place>> {
    let lake = Lake::of(host)?;
    let database = host.database();
    let mut found = Vec::new();
    for home in lake.folders.homes(&Catalog::of(&host.newest()?), database)? {
        found.extend(wait(host.env(), lake.folders.place(&home)?.list())?);
    }
    // Every file that was found has had an intent. So in any later view it is known, or else
    // erased.
    let mut known = Vec::new();
    if let Some(link) = lake.links.of_host(host).filter(|_| !found.is_empty()) {
        known = link.intents(host, false)?;
        link.catch_up(host, RetryPolicy::Wait(host.env()))?;
    }
    let view = host.newest()?.view;
    let catalog = Catalog::new(&view, database);
    known.extend(lake.writer.intents.list(&view)?.into_iter().map(|(intent, _)| intent.location));
    for ScheduledFile { storage, table, path, .. } in catalog.all()? {
        known.push(lake.folders.home(&catalog, database, storage)?.of_table(table).join(&path));
    }
    let known =
        known.iter().map(|location| lake.folders.place(location).map(|place| place.to_string()));
    let mut known: BTreeSet<_> = known.collect::<Result<_>>()?;
    known.extend(lake.listed_files(&catalog, database)?.iter().map(|(place, _)| place.to_string()));
    found.retain(|place| {
        !known.contains(&place.to_string()) && wait(host.env(), place.head()).is_ok()
    });
    host.env().check().map(|()| found)
}
