//! The channels of LISTEN and NOTIFY: who listens to each, and what each listener has yet to read.
//!
//! Transactions that notify commit side by side, and share their syncs. Each takes a place in a
//! line before it commits, at the lowest number that its commit could get, and moves back to its
//! real number afterwards. It delivers once it is first. Nobody behind it can then have an earlier
//! commit, so listeners get notifications in commit order.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use tarn_catalog::Oid;
use tarn_mvcc::CommitSeq;
use tarn_types::{Result, Severity, err};

/// How far a listener may fall behind. It then loses its queue and is told so, and those who notify
/// are never held up.
const BACKLOG_BYTES_MAX: usize = 64 << 20;

/// What NOTIFY has sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notification {
    /// The `pg_backend_pid()` of the sender.
    pub pid: i32,
    pub channel: String,
    pub payload: String,
}

impl Notification {
    /// Returns about how much memory it takes in a queue.
    pub(crate) fn bytes(&self) -> usize {
        2 * size_of::<Notification>() + self.channel.len() + self.payload.len()
    }
}

/// What one commit has sent to one listener.
#[derive(Default)]
struct Delivery {
    notifications: VecDeque<Arc<Notification>>,
    bytes: usize,
}

/// The channels that a session listens to, and the notifications that wait for it.
#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<MailboxState>,
    arrived: Condvar,
}

#[derive(Default)]
struct MailboxState {
    /// In the order of their LISTEN statements.
    channels: Vec<String>,
    deliveries: VecDeque<Delivery>,
    bytes: usize,
    has_overflowed: bool,
    wake: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Mailbox {
    pub fn channels(&self) -> Vec<String> {
        self.state.lock().channels.clone()
    }

    pub fn is_listening(&self) -> bool {
        !self.state.lock().channels.is_empty()
    }

    /// Registers `wake`, which the sender's thread calls when the mailbox stops being empty.
    pub fn on_arrival(&self, wake: Box<dyn Fn() + Send + Sync>) {
        self.state.lock().wake = Some(wake);
    }

    /// Takes the oldest notification, and waits up to `patience` for one. Fails once in place of
    /// those that were lost.
    pub fn take(&self, patience: Duration) -> Result<Option<Arc<Notification>>> {
        let mut state = self.state.lock();
        if !patience.is_zero() {
            let is_empty =
                |state: &mut MailboxState| state.deliveries.is_empty() && !state.has_overflowed;
            self.arrived.wait_while_for(&mut state, is_empty, patience);
        }
        if std::mem::take(&mut state.has_overflowed) {
            let megabytes = BACKLOG_BYTES_MAX >> 20;
            return Err(err!(PROGRAM_LIMIT_EXCEEDED, "too many notifications in the NOTIFY queue")
                .with_detail(format!("The listener left more than {megabytes} MB unread."))
                .with_severity(Severity::Fatal));
        }
        let Some(delivery) = state.deliveries.front_mut() else { return Ok(None) };
        let notification = delivery.notifications.pop_front();
        let bytes = notification.as_ref().map_or(0, |notification| notification.bytes());
        delivery.bytes -= bytes;
        state.deliveries.pop_front_if(|delivery| delivery.notifications.is_empty());
        state.bytes -= bytes;
        Ok(notification)
    }

    fn put(&self, delivery: Delivery) {
        let mut state = self.state.lock();
        let was_empty = state.deliveries.is_empty();
        // One large commit is no sign of a slow listener, so the oldest and the newest do not count.
        let oldest = state.deliveries.front().map_or(0, |oldest| oldest.bytes);
        if state.has_overflowed || state.bytes - oldest > BACKLOG_BYTES_MAX {
            state.deliveries = VecDeque::new();
            state.bytes = 0;
            state.has_overflowed = true;
            return;
        }
        state.bytes += delivery.bytes;
        state.deliveries.push_back(delivery);
        if was_empty {
            state.wake.iter().for_each(|wake| wake());
            self.arrived.notify_all();
        }
    }

    /// Forgets a channel, and what has come on it.
    fn leave(&self, channel: &str) {
        let mut state = self.state.lock();
        state.channels.retain(|own| own != channel);
        for Delivery { notifications, bytes } in &mut state.deliveries {
            notifications.retain(|notification| notification.channel != channel);
            *bytes = notifications.iter().map(|notification| notification.bytes()).sum();
        }
        state.deliveries.retain(|delivery| !delivery.notifications.is_empty());
        state.bytes = state.deliveries.iter().map(|delivery| delivery.bytes).sum();
    }
}

/// A committing transaction's place in the line: a commit number, and a serial that breaks ties.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(CommitSeq, u64);

/// The channels of all databases.
#[derive(Default)]
pub(crate) struct Channels {
    state: Mutex<ChannelsState>,
    line_moved: Condvar,
}

#[derive(Default)]
struct ChannelsState {
    /// The listeners, by database and channel.
    listeners: HashMap<Oid, HashMap<String, Vec<Arc<Mailbox>>>>,
    line: BTreeSet<Place>,
    serial: u64,
}

impl Channels {
    /// Returns false if the mailbox had the channel already.
    pub fn listen(&self, database: Oid, channel: &str, mailbox: &Arc<Mailbox>) -> bool {
        let mut state = self.state.lock();
        let channels = state.listeners.entry(database).or_default();
        let listeners = channels.entry(channel.to_owned()).or_default();
        let is_new = !listeners.iter().any(|listener| Arc::ptr_eq(listener, mailbox));
        if is_new {
            listeners.push(mailbox.clone());
            mailbox.state.lock().channels.push(channel.to_owned());
        }
        is_new
    }

