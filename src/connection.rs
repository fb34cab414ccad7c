//! A session for plain SQL, and results as text.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use postgres_types::ToSql;
use tarn_sql::{Client, Column, Session};
use tarn_types::{Error as SqlError, Result as SqlResult};

use crate::error::{Error, Result};
use crate::folder::OpenFolder;
use crate::row::{QueryResult, Row};

/// A session, with its own transaction and settings. Dropping it rolls the transaction back.
pub struct Connection {
    session: Session,
    _folder: Arc<OpenFolder>,
}

impl Connection {
    pub(crate) fn new(folder: Arc<OpenFolder>) -> Result<Self> {
        Ok(Self { session: folder.session()?, _folder: folder })
    }

    /// Runs one or more statements and returns the whole result of the last.
    ///
    /// They form one transaction, unless they begin or end their own. Notices are dropped, and
    /// COPY from or to the client is refused.
    pub fn run(&mut self, sql: &str) -> Result<TextResult> {
        let mut collector = TextCollector::default();
        self.session.run(sql, &mut collector).map_err(Error::of)?;
        Ok(collector.complete)
    }

    /// Runs one statement, with `arguments` for `$1`, `$2` and so on, and returns all its rows.
    ///
    /// The plan is kept for the next call with the same text.
    ///
    /// ```
    /// # let mut connection = tarn::Database::temporary()?.connect()?;
    /// connection.run("CREATE TABLE lakes (name text, depth integer)")?;
    /// connection.execute("INSERT INTO lakes VALUES ($1, $2)", &[&"Red Tarn", &25])?;
    /// for row in connection.query("SELECT * FROM lakes WHERE depth > $1", &[&10])? {
    ///     let (name, depth): (&str, i32) = (row.get(0)?, row.get("depth")?);
    ///     assert_eq!((name, depth), ("Red Tarn", 25));
    /// }
    /// # Ok::<(), tarn::Error>(())
    /// ```
    pub fn query(&mut self, sql: &str, arguments: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        Ok(QueryResult::of(&mut self.session, sql, arguments, None)?.rows)
    }

    /// Like [`query`](Self::query), but fails unless there is exactly one row.
    pub fn query_one(&mut self, sql: &str, arguments: &[&(dyn ToSql + Sync)]) -> Result<Row> {
        QueryResult::of(&mut self.session, sql, arguments, None)?.into_only_row()
    }

    /// Like [`query`](Self::query), but returns how many rows the statement has changed.
    pub fn execute(&mut self, sql: &str, arguments: &[&(dyn ToSql + Sync)]) -> Result<u64> {
        Ok(QueryResult::of(&mut self.session, sql, arguments, None)?.count)
    }

    /// Returns the next notification on a channel that the connection listens to, and waits up to
    /// `timeout` for one. Inside a transaction, or with no channel, it returns `None` at once.
    ///
    /// It fails with 54000, once, if so many were left unread that they have been dropped.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let database = tarn::Database::temporary()?;
    /// let mut worker = database.connect()?;
    /// worker.run("LISTEN jobs")?;
    /// database.connect()?.run("NOTIFY jobs, 'resize'")?;
    /// let notification = worker.notification(Duration::from_secs(5))?.unwrap();
    /// assert_eq!((notification.channel(), notification.payload()), ("jobs", "resize"));
    /// # Ok::<(), tarn::Error>(())
    /// ```
    pub fn notification(&mut self, timeout: Duration) -> Result<Option<Notification>> {
        Ok(self.session.next_notification(timeout).map_err(Error::of)?.map(Notification))
    }
}

/// What a `NOTIFY` has sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification(Arc<tarn_sql::Notification>);

impl Notification {
    /// The name of the channel.
    pub fn channel(&self) -> &str {
        &self.0.channel
    }

    /// The text that was sent, which may be empty.
    pub fn payload(&self) -> &str {
        &self.0.payload
    }

    /// The `pg_backend_pid()` of the sender.
    pub fn process_id(&self) -> i32 {
        self.0.pid
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Connection").finish_non_exhaustive()
    }
}

/// What a statement returned, with each value in PostgreSQL's text form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TextResult {
    columns: Vec<String>,
    rows: Vec<Vec<Option<String>>>,
    tag: String,
}

impl TextResult {
    /// The names of the columns.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The rows. `None` is null.
    pub fn rows(&self) -> &[Vec<Option<String>>] {
        &self.rows
    }

    /// PostgreSQL's command tag, such as `UPDATE 3`.
    pub fn tag(&self) -> &str {
        &self.tag
    }
}

#[derive(Default)]
struct TextCollector {
    running: TextResult,
    complete: TextResult,
}

impl Client for TextCollector {
    fn columns(&mut self, columns: &[Column]) -> SqlResult<()> {
        self.running.columns = columns.iter().map(|column| column.name.clone()).collect();
        Ok(())
    }

    fn row(&mut self, row: tarn_sql::Row<'_>) -> SqlResult<()> {
        let mut text = Vec::new();
        let values = row.values.iter().enumerate().map(|(index, value)| {
            if value.is_null() {
                return Ok(None);
            }
            text.clear();
            row.write(index, &mut text)?;
            Ok(Some(String::from_utf8_lossy(&text).into_owned()))
        });
        self.running.rows.push(values.collect::<SqlResult<_>>()?);
        Ok(())
    }

    fn complete(&mut self, tag: &str) -> SqlResult<()> {
        self.complete = TextResult { tag: tag.to_owned(), ..std::mem::take(&mut self.running) };
        Ok(())
    }

    fn empty(&mut self) -> SqlResult<()> {
        Ok(())
    }

    fn notice(&mut self, _: &SqlError) -> SqlResult<()> {
        Ok(())
    }
}
