//! One random transaction, and what the model says each of its calls must return.

use std::rc::Rc;
use std::time::Duration;

use tarn_mvcc::{
    Conflict, Counter, Engine, Error, Interrupt, Isolation, LockTimeouts, Locked, Mode, Result,
    RowLock, Savepoint, SpaceId, Transaction, View, Wait,
};

use super::model::{Bytes, Place, Reading, State, Write, awkward_key, some_key};
use super::{NUMBERING, World};

const ROW_LOCKS: [RowLock; 4] =
    [RowLock::KeyShare, RowLock::Share, RowLock::NoKeyUpdate, RowLock::Update];

/// All that a rollback undoes.
#[derive(Clone, Default)]
struct Work {
    writes: Vec<Write>,
    locks: Vec<(Place, RowLock)>,
    created: Vec<SpaceId>,
    dropped: Vec<SpaceId>,
}

impl Work {
    /// The last write to a place, if there is one.
    fn write_to(&self, place: &Place) -> Option<&Option<Bytes>> {
        self.writes.iter().rfind(|(written, _)| written == place).map(|(_, value)| value)
    }

    fn uses(&self, space: SpaceId) -> bool {
        let written = self.writes.iter().map(|(place, _)| place);
        let places = written.chain(self.locks.iter().map(|(place, _)| place));
        places.map(|place| place.0).any(|used| used == space)
    }

    fn blocks(&self, place: &Place, wanted: RowLock) -> bool {
        let implied = self.write_to(place).map(|value| match value {
            Some(_) => RowLock::NoKeyUpdate,
            None => RowLock::Update,
        });
        let held = self.locks.iter().filter(|(locked, _)| locked == place).map(|(_, lock)| *lock);
        // PostgreSQL's table of conflicts is a triangle.
        held.chain(implied).any(|held| held as u8 + wanted as u8 >= 3)
    }
}

pub struct Session {
    transaction: Transaction,
    isolation: Isolation,
    /// The transaction's one snapshot, once it has been taken. Read Committed has none.
    snapshot: Option<Rc<State>>,
    /// The views of some earlier commands, then the view of the current command.
    readings: Vec<Reading>,
    work: Work,
    savepoints: Vec<(Savepoint, Work)>,
}

/// What a session can see and change outside itself.
pub struct Context<'a> {
    pub engine: &'a Engine,
    pub world: &'a mut World,
    pub others: &'a [Session],
}

impl Session {
    pub fn begin(engine: &Engine, world: &mut World) -> Session {
        let levels = [Isolation::ReadCommitted, Isolation::RepeatableRead, Isolation::Serializable];
        let backend = engine.backend();
        let isolation = levels[world.rng.usize(..3)];
        if world.rng.u8(..4) > 0 {
            backend.enter(world.past.database());
        }
        // With one thread, whoever would wait has to give up.
        let give_up = Some(Duration::ZERO);
        backend.set_lock_timeouts(LockTimeouts { give_up, ..LockTimeouts::default() });
        Session {
            transaction: engine.begin(&backend, Mode { isolation, ..Mode::default() }),
            isolation,
            snapshot: None,
            readings: Vec::new(),
            work: Work::default(),
            savepoints: Vec::new(),
        }
    }

    /// Does one thing. Returns whether the transaction goes on.
    pub fn step(&mut self, context: &mut Context) -> bool {
        let acted = self.act(context);
        if let Some(xid) = self.transaction.xid_if_assigned() {
            context.world.note_xid(xid, self.transaction.id());
        }
        let Err(error) = acted else { return self.transaction_goes_on(context) };
        match error {
            Error::Conflict(Conflict::Dependencies)
                if self.isolation == Isolation::Serializable => {}
            error => context.world.excuse(&error),
        }
        let has_savepoint = !self.savepoints.is_empty();
        if has_savepoint {
            self.rollback_to(self.savepoints.len() - 1);
        }
        has_savepoint
    }

    fn transaction_goes_on(&mut self, context: &mut Context) -> bool {
        match context.world.rng.u8(..40) {
            0 => self.transaction.rollback(),
            1..6 => self.commit(context),
            _ => return true,
        }
        false
    }

