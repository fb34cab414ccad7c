//! A worker: it runs fragments for any server that has the secret, and stores nothing.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use datafusion_common::{Result as DfResult, internal_err};
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use datafusion_execution::TaskContext;
use datafusion_physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::stream::{self, StreamExt};
use tarn_sql::lake::Host;
use tarn_sql::{Cluster, RemoteStatement};
use tarn_types::{Result, err};
use tonic::transport::Server;

use crate::build::Builder;
use crate::distributed::fragment::{Fragment, counters};
use crate::distributed::listener::admit;
use crate::distributed::tls;
use crate::distributed::wire::{Message, Report, SILENCE_MAX, Wire, from_json};
use crate::engine::BatchEngine;
use crate::error::to_fusion;
use crate::operator::Operator;
use crate::scan::lake::{LakeTables, ScanShare};
use crate::workspace;

/// Serves in the background, for as long as the process lives. Of the cluster's data folder, a
/// worker uses only the memory budget and the room for spilling.
pub fn serve_as_worker<T: LakeTables + 'static>(
    cluster: Cluster,
    listener: std::net::TcpListener,
    secret: &str,
    engine_of: EngineOf<T>,
) -> Result<()> {
    let runtime = workspace::threads()?;
    let acceptor = tls::acceptor(secret)?;
    let _entered = runtime.enter();
    let listener =
        listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
    let listener = listener.map_err(|cause| err!(IO_ERROR, "could not listen: {cause}"))?;
    let decoder = FragmentDecoder { cluster, engine_of };
    let worker = Worker::from_session_builder(move |query: WorkerQueryContext| {
        std::future::ready(Ok(query.builder.with_distributed_user_codec(decoder.clone()).build()))
    });
    let served = Server::builder()
        .http2_keepalive_interval(Some(SILENCE_MAX))
        .add_service(worker.into_worker_server())
        .serve_with_incoming(admit(listener, acceptor));
    runtime.spawn(async {
        served.await.inspect_err(|cause| tracing::error!("the worker has stopped: {cause}"))
    });
    Ok(())
}

/// Finds the batch engine of a host's data folder.
type EngineOf<T> = fn(&Host) -> Result<&BatchEngine<T>>;

/// Decodes each fragment that arrives into the operator that runs it.
struct FragmentDecoder<T> {
    cluster: Cluster,
    engine_of: EngineOf<T>,
}

impl<T> Clone for FragmentDecoder<T> {
    fn clone(&self) -> Self {
        FragmentDecoder { cluster: self.cluster.clone(), engine_of: self.engine_of }
    }
}

/// What a fragment needs while it runs, and the counts for its report.
struct RunningFragment {
    _statement: RemoteStatement,
    wire: Wire,
    rows_read: Arc<AtomicU64>,
    counters: Vec<Arc<AtomicU64>>,
}

impl<T: LakeTables> FragmentDecoder<T> {
    fn build(&self, message: &[u8]) -> Result<Operator> {
        let (fragment, share): (Fragment<T::Scan>, ScanShare) = from_json(message)?;
        let statement = RemoteStatement::new(&self.cluster, &fragment.setup)?;
        let counters = counters(&fragment.root);
        let mut builder = Builder::new(
            (self.engine_of)(&statement.host)?,
            statement.evaluator(),
            fragment.may_decline,
        )?;
        let task = builder.task(&statement.host, &fragment.root, false)?;
        let operator =
            builder.fragment(fragment, Some(share))?.operator().clone().compact().gather();
        let wire = Wire::new(operator.0.schema());
        let rows_read = builder.rows_read;
        let running =
            Arc::new(RunningFragment { _statement: statement, wire, rows_read, counters });
        Ok(Operator::new(running.wire.all.clone(), 1, move |_, _| {
            let state = Some((operator.open(0, task.clone()), 0, running.clone()));
            let messages = stream::unfold(state, |state| async {
                let (mut batches, rows_sent, running) = state?;
                Some(match batches.next().await.transpose() {
                    Ok(Some(rows)) => {
                        let rows_sent = rows_sent + rows.num_rows() as u64;
                        (
                            running.wire.encode(Message::Rows(rows)),
                            Some((batches, rows_sent, running)),
                        )
                    }
                    end => (
                        running.wire.encode(Message::End(running.report(rows_sent, end.err()))),
                        None,
                    ),
                })
            });
            messages.boxed()
        }))
    }
}

impl RunningFragment {
    fn report(&self, rows_sent: u64, error: Option<tarn_types::Error>) -> Report {
        Report {
            rows_read: self.rows_read.load(Relaxed),
            rows_sent,
            counters: self.counters.iter().map(|counter| counter.load(Relaxed)).collect(),
            error: error.map(|error| (error.code.to_string(), error.message.clone())),
        }
    }
}

impl<T: LakeTables + 'static> PhysicalExtensionCodec for FragmentDecoder<T> {
    fn try_decode(
        &self,
        message: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        self.build(message).map(|operator| operator.0).map_err(to_fusion)
    }

    fn try_encode(
        &self,
        _: Arc<dyn ExecutionPlan>,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> DfResult<()> {
        internal_err!("a worker sends no fragments")
    }
}

impl<T> fmt::Debug for FragmentDecoder<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("FragmentDecoder")
    }
}
