//! Waiting for locks: order, interrupts and deadlocks.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use tarn_mvcc::LockMode::{AccessExclusive, AccessShare};
use tarn_mvcc::{
    Backend, Conflict, Error, Interrupt, LockMode, LockTag, LockTimeouts, Locked, RowLock, Wait,
};

use super::*;

#[derive(Clone)]
struct Client {
    backend: Arc<Backend>,
    transaction: Transaction,
    space: SpaceId,
}

impl Client {
    /// Makes a client that looks for a deadlock only if told to, so that the test decides who finds
    /// it.
    fn new(db: &Database, isolation: Isolation) -> Client {
        let backend = db.backend();
        backend
            .set_lock_timeouts(LockTimeouts { give_up: None, deadlock: Duration::from_secs(600) });
        let transaction = db.begin(&backend, Mode { isolation, ..Mode::default() });
        Client { backend, transaction, space: db.space }
    }

    fn detecting(&self) -> &Client {
        self.backend.set_lock_timeouts(LockTimeouts { give_up: None, deadlock: Duration::ZERO });
        self
    }

    fn lock(&self, relation: u32, mode: LockMode, wait: Wait) -> Result<bool> {
        self.transaction.lock(LockTag::Relation { database: 1, relation }, mode, wait)
    }

    fn lock_row(&self, key: u64, lock: RowLock) -> Result<Locked> {
        let view = self.transaction.view(true)?;
        self.transaction.lock_row(&view, self.space, &key.to_be_bytes(), lock, Wait::Block)
    }

    /// Starts a call on another thread, and returns once it waits for a lock.
    fn blocked<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Client) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let client = self.clone();
        let thread = thread::spawn(move || call(&client));
        while self.backend.activity().wait.is_none() {
            assert!(!thread.is_finished(), "the call did not wait");
            thread::yield_now();
        }
        thread
    }
}

fn clients<const N: usize>() -> (Database, [Client; N]) {
    let db = Database::new(manual());
    db.set([1, 2], 0);
    let clients = [(); N].map(|()| Client::new(&db, Isolation::ReadCommitted));
    (db, clients)
}

#[test]
fn a_weak_lock_queues_behind_a_strong_one() {
    let (db, [holder, strong, weak]) = clients();
    holder.lock(1, AccessShare, Wait::Block).unwrap();
    let strong_wait = strong.blocked(|client| client.lock(1, AccessExclusive, Wait::Block));
    assert!(!weak.lock(1, AccessShare, Wait::GiveUp).unwrap());
    let weak_wait = weak.blocked(|client| client.lock(1, AccessShare, Wait::Block));
    assert_eq!(db.locks().blockers(weak.backend.pid()), [strong.backend.pid()]);
    // The holder goes ahead of the backends that wait for it.
    assert!(holder.lock(1, LockMode::RowExclusive, Wait::GiveUp).unwrap());

    holder.transaction.commit().unwrap();
    assert!(strong_wait.join().unwrap().unwrap() && !weak_wait.is_finished());
    strong.transaction.rollback();
    assert!(weak_wait.join().unwrap().unwrap());
    weak.transaction.rollback();
    assert!(db.locks().statuses().is_empty());
}

#[test]
fn a_cancelled_waiter_makes_way_for_those_behind() {
    let (_db, [holder, strong, weak]) = clients();
    holder.lock(1, AccessShare, Wait::Block).unwrap();
    let strong_wait = strong.blocked(|client| client.lock(1, AccessExclusive, Wait::Block));
    let weak_wait = weak.blocked(|client| client.lock(1, AccessShare, Wait::Block));
    strong.backend.cancel();
    assert!(matches!(strong_wait.join().unwrap(), Err(Error::Interrupted(Interrupt::Cancelled))));
    assert!(weak_wait.join().unwrap().unwrap());
}