    fn act(&mut self, context: &mut Context) -> Result<()> {
        if self.readings.is_empty() || context.world.rng.bool() {
            self.start_command(context.world)?;
        }
        let World { rng, committed, .. } = &mut *context.world;
        let action = rng.u8(..100);
        let depth = rng.usize(..self.savepoints.len().max(1));
        match action {
            0..25 => {
                let index = rng.usize(..self.readings.len());
                self.readings[index].check_some(committed, rng)?;
            }
            25..28 => context.world.held.push(self.readings[0].committed()),
            28..34 => self.savepoints.push((self.transaction.savepoint()?, self.work.clone())),
            34..39 if !self.savepoints.is_empty() => self.rollback_to(depth),
            39..42 if !self.savepoints.is_empty() => {
                self.transaction.release(self.savepoints[depth].0);
                self.savepoints.truncate(depth);
            }
            42..44 if committed.spaces.len() < 7 => {
                let space = self.transaction.create_space()?;
                context.world.note_space(space);
                self.work.created.push(space);
            }
            _ => return self.change(context),
        }
        Ok(())
    }

    fn change(&mut self, context: &mut Context) -> Result<()> {
        let space = self.writable_space(context);
        let place = self.some_place(context, space);
        match context.world.rng.u8(..100) {
            0..25 => self.write(context, place, true)?,
            25..39 => self.write(context, place, false)?,
            39..45 => self.delete_in_bulk(context, space)?,
            45..55 => self.insert(context, place)?,
            55..60 => self.insert_in_bulk(context, space)?,
            60..70 => self.lock_row(context, place)?,
            // Enough to spill, among keys that others change and lock too.
            70..78 => {
                let first = context.world.rng.u8(..40);
                let kind = context.world.rng.u8(..3);
                for number in first..first + 12 {
                    let place = (space, Bytes::from([3, number]));
                    if kind > 0 {
                        self.lock_row(context, place.clone())?;
                    }
                    if kind < 2 {
                        self.write(context, place, true)?;
                    }
                }
            }
            // Enough to make a gap.
            78..82 => {
                let first = context.world.rng.u8(..40);
                for number in first..first + 20 {
                    self.write(context, (space, [3, number].into()), false)?;
                }
            }
            // Enough to spill, among keys that others insert too.
            82..90 => {
                let first = context.world.rng.u8(..40);
                for number in first..first + 20 {
                    self.insert(context, (space, [3, number].into()))?;
                }
            }
            90..93 => {
                for (key, value) in fresh_entries(context, 20)? {
                    self.transaction.insert_fresh(self.view(), space, &key, &value)?;
                    self.work.writes.push(((space, key), Some(value)));
                }
            }
            93..96 => {
                let mut loader = self.transaction.loader(self.view(), space);
                let entries = fresh_entries(context, 50)?;
                entries.iter().try_for_each(|(key, value)| loader.push(key, value))?;
                loader.finish()?;
                let writes = entries.into_iter().map(|(key, value)| ((space, key), Some(value)));
                self.work.writes.extend(writes);
            }
            _ if space == SpaceId::ROOT || Some(space) == context.world.past.root => {}
            _ if !context.others.iter().any(|other| other.work.uses(space)) => {
                self.transaction.drop_space(space)?;
                self.work.dropped.push(space);
            }
            _ => {}
        }
        Ok(())
    }

    fn start_command(&mut self, world: &mut World) -> Result<()> {
        let view = self.transaction.view(world.rng.bool())?;
        let snapshot = match self.isolation {
            Isolation::ReadCommitted => &world.committed,
            _ => self.snapshot.get_or_insert_with(|| world.committed.clone()),
        };
        self.readings.retain(|_| world.rng.u8(..3) == 0);
        self.readings.push(Reading::new(view, snapshot.clone(), &self.work.writes));
        Ok(())
    }

    fn view(&self) -> &View {
        &self.readings.last().unwrap().view
    }

    fn writable_space(&self, context: &mut Context) -> SpaceId {
        let World { rng, committed, .. } = &mut *context.world;
        let mut spaces: Vec<_> = committed.spaces.iter().chain(&self.work.created).collect();
        let sessions = || context.others.iter().chain([self]);
        spaces.retain(|space| !sessions().any(|session| session.work.dropped.contains(space)));
        spaces.retain(|space| ![NUMBERING, super::SYSTEM].contains(space));
        *rng.choice(spaces).unwrap()
    }

