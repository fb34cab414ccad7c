//! Health and Prometheus metrics, over just enough HTTP.

use std::fmt::Write as _;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use tarn_sql::{Cluster, Figures};

use crate::net::transport::Transport;

const REQUEST_BYTES_MAX: usize = 8 << 10;
const REQUEST_TIME_MAX: Duration = Duration::from_secs(5);

/// Answers one request.
pub fn answer(cluster: &Cluster, mut stream: &Transport) -> io::Result<()> {
    let deadline = Instant::now() + REQUEST_TIME_MAX;
    let mut request = [0; REQUEST_BYTES_MAX];
    let mut length = 0;
    let (status, body) = loop {
        // A time-out of zero is refused, which ends the connection too.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let read = stream.read(&mut request[length..])?;
        length += read;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        match parsed.parse(&request[..length]) {
            Ok(httparse::Status::Partial) if read > 0 => {}
            Ok(httparse::Status::Complete(_)) if parsed.method == Some("GET") => {
                break page(cluster, parsed.path.and_then(|path| path.split('?').next()));
            }
            _ => break ("400 Bad Request", "Send GET /health or GET /metrics.\n".into()),
        }
    };
    stream.set_write_timeout(Some(REQUEST_TIME_MAX))?;
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    stream.write_all(
        format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .as_bytes(),
    )
}

fn page(cluster: &Cluster, path: Option<&str>) -> (&'static str, String) {
    let body = match path {
        Some("/health") => cluster.check_health().map(|()| "ok\n".into()),
        Some("/metrics") => cluster.figures().map(|figures| exposition(&figures)),
        _ => return ("404 Not Found", "There are /health and /metrics.\n".into()),
    };
    // Anyone may ask, so the cause goes only to the log.
    body.map(|body| ("200 OK", body)).unwrap_or_else(|error| {
        tracing::error!(code = error.code.code(), "unhealthy: {error}");
        ("503 Service Unavailable", format!("SQLSTATE {}\n", error.code))
    })
}

/// A sample's labels, and its value.
type Sample = (&'static str, f64);

fn exposition(figures: &Figures) -> String {
    let metrics: [(&str, &str, &[Sample]); 7] = [
        ("commits_total", "Commits of transactions that wrote.", &[("", figures.commits as f64)]),
        (
            "conflicts_total",
            "Statements and commits that failed because of another transaction.",
            &[
                ("{kind=\"serialization\"}", figures.serialization_failures as f64),
                ("{kind=\"deadlock\"}", figures.deadlocks as f64),
            ],
        ),
        ("sessions", "Open sessions.", &[("", figures.sessions as f64)]),
        (
            "oldest_snapshot_age_seconds",
            "How long the oldest snapshot has been held.",
            &[("", figures.oldest_snapshot.as_secs_f64())],
        ),
        (
            "history_bytes",
            "Old versions in the base file, by what they are kept for.",
            &[
                ("{kept_for=\"window\"}", figures.window_bytes as f64),
                ("{kept_for=\"snapshots\"}", figures.held_bytes as f64),
            ],
        ),
        (
            "checkpoint_lag_commits",
            "Commits since the last checkpoint.",
            &[("", figures.checkpoint_lag.commits as f64)],
        ),
        (
            "checkpoint_lag_bytes",
            "Memory that the next checkpoint will free.",
            &[("", figures.checkpoint_lag.bytes as f64)],
        ),
    ];
    let mut text = String::new();
    for (name, help, samples) in metrics {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP tarn_{name} {help}\n# TYPE tarn_{name} {kind}");
        text.extend(samples.iter().map(|(labels, value)| format!("tarn_{name}{labels} {value}\n")));
    }
    text
}
