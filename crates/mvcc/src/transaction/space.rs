//! Making and dropping spaces and databases.

use std::ops::Bound::Unbounded;

use super::Transaction;
use super::state::Isolation;
use crate::base::layout::encoded;
use crate::commit::counter::Counter;
use crate::error::{Error, Result};
use crate::history::timeline::CommitEffect;
use crate::history::window::{StoredWindow, Window};
use crate::ids::{DatabaseId, SpaceId};

/// Why a space is dropped, which decides the limit that it counts against while the window keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    /// Its contents are gone from the present. It counts against [`Window::dropped_bytes`].
    Dropped,
    /// Another space has its contents now. It counts against [`Window::bytes`].
    Rebuilt,
}

impl Transaction {
    /// Makes a space in the transaction's database.
    pub fn create_space(&self) -> Result<SpaceId> {
        self.create_space_in(self.0.database)
    }

    pub fn create_space_in(&self, database: DatabaseId) -> Result<SpaceId> {
        self.create(database, false)
    }

    /// Makes a space that has no history.
    pub fn create_temporary_space(&self) -> Result<SpaceId> {
        self.create(self.0.database, true)
    }

    /// Makes a space in the database of another, and temporary if the other is.
    pub fn create_space_like(&self, other: SpaceId) -> Result<SpaceId> {
        self.create(other.database_id(), other.is_temporary())
    }

    fn create(&self, database: DatabaseId, is_temporary: bool) -> Result<SpaceId> {
        let parts = &self.0.parts;
        let xact = self.0.xact(&mut self.0.state.lock())?;
        let space = SpaceId::new(database, parts.commits.next_id(Counter::Space)?)
            .ok_or(Error::OutOfIds("tables and indexes"))?;
        let space = if is_temporary { space.made_temporary() } else { space };
        self.0.state.lock().created.insert(space, xact);
        self.insert_fresh(&self.newest_view(), SpaceId::SPACES, &space.key(), &[])?;
        self.write_whole(space).map(|()| space)
    }

    pub fn has_created(&self, space: SpaceId) -> bool {
        self.0.state.lock().created.contains_key(&space)
    }

    /// Has a space erased once this transaction has committed and nobody can read the space any
    /// more. Nothing may write to it after that commit.
    pub fn drop_space(&self, space: SpaceId) -> Result<()> {
        self.dispose(space, Disposal::Dropped)
    }

    /// Drops a space, and makes an empty one to take its place.
    pub fn replace_space(&self, space: SpaceId, disposal: Disposal) -> Result<SpaceId> {
        self.dispose(space, disposal)?;
        self.create_space_like(space)
    }

    fn dispose(&self, space: SpaceId, disposal: Disposal) -> Result<()> {
        self.write_whole(space)?;
        let view = self.newest_view();
        let key = space.key();
        let Some(made) = view.get(SpaceId::SPACES, &key, |entry| entry.stamps.begin)? else {
            return Ok(());
        };
        if !self.remove(&view, SpaceId::SPACES, &key)? {
            return Ok(());
        }
        let dropped = encoded(&(made, disposal == Disposal::Dropped));
        if self.0.parts.versions.may_have_versions(space.annex())? {
            self.put(&view, SpaceId::DROPPED, &space.annex().key(), &dropped)?;
        }
        self.put(&view, SpaceId::DROPPED, &key, &dropped)
    }

    /// Drops a space that indexes `table`. Later writers will not touch it, so whoever has read a
    /// part of it counts from now on as a reader of the whole table.
    pub fn drop_index_space(
        &self,
        index: SpaceId,
        table: SpaceId,
        disposal: Disposal,
    ) -> Result<()> {
        self.0.parts.concurrency.ssi.widen_reads(index, table);
        self.dispose(index, disposal)
    }

    /// Makes a database, and returns its first space.
    pub fn create_database(&self, window: Window) -> Result<SpaceId> {
        let database = DatabaseId::new(self.0.parts.commits.next_id(Counter::Database)?)
            .ok_or(Error::OutOfIds("databases"))?;
        self.set_window(database, window)?;
        self.create_space_in(database)
    }

    /// Takes effect at the commit. A wider window brings nothing back.
    pub fn set_window(&self, database: DatabaseId, window: Window) -> Result<()> {
        let saved = StoredWindow {
            window,
            horizon: self.0.parts.versions.timeline.lock().horizon(database),
        };
        self.put(&self.newest_view(), SpaceId::DATABASES, &encoded(&database), &saved.encode())?;
        self.on_commit(CommitEffect::Window(database, Some(window)))
    }

    /// Drops a database with all its spaces and named snapshots. Nothing else may be using it.
    pub fn drop_database(&self, database: DatabaseId) -> Result<()> {
        let view = self.newest_view();
        for space in view.spaces()?.into_iter().filter(|space| space.database_id() == database) {
            self.drop_space(space)?;
        }
        for named in view.named_snapshots(database)? {
            self.drop_named(database, &named.name)?;
        }
        self.delete(&view, SpaceId::DATABASES, &encoded(&database))?;
        self.on_commit(CommitEffect::Window(database, None))
    }

    /// To SSI, creating or dropping a space is a write of all its keys.
    fn write_whole(&self, space: SpaceId) -> Result<()> {
        if self.0.state.lock().mode.isolation == Isolation::Serializable {
            self.0.parts.concurrency.ssi.write_range(self.0.id, space, (Unbounded, Unbounded))?;
        }
        Ok(())
    }
}
