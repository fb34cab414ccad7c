//! A backend whose thread goes on to work for another backend, as in nested embedded closures.
//!
//! The outer backend looks idle, but cannot end until the inner backend returns. The deadlock
//! detector must know of that wait.

use std::cell::RefCell;

use super::Locks;
use crate::ids::Pid;

thread_local! {
    /// This thread's outer backends, each with its lock table, since a thread can use several
    /// engines.
    static ENCLOSING: RefCell<Vec<(*const Locks, Pid)>> = const { RefCell::new(Vec::new()) };
}

struct Leave;

impl Drop for Leave {
    fn drop(&mut self) {
        ENCLOSING.with_borrow_mut(Vec::pop);
    }
}

impl Locks {
    /// Runs `work`, during which `pid` waits for whichever backend waits on this thread.
    pub fn enclose<T>(&self, pid: Pid, work: impl FnOnce() -> T) -> T {
        ENCLOSING.with_borrow_mut(|all| all.push((self, pid)));
        let _leave = Leave;
        work()
    }

    /// Returns the other backends that wait when `pid` waits on this thread.
    pub(super) fn enclosing(&self, pid: Pid) -> Vec<Pid> {
        let is_outer =
            |(locks, outer): &&(*const Locks, Pid)| std::ptr::eq(*locks, self) && *outer != pid;
        ENCLOSING.with_borrow(|all| all.iter().filter(is_outer).map(|&(_, outer)| outer).collect())
    }
}
