//! Running SQL, with results as text.

use std::fmt;
use std::sync::Arc;

use tarn_sql::{Client, Cluster, Column, Row, Session};
use tarn_types::{Error as SqlError, Result as SqlResult};

use crate::{Error, Result};

/// A session, with its own transaction and settings. Dropping it rolls the transaction back.
pub struct Connection {
    session: Session,
    _cluster: Arc<Cluster>,
}

impl Connection {
    pub(crate) fn new(session: Session, cluster: Arc<Cluster>) -> Self {
        Self { session, _cluster: cluster }
    }

    /// Runs one or more statements and returns the whole result of the last.
    ///
    /// They form one transaction, unless they begin or end their own. Notices are dropped, and
    /// COPY from or to the client is refused.
    pub fn run(&mut self, sql: &str) -> Result<TextResult> {
        let mut collector = Collector::default();
        self.session.run(sql, &mut collector).map_err(Error)?;
        Ok(collector.complete)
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
struct Collector {
    running: TextResult,
    complete: TextResult,
}

impl Client for Collector {
    fn columns(&mut self, columns: &[Column]) -> SqlResult<()> {
        self.running.columns = columns.iter().map(|column| column.name.clone()).collect();
        Ok(())
    }

    fn row(&mut self, row: Row<'_>) -> SqlResult<()> {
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
