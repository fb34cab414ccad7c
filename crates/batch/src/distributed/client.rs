//! The server's side: sending a fragment to each worker, and gathering what they answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use datafusion_common::{DataFusionError, Result as DfResult, internal_err};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, DistributedExec, DistributedExt, NetworkBoundary, NetworkCoalesceExec,
    RouteTasksEvent, RouteTasksEventResponse, Stage, WorkerChannel,
};
use datafusion_execution::config::SessionConfig;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryFutureExt;
use futures::stream::{self, StreamExt, TryStreamExt};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::Serialize;
use tarn_sql::lake::batch::is_about_value;
use tarn_types::{Error, Result, SqlState, err};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::fragment::Fragment;
use super::tls;
use super::wire::{Message, Report, SILENCE_MAX, Wire, to_json};
use crate::column::record_batch::Batches;
use crate::error::root_cause;
use crate::operator::Operator;
use crate::scan::lake::ScanShare;
use crate::scan::parts;

const CONNECT_TIME_MAX: Duration = Duration::from_secs(5);
const BYTES_AHEAD: usize = 8 << 20;

pub struct WorkerPool {
    all: Vec<WorkerClient>,
}

#[derive(Clone)]
struct WorkerClient {
    address: String,
    url: Url,
    endpoint: Endpoint,
    tls: TlsConnector,
}

/// The rows that each worker has read and sent for one query.
#[derive(Clone, Default)]
pub struct WorkerRows(Arc<Mutex<BTreeMap<String, (u64, u64)>>>);

impl WorkerRows {
    pub fn lines(&self) -> Vec<String> {
        let line = |(address, (read, sent)): (&String, &(u64, u64))| {
            format!("{address} read {read} rows and sent {sent}")
        };
        self.0.lock().iter().map(line).collect()
    }
}

impl WorkerPool {
    pub fn new(given: &tarn_sql::lake::Workers) -> Result<WorkerPool> {
        let tls = tls::connector(&given.secret)?;
        let worker = |address: &String| {
            let invalid = || {
                err!(INVALID_PARAMETER_VALUE, "worker \"{address}\" is not of the form host:port")
            };
            let has_port =
                address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            // The scheme is `http`, because tonic is handed a connection that already has TLS.
            let url = Url::parse(&format!("http://{address}"))
                .ok()
                .filter(|url| has_port && url.path() == "/");
            let url = url.ok_or_else(invalid)?;
            let endpoint = Endpoint::from_shared(url.to_string())
                .map_err(|_| invalid())?
                .connect_timeout(CONNECT_TIME_MAX)
                .http2_keep_alive_interval(SILENCE_MAX / 4)
                .keep_alive_timeout(SILENCE_MAX)
                .keep_alive_while_idle(true);
            Ok(WorkerClient { address: address.clone(), url, endpoint, tls: tls.clone() })
        };
        Ok(WorkerPool { all: given.addresses.iter().map(worker).collect::<Result<_>>()? })
    }

    pub fn messages(&self, fragment: &Fragment<impl Serialize>) -> Result<Vec<Vec<u8>>> {
        let count = self.all.len();
        (0..count).map(|index| to_json(&(fragment, ScanShare { index, count }))).collect()
    }

    /// Returns an operator that yields the batches of all the workers. Nothing is sent until its
    /// first batch is asked for.
    pub fn ask(
        &self,
        messages: Vec<Vec<u8>>,
        local: &Operator,
        counters: Vec<Arc<AtomicU64>>,
        worker_rows: &WorkerRows,
        partitions: usize,
    ) -> Operator {
        let wire = Wire::new(local.0.schema());
        let answers = self.all.iter().zip(messages).map(|(worker, message)| {
            let worker = worker.clone();
            let wire = wire.clone();
            let counters = counters.clone();
            let worker_rows = worker_rows.clone();
            stream::once(async move { worker.answer(message, wire, counters, worker_rows) })
                .try_flatten()
                .boxed()
        });
        let parts = stream::select_all(answers).map_ok(|batch| stream::iter([Ok(batch)]).boxed());
        parts::share(wire.rows, parts.boxed(), partitions)
    }
}

