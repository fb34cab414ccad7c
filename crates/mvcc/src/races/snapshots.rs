//! Snapshots that register while clean-up decides what to erase.

use std::time::Duration;

use shuttle::thread;

use super::{Fixture, explore};
use crate::error::Error;
use crate::history::window::Window;
use crate::transaction::past::Point;

const READERS: u64 = 16;
const ROUNDS: u64 = 3;

#[test]
fn a_point_that_is_leaving_the_window_is_read_whole_or_refused() {
    explore(|| {
        let db = &Fixture::new(Window {
            duration: Duration::from_secs(3600),
            bytes: 1 << 30,
            dropped_bytes: None,
        });
        let open = |commit| match db.begin().view_at(&Point::Commit(commit)) {
            Err(Error::PointTooOld { .. }) => None,
            view => Some(view.unwrap()),
        };
        for _ in 0..ROUNDS {
            // Each reader has its own commit, so no other snapshot keeps its version.
            let commits: Vec<_> =
                (0..READERS).map(|value| db.set([0], Some(value)).unwrap()).collect();
            db.set([0], None).unwrap();
            db.engine.checkpoint().unwrap();
            let views: Vec<_> = thread::scope(|scope| {
                scope.spawn(|| {
                    // Goes after the readers, but before any that the scheduler interrupts.
                    thread::yield_now();
                    db.engine.discard_history(db.space.database_id());
                    db.engine.vacuum().unwrap();
                });
                let spawn = |commit| scope.spawn(move || open(commit));
                let readers: Vec<_> = commits.into_iter().map(spawn).collect();
                readers.into_iter().map(|reader| reader.join().unwrap()).collect()
            });
            for (value, view) in (0..).zip(views) {
                let Some(view) = view else { continue };
                assert_eq!(db.get(&view, 0), Some(value), "clean-up erased what a snapshot sees");
            }
        }
    });
}

#[test]
fn a_snapshot_of_the_present_keeps_its_version_through_pruning_and_clean_up() {
    explore(|| {
        let db = &Fixture::new(Window::CLOSED);
        db.set([0], Some(0)).unwrap();
        let read = || {
            let view = db.begin().view(false).unwrap();
            let value = db.get(&view, 0);
            (view, value)
        };
        let readings: Vec<_> = thread::scope(|scope| {
            scope.spawn(|| (0..12).for_each(|_| db.increment(0)));
            scope.spawn(|| (0..3).for_each(|_| db.engine.vacuum().unwrap()));
            let readers: Vec<_> = (0..READERS).map(|_| scope.spawn(read)).collect();
            readers.into_iter().map(|reader| reader.join().unwrap()).collect()
        });
        db.engine.vacuum().unwrap();
        for (view, value) in readings {
            assert!(value.is_some(), "clean-up erased what a snapshot sees");
            assert_eq!(db.get(&view, 0), value);
        }
    });
}
