//! What maintenance does to the files, which SQL cannot see.

use std::fs::File;
use std::path::Path;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::harness::{Client, Server, backdate, eventually, files_under};

/// How many Parquet files outside the log hold a text, in any column.
fn files_holding(table: &Path, text: &str) -> usize {
    let holds = |path: &&std::path::PathBuf| {
        let batches = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap().build().unwrap();
        let batches: Vec<_> = batches.map(Result::unwrap).collect();
        arrow::util::pretty::pretty_format_batches(&batches).unwrap().to_string().contains(text)
    };
    let is_data = |path: &&std::path::PathBuf| {
        path.extension().is_some_and(|e| e == "parquet") && !path.starts_with(table.join("_delta_log"))
    };
    files_under(table).iter().filter(is_data).filter(holds).count()
}

async fn file_count(client: &Client, table: &str) -> i64 {
    client.inner.query_one(&format!("DESCRIBE DETAIL {table}"), &[]).await.unwrap().get("numFiles")
}

#[tokio::test]
async fn reorg_and_vacuum_erase_dropped_columns_fields_and_rows() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE t (id INT, p INT, secret STRING, items ARRAY<STRUCT<n: INT, secret: STRING>>, note STRING) \
             PARTITIONED BY (p) TBLPROPERTIES ('delta.columnMapping.mode' = 'name', \
             'delta.enableChangeDataFeed' = 'true', 'delta.enableDeletionVectors' = 'true')",
            "INSERT INTO t SELECT value, value % 2, 'hush', array(named_struct('n', 1, 'secret', 'hush')), 'kept' \
             FROM generate_series(1, 6) value",
            "UPDATE t SET note = 'changed' WHERE id = 1",
            "ALTER TABLE t DROP COLUMNS (secret, items.element.secret)",
            "INSERT INTO t (id, p, note) VALUES (7, 2, 'hush'), (8, 2, 'kept')",
            "DELETE FROM t WHERE id = 7",
            "SET spark.databricks.delta.retentionDurationCheck.enabled = false",
        ])
        .await;
    let table = client.location("t").await;
    assert_eq!((files_holding(&table, "hush"), files_holding(&table.join("_change_data"), "hush")), (6, 2));
    assert_eq!(client.run("REORG TABLE t APPLY (PURGE)").await, ["4 3"]);
    client.run("VACUUM t RETAIN 0 HOURS").await;
    assert_eq!((files_holding(&table, "hush"), files_holding(&table, "kept")), (0, 3));
    assert_eq!(client.run("SELECT count(*) FROM t").await, ["7"]);
}

#[tokio::test]
async fn vacuum_goes_by_when_a_file_was_removed_and_spares_what_is_not_its_own() {
    let server = Server::start();
    let client = server.connect().await;
    client.run_all(&["CREATE TABLE t AS SELECT 1 AS id", "INSERT OVERWRITE t VALUES (2)"]).await;
    let table = client.location("t").await;
    for stray in [
        "orphan.parquet",
        "_notes/a",
        ".hidden",
        "_p=1/orphan.parquet",
        "inner/_delta_log/0.json",
        "inner/part.parquet",
    ] {
        std::fs::create_dir_all(table.join(stray).parent().unwrap()).unwrap();
        std::fs::write(table.join(stray), "x").unwrap();
    }
    files_under(&table).iter().for_each(|file| backdate(file, 30));
    let expected = ["_p=1/orphan.parquet", "orphan.parquet"].map(|name| table.join(name).display().to_string());
    assert_eq!(client.run("VACUUM t").await, expected);
    assert_eq!(client.run("SELECT * FROM t VERSION AS OF 0").await, ["1"]);
}

