//! What Levee leaves in the log for the features of Databricks's tables, and what delta_kernel reads there.

use std::path::Path;

use serde_json::{Value, json};

use crate::foreign::{commit, metadata, protocol};
use crate::harness::{Client, Server, eventually, files_under};
use crate::kernel;

const BY_ROWS: &str = "'delta.enableRowTracking' = 'true', 'delta.enableDeletionVectors' = 'true'";

/// The actions of one kind in a version.
fn actions(table: &Path, version: u64, kind: &str) -> Vec<Value> {
    let entry = std::fs::read_to_string(table.join(format!("_delta_log/{version:020}.json"))).unwrap();
    entry.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned()).collect()
}

async fn assert_kernel_agrees(client: &Client, table: &str, columns: &str) {
    let own = client.run(&format!("SELECT struct({columns}) FROM {table}")).await;
    let mut own: Vec<_> = own.iter().map(|row| serde_json::from_str::<Value>(row).unwrap().to_string()).collect();
    let mut read: Vec<_> = kernel::read(&client.location(table).await).await.1.iter().map(Value::to_string).collect();
    own.sort();
    read.sort();
    assert_eq!(read, own);
}

#[tokio::test]
async fn clients_that_update_their_own_rows_all_commit_while_the_table_is_optimized() {
    let (server, clients, updates) = (Server::start(), 8, 12);
    let (twin, client) = (server.twin(), server.connect().await);
    let rows = format!("SELECT g AS id, 0 AS n FROM generate_series(0, {}) s(g)", clients - 1);
    client
        .run(&format!("CREATE TABLE t TBLPROPERTIES ({BY_ROWS}, 'delta.enableChangeDataFeed' = 'true') AS {rows}"))
        .await;
    let servers = [&server, &twin];
    let work = async |id: usize| {
        let own = servers[id % 2].connect().await;
        let update = format!("UPDATE t SET n = n + 1 WHERE id = {id}");
        let merge =
            format!("MERGE INTO t USING (SELECT {id} AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = n + 1");
        for turn in 0..updates {
            own.run_all(&["BEGIN", if turn % 3 == 0 { &merge } else { &update }, "COMMIT"]).await;
        }
    };
    let optimize = async {
        for _ in 0..updates {
            client.run_all(&["BEGIN", "OPTIMIZE t", "SELECT pg_sleep(0.05)", "COMMIT"]).await;
        }
    };
    tokio::join!(futures::future::join_all((0..clients).map(work)), optimize);

    let totals = "SELECT count(*), min(n), max(n), bool_and(id = _metadata.row_id) FROM t";
    assert_eq!(client.run(totals).await, [format!("{clients} {updates} {updates} t")]);
    let changes = "SELECT count(*), count(DISTINCT id * 100 + n) FROM table_changes('t', 1) WHERE _change_type = 'update_postimage'";
    assert_eq!(client.run(changes).await, [format!("{0} {0}", clients * updates)]);
    assert_kernel_agrees(&client, "t", "id, n").await;
    let log = files_under(&client.location("t").await.join("_delta_log"));
    let mut entries = log.iter().filter_map(|entry| std::fs::read_to_string(entry).ok());
    assert!(!entries.any(|entry| entry.contains(r#""storageType":"i""#)), "not every reader knows inline vectors");
}

#[tokio::test]
async fn each_file_gets_row_ids_that_no_other_has_had() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 3) s(g)",
            "ALTER TABLE t SET TBLPROPERTIES ('delta.enableRowTracking' = 'true')",
            "DELETE FROM t",
            "INSERT INTO t VALUES (4), (5)",
        ])
        .await;
    let table = client.location("t").await;
    let ids = |version| {
        let (add, domain) = (&actions(&table, version, "add")[0], &actions(&table, version, "domainMetadata")[0]);
        json!([add["baseRowId"], add["defaultRowCommitVersion"], add["dataChange"], domain["configuration"]])
    };
    assert_eq!(ids(1), json!([0, 1, false, r#"{"rowIdHighWaterMark":2}"#]));
    assert_eq!(ids(3), json!([3, 3, true, r#"{"rowIdHighWaterMark":4}"#]));
    assert_eq!(actions(&table, 2, "remove")[0]["baseRowId"], 0);
}

#[tokio::test]
async fn a_v2_checkpoint_alone_keeps_the_row_ids_the_clustering_and_an_unknown_domain() {
    let mut server = Server::start();
    let client = server.connect().await;
    let properties =
        "'delta.checkpointPolicy' = 'v2', 'delta.checkpointInterval' = '3', 'delta.enableInCommitTimestamps' = 'true'";
    client
        .run(&format!(
            "CREATE TABLE t (id INT) CLUSTER BY (id) LOCATION 'external/t' TBLPROPERTIES ({BY_ROWS}, {properties})"
        ))
        .await;
    let table = client.location("t").await;
    let created = actions(&table, 0, "commitInfo")[0]["inCommitTimestamp"].as_i64().unwrap();
    let foreign = json!({"domainMetadata": {"domain": "theirs", "configuration": "kept safe", "removed": false}});
    commit(&table, 1, &[json!({"commitInfo": {"inCommitTimestamp": created + 1}}), foreign]);
    client.run_all(&["INSERT INTO t VALUES (2), (1)", "OPTIMIZE t"]).await;
    eventually("a checkpoint", async || table.join("_delta_log/_last_checkpoint").exists()).await;
    (0..3).for_each(|version| std::fs::remove_file(table.join(format!("_delta_log/{version:020}.json"))).unwrap());

    server.crash_and_restart();
    let client = server.connect().await;
    assert_eq!(client.run("OPTIMIZE t").await, ["0 0"]);
    client.run("INSERT INTO t VALUES (3)").await;
    assert_eq!(client.run("OPTIMIZE t").await, ["1 1"]);
    assert_eq!(client.run("SELECT id, _metadata.row_id FROM t ORDER BY id").await, ["1 1", "2 0", "3 4"]);
    assert_kernel_agrees(&client, "t", "id").await;
    let checkpoint = table.join(format!("_delta_log/{:020}.checkpoint.parquet", 3));
    server.put("look/checkpoint.parquet", std::fs::read(checkpoint).unwrap());
    let kept =
        "SELECT max(checkpointMetadata.version), count(*) FILTER (WHERE domainMetadata.configuration = 'kept safe')";
    assert_eq!(client.run(&format!("{kept} FROM read_files('external/look')")).await, ["3 1"]);
}

#[tokio::test]
async fn an_identity_column_of_databricks_goes_on_from_its_mark_on_any_server() {
    let server = Server::start();
    let (twin, table) = (server.twin(), server.warehouse.path().join("external/t"));
    let identity = |mark: i64| {
        let own = json!({"delta.identity.start": 10, "delta.identity.step": 5, "delta.identity.allowExplicitInsert": true,
            "delta.identity.highWaterMark": mark});
        metadata(own).to_string().replace("integer", "long").parse::<Value>().unwrap()
    };
    commit(&table, 0, &[protocol(&[], &["identityColumns"]), identity(20)]);
    let (client, other) = (server.connect().await, twin.connect().await);
    let (insert, mark) = ("INSERT INTO t DEFAULT VALUES RETURNING id", |version| {
        let schema: Value = actions(&table, version, "metaData")[0]["schemaString"].as_str().unwrap().parse().unwrap();
        schema["fields"][0]["metadata"]["delta.identity.highWaterMark"].to_string()
    });
    client.run_all(&["CREATE TABLE t LOCATION 'external/t'", "BEGIN"]).await;
    assert_eq!(client.run(insert).await, ["25"]);
    let theirs = other.run(insert).await.concat();
    client.run("COMMIT").await;
    assert!(theirs != "25" && mark(1) == theirs, "{theirs}");

    // Another program has numbered rows.
    commit(&table, 3, &[identity(100_000)]);
    assert_eq!(client.run(insert).await, ["100005"]);
    client.run_all(&["INSERT INTO t VALUES (200001)", "ALTER TABLE t ALTER COLUMN id SYNC IDENTITY"]).await;
    assert_eq!((mark(4), mark(6)), ("100005".to_owned(), "200005".to_owned()));
    assert_eq!(other.run(insert).await, ["200010"]);
    assert_eq!(client.run("SELECT count(*), count(DISTINCT id) FROM t").await, ["5 5"]);
}

#[tokio::test]
async fn a_table_without_its_features_has_the_lowest_protocol_and_the_same_rows() {
    let server = Server::start();
    let client = server.connect().await;
    let features = "'delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = 'true', 'delta.enableTypeWidening' = 'true'";
    client
        .run_all(&[
            &format!(
                "CREATE TABLE t (id INT CHECK (id > 0), n INT, p STRING) PARTITIONED BY (p) TBLPROPERTIES ({features})"
            ),
            "INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'a'), (3, 3, 'b')",
            "DELETE FROM t WHERE id = 2",
            "ALTER TABLE t ALTER COLUMN n TYPE BIGINT",
            "ALTER TABLE t RENAME COLUMN p TO q",
        ])
        .await;
    for feature in ["deletionVectors", "typeWidening", "checkConstraints", "columnMapping"] {
        client.run(&format!("ALTER TABLE t DROP FEATURE {feature}")).await;
        assert_eq!(client.run("SELECT * FROM t ORDER BY id").await, ["1 1 a", "3 3 b"], "{feature}");
        assert_kernel_agrees(&client, "t", "id, n, q").await;
    }
    let last = actions(&client.location("t").await, 8, "protocol");
    assert_eq!(last, [json!({"minReaderVersion": 1, "minWriterVersion": 2})]);
    client.run("RESTORE t TO VERSION AS OF 4").await;
    assert_kernel_agrees(&client, "t", "id, n, q").await;
}

#[tokio::test]
async fn a_folder_of_parquet_files_becomes_a_table_in_place() {
    let server = Server::start();
    let client = server.connect().await;
    for (folder, id) in [("day=2026-01-02/who=a%2Fb c", 1), ("day=2026-01-03/who=__HIVE_DEFAULT_PARTITION__", 2)] {
        client.run(&format!("COPY (SELECT {id} AS id) TO 'external/made/{id}.parquet'")).await;
        let made = std::fs::read(server.warehouse.path().join(format!("external/made/{id}.parquet"))).unwrap();
        server.put(&format!("t/{folder}/part.parquet"), made);
    }
    client.run_all(&["CREATE TABLE t USING PARQUET LOCATION 'external/t'", "CONVERT TO DELTA t"]).await;
    assert_eq!(client.run("SELECT * FROM t ORDER BY id").await, ["1 2026-01-02 a/b c", "2 2026-01-03 NULL"]);
    assert!(client.run("EXPLAIN DELETE FROM t WHERE id = 2").await.concat().contains("files=1, skipped=1"));
    client.run("UPDATE t SET id = 3 WHERE who IS NULL").await;
    assert_kernel_agrees(&client, "t", "id, day, who").await;
}

#[tokio::test]
async fn delta_kernel_finds_a_variant_in_its_two_parts() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t AS SELECT parse_json('7') AS v UNION ALL SELECT NULL").await;
    let (_, mut rows) = kernel::read(&client.location("t").await).await;
    rows.sort_by_key(|row| row["v"].is_null());
    assert_eq!((&rows[0]["v"]["value"], &rows[1]["v"]), (&json!("0c07"), &Value::Null));
}