impl WorkerClient {
    fn answer(
        self,
        message: Vec<u8>,
        wire: Wire,
        counters: Vec<Arc<AtomicU64>>,
        worker_rows: WorkerRows,
    ) -> Result<Batches> {
        let batches = self.send(message, &wire).map_err(|cause| self.lost(cause))?;
        let state = (batches, 0, Arc::new((self, wire, counters, worker_rows)));
        let batches = stream::try_unfold(state, |(mut batches, count, shared)| async move {
            let (worker, wire, counters, worker_rows) = &*shared;
            let batch = batches.try_next().await.map_err(|cause| match cause.find_root() {
                DataFusionError::External(cause) => worker.lost(root_cause(&**cause)),
                cause => worker.lost(cause.message()),
            })?;
            match wire.decode(batch.ok_or_else(|| worker.lost("its answer broke off"))?)? {
                Message::Rows(rows) => {
                    let count = count + rows.num_rows() as u64;
                    Ok(Some((rows, (batches, count, shared))))
                }
                Message::End(report) => {
                    worker.accept(&report, count)?;
                    counters
                        .iter()
                        .zip(report.counters)
                        .for_each(|(sum, part)| _ = sum.fetch_add(part, Relaxed));
                    let mut worker_rows = worker_rows.0.lock();
                    let (read, sent) = worker_rows.entry(worker.address.clone()).or_default();
                    *read += report.rows_read;
                    *sent += count;
                    Ok(None)
                }
            }
        });
        Ok(batches.boxed())
    }

    fn accept(&self, report: &Report, rows: u64) -> Result<()> {
        match report
            .error
            .as_ref()
            .map(|(code, message)| Error::new(SqlState::reported(code), message))
        {
            Some(error) if is_about_value(&error) => Err(error),
            // The query can start again on the server, which may have the file or the memory that
            // the worker lacks.
            Some(error) => Err(self.lost(error)),
            None if report.rows_sent != rows => Err(self.lost("some of its rows did not arrive")),
            None => Ok(()),
        }
    }

    fn lost(&self, cause: impl std::fmt::Display) -> Error {
        err!(CONNECTION_FAILURE, "worker {} failed: {cause}", self.address)
    }

    fn send(&self, message: Vec<u8>, wire: &Wire) -> DfResult<SendableRecordBatchStream> {
        let placeholder = Operator::new(wire.all.clone(), 1, |_, _| stream::empty().boxed());
        let boundary = NetworkCoalesceExec::try_new(placeholder.0, 1, 1)?;
        let mut stage = boundary.input_stage().clone();
        if let Stage::Local(stage) = &mut stage {
            stage.query_id = uuid::Uuid::new_v4();
            stage.num = 1;
        }
        let url = self.url.clone();
        let route =
            move |_: RouteTasksEvent| Some(Ok(RouteTasksEventResponse::new(vec![url.clone()])));
        let tls = self.tls.clone();
        let address = self.address.clone();
        let connect = move |_| tls::connect(tls.clone(), address.clone()).map_ok(TokioIo::new);
        let channel = self.endpoint.connect_with_connector_lazy(tower::service_fn(connect));
        // Each query has its own connection. On a shared connection, a query whose client has
        // stopped reading would hold up the others.
        let config = SessionConfig::new()
            .with_distributed_channel_resolver(OwnChannel(channel))
            .with_distributed_route_tasks_handler(route)
            .with_distributed_user_codec(FragmentEncoder(message))
            .with_distributed_metrics_collection(false)?
            .with_distributed_worker_connection_buffer_budget_bytes(BYTES_AHEAD)?;
        let task = Arc::new(TaskContext::default().with_session_config(config));
        DistributedExec::new(boundary.with_input_stage(stage)?).execute(0, task)
    }
}

struct OwnChannel(Channel);

#[tonic::async_trait]
impl ChannelResolver for OwnChannel {
    async fn get_worker_client_for_url(&self, _: &Url) -> DfResult<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(self.0.clone())))
    }
}

/// Encodes the placeholder plan as the bytes of a fragment, which datafusion-distributed then
/// sends.
#[derive(Debug)]
struct FragmentEncoder(Vec<u8>);

impl PhysicalExtensionCodec for FragmentEncoder {
    fn try_encode(
        &self,
        _: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> DfResult<()> {
        bytes.extend(&self.0);
        Ok(())
    }

    fn try_decode(
        &self,
        _: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        internal_err!("a server takes no fragments")
    }
}
