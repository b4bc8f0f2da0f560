//! What a crash or the end of a transaction leaves behind is finished or removed, and what is still needed stays.

use std::path::Path;
use std::sync::Arc;

use crate::harness::{Server, backdate, eventually, files_under, levee_serve};
use crate::kernel;

const MANY_ROWS: &str = "SELECT n FROM generate_series(1, 300000) n";

#[tokio::test]
async fn a_transaction_that_was_decided_before_a_crash_is_published_at_start() {
    let mut server = Server::start();
    let client = server.connect().await;
    client.run_all(&["CREATE TABLE a (id INT)", "CREATE TABLE b (id INT)"]).await;
    client.run("INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)").await;
    let tables = [client.location("a").await, client.location("b").await];
    for table in &tables {
        std::fs::remove_file(table.join(format!("_delta_log/{:020}.json", 2))).unwrap();
        assert!(kernel::read(table).await.1.is_empty());
    }
    server.crash_and_restart();
    for table in &tables {
        assert_eq!(kernel::read(table).await.1.len(), 1);
    }
}

#[tokio::test]
async fn the_files_of_a_table_that_never_got_its_name_go_after_a_week() {
    let mut server = Server::start();
    let tables = server.warehouse.path().join("tables");
    let folders = || std::fs::read_dir(&tables).unwrap().count();
    server.connect().await.run("CREATE TABLE kept AS SELECT 1 AS id").await;
    let crashed = server.connect().await;
    crashed.run(&format!("BEGIN; CREATE TABLE old AS {MANY_ROWS}")).await;
    files_under(&tables).iter().for_each(|file| backdate(file, 8));
    crashed.run(&format!("CREATE TABLE young AS {MANY_ROWS}")).await;
    assert_eq!(folders(), 3);
    server.crash_and_restart();
    eventually("the old table's folder to go", async || folders() == 2).await;
    assert_eq!(server.connect().await.run("SELECT * FROM kept").await, ["1"]);
}

#[tokio::test]
async fn the_tables_of_a_lost_catalog_are_not_taken_for_leftovers() {
    let mut server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t AS SELECT 1 AS id").await;
    let table = client.location("t").await;
    // The sweep goes by name, so it has passed the table once this is gone.
    let orphan = table.with_file_name("ffffffff-ffff-ffff-ffff-ffffffffffff");
    std::fs::create_dir(&orphan).unwrap();
    std::fs::write(orphan.join("part.parquet"), "x").unwrap();
    files_under(server.warehouse.path()).iter().for_each(|file| backdate(file, 8));
    std::fs::remove_dir_all(server.warehouse.path().join("_catalog")).unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    server.crash_and_restart();
    eventually("the sweep", async || !orphan.exists()).await;
    assert_eq!(kernel::read(&table).await.1.len(), 1);
}

#[tokio::test]
async fn a_dead_servers_temporary_files_go_and_a_live_ones_stay() {
    let temporary = tempfile::tempdir().unwrap();
    let with_table = async || {
        let warehouse = Arc::new(tempfile::tempdir().unwrap());
        let mut command = levee_serve();
        command.env("TMPDIR", temporary.path()).args(["--listen", "127.0.0.1:0", "--warehouse"]).arg(warehouse.path());
        let server = Server::spawn(&mut command, warehouse);
        let client = server.connect().await;
        client.run(&format!("CREATE TEMP TABLE t AS {MANY_ROWS}")).await;
        (server, client)
    };
    let data_files = |folder: &Path| files_under(folder).iter().filter(|file| file.extension().is_some()).count();
    let (_alive, client) = with_table().await;
    let (dead, _its_client) = with_table().await;
    drop(dead);
    assert_eq!(data_files(temporary.path()), 2);
    let _next = with_table().await;
    eventually("the dead server's files to go", async || data_files(temporary.path()) == 2).await;
    assert_eq!(client.run("SELECT sum(n) FROM t").await, ["45000150000"]);
}

#[tokio::test]
async fn a_held_cursor_outlives_the_files_that_it_was_to_read() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (n BIGINT) TBLPROPERTIES ('delta.targetFileSize' = '10kb')").await;
    let insert = format!("INSERT INTO t {MANY_ROWS}");
    client
        .run_all(&[
            &insert,
            "DECLARE vacuumed CURSOR WITH HOLD FOR SELECT n FROM t",
            "BEGIN",
            &insert,
            "DECLARE unstaged CURSOR WITH HOLD FOR SELECT n FROM t",
            "MOVE 5 FROM unstaged",
            "DELETE FROM t",
            "COMMIT",
            "SET spark.databricks.delta.retentionDurationCheck.enabled = false",
            "VACUUM t RETAIN 0 HOURS",
        ])
        .await;
    assert_eq!(client.run("FETCH ALL FROM vacuumed").await.len(), 300_000);
    assert_eq!(client.run("FETCH ALL FROM unstaged").await.len(), 599_995);
}
