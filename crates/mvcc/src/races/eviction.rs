//! Writers that pin a chain while a checkpoint evicts it.

use shuttle::thread;

use super::{Fixture, explore};
use crate::history::window::Window;

const KEYS: u64 = 3;
const ROUNDS: u64 = 4;

#[test]
fn no_write_or_row_lock_is_lost_to_an_eviction() {
    explore(|| {
        let db = &Fixture::new(Window::CLOSED);
        db.set(0..KEYS, Some(0)).unwrap();
        for round in 1..=ROUNDS {
            thread::scope(|scope| {
                scope.spawn(|| (0..4).for_each(|_| db.engine.checkpoint().unwrap()));
                // Two writers contend for each counter, and a third inserts without a row lock.
                for key in 0..KEYS {
                    scope.spawn(move || db.increment(key));
                    scope.spawn(move || db.increment(key));
                    scope.spawn(move || db.set([round * KEYS + key], Some(0)).unwrap());
                }
            });
            let counters = (0..KEYS).map(|key| (key, 2 * round));
            let inserted = (KEYS..(round + 1) * KEYS).map(|key| (key, 0));
            assert_eq!(db.rows(&db.engine.view()), Vec::from_iter(counters.chain(inserted)));
        }
    });
}
