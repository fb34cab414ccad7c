//! Building a fragment: on a worker to run it, and on the server to receive its batches.

use std::sync::Arc;

use tarn_sql::lake::batch::{Node, Source, Step};
use tarn_types::{Error, Result};

use super::aggregate::Grouped;
use super::{Builder, Requirements};
use crate::distributed::client::WorkerPool;
use crate::distributed::fragment::{Fragment, counters};
use crate::operator::Operator;
use crate::operator::batch_stream::BatchStream;
use crate::scan::lake::{LakeTables, ScanShare};

/// What a fragment yields.
pub enum FragmentOutput {
    Rows(BatchStream),
    Groups(Grouped),
}

impl FragmentOutput {
    pub fn operator(&self) -> &Operator {
        match self {
            FragmentOutput::Rows(stream) => &stream.operator,
            FragmentOutput::Groups(grouped) => &grouped.operator,
        }
    }
}

impl<'a, T: LakeTables> Builder<'a, T> {
    pub fn distribute(&mut self, workers: &'a WorkerPool, mut root: Node) -> Result<BatchStream> {
        let outputs = root.outputs.clone();
        let counter = root.counter.take();
        let mut scans = Vec::new();
        self.list_files(&mut root, &mut scans)?;
        let setup = self.evaluator.setup()?;
        let may_decline = self.may_decline;
        let fragment = Fragment { root, scans, setup, may_decline };
        let messages = workers.messages(&fragment)?;
        let counters = counters(&fragment.root);
        // The server builds the same operators, only to learn the forms of what the workers send.
        // It never runs them.
        self.workers = None;
        let local = self.fragment(fragment, None);
        self.workers = Some(workers);
        let local = local?;
        let sent =
            workers.ask(messages, local.operator(), counters, &self.worker_rows, self.threads);
        let stream = match local {
            FragmentOutput::Rows(BatchStream { layout, .. }) => {
                BatchStream { operator: sent, layout }
            }
            FragmentOutput::Groups(grouped) => grouped.merge(sent).finish(),
        };
        self.finish(stream, &outputs, counter)
    }

    fn list_files(&mut self, node: &mut Node, scans: &mut Vec<T::Scan>) -> Result<()> {
        if let Step::Scan(scan) = &mut node.step
            && let Source::Files { host, table, positions, tests } =
                std::mem::replace(&mut scan.source, Source::Listed(scans.len()))
        {
            scans.push(self.engine.tables.list(&host, &table, &positions, &tests)?);
            self.hosts.push(host);
        }
        node.inputs.iter_mut().try_for_each(|input| self.list_files(input, scans))
    }

    pub fn fragment(
        &mut self,
        Fragment { mut root, scans, .. }: Fragment<T::Scan>,
        share: Option<ScanShare>,
    ) -> Result<FragmentOutput> {
        self.listed_scans = scans.into_iter().map(Arc::new).collect();
        let requirements = Requirements { share, ..Requirements::default() };
        let Step::Aggregate { keys, calls } = &root.step else {
            return self.build(root, requirements).map(FragmentOutput::Rows);
        };
        let input = root.inputs.pop().ok_or_else(|| Error::internal("a step lacks an input"))?;
        let input = self.build(input, requirements)?;
        self.begin_groups(input, keys, calls).map(FragmentOutput::Groups)
    }
}
