//! Acknowledged writes stay, refused ones leave nothing, and rivals neither lose nor double a write.

use futures::future::join_all;

use crate::harness::{Server, eventually, files_under};

#[tokio::test]
async fn updates_through_two_servers_all_count() {
    let servers = [Server::start()].map(|first| [first.twin(), first]);
    let [one, other] = &servers[0];
    one.connect().await.run_all(&["CREATE TABLE t (n INT)", "INSERT INTO t VALUES (0)"]).await;
    let add_ten = async |server: &Server| {
        let client = server.connect().await;
        for _ in 0..10 {
            client.run("UPDATE t SET n = n + 1").await;
        }
    };
    join_all([one, other, one, other].map(add_ten)).await;
    assert_eq!(one.connect().await.run("SELECT n FROM t").await, ["40"]);
    assert_eq!(other.connect().await.run("SELECT n FROM t").await, ["40"]);
}

#[tokio::test]
async fn a_schema_change_through_one_server_binds_the_other() {
    let one = Server::start();
    let other = one.twin();
    let (a, b) = (one.connect().await, other.connect().await);
    a.run("CREATE TABLE t (id INT)").await;
    b.run_all(&["BEGIN", "INSERT INTO t VALUES (-1)"]).await;
    a.run("ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0)").await;
    assert_eq!(b.refused("COMMIT").await.code().code(), "40001");
    a.run("ALTER TABLE t ADD COLUMN note STRING").await;
    b.run("INSERT INTO t VALUES (1, 'seen at once')").await;
    assert_eq!(a.run("SELECT * FROM t").await, ["1 seen at once"]);
}

#[tokio::test]
async fn appends_that_share_a_version_still_fail_alone() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT CHECK (id % 5 <> 0))").await;
    let clients = join_all((0..20).map(|_| server.connect())).await;
    let inserts = clients
        .iter()
        .enumerate()
        .map(async |(id, client)| client.inner.batch_execute(&format!("INSERT INTO t VALUES ({id})")).await);
    let accepted: Vec<_> = join_all(inserts).await.iter().map(Result::is_ok).collect();
    assert_eq!(accepted, (0..20).map(|id| id % 5 != 0).collect::<Vec<_>>());
    assert_eq!(client.run("SELECT count(*), count(DISTINCT id) FROM t").await, ["16 16"]);
}

#[tokio::test]
async fn racing_creates_of_one_name_make_one_table() {
    let one = Server::start();
    let other = one.twin();
    let clients = join_all([&one, &other, &one, &other].map(Server::connect)).await;
    join_all(
        clients
            .iter()
            .map(|client| client.run_all(&["CREATE TABLE IF NOT EXISTS t (id INT)", "INSERT INTO t VALUES (1)"])),
    )
    .await;
    assert_eq!(clients[0].run("SELECT count(*) FROM t").await, ["4"]);
}

#[tokio::test]
async fn a_statement_that_fails_on_its_last_row_leaves_no_trace() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE t (id INT, n INT) TBLPROPERTIES ('delta.targetFileSize' = '10kb')",
            "INSERT INTO t SELECT value, 0 FROM generate_series(1, 20000) value",
        ])
        .await;
    let location = client.location("t").await;
    let before = files_under(&location);
    let source =
        "(SELECT value AS id, if(value = 30000, 'bad', '1') AS n, true AS extra FROM generate_series(1, 30000) value)";
    let merge = format!(
        "MERGE WITH SCHEMA EVOLUTION INTO t USING {source} s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    );
    for statement in [merge, format!("INSERT WITH SCHEMA EVOLUTION OVERWRITE t {source}")] {
        assert_eq!(client.refused(&statement).await.code().code(), "22018");
        assert_eq!(client.run("SELECT count(*), sum(n) FROM t").await, ["20000 0"]);
        assert_eq!(client.run("DESCRIBE t").await.len(), 2);
        eventually("the staged files to go", async || files_under(&location) == before).await;
    }
}

#[tokio::test]
async fn the_catalog_comes_back_from_its_checkpoint() {
    let mut server = Server::start();
    let client = server.connect().await;
    for number in 0..105 {
        client.run(&format!("CREATE SCHEMA s{number}")).await;
    }
    client.run_all(&["CREATE TABLE s7.t AS SELECT 1 AS id", "ALTER TABLE s7.t RENAME TO u", "DROP SCHEMA s8"]).await;
    std::fs::remove_file(server.warehouse.path().join(format!("_catalog/{:020}.json", 50))).unwrap();
    server.crash_and_restart();
    let client = server.connect().await;
    assert_eq!(client.run("SHOW SCHEMAS").await.len(), 105);
    assert_eq!(client.run("SELECT * FROM s7.u").await, ["1"]);
}

#[tokio::test]
async fn a_merge_larger_than_memory_spills() {
    let server = Server::with_flags(&["--memory-limit-mb", "24"]);
    let client = server.connect().await;
    let rows = "SELECT value AS id, repeat(md5(value::text), 8) AS pad FROM generate_series";
    client
        .run_all(&[
            &format!("CREATE TABLE t AS {rows}(1, 200000) value"),
            &format!("CREATE TABLE s AS {rows}(100001, 300000) value"),
        ])
        .await;
    let merge = "MERGE INTO t USING s ON t.id = s.id AND t.pad = s.pad \
                 WHEN MATCHED THEN UPDATE SET pad = upper(s.pad) WHEN NOT MATCHED THEN INSERT *";
    assert_eq!(client.inner.execute(merge, &[]).await.unwrap(), 200_000);
    assert_eq!(
        client.run("SELECT count(*), min(id) FROM t WHERE pad = upper(pad) AND id > 100000").await,
        ["100000 100001"]
    );
}
