//! Drawing from sequences. It is outside transactions, and no crash makes a value come twice.
//!
//! The exact position of a sequence is in memory. Its space holds, from a system commit, one that
//! is at least as far on, and a restart resumes there. A clean stop saves the exact one.
//!
//! One that only a single session can see, because it is temporary or not committed yet, is not
//! saved as it goes. A commit puts its position in its definition.
//!
//! Callers hold a lock on the sequence, which keeps ALTER and DROP from replacing its space.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_mvcc::{Change, Engine, SpaceId, View};
use tarn_types::{Error, Result, Value, err, row};

use crate::catalog::{Oid, Sequence, SequencePosition as Position, Stored, Table, TableKind};
use crate::context::Context;
use crate::error::IntoSql;

const KEY: &[u8] = b"position";

/// How many values one commit reserves. It is few for a quiet sequence, which then skips few at a
/// crash, and many for a busy one, which then seldom waits for the disk.
const BLOCK_MIN: u64 = 32;
const BLOCK_MAX: u64 = 1 << 16;
const BUSY_WITHIN: Duration = Duration::from_millis(200);
/// A block is at most this part of the values that are left.
const BLOCK_SHARE: u64 = 1024;

/// The sequences that have been used since the start, by space.
#[derive(Default)]
pub(crate) struct Sequences(Mutex<HashMap<SpaceId, Arc<Mutex<State>>>>);

struct State {
    position: Position,
    /// How many more values the saved position covers.
    reserved: u64,
    last_block: Option<(u64, Instant)>,
}

/// What a session has drawn, for `currval` and `lastval`.
#[derive(Default)]
pub(crate) struct Drawn {
    pub values: HashMap<Oid, i64>,
    pub last: Option<Oid>,
}

impl Context {
    pub fn next_value(&self, table: &Table) -> Result<i64> {
        let (sequence, state) = (definition(table)?, self.sequence_state(table)?);
        let mut state = state.lock();
        let value = sequence.after(state.position).ok_or_else(|| exhausted(table, sequence))?;
        if state.reserved == 0 && !self.is_private(table) {
            let left = sequence.steps_left(value);
            let block = match state.last_block {
                Some((size, when)) if when.elapsed() < BUSY_WITHIN => (size * 4).min(BLOCK_MAX),
                _ => BLOCK_MIN,
            };
            let ahead = block.min((left / BLOCK_SHARE).max(BLOCK_MIN)).min(left);
            let limit = i128::from(value) + i128::from(ahead) * i128::from(sequence.increment);
            save(self.engine(), table.space, Position { value: limit as i64, is_called: true })?;
            (state.reserved, state.last_block) = (ahead + 1, Some((block, Instant::now())));
        }
        state.reserved = state.reserved.saturating_sub(1);
        state.position = Position { value, is_called: true };
        Ok(value)
    }

    pub fn set_sequence_position(&self, table: &Table, position: Position) -> Result<()> {
        let state = self.sequence_state(table)?;
        let mut state = state.lock();
        if !self.is_private(table) {
            save(self.engine(), table.space, position)?;
        }
        (state.position, state.reserved) = (position, 0);
        Ok(())
    }

    /// Of the past, only the saved position is known.
    pub fn sequence_position(&self, table: &Table) -> Result<Position> {
        match self.past.get() {
            Some(past) => saved(past, table),
            None => Ok(self.sequence_state(table)?.lock().position),
        }
    }

    /// Notes that the transaction makes or drops the space that a sequence has now.
    pub fn note_sequence_space(&self, table: &Table) {
        self.sequence_spaces.lock().push((table.oid, table.space));
    }

    /// Stores the positions of the sequences that the commit is about to let others see.
    pub fn publish_sequences(&self) -> Result<()> {
        let spaces = self.sequence_spaces.lock().clone();
        for (oid, space) in spaces {
            let state = self.sequences().0.lock().get(&space).cloned();
            if let Some(state) = state
                && let Some(mut table) =
                    self.catalog().newest().table(oid)?.filter(|it| it.space == space)
                && self.transaction.has_created(space)
                && let TableKind::Sequence(sequence) = &mut table.kind
            {
                sequence.initial = state.lock().position;
                self.catalog().put_table(&table)?;
            }
        }
        Ok(())
    }