    pub fn unlisten(&self, database: Oid, channel: &str, mailbox: &Arc<Mailbox>) {
        let mut state = self.state.lock();
        let Some(channels) = state.listeners.get_mut(&database) else { return };
        let Some(listeners) = channels.get_mut(channel) else { return };
        listeners.retain(|listener| !Arc::ptr_eq(listener, mailbox));
        if listeners.is_empty() {
            channels.remove(channel);
        }
        drop(state);
        mailbox.leave(channel);
    }

    /// Returns how much of its allowance the slowest listener has used, from zero to one.
    pub fn usage(&self) -> f64 {
        let state = self.state.lock();
        let mailboxes = state.listeners.values().flat_map(HashMap::values).flatten();
        let most = mailboxes.map(|mailbox| mailbox.state.lock().bytes).max().unwrap_or(0);
        (most as f64 / BACKLOG_BYTES_MAX as f64).min(1.0)
    }

    /// Lines up a transaction that is about to commit, and whose commit will follow `newest`. It
    /// must go on to [`deliver`](Self::deliver) or [`withdraw`](Self::withdraw).
    pub fn line_up(&self, newest: CommitSeq) -> Place {
        let mut state = self.state.lock();
        state.serial += 1;
        let place = Place(CommitSeq(newest.0 + 1), state.serial);
        state.line.insert(place);
        place
    }

    pub fn withdraw(&self, place: Place) {
        self.state.lock().line.remove(&place);
        self.line_moved.notify_all();
    }

    /// Hands out what a transaction has sent. One that wrote nothing has no commit of its own.
    pub fn deliver(
        &self,
        mut place: Place,
        commit: Option<CommitSeq>,
        database: Oid,
        notifications: impl Iterator<Item = Arc<Notification>>,
    ) {
        let mut state = self.state.lock();
        if let Some(commit) = commit {
            state.line.remove(&place);
            place.0 = commit;
            state.line.insert(place);
            self.line_moved.notify_all();
        }
        self.line_moved.wait_while(&mut state, |state| state.line.first() != Some(&place));

        let mut deliveries = HashMap::<_, (&Mailbox, Delivery)>::default();
        let channels = state.listeners.get(&database);
        for notification in notifications {
            let listeners = channels.and_then(|channels| channels.get(&notification.channel));
            for mailbox in listeners.into_iter().flatten() {
                let entry = deliveries.entry(Arc::as_ptr(mailbox));
                let (_, delivery) = entry.or_insert_with(|| (mailbox, Delivery::default()));
                delivery.bytes += notification.bytes();
                delivery.notifications.push_back(notification.clone());
            }
        }
        deliveries.into_values().for_each(|(mailbox, delivery)| mailbox.put(delivery));
        state.line.remove(&place);
        self.line_moved.notify_all();
    }
}
