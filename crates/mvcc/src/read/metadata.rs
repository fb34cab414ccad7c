//! Reading the engine's own spaces: the list of spaces, the windows and the named snapshots.

use std::collections::BTreeMap;
use std::ops::Bound;

use tarn_store::Direction;

use super::view::View;
use crate::base::layout::{decode, encoded};
use crate::error::Result;
use crate::history::window::{DatabaseHistory, NamedSnapshot, StoredWindow, Window, name_key};
use crate::ids::{DatabaseId, SpaceId};

impl View {
    /// Lists the spaces that have been made and not dropped.
    pub(crate) fn spaces(&self) -> Result<Vec<SpaceId>> {
        let mut scan = self.scan_all(SpaceId::SPACES);
        let mut spaces = Vec::new();
        while let Some(entry) = scan.advance()? {
            spaces.push(self.path.versions.space_of(entry.key)?);
        }
        Ok(spaces)
    }

    /// Returns a database's window as this view sees it.
    pub fn window(&self, database: DatabaseId) -> Result<Window> {
        let saved = self.untracked().get(SpaceId::DATABASES, &encoded(&database), |entry| {
            StoredWindow::decode(&self.path.versions.base, entry.value).map(|saved| saved.window)
        })?;
        saved.unwrap_or(Ok(Window::CLOSED))
    }

    /// Returns each database's window, with no names and a horizon that may be out of date.
    pub(crate) fn histories(&self) -> Result<BTreeMap<DatabaseId, DatabaseHistory>> {
        let base = &self.path.versions.base;
        let mut scan = self.scan_all(SpaceId::DATABASES);
        let mut histories = BTreeMap::new();
        while let Some(entry) = scan.advance()? {
            let StoredWindow { window, horizon } = StoredWindow::decode(base, entry.value)?;
            let history = DatabaseHistory { window, horizon, names: BTreeMap::new() };
            histories.insert(decode(base, entry.key)?.0, history);
        }
        Ok(histories)
    }

    /// Lists a database's named snapshots, by name.
    pub fn named_snapshots(&self, database: DatabaseId) -> Result<Vec<NamedSnapshot>> {
        let first = name_key(database, "");
        let next = name_key(DatabaseId(database.0 + 1), "");
        let range = (Bound::Included(first), Bound::Excluded(next));
        let mut scan = self.untracked().scan(SpaceId::NAMES, range, Direction::Forward);
        let mut all = Vec::new();
        while let Some(entry) = scan.advance()? {
            all.push(decode(&self.path.versions.base, entry.value)?.0);
        }
        Ok(all)
    }
}