    /// Frees the memory of the spaces that the end of the transaction has left without a sequence.
    pub fn forget_sequence_spaces(&self) {
        for (oid, space) in std::mem::take(&mut *self.sequence_spaces.lock()) {
            let table = Stored::of(&self.connection.database, &self.engine().view()).table(oid);
            if table.is_ok_and(|table| table.is_none_or(|table| table.space != space)) {
                self.sequences().0.lock().remove(&space);
            }
        }
    }

    fn is_private(&self, table: &Table) -> bool {
        table.is_temporary() || self.transaction.has_created(table.space)
    }

    fn sequences(&self) -> &Sequences {
        &self.connection.cluster.0.sequences
    }

    fn sequence_state(&self, table: &Table) -> Result<Arc<Mutex<State>>> {
        let mut states = self.sequences().0.lock();
        if let Some(state) = states.get(&table.space) {
            return Ok(state.clone());
        }
        let state =
            State { position: saved(&self.engine().view(), table)?, reserved: 0, last_block: None };
        Ok(states.entry(table.space).or_insert(Arc::new(Mutex::new(state))).clone())
    }
}

impl Sequences {
    /// Saves the exact positions, so that a restart skips no values.
    pub fn settle_all(&self, engine: &Engine) -> Result<()> {
        if self.0.lock().is_empty() {
            return Ok(());
        }
        // A space that the catalog lacks has been dropped, and nothing may write to it.
        let view = engine.view();
        for database in Stored::of_cluster(&view).databases()? {
            for Table { space, .. } in Stored::of(&database, &view).relations()? {
                let state = self.0.lock().get(&space).cloned();
                state.map_or(Ok(()), |state| state.lock().settle(engine, space))?;
            }
        }
        Ok(())
    }
}

impl State {
    fn settle(&mut self, engine: &Engine, space: SpaceId) -> Result<()> {
        if std::mem::take(&mut self.reserved) > 0 {
            save(engine, space, self.position)?;
        }
        Ok(())
    }
}

impl Sequence {
    /// Returns the value to hand out next, if there is one.
    fn after(&self, Position { value, is_called }: Position) -> Option<i64> {
        if !is_called {
            return Some(value);
        }
        let next =
            value.checked_add(self.increment).filter(|it| (self.min..=self.max).contains(it));
        next.or(self.cycles.then_some(if self.increment > 0 { self.min } else { self.max }))
    }

    fn steps_left(&self, value: i64) -> u64 {
        value.abs_diff(self.end()) / self.increment.unsigned_abs()
    }

    fn end(&self) -> i64 {
        if self.increment > 0 { self.max } else { self.min }
    }
}

pub(crate) fn definition(table: &Table) -> Result<&Sequence> {
    table
        .as_sequence()
        .ok_or_else(|| err!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", table.name))
}

fn exhausted(table: &Table, sequence: &Sequence) -> Error {
    let (end, name) = (if sequence.increment > 0 { "maximum" } else { "minimum" }, &table.name);
    err!(
        SEQUENCE_GENERATOR_LIMIT_EXCEEDED,
        "nextval: reached {end} value of sequence \"{name}\" ({})",
        sequence.end()
    )
}

fn save(engine: &Engine, space: SpaceId, position: Position) -> Result<()> {
    let mut stored = Vec::new();
    row::encode(&[Value::Int(position.value), position.is_called.into()], &mut stored);
    engine.system_commit(&[Change { space, key: KEY, value: Some(&stored) }]).sql().map(drop)
}

fn saved(view: &View, table: &Table) -> Result<Position> {
    let stored = view.get(table.space, KEY, |entry| {
        let mut reader = row::Reader::new(entry.value);
        let mut next = || reader.next().map(Option::unwrap_or_default);
        Ok(Position { value: next()?.as_int()?, is_called: next()?.as_bool()? })
    });
    stored.sql()?.unwrap_or(Ok(definition(table)?.initial))
}
