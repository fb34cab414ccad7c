//! Commits that queue while a leader writes the log.

use shuttle::rand::{Rng, thread_rng};
use shuttle::thread;

use super::{Fixture, explore};
use crate::history::window::Window;

const WRITERS: u64 = 4;
const ROUNDS: u64 = 5;

/// The two keys that a writer always changes together.
fn pair(writer: u64) -> [u64; 2] {
    [2 * writer, 2 * writer + 1]
}

#[test]
fn every_commit_returns_and_is_then_visible_whole() {
    explore(|| {
        let db = &Fixture::new(Window::CLOSED);
        db.set(0..2 * WRITERS, Some(0)).unwrap();
        let write = |writer| {
            for round in 1..=ROUNDS {
                let commit = db.set(pair(writer), Some(round)).unwrap();
                let view = db.engine.view();
                assert!(view.snapshot().commit() >= commit, "a commit returned unpublished");
                let rows = db.rows(&view);
                assert_eq!(rows[2 * writer as usize].1, round);
                assert!(rows.chunks(2).all(|pair| pair[0].1 == pair[1].1), "{rows:?}");
            }
        };
        thread::scope(|scope| {
            for writer in 0..WRITERS {
                scope.spawn(move || write(writer));
            }
        });
    });
}

#[test]
fn a_crash_wakes_every_waiter_and_loses_no_commit_that_returned() {
    explore(|| {
        let db = Fixture::new(Window::CLOSED);
        db.set(0..2 * WRITERS, Some(0)).unwrap();
        db.disk.crash_after(thread_rng().gen_range(0..WRITERS * ROUNDS));
        let write = |writer| {
            (1..=ROUNDS).take_while(|&round| db.set(pair(writer), Some(round)).is_ok()).last()
        };
        let acknowledged: Vec<_> = thread::scope(|scope| {
            let spawn = |writer| scope.spawn(move || write(writer));
            let writers: Vec<_> = (0..WRITERS).map(spawn).collect();
            writers.into_iter().map(|writer| writer.join().unwrap().unwrap_or(0)).collect()
        });

        let db = db.crash_and_recover();
        let rows = db.rows(&db.engine.view());
        for (pair, round) in rows.chunks(2).zip(acknowledged) {
            // The commit that met the crash is in doubt.
            assert!(pair[0].1 == pair[1].1 && (round..=round + 1).contains(&pair[0].1), "{rows:?}");
        }
    });
}

#[test]
fn a_waiter_that_gets_a_row_finds_the_commit_that_freed_it() {
    explore(|| {
        let db = Fixture::new(Window::CLOSED);
        db.set([0], Some(0)).unwrap();
        thread::scope(|scope| {
            for _ in 0..WRITERS {
                scope.spawn(|| (0..ROUNDS).for_each(|_| db.increment(0)));
            }
        });
        assert_eq!(db.rows(&db.engine.view()), [(0, WRITERS * ROUNDS)]);
    });
}
