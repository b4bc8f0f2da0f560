//! Everything that a server counts, declared once.

#![expect(clippy::expect_used, reason = "only a malformed or repeated name fails, and the names are constants")]

use std::sync::LazyLock;

use levee_memory::BUDGET;
use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, TextEncoder, exponential_buckets, register_histogram,
    register_int_counter, register_int_counter_vec, register_int_gauge,
};

/// The counters and gauges that `/metrics` shows. Each is exported under its own name with `levee_` before it, and a
/// counter with `_total` after it.
pub struct Metrics {
    /// Clients that are logged in.
    pub connections: IntGauge,
    /// Statements that were started.
    pub statements: IntCounter,
    /// Errors sent to clients, by SQLSTATE.
    pub errors: IntCounterVec,
    /// The time to a statement's tag, first rows or error.
    pub statement_seconds: Histogram,
    /// Entries that this server wrote to tables' logs, including those of unknown outcome.
    pub commits: IntCounter,
    /// Commits that lost to a concurrent one, by error class, whether or not they were retried.
    pub conflicts: IntCounterVec,
    /// Requests to the store, by kind: `get`, `head`, `put`, `list` or `delete`.
    pub store_requests: IntCounterVec,
    /// Requests that the store failed. "Not found" is no failure.
    pub store_failures: IntCounter,
    /// Workers that this server can use.
    pub workers: IntGauge,
    /// Parts of plans that this server was sent.
    pub worker_tasks: IntCounter,
    /// Rows that this server read from files.
    pub scanned_rows: IntCounter,
    /// Data files that this server wrote.
    pub written_files: IntCounter,
    /// Plans that were run again because a worker was lost.
    pub reruns: IntCounter,
    cached_bytes: IntGauge,
    statement_bytes: IntGauge,
    waiting_statements: IntGauge,
}

/// The metrics of this process, registered on first use.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| register().expect("the metrics have distinct, valid names"));

fn register() -> prometheus::Result<Metrics> {
    let seconds = exponential_buckets(0.000_25, 4.0, 11)?;
    Ok(Metrics {
        connections: register_int_gauge!("levee_connections", "Clients that are logged in")?,
        statements: register_int_counter!("levee_statements_total", "Statements that were started")?,
        errors: register_int_counter_vec!("levee_errors_total", "Errors sent to clients", &["sqlstate"])?,
        statement_seconds: register_histogram!(
            "levee_statement_seconds",
            "Time to a statement's tag, first rows or error",
            seconds
        )?,
        commits: register_int_counter!("levee_commits_total", "Entries written to tables' logs")?,
        conflicts: register_int_counter_vec!("levee_conflicts_total", "Lost races, retried or not", &["class"])?,
        store_requests: register_int_counter_vec!("levee_store_requests_total", "Requests to the store", &["kind"])?,
        store_failures: register_int_counter!("levee_store_failures_total", "Requests that the store failed")?,
        workers: register_int_gauge!("levee_workers", "Workers that this server can use")?,
        worker_tasks: register_int_counter!("levee_worker_tasks_total", "Parts of plans that this server was sent")?,
        scanned_rows: register_int_counter!("levee_scanned_rows_total", "Rows that this server read from files")?,
        written_files: register_int_counter!("levee_written_files_total", "Data files that this server wrote")?,
        reruns: register_int_counter!("levee_reruns_total", "Plans that were run again since a worker was lost")?,
        cached_bytes: register_int_gauge!("levee_cached_bytes", "Memory that the caches hold")?,
        statement_bytes: register_int_gauge!("levee_statement_bytes", "Memory that statements hold or are promised")?,
        waiting_statements: register_int_gauge!("levee_waiting_statements", "Statements that wait for memory")?,
    })
}

/// The present value of every metric, in Prometheus's text format.
pub fn render() -> String {
    METRICS.cached_bytes.set(BUDGET.cached() as i64);
    METRICS.statement_bytes.set(BUDGET.taken() as i64);
    METRICS.waiting_statements.set(BUDGET.waiting() as i64);
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}
