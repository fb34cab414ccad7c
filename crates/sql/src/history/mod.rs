//! Reading the past: naming a point, and moving a transaction there.

mod versions;

use std::time::SystemTime;

use tarn_mvcc::{CommitSeq, Isolation, Point, Time, View};
use tarn_types::{Error, Result, SqlState, Type, Value, bail, err};

pub(crate) use self::versions::{VERSION_COLUMNS, versions};
use crate::context::{Characteristics, Context};
use crate::error::IntoSql;

/// What there is to read of a point.
pub(crate) enum Past {
    Whole(View),
    /// A lake snapshot that has left the history window.
    Lake(u64),
}

impl Past {
    pub fn into_view(self) -> Result<View> {
        match self {
            Past::Whole(view) => Ok(view),
            Past::Lake(snapshot) => Err(err!(SNAPSHOT_TOO_OLD, "snapshot too old")
                .with_detail(format!("Lake snapshot {snapshot} has left the history window."))),
        }
    }
}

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
    /// Opens a point, given as text or as a `timestamptz`.
    pub fn past_at(&self, point: &Value) -> Result<Past> {
        let text = match point {
            Value::Null => bail!(NULL_VALUE_NOT_ALLOWED, "a point must not be null"),
            Value::Int(timestamp) => return self.whole_past(&time_point(*timestamp)?),
            text => text.as_str()?,
        };
        let invalid = || {
            err!(INVALID_PARAMETER_VALUE, "invalid point: \"{text}\"")
                .with_hint("A point is 'commit:N', 'time:TIMESTAMP', 'name:NAME' or 'lake:N'.")
        };
        let number = |digits: &str| digits.trim().parse().map_err(|_| invalid());
        self.whole_past(&match text.split_once(':').ok_or_else(invalid)? {
            ("commit", digits) => Point::Commit(CommitSeq(number(digits)?)),
            ("time", time) => match Type::TIMESTAMPTZ.parse(time, self) {
                Ok(time) => time_point(time.as_int()?)?,
                Err(cause) => return Err(invalid().with_detail(format!("The cause: {cause}."))),
            },
            ("name", name) => Point::Name(name.to_owned()),
            ("lake", digits) => return self.lake_past_at(number(digits)?),
            _ => return Err(invalid()),
        })
    }

    pub fn whole_past(&self, point: &Point) -> Result<Past> {
        self.transaction.view_at(point).sql().map(Past::Whole)
    }

    fn lake_past_at(&self, snapshot: u64) -> Result<Past> {
        let commit = self.lake()?.commit_of(&self.newest_host()?, snapshot)?;
        match commit.map(|commit| self.whole_past(&Point::Commit(commit))) {
            Some(Err(error)) if error.code == SqlState::SNAPSHOT_TOO_OLD => {
                Ok(Past::Lake(snapshot))
            }
            None => Ok(Past::Lake(snapshot)),
            Some(past) => past,
        }
    }

    /// Fails in a transaction that reads only the lake's past, which no snapshot stands for.
    pub fn require_whole(&self) -> Result<()> {
        self.lake_past
            .get()
            .map_or(Ok(()), |&(snapshot, _)| Past::Lake(snapshot).into_view().map(drop))
    }

    /// Makes a transaction that has no snapshot yet read a point, with that point's definitions.
    pub fn enter_past(&self, past: Past) -> Result<()> {
        // A point may fall between two transactions that no serial order has a state between.
        if self.mode().isolation == Isolation::Serializable {
            return Err(Error::unsupported("reading the past at Serializable")
                .with_hint("Use BEGIN ISOLATION LEVEL REPEATABLE READ."));
        }
        let characteristics = *self.characteristics.lock();
        self.set_characteristics(Characteristics { read_only: true, ..characteristics });
        match past {
            Past::Whole(view) => {
                self.transaction.import_snapshot(view.snapshot().clone()).sql()?;
                self.past.get_or_init(|| view);
            }
            Past::Lake(snapshot) => {
                let view = self.transaction.view(false).sql()?;
                self.lake_past.get_or_init(|| (snapshot, view));
            }
        }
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
