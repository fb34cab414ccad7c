//! Reading the past: naming a point, and moving a transaction there.

use std::time::SystemTime;

use tarn_catalog::{IntoSql, Past};
use tarn_mvcc::{CommitSeq, Isolation, Point, Time};
use tarn_types::{Error, Result, SqlState, Type, Value, bail, err};

use super::Context;
use super::settings::Characteristics;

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

    /// Makes a transaction that has no snapshot yet read a point, with that point's definitions.
    pub fn enter_past(&self, past: Past) -> Result<()> {
        // A point may fall between two commits, at a state that no serial order passes through.
        if self.mode().isolation == Isolation::Serializable {
            return Err(Error::unsupported("reading the past at Serializable")
                .with_hint("Use BEGIN ISOLATION LEVEL REPEATABLE READ."));
        }
        let characteristics = *self.characteristics.lock();
        self.set_characteristics(Characteristics { read_only: true, ..characteristics });
        match past {
            Past::Whole(view) => {
                self.transaction.import_snapshot(view.snapshot().clone()).sql()?;
                self.point().enter(view);
            }
            Past::Lake(snapshot) => {
                let view = self.transaction.view(false).sql()?;
                self.point().enter_lake(snapshot, view);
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
