//! Reading and writing the records, which are in one space of each database. No other module knows
//! where they are.

use std::ops::Bound;

use tarn_catalog::{Database, IntoSql};
use tarn_mvcc::{
    Change, CommitSeq, Direction, Engine, Entry, KeyRange, SpaceId, Transaction, View,
};
use tarn_sql::lake::Host;
use tarn_types::{Result, bail};

use super::key::{Key, Record};
use super::records::{Mirror, Schema, Snapshot, SnapshotId};

/// The catalog as one view sees it.
///
/// Its reads are outside Serializable's tracking, or any two writers of the lake would conflict.
/// Reads and writes are tracked by table instead; see `pending`.
pub struct Catalog {
    view: View,
    space: SpaceId,
}

impl Catalog {
    pub fn new(view: &View, database: &Database) -> Catalog {
        Catalog { view: view.untracked(), space: database.lake }
    }

    pub fn of(host: &Host) -> Catalog {
        Catalog::new(&host.view, host.database())
    }

    pub fn get<R: Record>(&self, key: Key) -> Result<Option<R>> {
        self.view
            .get(self.space, &key.bytes::<R>(), |entry| R::from_bytes(entry.value))
            .sql()?
            .transpose()
    }

    pub fn value(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.view.get(self.space, key, |entry| entry.value.to_vec()).sql()
    }

    pub fn keys(&self) -> Result<Vec<Vec<u8>>> {
        self.read((Bound::Unbounded, Bound::Unbounded), Direction::Forward, usize::MAX, |entry| {
            Ok(entry.key.to_vec())
        })
    }

    /// Returns `None` unless the records have come from a catalog server.
    pub fn mirror(&self) -> Result<Option<Mirror>> {
        self.get(Key::default())
    }

    pub fn all<R: Record>(&self) -> Result<Vec<R>> {
        self.under(Key::default())
    }

    pub fn under<R: Record>(&self, prefix: Key) -> Result<Vec<R>> {
        self.read(prefix.range::<R>(), Direction::Forward, usize::MAX, |entry| {
            R::from_bytes(entry.value)
        })
    }

    /// Returns the records of a kind, each with the commit that last wrote it. The view's
    /// uncommitted records are left out.
    pub fn committed<R: Record>(&self) -> Result<Vec<(R, CommitSeq)>> {
        let with_commit =
            |entry: Entry| Ok(Some(R::from_bytes(entry.value)?).zip(entry.stamps.begin));
        let all =
            self.read(Key::default().range::<R>(), Direction::Forward, usize::MAX, with_commit)?;
        Ok(all.into_iter().flatten().collect())
    }

    /// Returns `None` if nothing has ever been done in the lake.
    pub fn last_snapshot(&self) -> Result<Option<Snapshot>> {
        self.last(Key::default())
    }

    pub fn last<R: Record>(&self, prefix: Key) -> Result<Option<R>> {
        let range = prefix.range::<R>();
        Ok(self.read(range, Direction::Backward, 1, |entry| R::from_bytes(entry.value))?.pop())
    }

    /// Reads the records under a prefix one by one, from a key on.
    pub fn from<R: Record>(
        &self,
        prefix: Key,
        first: Key,
    ) -> impl Iterator<Item = Result<R>> + use<R> {
        let range = (Bound::Included(first.bytes::<R>()), prefix.range::<R>().1);
        let mut scan = self.view.scan(self.space, range, Direction::Forward);
        std::iter::from_fn(move || {
            let entry = scan.advance().sql().transpose()?;
            Some(entry.and_then(|entry| R::from_bytes(entry.value)))
        })
    }

    pub fn oldest_snapshot(&self) -> Result<SnapshotId> {
        Ok(self.snapshot_from(SnapshotId(0))?.map(|snapshot| snapshot.id).unwrap_or_default())
    }

    /// Returns the first unexpired snapshot from an id on.
    pub fn snapshot_from(&self, first: SnapshotId) -> Result<Option<Snapshot>> {
        self.from(Key::default(), Key::of(first.0)).next().transpose()
    }

    pub fn next_snapshot(&self) -> Result<SnapshotId> {
        Ok(SnapshotId(self.last_snapshot()?.map_or(0, |last| last.id.0) + 1))
    }

    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(Some(self.all()?)
            .filter(|all| !all.is_empty())
            .unwrap_or_else(|| vec![Snapshot::first()]))
    }

    pub fn schemas(&self) -> Result<Vec<Schema>> {
        Ok([vec![Schema::main()], self.all()?].concat())
    }

    /// Returns the commit of a lake snapshot. The first snapshot has none. Fails if the snapshot
    /// has expired, or is still to come.
    pub fn commit_of(&self, snapshot: SnapshotId) -> Result<Option<CommitSeq>> {
        let key = Key::of(snapshot.0).bytes::<Snapshot>();
        let found = self.view.get(self.space, &key, |entry| entry.stamps.begin).sql()?;
        match (found, self.last_snapshot()?.map(|last| last.id)) {
            (Some(commit), _) => Ok(commit.filter(|_| snapshot.0 > 0)),
            (None, None) if snapshot.0 == 0 => Ok(None),
            (None, Some(last)) if snapshot < last => {
                bail!(SNAPSHOT_TOO_OLD, "lake snapshot {snapshot} has expired")
            }
            (None, _) => {
                bail!(INVALID_PARAMETER_VALUE, "lake snapshot {snapshot} does not exist yet")
            }
        }
    }

    fn read<T>(
        &self,
        range: KeyRange,
        direction: Direction,
        limit: usize,
        convert: impl Fn(Entry) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut scan = self.view.scan(self.space, range, direction);
        let mut all = Vec::new();
        while all.len() < limit
            && let Some(entry) = scan.advance().sql()?
        {
            all.push(convert(entry)?);
        }
        Ok(all)
    }

    pub fn put<R: Record>(&self, transaction: &Transaction, record: &R) -> Result<()> {
        self.set(transaction, &record.whole_key(), Some(&record.to_bytes()?))
    }

    pub fn remove<R: Record>(&self, transaction: &Transaction, record: &R) -> Result<()> {
        self.set(transaction, &record.whole_key(), None)
    }

    pub fn set(&self, transaction: &Transaction, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) => transaction.put(&self.view, self.space, key, value).sql(),
            None => transaction.delete(&self.view, self.space, key).sql(),
        }
    }

    /// Removes records at once, whatever becomes of the caller's transaction.
    pub fn forget<R: Record>(&self, engine: &Engine, records: &[R]) -> Result<()> {
        let keys: Vec<_> = records.iter().map(Record::whole_key).collect();
        let changes: Vec<_> =
            keys.iter().map(|key| Change { space: self.space, key, value: None }).collect();
        engine.system_commit(&changes).sql().map(drop)
    }
}