    /// Favours the keys that somebody is changing, or that an old snapshot sees.
    fn some_place(&self, context: &mut Context, space: SpaceId) -> Place {
        let World { rng, committed, .. } = &mut *context.world;
        let writes = context.others.iter().chain([self]).flat_map(|session| &session.work.writes);
        let busy: Vec<_> =
            writes.map(|(place, _)| place).filter(|(busy_space, _)| *busy_space == space).collect();
        let key = match (rng.u8(..4), rng.choice(busy)) {
            (0, Some((_, key))) => key.clone(),
            (0 | 1, _) => some_key(&self.readings[0].snapshot, space, rng),
            (2, _) => some_key(committed, space, rng),
            _ => awkward_key(rng),
        };
        (space, key)
    }

    /// What a write to `place` would replace.
    fn newest(&self, context: &Context, place: &Place) -> Option<Bytes> {
        let committed = || context.world.committed.values.get(place).cloned();
        self.work.write_to(place).cloned().unwrap_or_else(committed)
    }

    /// Checks that a write waited if, and only if, another's change is undecided.
    fn unless_blocked<T>(context: &Context, place: &Place, result: Result<T>) -> Result<Option<T>> {
        let done = match result {
            Err(Error::Interrupted(Interrupt::LockTimeout)) => None,
            result => Some(result?),
        };
        let blocked = context.others.iter().any(|other| other.work.write_to(place).is_some());
        assert_eq!(done.is_none(), blocked, "{place:?}");
        Ok(done)
    }

    fn write(&mut self, context: &mut Context, place: Place, puts: bool) -> Result<()> {
        let value = puts.then(|| context.world.new_value());
        let result = match &value {
            Some(value) => self.transaction.put(self.view(), place.0, &place.1, value),
            None => self.transaction.delete(self.view(), place.0, &place.1),
        };
        let changes = puts || self.newest(context, &place).is_some();
        if Self::unless_blocked(context, &place, result)?.is_some() && changes {
            self.work.writes.push((place, value));
        }
        Ok(())
    }

    /// Deletes some of the keys that the command sees. Only those may go that nobody holds.
    fn delete_in_bulk(&mut self, context: &mut Context, space: SpaceId) -> Result<()> {
        let reading = self.readings.last().unwrap();
        let seen = reading.expected.values.iter();
        let share = context.world.rng.u8(1..=20);
        let chosen: Vec<_> = seen
            .filter(|(place, _)| place.0 == space && context.world.rng.u8(..20) < share)
            .collect();
        let keys: Vec<_> = chosen.iter().map(|(place, _)| &place.1[..]).collect();
        let deleted = self.transaction.delete_untouched(&reading.view, space, &keys, None)?;
        let mut writes = Vec::new();
        for ((place, value), _) in
            chosen.into_iter().zip(deleted).filter(|(_, is_deleted)| *is_deleted)
        {
            assert_eq!(self.newest(context, place).as_ref(), Some(value), "{place:?}");
            let is_held = |other: &Session| other.work.blocks(place, RowLock::Update);
            assert!(!context.others.iter().any(is_held), "{place:?}");
            writes.push((place.clone(), None));
        }
        self.work.writes.extend(writes);
        Ok(())
    }

    /// Offers keys that others use too, some of them twice. Only those may be added that nobody has.
    fn insert_in_bulk(&mut self, context: &mut Context, space: SpaceId) -> Result<()> {
        let mut inserter = self.transaction.inserter(self.view(), space);
        let mut offered = Vec::new();
        for _ in 0..context.world.rng.usize(..40) {
            let key = Bytes::from([3, context.world.rng.u8(..90)]);
            let value = context.world.new_value();
            inserter.push(&key, &value)?;
            offered.push((key, value));
        }
        let mut left = Vec::new();
        let finished = inserter.finish(|key, value| {
            left.push((Bytes::from(key), Bytes::from(value)));
            Ok::<_, Error>(())
        });
        finished??;
        for entry in offered {
            if let Some(position) = left.iter().position(|other| *other == entry) {
                left.swap_remove(position);
                continue;
            }
            let place = (space, entry.0);
            assert_eq!(self.newest(context, &place), None, "{place:?}");
            assert!(context.others.iter().all(|other| other.work.write_to(&place).is_none()));
            self.work.writes.push((place, Some(entry.1)));
        }
        Ok(())
    }

    fn insert(&mut self, context: &mut Context, place: Place) -> Result<()> {
        let value = context.world.new_value();
        let result = self.transaction.insert(self.view(), place.0, &place.1, &value);
        if let Some(existing) = Self::unless_blocked(context, &place, result)? {
            let existing = existing.map(|entry| Bytes::from(&*entry.value));
            assert_eq!(existing, self.newest(context, &place));
            self.work.writes.extend(existing.is_none().then_some((place, Some(value))));
        }
        Ok(())
    }

