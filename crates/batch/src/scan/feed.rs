//! Scanning a feed: rows that only the statement's own thread can make.

use std::sync::mpsc::Sender;

use arrow::array::RecordBatch;
use futures::stream::{self, StreamExt};
use tarn_sql::lake::batch::{Columns, FeedId};
use tarn_types::Result;
use tokio::sync::oneshot;

use super::parts::{Parts, ScanShape};

/// What the threads of a query send to its statement.
pub enum QueryEvent {
    /// A batch with its receipt. The next batch is not sent until the receipt is dropped.
    Batch(Result<RecordBatch>, oneshot::Sender<()>),
    Ask(FeedId, oneshot::Sender<Columns>),
    End,
}

#[derive(Clone)]
pub struct Mailbox(pub Sender<QueryEvent>);

impl Mailbox {
    /// Returns the next rows of a feed.
    pub async fn ask(&self, feed: FeedId) -> Option<Columns> {
        let (reply, answer) = oneshot::channel();
        self.0.send(QueryEvent::Ask(feed, reply)).ok()?;
        answer.await.ok()
    }
}

pub fn feed_parts(feed: FeedId, mailbox: Mailbox, shape: ScanShape) -> Parts {
    let batches =
        stream::unfold(
            mailbox,
            move |mailbox| async move { Some((mailbox.ask(feed).await?, mailbox)) },
        );
    batches.map(move |columns| Ok(stream::iter([shape.pack(columns)]).boxed())).boxed()
}
