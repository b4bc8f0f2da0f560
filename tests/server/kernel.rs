//! delta_kernel, as an independent reader of what Levee writes.

use std::path::Path;
use std::sync::Arc;

use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use delta_kernel::Snapshot;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel_default_engine::DefaultEngineBuilder;
use object_store::local::LocalFileSystem;
use serde_json::{Value, json};

use crate::harness::{Server, eventually};

/// The latest version, and its rows as JSON objects.
pub(crate) async fn read(table: &Path) -> (u64, Vec<Value>) {
    read_columns(table, None).await.unwrap()
}

pub(crate) async fn read_columns(table: &Path, columns: Option<Vec<String>>) -> Result<(u64, Vec<Value>), String> {
    let url = url::Url::from_directory_path(table).unwrap();
    let blocking = move || {
        let engine = Arc::new(DefaultEngineBuilder::new(Arc::new(LocalFileSystem::new())).build());
        let snapshot = Snapshot::builder_for(url).build(engine.as_ref()).unwrap();
        let schema = columns.map_or(snapshot.schema(), |columns| snapshot.schema().project(&columns).unwrap());
        let (version, scan) = (snapshot.version(), snapshot.scan_builder().with_schema(schema).build().unwrap());
        let mut json = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
        for data in scan.execute(engine).unwrap() {
            json.write(&data.map_err(|cause| cause.to_string())?.try_into_record_batch().unwrap()).unwrap();
        }
        json.finish().unwrap();
        Ok((version, serde_json::from_slice(&json.into_inner()).unwrap()))
    };
    tokio::task::spawn_blocking(blocking).await.unwrap()
}

#[tokio::test]
async fn every_type_reads_back_as_a_column_and_as_a_partition() {
    let server = Server::start();
    let client = server.connect().await;
    let columns = "b BOOLEAN, y TINYINT, i INT, l BIGINT, f FLOAT, d DOUBLE, n DECIMAL(5,2), s STRING, v VARCHAR(4), \
                   day DATE, at TIMESTAMP, wall TIMESTAMP_NTZ, x BINARY, nested ARRAY<MAP<STRING, STRUCT<a: INT>>>";
    let row = "true, -1, 2, 3, 0.5, 1e300, -1.25, 'a/b=c %é', 'ab', '2026-02-03', '2026-02-03 04:05:06.789012+01', \
               '2026-02-03 04:05:06', 'hi', array(map('k', named_struct('a', 1)))";
    let expected = json!({
        "b": true, "y": -1, "i": 2, "l": 3, "f": 0.5, "d": 1e300, "n": -1.25, "s": "a/b=c %é", "v": "ab",
        "day": "2026-02-03", "at": "2026-02-03T03:05:06.789012Z", "wall": "2026-02-03T04:05:06", "x": "6869",
        "nested": [{"k": {"a": 1}}],
    });
    let all_scalars = "PARTITIONED BY (b, y, i, l, f, d, n, s, v, day, at, wall, x)";
    for (table, clause) in
        [("plain", ""), ("parted", all_scalars), ("ids", "TBLPROPERTIES ('delta.columnMapping.mode' = 'id')")]
    {
        client.run(&format!("CREATE TABLE {table} ({columns}) {clause}")).await;
        client.run(&format!("INSERT INTO {table} VALUES ({row})")).await;
        assert_eq!(read(&client.location(table).await).await, (1, vec![expected.clone()]), "{table}");
        assert_eq!(client.run(&format!("SELECT * FROM {table}")).await, client.run("SELECT * FROM plain").await);
    }
}