    fn lock_row(&mut self, context: &mut Context, place: Place) -> Result<()> {
        let lock = ROW_LOCKS[context.world.rng.usize(..4)];
        let reading = self.readings.last().unwrap();
        let self_modified =
            self.work.writes[reading.writes_seen..].iter().any(|(written, _)| *written == place);
        let newest = self.newest(context, &place);
        let changed = newest.as_ref() != reading.expected.values.get(&place);
        let repeatable = self.isolation > Isolation::ReadCommitted;
        let conflicts = changed && repeatable && lock > RowLock::KeyShare;
        let blocked = context.others.iter().any(|other| other.work.blocks(&place, lock));

        let locked = self.transaction.lock_row(self.view(), place.0, &place.1, lock, Wait::GiveUp);
        let as_expected = match (&locked, &newest) {
            (Err(error), _) if !matches!(error, Error::Conflict(_)) => return locked.map(drop),
            (Ok(Locked::SelfModified(_)), _) => self_modified,
            _ if self_modified => false,
            (Err(Error::Conflict(Conflict::Delete)), None) => repeatable,
            (Ok(Locked::Deleted), None) => !repeatable,
            (Err(Error::Conflict(Conflict::Update)), Some(_)) => conflicts,
            (Ok(Locked::Busy), Some(_)) => blocked && !conflicts,
            (Ok(Locked::Unchanged), Some(_)) => !blocked && !changed,
            (Ok(Locked::Updated(entry)), Some(newest)) => {
                !blocked && changed && !conflicts && *entry.value == **newest
            }
            _ => false,
        };
        assert!(as_expected, "{lock:?} on {place:?} gave {locked:?}");
        if let Ok(Locked::Unchanged | Locked::Updated(_)) = locked {
            self.work.locks.push((place, lock));
        }
        Ok(())
    }

    fn rollback_to(&mut self, depth: usize) {
        self.savepoints.truncate(depth + 1);
        let (savepoint, work) = &self.savepoints[depth];
        self.transaction.rollback_to(*savepoint);
        self.work = work.clone();
        // The current command is over, and only it may write.
        self.readings.clear();
    }

    /// Adds one to a number, whatever the transaction's own snapshot sees, as a lake numbers its
    /// snapshots.
    fn pre_commit(&mut self, context: &mut Context) -> Result<()> {
        let view = self.transaction.pre_commit()?;
        let place = (NUMBERING, Bytes::default());
        let last = view.get(NUMBERING, &[], |entry| Bytes::from(entry.value))?;
        assert_eq!(last, self.newest(context, &place));
        let next = (last.map_or(0, |last| crate::number(&last)) + 1).to_be_bytes();
        self.transaction.put(&view, NUMBERING, &[], &next)?;
        self.work.writes.push((place, Some(next.into())));
        Ok(())
    }

    fn commit(&mut self, context: &mut Context) {
        if context.world.rng.u8(..5) == 0
            && let Err(error) = self.pre_commit(context)
        {
            return context.world.excuse(&error);
        }
        let world = &mut *context.world;
        let xid = self.transaction.xid_if_assigned();
        xid.inspect(|&xid| world.note_xid(xid, self.transaction.id()));
        let mut state = world.committed.with(&self.work.writes);
        state.spaces.extend(&self.work.created);
        state.spaces.retain(|space| !self.work.dropped.contains(space));
        state.values.retain(|(space, _), _| !self.work.dropped.contains(space));
        match self.transaction.commit() {
            Err(Error::Conflict(Conflict::Dependencies)) => {
                assert_eq!(self.isolation, Isolation::Serializable);
            }
            result => world.settle_commit(result, xid, state),
        }
    }
}

/// Up to `most` keys that have never existed, in no order.
fn fresh_entries(context: &mut Context, most: usize) -> Result<Vec<(Bytes, Bytes)>> {
    let mut entries = Vec::new();
    let most = context.world.rng.usize(..=most);
    for _ in 0..context.world.rng.usize(..=most) {
        let id = context.engine.next_id(Counter::Row)?;
        context.world.note_id(Counter::Row, id);
        entries.push(([&[2], &id.to_be_bytes()[..]].concat().into(), context.world.new_value()));
    }
    context.world.rng.shuffle(&mut entries);
    Ok(entries)
}
