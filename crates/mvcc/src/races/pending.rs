//! Readers and writers that meet a key while it moves into or out of a pending tree.

use shuttle::thread;

use super::{Fixture, explore};
use crate::history::window::Window;

/// Enough keys for one transaction to spill several times.
const KEYS: u64 = 24;

fn filled() -> Fixture {
    let db = Fixture::spilling_by(Window::CLOSED, 2 << 10);
    db.set(0..KEYS, Some(0)).unwrap();
    db.engine.vacuum().unwrap();
    db
}

fn rows_of(value: u64) -> Vec<(u64, u64)> {
    (0..KEYS).map(|key| (key, value)).collect()
}

#[test]
fn a_reader_finds_its_version_while_clean_up_folds() {
    explore(|| {
        let db = &filled();
        let old = &db.engine.view();
        db.set(0..KEYS, Some(1)).unwrap();
        assert!(db.engine.size(db.space).unwrap().pending > 0);
        thread::scope(|scope| {
            // The second pass forgets the xids that the first has folded.
            scope.spawn(|| (0..2).for_each(|_| db.engine.vacuum().unwrap()));
            for _ in 0..3 {
                scope.spawn(move || {
                    assert_eq!(db.rows(&db.engine.view()), rows_of(1));
                    assert_eq!(db.rows(old), rows_of(0));
                });
            }
        });
    });
}

#[test]
fn no_write_is_lost_to_a_spill() {
    explore(|| {
        let db = &filled();
        thread::scope(|scope| {
            scope.spawn(|| db.increment_all(0..KEYS));
            for key in (0..KEYS).step_by(8) {
                scope.spawn(move || db.increment(key));
            }
        });
        let expected = (0..KEYS).map(|key| (key, if key % 8 == 0 { 2 } else { 1 }));
        assert_eq!(db.rows(&db.engine.view()), Vec::from_iter(expected));
    });
}
