//! Reading the past: naming a point, and moving a transaction there.

mod versions;

use std::time::SystemTime;

use tarn_mvcc::{CommitSeq, Isolation, Point, Time, View};
use tarn_types::{Error, Result, Type, Value, bail, err};

pub(crate) use self::versions::{VERSION_COLUMNS, versions};
use crate::context::{Characteristics, Context};
use crate::error::IntoSql;

/// Which state of a table a plan reads.
#[derive(Clone)]
pub(crate) enum When {
    /// That of the statement's own view.
    Now,
    Past(View),
    /// A past one, in a plan that only describes the statement.
    Unopened,
}

impl When {
    #[inline]
    pub fn view<'a>(&'a self, now: &'a View) -> Result<&'a View> {
        match self {
            When::Now => Ok(now),
            When::Past(view) => Ok(view),
            When::Unopened => Err(Error::unsupported("tarn.as_of in this place")),
        }
    }
}

impl Context {
    /// Reads a point from its text, or from a `timestamptz`.
    pub fn point(&self, value: &Value) -> Result<Point> {
        let text = match value {
            Value::Null => bail!(NULL_VALUE_NOT_ALLOWED, "a point must not be null"),
            Value::Int(timestamp) => return time_point(*timestamp),
            text => text.as_str()?,
        };
        let invalid = || {
            err!(INVALID_PARAMETER_VALUE, "invalid point: \"{text}\"")
                .with_hint("A point is 'commit:N', 'time:TIMESTAMP' or 'name:NAME'.")
        };
        match text.split_once(':').ok_or_else(invalid)? {
            ("commit", number) => {
                number.trim().parse().map(|it| Point::Commit(CommitSeq(it))).map_err(|_| invalid())
            }
            ("time", time) => match Type::TIMESTAMPTZ.parse(time, self) {
                Ok(time) => time_point(time.as_int()?),
                Err(cause) => Err(invalid().with_detail(format!("The cause: {cause}."))),
            },
            ("name", name) => Ok(Point::Name(name.to_owned())),
            ("lake", _) => Err(Error::unsupported("a lake snapshot")),
            _ => Err(invalid()),
        }
    }

    pub fn view_at(&self, point: &Point) -> Result<View> {
        self.transaction.view_at(point).sql()
    }

    /// Makes a transaction that has no snapshot yet read a point, with that point's definitions.
    pub fn enter_past(&self, point: &Point) -> Result<()> {
        // A point may fall between two transactions that no serial order has a state between.
        if self.mode().isolation == Isolation::Serializable {
            return Err(Error::unsupported("reading the past at Serializable")
                .with_hint("Use BEGIN ISOLATION LEVEL REPEATABLE READ."));
        }
        let view = self.view_at(point)?;
        let characteristics = *self.characteristics.lock();
        self.set_characteristics(Characteristics { read_only: true, ..characteristics });
        self.transaction.import_snapshot(view.snapshot().clone()).sql()?;
        self.past.get_or_init(|| view);
        Ok(())
    }
}

fn time_point(timestamp: i64) -> Result<Point> {
    let epoch = Value::timestamp(SystemTime::UNIX_EPOCH).as_int()?;
    Ok(Point::Time(Time(timestamp.saturating_sub(epoch).try_into().unwrap_or(0))))
}

pub(crate) fn commit_value(commit: CommitSeq) -> Value {
    Value::Int(commit.0 as i64)
}

pub(crate) fn time_value(time: Time) -> Value {
    Value::timestamp(time.into())
}