#[tokio::test]
async fn a_checkpoint_alone_rebuilds_the_table_for_both_readers() {
    let mut server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p) TBLPROPERTIES ('delta.checkpointInterval' = '4', \
             'delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name')",
            "INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, NULL), (4, 'gone')",
            "DELETE FROM t WHERE id IN (2, 4)",
            "ALTER TABLE t RENAME COLUMN id TO n",
            "ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0)",
        ])
        .await;
    let log = client.location("t").await.join("_delta_log");
    eventually("a checkpoint", async || log.join("_last_checkpoint").exists()).await;
    (0..4).for_each(|version| std::fs::remove_file(log.join(format!("{version:020}.json"))).unwrap());

    let (version, mut rows) = read(log.parent().unwrap()).await;
    rows.sort_by_key(|row| row["n"].as_i64());
    assert_eq!((version, rows), (4, vec![json!({"n": 1, "p": "a"}), json!({"n": 3, "p": null})]));
    server.crash_and_restart();
    let client = server.connect().await;
    assert_eq!(client.run("SELECT * FROM t ORDER BY n").await, ["1 a", "3 NULL"]);
    assert_eq!(client.refused("INSERT INTO t VALUES (0, 'a')").await.code().code(), "23001");
    assert!(client.refused("SELECT * FROM t VERSION AS OF 3").await.message().contains("versions 4 to 4"));
    client.run("DELETE FROM t WHERE p IS NULL").await;
    let removal = std::fs::read_to_string(log.join(format!("{:020}.json", 5))).unwrap();
    assert!(removal.contains(r#"":null},"size""#), "{removal}");
}

#[tokio::test]
async fn a_widened_partition_column_reads_back() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE t (id INT, day DATE, n INT) PARTITIONED BY (day, n) TBLPROPERTIES ('delta.enableTypeWidening' = 'true')",
            "INSERT INTO t VALUES (1, '2020-01-01', 5), (2, '2020-01-02', 6)",
            "BEGIN",
            "ALTER TABLE t ALTER COLUMN day TYPE TIMESTAMP_NTZ, ALTER COLUMN n TYPE DECIMAL(12,2)",
            "DELETE FROM t WHERE id = 2",
            "COMMIT",
        ])
        .await;
    assert_eq!(read(&client.location("t").await).await.1, [json!({"id": 1, "day": "2020-01-01T00:00:00", "n": 5.0})]);
}

#[tokio::test]
async fn each_codec_and_a_checkpoint_with_typed_statistics_read_back() {
    let server = Server::start();
    let client = server.connect().await;
    for (codec, version) in [("none", "1.0.0"), ("gzip", "2.12.0"), ("lz4_raw", "1.0.0"), ("ZSTD", "2.12.0")] {
        let properties = format!(
            "'delta.parquet.compression.codec' = '{codec}', 'delta.parquet.format.version' = '{version}', \
             'delta.checkpoint.writeStatsAsStruct' = 'true', 'delta.checkpoint.writeStatsAsJson' = 'false', \
             'delta.checkpointInterval' = '1'"
        );
        let columns = "p DATE, n DECIMAL(30,2), at TIMESTAMP, s STRUCT<a: STRING, b: BINARY>";
        client
            .run(&format!("CREATE TABLE {codec}_t ({columns}) PARTITIONED BY (p) TBLPROPERTIES ({properties})"))
            .await;
        let row = |day, n| {
            format!("('2026-01-0{day}', {n}, '2026-01-0{day} 01:02:03.456789', named_struct('a', 'x{day}', 'b', NULL))")
        };
        client
            .run(&format!(
                "INSERT INTO {codec}_t VALUES {}, {}",
                row(1, "1234567890123456789012345678.91"),
                row(2, "1")
            ))
            .await;
        let table = client.location(&format!("{codec}_t")).await;
        eventually("a checkpoint", async || table.join("_delta_log/_last_checkpoint").exists()).await;
        assert_eq!(read(&table).await.1.len(), 2);
        let fresh = server.twin();
        let fresh = fresh.connect().await;
        for condition in ["n = 1234567890123456789012345678.91", "at = '2026-01-01 01:02:03.456789'", "s.a = 'x1'"] {
            let query = format!("SELECT p FROM {codec}_t WHERE {condition}");
            assert_eq!(fresh.run(&query).await, ["2026-01-01"]);
            assert!(
                fresh.run(&format!("EXPLAIN {query}")).await.concat().contains("files=1, skipped=1"),
                "{condition}"
            );
        }
    }
}
