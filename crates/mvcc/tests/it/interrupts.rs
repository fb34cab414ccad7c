//! A statement's checkpoint or clean-up stops when its backend is interrupted.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use tarn_mvcc::{Error, Interrupt, Window};

use super::*;

/// Runs a hook when it is next read, which maintenance does as soon as it has its turn.
#[derive(Default)]
struct HookedClock(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl HookedClock {
    fn hook(&self, hook: impl FnOnce() + Send + 'static) {
        *self.0.lock().unwrap() = Some(Box::new(hook));
    }
}

impl Clock for HookedClock {
    fn now(&self) -> Time {
        let hook = self.0.lock().unwrap().take();
        hook.into_iter().for_each(|hook| hook());
        Time(1 << 50)
    }
}

impl fmt::Debug for HookedClock {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("HookedClock")
    }
}

/// A database with ten old versions that nobody can see.
fn with_garbage() -> (Database, Arc<HookedClock>) {
    let clock = Arc::new(HookedClock::default());
    let mut db =
        Database::new(Options { clock: clock.clone(), reserve_bytes: 1 << 20, ..manual() });
    let transaction = db.start(Isolation::ReadCommitted);
    let window =
        Window { duration: Duration::from_secs(3600), bytes: 1 << 30, dropped_bytes: None };
    db.space = transaction.create_database(window).unwrap();
    transaction.commit().unwrap();
    [1, 2].into_iter().for_each(|value| db.set(0..10, value));
    db.checkpoint().unwrap();
    db.discard_history(db.space.database_id());
    (db, clock)
}

#[test]
fn an_interrupt_ends_the_wait_for_other_maintenance() {
    let (db, clock) = with_garbage();
    let (enter, entered) = mpsc::channel();
    let (leave, left) = mpsc::channel::<()>();
    clock.hook(move || {
        enter.send(()).unwrap();
        left.recv().unwrap_err();
    });
    thread::scope(|scope| {
        let _leave = leave;
        scope.spawn(|| db.checkpoint().unwrap());
        entered.recv().unwrap();
        let [cancelled, terminated, late] = [(); 3].map(|()| db.backend());
        cancelled.cancel();
        terminated.terminate();
        late.set_deadline(Some((Instant::now(), Interrupt::StatementTimeout)));
        let outcomes = [
            db.checkpoint_for(&cancelled),
            db.vacuum_for(&terminated),
            db.reclaim(&late),
            db.backup(&cancelled).map(drop),
        ];
        assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::Interrupted(_)))));
    });
}

#[test]
fn an_interrupt_stops_clean_up_between_steps_and_only_its_own() {
    for is_full in [false, true] {
        let (db, clock) = with_garbage();
        if is_full {
            db.disk.set_room(Some(0));
            let transaction = db.start(Isolation::ReadCommitted);
            let view = transaction.view(true).unwrap();
            transaction.put(&view, db.space, b"large", &vec![1; 2 << 20]).unwrap();
            assert!(transaction.commit().unwrap_err().is_disk_full());
        }
        let backend = db.backend();
        let target = backend.clone();
        clock.hook(move || target.cancel());
        assert!(matches!(db.vacuum_for(&backend), Err(Error::Interrupted(Interrupt::Cancelled))));
        assert_eq!(db.size(db.space).unwrap().history, 10);
        assert_eq!(db.disk.files()["reserve"].len(), 1 << 20);

        db.disk.set_room(None);
        db.set([10], 2);
        assert_eq!(db.vacuumed(), [0, 11, 0]);
    }
}
