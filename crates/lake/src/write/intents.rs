//! Opening intents, and removing the files of the intents that nobody will close.

use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use tarn_catalog::{Database, IntoSql};
use tarn_mvcc::{Change, CommitSeq, Counter, Direction, Engine, Outcome, SpaceId, View};
use tarn_sql::lake::Host;
use tarn_types::Result;

use crate::catalog::folders::Folders;
use crate::catalog::intent::{Intent, IntentId, PREFIX};
use crate::catalog::store::Catalog;
use crate::catalog::touched::Touched;
use crate::catalog::writable;
use crate::json;
use crate::network::wait;
use crate::shared::links::Links;
use crate::storage::location::Location;
use crate::storage::removal::Leftover;

pub struct Intents {
    engine: Arc<Engine>,
    folders: Arc<Folders>,
    links: Arc<Links>,
    /// Makes clean-ups take turns, so that each returns only when the files are gone, even if
    /// another began on them.
    cleaning: Mutex<()>,
}

impl Intents {
    pub fn new(engine: &Arc<Engine>, folders: Arc<Folders>, links: Arc<Links>) -> Intents {
        Intents { engine: engine.clone(), folders, links, cleaning: Mutex::new(()) }
    }

    pub fn open(&self, host: &Host, kind: &str, location: &Location) -> Result<IntentId> {
        writable::require_writable(host)?;
        let intent = self.intent(host, kind, location.clone())?;
        let key = &intent.id.key();
        let value = Some(&json::encode(&intent)?[..]);
        self.engine.system_commit(&[Change { space: SpaceId::LOCAL, key, value }]).sql()?;
        self.links.of_host(host).map_or(Ok(()), |link| link.open_intent(host, location))?;
        Ok(intent.id)
    }

    /// Opens intents that remove all the files of a database, if the transaction commits.
    pub fn drop_database(&self, host: &Host, database: &Database) -> Result<()> {
        if let Some(link) = self.links.of(database.oid) {
            return self.links.forget(host, &link);
        }
        let catalog = Catalog::new(&self.engine.view(), database);
        for home in self.folders.homes(&catalog, database)? {
            if !matches!(
                self.folders.place(&home).and_then(|place| wait(host.env(), place.is_folder())),
                Ok(false)
            ) {
                let intent = Intent {
                    dropped: Some(database.database_id()),
                    is_shared: false,
                    ..self.intent(host, "DROP DATABASE", home)?
                };
                let key = intent.id.key();
                let value = json::encode(&intent)?;
                host.transaction().put(&host.view, SpaceId::LOCAL, &key, &value).sql()?;
            }
        }
        Ok(())
    }

    fn intent(&self, host: &Host, kind: &str, location: Location) -> Result<Intent> {
        // A transaction that has this state tells the lake when it ends.
        drop(Touched::of(host)?);
        Ok(Intent {
            id: IntentId(self.engine.next_id(Counter::Row).sql()?),
            database: host.database().oid,
            xid: host.transaction().writing_xid().sql()?,
            command: host.view.command().0,
            kind: kind.to_owned(),
            location,
            dropped: None,
            is_shared: self.links.of_host(host).is_some(),
        })
    }

    /// Lists the open intents, each with the commit that opened it.
    pub fn list(&self, view: &View) -> Result<Vec<(Intent, CommitSeq)>> {
        let range = (Bound::Included(vec![PREFIX]), Bound::Excluded(vec![PREFIX + 1]));
        let mut scan = view.scan(SpaceId::LOCAL, range, Direction::Forward);
        let mut all = Vec::new();
        while let Some(entry) = scan.advance().sql()? {
            all.push((json::decode(entry.value)?, entry.stamps.begin.unwrap_or_default()));
        }
        Ok(all)
    }

    /// Removes the files that belong to nobody, and returns how many there were. A file that cannot
    /// be removed at once does not stop the others.
    pub fn clean_up(&self) -> Result<usize> {
        let _turn = self.cleaning.lock();
        let listed = self.list(&self.engine.view())?;
        let mut ended = Vec::new();
        for (intent, opened) in listed {
            let is_running = self.engine.outcome(intent.xid).sql()? == Some(Outcome::InProgress);
            let is_read = |database| {
                self.engine
                    .readable_commits(database)
                    .map(|readers| readers.may_see(CommitSeq(0), opened))
            };
            if !is_running && !intent.dropped.map_or(Ok(false), is_read).sql()? {
                ended.push(intent);
            }
        }
        if ended.is_empty() {
            return Ok(0);
        }
        // A commit that met a failed log counts as aborted here, yet recovery may find it.
        self.engine.check_writable().sql()?;
        let view = self.engine.view();
        let mut keys = Vec::new();
        let mut outcome = Ok(());
        for Intent { id, database, location, dropped, is_shared, .. } in ended {
            // The intent's transaction may have committed since the list was made.
            if view.get(SpaceId::LOCAL, &id.key(), |_| ()).sql()?.is_some() {
                let erased = match (is_shared, dropped) {
                    // Once the database has been dropped, the file is left to the other nodes.
                    (true, _) => {
                        self.links.of(database).map_or(Ok(true), |link| link.abandon(&location))
                    }
                    (false, Some(_)) => self.folders.remove(&location, Leftover::Folder),
                    (false, None) => self.folders.remove(&location, Leftover::File),
                };
                outcome = erased.map(|is_gone| keys.extend(is_gone.then(|| id.key()))).and(outcome);
            }
        }
        if !keys.is_empty() {
            let changes: Vec<_> =
                keys.iter().map(|key| Change { space: SpaceId::LOCAL, key, value: None }).collect();
            self.engine.system_commit(&changes).sql()?;
        }
        outcome.map(|()| keys.len())
    }
}
