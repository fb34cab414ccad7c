//! LISTEN, UNLISTEN and NOTIFY, which take effect when their transaction commits.

use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use tarn_catalog::{IntoSql, NAME_BYTES_MAX};
use tarn_mvcc::{CommitSeq, Reservation};
use tarn_types::{Result, bail};

use super::{Context, Mark, Participant, ParticipantKind};
use crate::cluster::{Notification, Place};

/// As in PostgreSQL.
const PAYLOAD_BYTES_MAX: usize = 7999;

enum Subscription {
    Listen(String),
    /// One channel, or all.
    Unlisten(Option<String>),
}

#[derive(Default)]
struct Requests {
    subscriptions: Vec<Subscription>,
    /// A transaction sends equal notifications only once.
    notifications: IndexSet<Arc<Notification>, foldhash::fast::RandomState>,
    memory: Option<Reservation>,
    /// The channels that were joined for the commit, and are left again if it fails.
    joined: Vec<String>,
    place: Option<Place>,
}

#[derive(Default)]
struct PendingRequests(Mutex<Requests>);

#[derive(Clone, Copy, Default)]
struct RequestsMark {
    subscriptions: usize,
    notifications: usize,
}

impl Participant for PendingRequests {
    fn kind() -> ParticipantKind {
        ParticipantKind::Notifications
    }

    fn mark(&self) -> Option<Mark> {
        let requests = self.0.lock();
        Some(Box::new(RequestsMark {
            subscriptions: requests.subscriptions.len(),
            notifications: requests.notifications.len(),
        }))
    }

    fn rollback_to(&self, _: &Context, mark: Option<&Mark>) {
        let mark: RequestsMark =
            mark.and_then(|mark| mark.downcast_ref()).copied().unwrap_or_default();
        let mut requests = self.0.lock();
        requests.subscriptions.truncate(mark.subscriptions);
        let undone = requests.notifications.drain(mark.notifications..);
        let bytes = undone.map(|notification| notification.bytes()).sum();
        requests.memory.iter_mut().for_each(|memory| memory.shrink(bytes));
    }

    /// Listening starts before the commit, so that nothing is missed from whoever sees that commit.
    fn before_commit(&self, context: &Arc<Context>) -> Result<()> {
        let connection = &context.connection;
        let Requests { subscriptions, notifications, joined, place, .. } = &mut *self.0.lock();
        for subscription in subscriptions {
            if let Subscription::Listen(channel) = subscription
                && connection.listen(channel)
            {
                joined.push(channel.clone());
            }
        }
        if !notifications.is_empty() {
            let newest = context.engine().view().snapshot().commit();
            *place = Some(connection.cluster.0.channels.line_up(newest));
        }
        Ok(())
    }

    fn after_commit(&self, context: &Context, commit: Option<CommitSeq>) {
        let connection = &context.connection;
        let Requests { subscriptions, notifications, place, .. } =
            std::mem::take(&mut *self.0.lock());
        let mut left = IndexSet::<_, foldhash::fast::RandomState>::default();
        for subscription in subscriptions {
            match subscription {
                Subscription::Listen(channel) => _ = left.swap_remove(&channel),
                Subscription::Unlisten(Some(channel)) => _ = left.insert(channel),
                Subscription::Unlisten(None) => left.extend(connection.listened_channels()),
            }
        }
        left.iter().for_each(|channel| connection.unlisten(channel));
        if let Some(place) = place {
            let database = connection.database().oid;
            let channels = &connection.cluster.0.channels;
            channels.deliver(place, commit, database, notifications.into_iter());
        }
    }

    fn after_end(&self, context: &Context) {
        let Requests { joined, place, .. } = std::mem::take(&mut *self.0.lock());
        joined.iter().for_each(|channel| context.connection.unlisten(channel));
        place.into_iter().for_each(|place| context.connection.cluster.0.channels.withdraw(place));
    }
}

impl Context {
    pub fn listen(&self, channel: &str) {
        self.subscribe(Subscription::Listen(channel.to_owned()));
    }

    /// Stops listening to one channel, or to all.
    pub fn unlisten(&self, channel: Option<&str>) {
        self.subscribe(Subscription::Unlisten(channel.map(str::to_owned)));
    }

    fn subscribe(&self, subscription: Subscription) {
        self.join::<PendingRequests>().0.lock().subscriptions.push(subscription);
    }

    pub fn notify(&self, channel: &str, payload: &str) -> Result<()> {
        if channel.is_empty() {
            bail!(INVALID_PARAMETER_VALUE, "channel name cannot be empty");
        }
        if channel.len() > NAME_BYTES_MAX {
            bail!(INVALID_PARAMETER_VALUE, "channel name too long");
        }
        if payload.len() > PAYLOAD_BYTES_MAX {
            bail!(INVALID_PARAMETER_VALUE, "payload string too long");
        }
        let notification = Notification {
            pid: self.connection.backend.pid().0,
            channel: channel.to_owned(),
            payload: payload.to_owned(),
        };
        let Requests { notifications, memory, .. } = &mut *self.join::<PendingRequests>().0.lock();
        if !notifications.contains(&notification) {
            let reserve = || self.transaction.reserve("the transaction's notifications");
            memory.get_or_insert_with(reserve).grow(notification.bytes()).sql()?;
            notifications.insert(Arc::new(notification));
        }
        Ok(())
    }
}
