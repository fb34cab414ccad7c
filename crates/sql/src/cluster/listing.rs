//! What running code can see of its session's cursors and prepared statements.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use tarn_catalog::Oid;
use tarn_types::{Result, Type, Value, bail, err};

/// A list whose entries last as long as their owners keep them.
pub(crate) struct Listing<T>(Mutex<Vec<Weak<T>>>);

pub(crate) struct CursorEntry {
    pub name: String,
    pub text: Arc<str>,
    pub is_holdable: bool,
    pub is_scrollable: bool,
    pub created: SystemTime,
    /// The tables whose rows WHERE CURRENT OF can reach.
    pub row_tables: Vec<Oid>,
    /// The `ctid` in each of those tables, if the cursor is on a row.
    pub current: Mutex<Option<Vec<Value>>>,
}

pub(crate) struct StatementEntry {
    pub name: String,
    pub text: Arc<str>,
    pub created: SystemTime,
    pub parameter_types: Vec<Type>,
    pub result_types: Option<Vec<Type>>,
    pub is_from_sql: bool,
    pub runs: AtomicU64,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Listing(Mutex::default())
    }
}

impl<T> Listing<T> {
    pub fn add(&self, entry: T) -> Arc<T> {
        let entry = Arc::new(entry);
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|listed| listed.strong_count() > 0);
            let living = all.len();
            all.reserve(living);
        }
        all.push(Arc::downgrade(&entry));
        entry
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl CursorEntry {
    pub fn new(name: &str, text: Arc<str>) -> CursorEntry {
        CursorEntry {
            name: name.to_owned(),
            text,
            is_holdable: false,
            is_scrollable: false,
            created: SystemTime::now(),
            row_tables: Vec::new(),
            current: Mutex::default(),
        }
    }

    /// Returns the `ctid` of the table's row that the cursor is on.
    pub fn current_row(&self, table: Oid, table_name: &str) -> Result<Value> {
        let name = &self.name;
        let mut places = (0..self.row_tables.len()).filter(|&at| self.row_tables[at] == table);
        let (Some(position), None) = (places.next(), places.next()) else {
            bail!(
                INVALID_CURSOR_STATE,
                "cursor \"{name}\" is not a simply updatable scan of table \"{table_name}\""
            );
        };
        let current = self.current.lock();
        current.as_ref().map(|row| row[position].clone()).ok_or_else(|| {
            err!(INVALID_CURSOR_STATE, "cursor \"{name}\" is not positioned on a row")
        })
    }
}