#[tokio::test]
async fn the_log_is_cleaned_up_to_a_checkpoint_past_its_retention() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT) TBLPROPERTIES ('delta.checkpointInterval' = '3', 'delta.logRetentionDuration' = '2 days')").await;
    let log = client.location("t").await.join("_delta_log");
    let entry = |version: u64, suffix: &str| log.join(format!("{version:020}.{suffix}"));
    for version in 1..=5 {
        client.run(&format!("INSERT INTO t VALUES ({version})")).await;
    }
    eventually("a checkpoint", async || log.join("_last_checkpoint").exists()).await;
    (0..=4).for_each(|version| backdate(&entry(version, "json"), 3));
    // A checkpoint is skipped while the last is still being finished, so keep committing until one cleans up.
    eventually("a clean-up", async || {
        client.run("INSERT INTO t VALUES (0)").await;
        !entry(2, "json").exists()
    })
    .await;
    assert!(!entry(0, "json").exists() && entry(3, "json").exists() && entry(3, "checkpoint.parquet").exists());
    assert_eq!(client.run("SELECT sum(id) FROM t VERSION AS OF 3").await, ["6"]);
}

#[tokio::test]
async fn compaction_leaves_alone_the_files_that_a_transaction_has_rewritten() {
    let server = Server::start();
    let (client, other) = (server.connect().await, server.connect().await);
    client.run("CREATE TABLE t AS SELECT 0 AS id").await;
    client.run("CREATE TABLE off (id INT) TBLPROPERTIES ('delta.autoOptimize.autoCompact' = 'false')").await;
    other.run_all(&["BEGIN", "UPDATE t SET id = -1"]).await;
    for id in 1..=55 {
        client.run_all(&[&format!("INSERT INTO t VALUES ({id})"), &format!("INSERT INTO off VALUES ({id})")]).await;
    }
    eventually("a compaction", async || file_count(&client, "t").await < 10).await;
    other.run("COMMIT").await;
    assert_eq!(client.run("SELECT count(*), sum(id) FROM t").await, ["56 1539"]);
    assert_eq!(file_count(&client, "off").await, 55);
}

#[tokio::test]
async fn readers_that_overlap_neither_stop_compaction_nor_fail_by_it() {
    let server = Server::start();
    let client = server.connect().await;
    let readers = [server.connect().await, server.connect().await];
    client.run("CREATE TABLE t AS SELECT 0 AS id").await;
    for id in 1..=120 {
        client.run(&format!("INSERT INTO t VALUES ({id})")).await;
        readers[id % 2].run_all(&["COMMIT", "BEGIN", "SELECT count(*) FROM t"]).await;
    }
    eventually("a compaction", async || file_count(&client, "t").await < 55).await;

    // A block reads 50 files, which are then merged, and then it rewrites them. Another holds the merge back till then.
    client.run("CREATE TABLE u (id INT, p INT) PARTITIONED BY (p)").await;
    client.run("ALTER TABLE u SET TBLPROPERTIES ('delta.autoOptimize.autoCompact' = 'false')").await;
    for id in 1..=50 {
        client.run(&format!("INSERT INTO u VALUES ({id}, 0)")).await;
    }
    let [late, _] = &readers;
    let held = server.connect().await;
    held.run_all(&["BEGIN", "DELETE FROM u WHERE false"]).await;
    client.run("ALTER TABLE u SET TBLPROPERTIES ('delta.autoOptimize.autoCompact' = 'true')").await;
    late.run_all(&["COMMIT", "BEGIN", "SAVEPOINT first", "SELECT count(*) FROM u"]).await;
    client.run("INSERT INTO u VALUES (1000, 0)").await;
    held.run("ROLLBACK").await;
    eventually("a compaction", async || file_count(&client, "u").await == 2).await;
    late.run_all(&["DELETE FROM u WHERE id = 1", "ROLLBACK TO first", "UPDATE u SET id = -id"]).await;
    assert_eq!(late.run("SELECT count(*), sum(id) FROM u").await, ["50 -1275"]);
    late.run("COMMIT").await;
    assert_eq!(client.run("SELECT count(*), sum(id) FROM u").await, ["51 -275"]);
}