#[test]
fn a_rollback_to_a_savepoint_frees_only_later_locks() {
    let (_db, [holder, other]) = clients();
    holder.lock(1, AccessExclusive, Wait::Block).unwrap();
    let savepoint = holder.transaction.savepoint().unwrap();
    for relation in [1, 2] {
        holder.lock(relation, AccessExclusive, Wait::Block).unwrap();
    }
    holder.lock_row(1, RowLock::Update).unwrap();
    let wait = other.blocked(|client| client.lock_row(1, RowLock::Share));
    holder.transaction.rollback_to(savepoint);
    assert!(matches!(wait.join().unwrap(), Ok(Locked::Unchanged)));
    assert_eq!(
        [1, 2].map(|relation| other.lock(relation, AccessShare, Wait::GiveUp).unwrap()),
        [false, true]
    );
}

#[test]
fn waiters_get_a_row_in_order_and_learn_what_became_of_it() {
    let (db, [holder, first, second]) = clients();
    let repeatable = Client::new(&db, Isolation::RepeatableRead);
    db.put(&holder.transaction, 1, 5).unwrap();
    let [repeatable_wait, first_wait, second_wait] = [&repeatable, &first, &second]
        .map(|client| client.blocked(|client| client.lock_row(1, RowLock::Update)));

    holder.transaction.commit().unwrap();
    assert!(matches!(repeatable_wait.join().unwrap(), Err(Error::Conflict(Conflict::Update))));
    assert!(
        matches!(first_wait.join().unwrap(), Ok(Locked::Updated(row)) if number(&row.value) == 5)
    );
    db.delete(&first.transaction, 1).unwrap();
    first.transaction.commit().unwrap();
    assert!(matches!(second_wait.join().unwrap(), Ok(Locked::Deleted)));
}

#[test]
fn a_deadlock_across_rows_and_tables_fails_one_member() {
    let (_db, [a, b, c]) = clients();
    a.lock_row(1, RowLock::Update).unwrap();
    b.lock_row(2, RowLock::Update).unwrap();
    c.lock(1, AccessExclusive, Wait::Block).unwrap();
    let a_wait = a.blocked(|client| client.lock_row(2, RowLock::Update));
    let b_wait = b.blocked(|client| client.lock(1, AccessShare, Wait::Block));

    let error = c.detecting().lock_row(1, RowLock::Update).unwrap_err();
    assert!(matches!(error, Error::Deadlock { detail } if detail.lines().count() == 3));
    c.transaction.rollback();
    b_wait.join().unwrap().unwrap();
    b.transaction.commit().unwrap();
    a_wait.join().unwrap().unwrap();
}

#[test]
fn two_upgrades_of_a_shared_row_lock_are_a_deadlock() {
    let (_db, [a, b]) = clients();
    for client in [&a, &b] {
        client.lock_row(1, RowLock::Share).unwrap();
    }
    let a_wait = a.blocked(|client| client.lock_row(1, RowLock::Update));
    assert!(matches!(b.detecting().lock_row(1, RowLock::Update), Err(Error::Deadlock { .. })));
    b.transaction.rollback();
    a_wait.join().unwrap().unwrap();
}

#[test]
fn a_cycle_that_is_only_a_matter_of_queue_order_fails_nobody() {
    let (_db, [a, b, c]) = clients();
    a.lock(1, AccessShare, Wait::Block).unwrap();
    c.lock(2, AccessExclusive, Wait::Block).unwrap();
    let b_wait = b.blocked(|client| client.lock(1, AccessExclusive, Wait::Block));
    let a_wait = a.blocked(|client| client.lock(2, AccessShare, Wait::Block));

    assert!(c.detecting().lock(1, AccessShare, Wait::Block).unwrap());
    c.transaction.commit().unwrap();
    a_wait.join().unwrap().unwrap();
    a.transaction.commit().unwrap();
    b_wait.join().unwrap().unwrap();
}

#[test]
fn a_pre_commit_step_sees_the_commit_of_the_one_before() {
    let (db, [first]) = clients();
    let second = Client::new(&db, Isolation::Serializable);
    db.get(&second.transaction, 1).unwrap();
    first.transaction.pre_commit().unwrap();
    db.put(&first.transaction, 1, 5).unwrap();
    let wait = second.blocked(|client| client.transaction.pre_commit());
    first.transaction.commit().unwrap();
    assert_eq!(db.rows(&wait.join().unwrap().unwrap()), [(1, 5), (2, 0)]);
}
