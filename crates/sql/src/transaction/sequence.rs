//! Drawing values from sequences. Drawing is not transactional, and no crash makes a value come
//! twice.
//!
//! The exact position of a sequence is in memory. A system commit saves a position that is at least
//! as far on in the sequence's space, and a restart resumes there. A clean stop saves the exact
//! position.
//!
//! A sequence that only one session can see, because it is temporary or not committed yet, is not
//! saved as it advances. The commit puts its position in its definition.
//!
//! Callers hold a lock on the sequence, which keeps ALTER and DROP from replacing its space.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::{
    CatalogReader, IntoSql, Oid, Relation, RelationBody, Sequence, SequencePosition as Position,
};
use tarn_mvcc::{Change, Engine, SpaceId, View};
use tarn_types::{Error, Result, Value, err, row};

use super::Context;
use super::participant::{Participant, ParticipantKind};

const KEY: &[u8] = b"position";

/// How many values one system commit reserves. A quiet sequence reserves few, so a crash skips few.
/// A busy sequence reserves many, so it seldom waits for the disk.
const BLOCK_MIN: u64 = 32;
const BLOCK_MAX: u64 = 1 << 16;
const BUSY_WITHIN: Duration = Duration::from_millis(200);
/// A block takes at most one in this many of the values that are left.
const BLOCK_SHARE: u64 = 1024;

/// The sequences that have been used since the start, by space.
#[derive(Default)]
pub(crate) struct Sequences(Mutex<HashMap<SpaceId, Arc<Mutex<SequenceState>>>>);

struct SequenceState {
    position: Position,
    /// How many more values the saved position covers.
    reserved: u64,
    last_block: Option<(u64, Instant)>,
}

/// The values that a session last drew, for `currval` and `lastval`.
#[derive(Default)]
pub(crate) struct LastSequenceValues {
    pub values: HashMap<Oid, i64>,
    pub last: Option<Oid>,
}

impl Context {
    pub fn next_value(&self, table: &Relation) -> Result<i64> {
        let sequence = definition(table)?;
        let state = self.sequence_state(table)?;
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
            state.reserved = ahead + 1;
            state.last_block = Some((block, Instant::now()));
        }
        state.reserved = state.reserved.saturating_sub(1);
        state.position = Position { value, is_called: true };
        Ok(value)
    }

    pub fn set_sequence_position(&self, table: &Relation, position: Position) -> Result<()> {
        let state = self.sequence_state(table)?;
        let mut state = state.lock();
        if !self.is_private(table) {
            save(self.engine(), table.space, position)?;
        }
        state.position = position;
        state.reserved = 0;
        Ok(())
    }

    /// Returns a sequence's position. For the past, only the saved position is known.
    pub fn sequence_position(&self, table: &Relation) -> Result<Position> {
        match self.point().past() {
            Some(past) => saved(past, table),
            None => Ok(self.sequence_state(table)?.lock().position),
        }
    }

    /// Notes that the transaction makes or drops a sequence's current space.
    pub fn note_sequence_space(&self, table: &Relation) {
        self.join::<SequenceSpaces>().0.lock().push((table.oid, table.space));
    }

    fn is_private(&self, table: &Relation) -> bool {
        table.is_temporary() || self.transaction.has_created(table.space)
    }

    fn sequences(&self) -> &Sequences {
        &self.connection.cluster.0.sequences
    }

    fn sequence_state(&self, table: &Relation) -> Result<Arc<Mutex<SequenceState>>> {
        let mut states = self.sequences().0.lock();
        if let Some(state) = states.get(&table.space) {
            return Ok(state.clone());
        }
        let state = SequenceState {
            position: saved(&self.engine().view(), table)?,
            reserved: 0,
            last_block: None,
        };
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
        for database in CatalogReader::of_cluster(&view).databases()? {
            for Relation { space, .. } in CatalogReader::of(&database, &view).relations()? {
                let state = self.0.lock().get(&space).cloned();
                state.map_or(Ok(()), |state| state.lock().settle(engine, space))?;
            }
        }
        Ok(())
    }
}

impl SequenceState {
    fn settle(&mut self, engine: &Engine, space: SpaceId) -> Result<()> {
        if std::mem::take(&mut self.reserved) > 0 {
            save(engine, space, self.position)?;
        }
        Ok(())
    }
}

pub(crate) fn definition(table: &Relation) -> Result<&Sequence> {
    table
        .as_sequence()
        .ok_or_else(|| err!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", table.name))
}

fn exhausted(table: &Relation, sequence: &Sequence) -> Error {
    let end = if sequence.increment > 0 { "maximum" } else { "minimum" };
    let name = &table.name;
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

fn saved(view: &View, table: &Relation) -> Result<Position> {
    let stored = view.get(table.space, KEY, |entry| {
        let mut reader = row::Reader::new(entry.value);
        let mut next = || reader.next().map(Option::unwrap_or_default);
        Ok(Position { value: next()?.as_int()?, is_called: next()?.as_bool()? })
    });
    stored.sql()?.unwrap_or(Ok(definition(table)?.initial))
}

/// The sequences whose spaces a transaction has made or dropped, each with that space.
#[derive(Default)]
struct SequenceSpaces(Mutex<Vec<(Oid, SpaceId)>>);

impl Participant for SequenceSpaces {
    fn kind() -> ParticipantKind {
        ParticipantKind::Sequences
    }

    /// Stores the positions of the sequences that this commit is about to make visible to others.
    fn before_commit(&self, context: &Arc<Context>) -> Result<()> {
        let spaces = self.0.lock().clone();
        for (oid, space) in spaces {
            let state = context.sequences().0.lock().get(&space).cloned();
            if let Some(state) = state
                && let Some(mut table) =
                    context.catalog().newest().table(oid)?.filter(|table| table.space == space)
                && context.transaction.has_created(space)
                && let RelationBody::Sequence(sequence) = &mut table.body
            {
                sequence.initial = state.lock().position;
                context.catalog().put_table(&table)?;
            }
        }
        Ok(())
    }

    /// Frees the in-memory state of the spaces that no sequence uses once the transaction has
    /// ended.
    fn after_end(&self, context: &Context) {
        for (oid, space) in std::mem::take(&mut *self.0.lock()) {
            let table = CatalogReader::of(context.connection.database(), &context.engine().view())
                .table(oid);
            if table.is_ok_and(|table| table.is_none_or(|table| table.space != space)) {
                context.sequences().0.lock().remove(&space);
            }
        }
    }
}