#[tokio::test]
async fn a_file_larger_than_one_part_is_stored_whole() {
    let server = Server::start();
    let client = server.connect().await;
    let rows = "SELECT n, repeat(md5(n::text), 300) AS pad FROM generate_series(1, 2000) n";
    client.run(&format!("CREATE TABLE t TBLPROPERTIES ('delta.parquet.compression.codec' = 'none') AS {rows}")).await;
    let table = client.location("t").await;
    assert!(files_under(&table).iter().any(|file| file.metadata().unwrap().len() > 16 << 20));
    assert_eq!(client.run("SELECT count(*) FROM t WHERE pad = repeat(md5(n::text), 300)").await, ["2000"]);
    assert_eq!(crate::kernel::read(&table).await.1.len(), 2000);
}

#[tokio::test]
async fn zorder_lets_either_column_skip_files() {
    let server = Server::start();
    let client = server.connect().await;
    let grid = "SELECT value % 400 AS x, lpad((value / 400)::text, 3, '0') AS y FROM generate_series(0, 159999) value ORDER BY md5(value::text)";
    client.run(&format!("CREATE TABLE t TBLPROPERTIES ('delta.targetFileSize' = '1kb') AS {grid}")).await;
    let files_read = async |condition: &str| -> i64 {
        let plan = client.run(&format!("EXPLAIN SELECT * FROM t WHERE {condition}")).await.concat();
        plan.split("files=").nth(1).unwrap().split(',').next().unwrap().parse().unwrap()
    };
    assert_eq!(files_read("x = 7").await, file_count(&client, "t").await);
    client.run("OPTIMIZE t ZORDER BY (x, y)").await;
    let files = file_count(&client, "t").await;
    assert!(files_read("x = 7").await * 2 <= files && files_read("y = '007'").await * 2 <= files);
    assert_eq!(client.run("SELECT count(*), count(DISTINCT y || x) FROM t").await, ["160000 160000"]);
}

#[tokio::test]
async fn vacuum_never_takes_what_compaction_has_just_written() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT, p INT) PARTITIONED BY (p)").await;
    client.run("SET spark.databricks.delta.retentionDurationCheck.enabled = false").await;
    for _ in 0..50 {
        client.run("INSERT INTO t SELECT 1, id FROM range(4)").await;
    }
    eventually("a compaction", async || {
        client.run("VACUUM t RETAIN 0 HOURS").await;
        file_count(&client, "t").await == 4
    })
    .await;
    assert_eq!(client.run("SELECT sum(id) FROM t").await, ["200"]);
}

#[tokio::test]
async fn row_groups_are_skipped_by_their_bounds_and_no_row_is_missed() {
    let server = Server::start();
    let client = server.connect().await;
    let features =
        "'delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = true, 'delta.enableTypeWidening' = true";
    let rows = "SELECT n::int AS id, lpad(n::text, 6, '0') AS code, if(n = 200000, NULL, 1) AS rare FROM generate_series(1, 300000) n ORDER BY 1";
    client.run(&format!("CREATE TABLE t TBLPROPERTIES ({features}) AS {rows}")).await;
    let changes = ["ALTER TABLE t RENAME COLUMN id TO key", "ALTER TABLE t ALTER COLUMN key TYPE DECIMAL(12,2)"];
    client.run_all(&changes).await;
    client.run("DELETE FROM t WHERE key IN (131073, 299999)").await;
    for (condition, expected) in [
        ("key BETWEEN 131072 AND 131074", "131072 131074"),
        ("key > 299997.5", "299998 300000"),
        ("code IN ('000001', '262145')", "000001 262145"),
        ("rare IS NULL", "200000"),
    ] {
        assert_eq!(client.run(&format!("SELECT code FROM t WHERE {condition} ORDER BY 1")).await.join(" "), expected);
    }
    client.run("SELECT code FROM t WHERE key > 299997.5").await;
    let read = server.connect().await.run("SELECT rows_read FROM pg_stat_activity WHERE state = 'idle'").await;
    assert_eq!(read, ["37855"]);
}
