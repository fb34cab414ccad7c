//! Scans that record a gap while writers insert into its range.

use shuttle::thread;

use super::{Fixture, explore};
use crate::history::window::Window;

/// Enough deleted keys to fill a scan's first chunk, which is what makes it record a gap.
const DELETED_KEYS: u64 = 12;
const WRITERS: u64 = 4;
const ROUNDS: u64 = 6;

#[test]
fn a_gap_never_hides_a_key_that_was_being_written() {
    explore(|| {
        let db = &Fixture::new(Window::CLOSED);
        db.set(0..DELETED_KEYS, Some(0)).unwrap();
        db.set(0..DELETED_KEYS, None).unwrap();
        for round in 1..=ROUNDS {
            let keys = (0..WRITERS).map(|writer| 2 * writer);
            thread::scope(|scope| {
                for key in keys.clone() {
                    scope.spawn(move || db.set([key], Some(round)).unwrap());
                    scope.spawn(|| db.rows(&db.engine.view()));
                }
            });
            let expected: Vec<_> = keys.clone().map(|key| (key, round)).collect();
            assert_eq!(db.rows(&db.engine.view()), expected, "a scan stepped over a live key");
            db.set(keys, None).unwrap();
        }
    });
}
