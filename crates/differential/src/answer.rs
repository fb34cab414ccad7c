//! Asking one server.

use postgres::types::{FromSql, Kind, Type};
use postgres::{Client, Config, Error, NoTls, SimpleQueryMessage};

use crate::generate::Case;

pub(crate) type Answer = Result<Table, Failure>;

#[derive(PartialEq)]
pub(crate) struct Table {
    /// Each column's name, type and modifier.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

pub(crate) struct Failure {
    pub sqlstate: String,
    pub message: String,
}

pub(crate) struct Peer {
    config: Config,
    client: Client,
}

impl Peer {
    pub fn load(
        server: &Config,
        database: &str,
        locale: &str,
        statements: &[String],
    ) -> Result<Peer, Error> {
        let mut client = server.connect(NoTls)?;
        let quoted = database.replace('"', "\"\"");
        client.batch_execute(&format!("DROP DATABASE IF EXISTS \"{quoted}\" WITH (FORCE)"))?;
        client.batch_execute(&format!(
            "CREATE DATABASE \"{quoted}\" TEMPLATE template0 LOCALE 'C' {locale}"
        ))?;
        let mut config = server.clone();
        let own = server.get_options().unwrap_or_default();
        let options = format!("-c TimeZone=UTC -c statement_timeout=60s -c jit=off {own}");
        config.dbname(database).options(&options);
        let mut client = config.connect(NoTls)?;
        statements.iter().try_for_each(|statement| client.batch_execute(statement))?;
        Ok(Peer { config, client })
    }

    /// Fails only if the server cannot be reached again afterwards.
    pub fn answer(&mut self, case: &Case) -> Result<Answer, Error> {
        let answer = self.run(case).map_err(|error| match error.as_db_error() {
            Some(error) => {
                Failure { sqlstate: error.code().code().into(), message: error.message().into() }
            }
            None => Failure { sqlstate: "lost".into(), message: format!("{error:?}") },
        });
        if !case.setup.is_empty() {
            // If this fails, so does the next step.
            let _ = self.client.batch_execute("ROLLBACK; DEALLOCATE ALL");
        }
        if answer.is_err() && self.client.batch_execute("").is_err() {
            self.client = self.config.connect(NoTls)?;
        }
        Ok(answer)
    }

    fn run(&mut self, case: &Case) -> Result<Table, Error> {
        case.setup.iter().try_for_each(|statement| self.client.batch_execute(statement))?;
        let mut all = Table { columns: Vec::new(), rows: Vec::new() };
        for query in &case.queries {
            let Table { columns, mut rows } = self.query(query, case.is_binary)?;
            if !case.is_ordered {
                rows.sort();
            }
            all.columns.extend(columns);
            all.rows.extend(rows);
        }
        Ok(all)
    }

    fn query(&mut self, sql: &str, is_binary: bool) -> Result<Table, Error> {
        let statement = self.client.prepare(sql)?;
        let columns = statement.columns().iter();
        let columns = columns.map(|column| {
            format!("{} {}({})", column.name(), column.type_(), column.type_modifier())
        });
        let mut table = Table { columns: columns.collect(), rows: Vec::new() };
        let width = table.columns.len();
        if is_binary {
            for row in self.client.query(&statement, &[])? {
                let values =
                    (0..width).map(|at| row.get::<_, Option<Bytes>>(at).map(|bytes| bytes.0));
                table.rows.push(values.collect());
            }
        } else {
            for message in self.client.simple_query(sql)? {
                if let SimpleQueryMessage::Row(row) = message {
                    table.rows.push((0..row.len()).map(|at| row.get(at).map(Into::into)).collect());
                }
            }
        }
        Ok(table)
    }
}

/// A value of any type in its binary form, escaped.
struct Bytes(String);

impl FromSql<'_> for Bytes {
    fn from_sql(ty: &Type, raw: &[u8]) -> Result<Bytes, Box<dyn std::error::Error + Send + Sync>> {
        let mut raw = raw.to_vec();
        // PostgreSQL's flag for nulls tells how the array happens to be stored.
        if let (Kind::Array(_), Some(has_nulls)) = (ty.kind(), raw.get_mut(7)) {
            *has_nulls = 0;
        }
        Ok(Bytes(raw.escape_ascii().to_string()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
