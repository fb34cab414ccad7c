//! The threads that watch the sockets and timers of S3 and of catalog servers.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tarn_types::{Env, Result, err};
use tokio::runtime::Runtime;

const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Returns the network's threads. They are apart from the batch engine's, so that no query can make
/// a request time out.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.thread_name("network").worker_threads(2).enable_all().build()
    });
    RUNTIME
        .as_ref()
        .map_err(|cause| err!(INSUFFICIENT_RESOURCES, "could not start a thread: {cause}"))
}

/// Lets any thread await a future that needs a runtime.
pub async fn within<T>(runtime: &Runtime, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| {
        let _entered = runtime.enter();
        future.as_mut().poll(context)
    })
    .await
}

/// Runs a future on the statement's own thread, and drops it if the statement is cancelled.
pub fn wait<T>(env: &dyn Env, future: impl Future<Output = Result<T>>) -> Result<T> {
    poll_until(future, || env.check().err()).flatten()
}

/// Runs a future on this thread. While the future is pending, `interruption` is called now and
/// then, and can end the wait.
pub fn poll_until<T, E>(
    future: impl Future<Output = T>,
    interruption: impl Fn() -> Option<E>,
) -> Result<T, E> {
    let mut future = pin!(future);
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        interruption().map_or(Ok(()), Err)?;
        thread::park_timeout(CHECK_INTERVAL);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
