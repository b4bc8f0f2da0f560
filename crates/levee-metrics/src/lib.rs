//! Everything that a server counts, declared once.

#![expect(clippy::expect_used, reason = "only a malformed or repeated name fails, and the names are constants")]

use std::sync::LazyLock;

use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, TextEncoder, exponential_buckets, register_histogram,
    register_int_counter, register_int_counter_vec, register_int_gauge,
};

pub struct Metrics {
    pub connections: IntGauge,
    pub statements: IntCounter,
    pub errors: IntCounterVec,
    pub statement_seconds: Histogram,
    pub commits: IntCounter,
    pub conflicts: IntCounterVec,
    pub store_requests: IntCounterVec,
    pub store_failures: IntCounter,
    pub workers: IntGauge,
    pub worker_tasks: IntCounter,
    pub scanned_rows: IntCounter,
    pub written_files: IntCounter,
    pub reruns: IntCounter,
}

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
    })
}

/// In Prometheus's text format.
pub fn render() -> String {
    LazyLock::force(&METRICS);
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}
