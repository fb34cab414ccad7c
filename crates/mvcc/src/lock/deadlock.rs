//! Finding cycles among waiting backends.
//!
//! A backend waits for the holders of conflicting locks, and for conflicting requests ahead of it
//! in the queue. It also waits for a backend that it encloses. A cycle that depends on a place in a
//! queue is only an unlucky order, and reordering that queue breaks it. Any other cycle is a
//! deadlock.

use foldhash::HashSet;

use super::mode::LockMode;
use super::table::LockTable;
use crate::backend::wait::LockTag;
use crate::error::{Error, Result};
use crate::ids::Pid;

#[derive(Clone, Copy)]
pub(super) struct Edge {
    from: Pid,
    pub to: Pid,
    /// `None` if `from` encloses `to`.
    wanted: Option<(LockTag, LockMode)>,
    /// Whether `to` is merely ahead in the queue.
    queued: bool,
}

impl LockTable {
    pub(super) fn edges(&self, from: Pid) -> Vec<Edge> {
        let Some((tag, lock, place)) = self.wait_of(from) else {
            let inner = self.enclosing.iter().filter(|(outer, _)| *outer == from);
            return inner.map(|&(_, to)| Edge { from, to, wanted: None, queued: false }).collect();
        };
        let mode = lock.queue[place].mode;
        let edge = |to, queued| Edge { from, to, wanted: Some((tag, mode)), queued };
        let holders = lock.conflicting_holders(from, mode).map(|to| edge(to, false));
        holders.chain(lock.conflicting_waiters(place, mode).map(|to| edge(to, true))).collect()
    }

    /// Fails if `pid` is part of a cycle that no reordering breaks.
    pub(super) fn resolve_deadlock(&mut self, pid: Pid) -> Result<()> {
        if let Some(cycle) = self.cycle(pid, |edge| !edge.queued) {
            return Err(report(&cycle));
        }
        // An overtaken waiter gains an edge, which may close a new cycle, and that waiter will not
        // look again. Overtaking can also undo itself, so the attempts are bounded.
        let mut suspects = vec![pid];
        let mut attempts = 4 * self.waiting.len().pow(2);
        while let Some(&suspect) = suspects.last() {
            let cycle = self.cycle(suspect, |_| true).unwrap_or_default();
            let queued: Vec<_> = cycle.iter().filter(|edge| edge.queued).collect();
            if queued.is_empty() {
                suspects.pop();
            } else if attempts > 0 {
                attempts -= 1;
                let edge = *queued[attempts % queued.len()];
                suspects.extend(self.overtake(edge));
            } else if self.waiting.contains_key(&pid) {
                return Err(report(&cycle));
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Moves a waiter just ahead of the waiter that blocks it. Returns the waiters that it passes.
    fn overtake(&mut self, edge: Edge) -> Vec<Pid> {
        let Some((tag, _)) = edge.wanted else { return Vec::new() };
        let Some(lock) = self.locks.get_mut(&tag) else { return Vec::new() };
        let place = |pid| lock.queue.iter().position(|waiter| waiter.backend.pid() == pid);
        let (Some(ahead), Some(behind)) = (place(edge.to), place(edge.from)) else {
            return Vec::new();
        };
        let passed = lock.queue[ahead..behind].iter().map(|waiter| waiter.backend.pid()).collect();
        lock.queue[ahead..=behind].rotate_right(1);
        self.grant_waiters(tag);
        passed
    }

    /// Returns a path from `start` back to itself along the edges that `follow` accepts.
    fn cycle(&self, start: Pid, follow: impl Fn(&Edge) -> bool) -> Option<Vec<Edge>> {
        let mut seen = HashSet::default();
        let mut path = Vec::new();
        let mut pending: Vec<_> = self.edges(start).into_iter().map(|edge| (0, edge)).collect();
        while let Some((depth, edge)) = pending.pop() {
            if !follow(&edge) || !seen.insert(edge.to) {
                continue;
            }
            path.truncate(depth);
            path.push(edge);
            if edge.to == start {
                return Some(path);
            }
            pending.extend(self.edges(edge.to).into_iter().map(|edge| (depth + 1, edge)));
        }
        None
    }
}

fn report(cycle: &[Edge]) -> Error {
    let line = |Edge { from, to, wanted, .. }: &Edge| match wanted {
        Some((tag, mode)) => {
            format!("Process {from} waits for {mode} on {tag}; blocked by process {to}.")
        }
        None => format!("Process {from} waits for process {to}, which runs inside its closure."),
    };
    let detail = cycle.iter().map(line).collect::<Vec<_>>().join("\n");
    match cycle.last().and_then(|edge| edge.wanted) {
        Some(_) => Error::Deadlock { detail },
        None => Error::AwaitsEnclosing { detail },
    }
}
