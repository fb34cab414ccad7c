//! A running query, as its statement's thread sees it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use arrow::compute::SortOptions;
use futures::StreamExt;
use tarn_sql::lake::Host;
use tarn_sql::lake::batch::{Columns, Feeder, Query, Run, Strategy};
use tarn_types::{Error, Result};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::build::{Builder, Requirements};
use crate::column::form::Form;
use crate::distributed::client::WorkerRows;
use crate::engine::BatchEngine;
use crate::scan::feed::{Mailbox, QueryEvent};
use crate::scan::lake::LakeTables;
use crate::workspace;

/// How soon a waiting statement notices that it has been cancelled.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

struct RunningQuery {
    task: JoinHandle<()>,
    /// `None` once the query has ended.
    messages: Option<Receiver<QueryEvent>>,
    forms: Vec<Form>,
    /// The hosts whose views the query reads. The first is the statement's own.
    hosts: Vec<Host>,
    worker_rows: WorkerRows,
}

impl<T: LakeTables> BatchEngine<T> {
    /// Starts a query on the engine's threads, or declines it.
    pub fn start(&self, host: Host, query: Query) -> Result<Box<dyn Run>> {
        let runtime = workspace::threads()?;
        let (sender, messages) = mpsc::channel();
        let mut builder = Builder {
            mailbox: Some(Mailbox(sender.clone())),
            strategy: query.strategy,
            workers: self.workers.as_ref().filter(|_| query.strategy == Strategy::Distributed),
            is_blocking: query.is_blocking,
            ..Builder::new(self, query.evaluator, !query.order.is_empty())?
        };
        let task = builder.task(&host, &query.root, !query.order.is_empty())?;
        builder.hosts.push(host);
        let requirements =
            Requirements { is_in_order: query.is_in_order, ..Requirements::default() };
        let stream = builder.build(query.root, requirements)?;

        let compiler = builder.compiler(&stream.layout);
        let mut columns: Vec<_> =
            query.outputs.iter().map(|&output| compiler.slot(output)).collect::<Result<_>>()?;
        let forms = columns.iter().map(|column| column.form).collect();
        let mut order = Vec::new();
        for key in &query.order {
            let descending = key.order.descending;
            let nulls_first = key.order.nulls_first;
            order.push((columns.len(), SortOptions { descending, nulls_first }));
            columns.push(compiler.value(&key.expr)?.key());
        }
        let operator = stream.operator.project(columns);
        let operator = match query.limit {
            _ if order.is_empty() => operator.gather(),
            Some(limit) => operator.top(&order, limit),
            None => operator.sort(&order, query.outputs.len())?,
        };
        let operator = operator.bounded();
        let task = runtime.spawn(async move {
            let mut batches = operator.open(0, task.clone());
            while let Some(batch) = batches.next().await {
                workspace::note_rows_sent(&task);
                let (receipt, received) = oneshot::channel();
                let _ = sender.send(QueryEvent::Batch(batch, receipt));
                let _ = received.await;
            }
            drop((batches, operator, task));
            let _ = sender.send(QueryEvent::End);
        });
        Ok(Box::new(RunningQuery {
            task,
            messages: Some(messages),
            forms,
            hosts: builder.hosts,
            worker_rows: builder.worker_rows,
        }))
    }
}

impl Run for RunningQuery {
    fn advance(&mut self, feeder: &mut Feeder) -> Result<Option<Columns>> {
        while let Some(messages) = &self.messages {
            self.hosts[0].env().check()?;
            match messages.recv_timeout(CHECK_INTERVAL) {
                Ok(QueryEvent::Batch(batch, receipt)) => {
                    let batch = batch?;
                    drop(receipt);
                    let columns = self.forms.iter().zip(batch.columns());
                    let values =
                        columns.map(|(form, column)| form.unpack(column)).collect::<Result<_>>()?;
                    if batch.num_rows() > 0 {
                        return Ok(Some(Columns { rows: batch.num_rows(), values }));
                    }
                }
                Ok(QueryEvent::Ask(feed, reply)) => {
                    if let Some(columns) = feeder(feed)? {
                        // Nobody waits if the query has no more need of the feed.
                        let _ = reply.send(columns);
                    }
                }
                Ok(QueryEvent::End) => self.messages = None,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::internal("a thread of the query has failed"));
                }
            }
        }
        Ok(None)
    }

    fn workers(&self) -> Vec<String> {
        self.worker_rows.lines()
    }
}

impl Drop for RunningQuery {
    fn drop(&mut self) {
        self.task.abort();
    }
}
