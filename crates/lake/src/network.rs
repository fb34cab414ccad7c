//! The threads that watch the sockets and timers of S3 and of catalog servers.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::LazyLock;

use tarn_types::{Result, err};
use tokio::runtime::Runtime;

/// They are apart from those of bulk execution, so that no query can make a request time out.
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
