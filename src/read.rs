//! Reading one snapshot: its objects, its tables and the values derived from them.

use std::any::TypeId;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::SystemTime;

use postgres_types::ToSql;
use serde::Serialize;
use tarn_mvcc::{CommitSeq, View};
use tarn_types::err;

use crate::address::PartitionId;
use crate::error::{Error, Result};
use crate::operation::Operation;
use crate::row::{Arguments, QueryResult, Row};
use crate::size::size_in_memory;

/// One snapshot of the database. All that is read through it comes from the same state, however
/// late. Threads can share it.
///
/// A statement that fails makes the whole operation fail, as in a PostgreSQL transaction.
pub struct Read {
    pub(crate) operation: Arc<Operation>,
    pub(crate) view: View,
    /// The partition whose invariants are being checked.
    pub(crate) confined_to: Option<PartitionId>,
}

/// A moment in the past, for [`Database::read_at`](crate::Database::read_at).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point<'a> {
    /// A snapshot that `tarn.create_snapshot(name)` has made.
    Name(&'a str),
    /// The last commit at or before this time, which must be inside the history window.
    Time(SystemTime),
    /// What `tarn.current_commit()` has returned.
    Commit(i64),
}

impl Point<'_> {
    pub(crate) fn for_engine(self) -> tarn_mvcc::Point {
        match self {
            Point::Name(name) => tarn_mvcc::Point::Name(name.to_owned()),
            Point::Time(time) => tarn_mvcc::Point::Time(time.into()),
            Point::Commit(commit) => {
                tarn_mvcc::Point::Commit(CommitSeq(commit.try_into().unwrap_or(0)))
            }
        }
    }
}

impl Read {
    pub(crate) fn new(operation: Arc<Operation>, view: View) -> Read {
        Read { operation, view, confined_to: None }
    }

    /// Runs one statement, with `arguments` for `$1`, `$2` and so on, and returns all its rows.
    pub fn query(&self, sql: &str, arguments: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        Ok(self.run(sql, arguments)?.rows)
    }

    /// Like [`query`](Self::query), but fails unless there is exactly one row.
    pub fn query_one(&self, sql: &str, arguments: &[&(dyn ToSql + Sync)]) -> Result<Row> {
        self.run(sql, arguments)?.into_only_row()
    }

    /// Returns `function(self, argument)`, from the cache if none of what it read has changed.
    ///
    /// The function may load objects, run queries and derive other values. It must depend on
    /// nothing else, so a closure that captures something does not compile, and a query that calls
    /// `now()` or `random()` fails. Errors are not cached. Nothing is stored on the disk:
    /// `Serialize` only tells the cache how large a value is.
    ///
    /// ```
    /// use tarn::{Database, Read, Result};
    ///
    /// fn takings(read: &Read, year: i32) -> Result<i64> {
    ///     read.query_one("SELECT sum(amount) FROM sales WHERE year = $1", &[&year])?.get(0)
    /// }
    ///
    /// fn growth(read: &Read, year: i32) -> Result<i64> {
    ///     Ok(*read.derive(takings, year)? - *read.derive(takings, year - 1)?)
    /// }
    ///
    /// let database = Database::temporary()?;
    /// let mut connection = database.connect()?;
    /// connection.run("CREATE TABLE sales (year integer PRIMARY KEY, amount integer)")?;
    /// connection.run("INSERT INTO sales VALUES (2025, 10), (2026, 14)")?;
    /// assert_eq!(*database.read(|read| read.derive(growth, 2026))?, 4);
    ///
    /// connection.run("UPDATE sales SET amount = 19 WHERE year = 2026")?;
    /// assert_eq!(*database.read(|read| read.derive(growth, 2026))?, 9);
    /// # Ok::<(), tarn::Error>(())
    /// ```
    ///
    /// ```compile_fail
    /// # let database = tarn::Database::temporary().unwrap();
    /// let rate = 3;
    /// database.read(|read| read.derive(move |_, amount| Ok(amount * rate), 7));
    /// ```
    pub fn derive<F, A, V>(&self, function: F, argument: A) -> Result<Arc<V>>
    where
        F: Fn(&Read, A) -> Result<V> + 'static,
        A: Clone + Hash + Eq + Serialize + Send + Sync + 'static,
        V: Serialize + Send + Sync + 'static,
    {
        const {
            assert!(
                size_of::<F>() == 0,
                "a derived function must capture nothing, and be no pointer"
            )
        };
        let operation = &self.operation;
        let confined_to = self.confined_to;
        operation.check()?;
        let transaction = operation.sql.transaction();
        // Statements may have written since the view was taken.
        let view = match self.view.is_recorded() {
            true => self.view.clone(),
            false => operation.guard(transaction.view(false))?,
        };
        let cache_context = operation.sql.cache_context().map_err(Error::of)?;
        let call = (argument, TypeId::of::<F>(), confined_to, cache_context);
        let derived = transaction.derive(&view, call, |view, (argument, ..)| {
            let value = function(
                &Read { operation: operation.clone(), view, confined_to },
                argument.clone(),
            )?;
            // Whatever was read after a failure is not what the snapshot holds.
            operation.check()?;
            let bytes = size_in_memory(&(&value, argument))?;
            Ok((value, bytes))
        });
        tarn_sql::IntoSql::sql(derived).map_err(Error::of)?
    }

    pub(crate) fn run(&self, sql: &str, arguments: Arguments) -> Result<QueryResult> {
        if self.confined_to.is_some() {
            return Err(Error::of(err!(
                INSUFFICIENT_PRIVILEGE,
                "an invariant can read only its partition, and cannot run SQL"
            )));
        }
        self.operation.run(sql, arguments, self.view.is_recorded().then_some(&self.view))
    }
}

impl fmt::Debug for Read {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Read").finish_non_exhaustive()
    }
}
