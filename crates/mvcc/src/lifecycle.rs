//! Making and dropping spaces.

use std::ops::Bound::Unbounded;

use crate::engine::Shared;
use crate::stored::encoded;
use crate::{Counter, Isolation, Realm, Result, SpaceId, Transaction, View};

impl Transaction {
    /// Makes a space in the transaction's realm.
    pub fn create_space(&self) -> Result<SpaceId> {
        self.create_space_in(self.0.realm)
    }

    pub fn create_space_in(&self, realm: Realm) -> Result<SpaceId> {
        let shared = &self.0.shared;
        let xact = self.0.xact(&mut self.0.state.lock())?;
        let space = SpaceId::new(realm, shared.counters.take(shared, Counter::Space)?)?;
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
        self.write_whole(space)?;
        let (view, key) = (self.newest_view(), space.key());
        match view.get(SpaceId::SPACES, &key, |entry| entry.stamps.begin)? {
            Some(made) if self.remove(&view, SpaceId::SPACES, &key)? => {
                self.put(&view, SpaceId::DROPPED, &key, &encoded(&made))
            }
            _ => Ok(()),
        }
    }

    /// Drops a space that indexes `table`. Later writers will not touch it, so whoever has read a
    /// part of it counts from now on as a reader of the whole table.
    pub fn drop_index_space(&self, index: SpaceId, table: SpaceId) -> Result<()> {
        self.0.shared.ssi.widen_reads(index, table);
        self.drop_space(index)
    }

    /// To SSI, creating or dropping a space is a write of all its keys.
    fn write_whole(&self, space: SpaceId) -> Result<()> {
        if self.0.state.lock().mode.isolation == Isolation::Serializable {
            self.0.shared.ssi.write_range(self.0.id, space, (Unbounded, Unbounded))?;
        }
        Ok(())
    }
}

impl View {
    /// Lists the spaces that have been made and not dropped.
    pub(crate) fn spaces(&self) -> Result<Vec<SpaceId>> {
        let (mut scan, mut spaces) = (self.scan_all(SpaceId::SPACES), Vec::new());
        while let Some(entry) = scan.advance()? {
            spaces.push(self.shared.space_of(entry.key)?);
        }
        Ok(spaces)
    }
}

impl Shared {
    pub(crate) fn space_of(&self, key: &[u8]) -> Result<SpaceId> {
        let key = key.try_into().map_err(|_| self.base.damaged("a space's id is malformed"))?;
        Ok(SpaceId(u64::from_be_bytes(key)))
    }
}
