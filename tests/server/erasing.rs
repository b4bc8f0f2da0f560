//! `REORG … APPLY (ERASE)` leaves no byte of what a table no longer has, and breaks no other server or reader.

use std::path::Path;

use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::harness::{Server, eventually, files_under};
use crate::kernel;

/// Every name under a folder, every file's bytes, and the decoded rows of each Parquet file.
fn everything_in(folder: &Path) -> String {
    let mut text = String::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        text += &path.to_string_lossy();
        if path.is_dir() {
            text += &everything_in(&path);
            continue;
        }
        let bytes = match std::fs::read(&path) {
            // A checkpoint may be under way, whose temporary file goes.
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => continue,
            read => Bytes::from(read.unwrap()),
        };
        text += &String::from_utf8_lossy(&bytes);
        if bytes.ends_with(b"PAR1") {
            let batches = ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap().build().unwrap();
            let batches: Vec<_> = batches.map(Result::unwrap).collect();
            text += &arrow::util::pretty::pretty_format_batches(&batches).unwrap().to_string();
        }
    }
    text
}

#[tokio::test]
async fn no_byte_of_a_deleted_row_or_a_dropped_column_is_left_in_the_warehouse() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE other (id INT)",
            "CREATE TABLE t (id INT, town STRING, name STRING, card STRING) PARTITIONED BY (town) TBLPROPERTIES ( \
             'delta.columnMapping.mode' = 'name', 'delta.enableChangeDataFeed' = 'true', \
             'delta.enableDeletionVectors' = 'true', 'delta.checkpointInterval' = '2')",
            "INSERT INTO t VALUES (1, 'Oslo', 'hush-name', 'hush-card'), (2, 'Oslo', 'Bo', 'hush-card')",
            "BEGIN; INSERT INTO t VALUES (3, 'hush-town', 'Cy', NULL); INSERT INTO other VALUES (1); COMMIT",
            "UPDATE t SET name = 'hush-changed' WHERE name = 'hush-name'",
            "DELETE FROM t WHERE name = 'hush-changed' OR town = 'hush-town'",
            "ALTER TABLE t DROP COLUMN card",
        ])
        .await;
    let table = client.location("t").await;
    eventually("a checkpoint", async || table.join("_delta_log/_last_checkpoint").exists()).await;
    let secrets = ["hush-name", "hush-card", "hush-town", "hush-changed"];
    let before = everything_in(server.warehouse.path());
    assert!(secrets.iter().all(|secret| before.contains(secret)));

    client.run("REORG TABLE t APPLY (ERASE)").await;
    assert!(!everything_in(server.warehouse.path()).contains("hush"));
    assert_eq!(client.run("SELECT * FROM t").await, ["2 Oslo Bo"]);
    assert_eq!(client.run("DESCRIBE HISTORY t").await.len(), 1);
    assert!(client.refused("SELECT * FROM t VERSION AS OF 3").await.message().contains("There is no version 3"));

    // Later checkpoints bring nothing back.
    client.run_all(&["INSERT INTO t VALUES (4, 'Rome', 'Di')", "INSERT INTO t VALUES (5, 'Rome', 'Ed')"]).await;
    assert_eq!(kernel::read(&table).await.1.len(), 3);
    assert_eq!(server.twin().connect().await.run("SELECT count(*) FROM t").await, ["3"]);
    assert!(!everything_in(server.warehouse.path()).contains("hush"));
}

#[tokio::test]
async fn a_server_that_has_missed_the_erased_versions_neither_reads_nor_writes_past_them() {
    for create in ["CREATE TABLE t (id INT)", "CREATE TABLE t (id INT) LOCATION 'external/t'"] {
        let server = Server::start();
        let others = [server.twin(), server.twin(), server.twin()];
        let client = server.connect().await;
        client.run_all(&[create, "INSERT INTO t VALUES (1)"]).await;
        let [reader, writer, block] =
            futures::future::join_all(others.iter().map(Server::connect)).await.try_into().ok().unwrap();
        reader.run("SELECT * FROM t").await;
        writer.run("SELECT * FROM t").await;
        block.run_all(&["BEGIN", "INSERT INTO t SELECT 100 FROM generate_series(1, 20000)"]).await;
        client
            .run_all(&["INSERT INTO t VALUES (2)", "DELETE FROM t WHERE id = 1", "REORG TABLE t APPLY (ERASE)"])
            .await;

        assert_eq!(reader.run("SELECT * FROM t").await, ["2"]);
        writer.run("INSERT INTO t VALUES (3)").await;
        assert_eq!(block.refused("COMMIT").await.code().code(), "40001");
        assert_eq!(client.run("SELECT * FROM t ORDER BY 1").await, ["2", "3"]);
    }
}

#[tokio::test]
async fn erasing_is_refused_where_it_could_not_be_whole() {
    let server = Server::start();
    let client = server.connect().await;
    client.run_all(&["CREATE TABLE t AS SELECT 1 AS id", "DELETE FROM t"]).await;
    let files = files_under(server.warehouse.path());
    assert_eq!(client.refused("REORG TABLE t WHERE id = 1 APPLY (ERASE)").await.code().code(), "0A000");
    assert_eq!(client.refused("REORG TABLE t APPLY (ERASE); SELECT 1").await.code().code(), "25001");
    assert_eq!(files_under(server.warehouse.path()), files);
}
