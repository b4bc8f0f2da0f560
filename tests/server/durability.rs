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
async fn of_two_serializable_transactions_that_each_write_what_the_other_has_read_one_fails() {
    let one = Server::start();
    let other = one.twin();
    let (first, second) = (one.connect().await, other.connect().await);
    first.run_all(&["CREATE TABLE a (id INT)", "CREATE TABLE b (id INT)"]).await;
    let skew = async |begin: &str, condition: &str| {
        first.run_all(&[begin, &format!("SELECT count(*) FROM a WHERE {condition}"), "INSERT INTO b VALUES (1)"]).await;
        second
            .run_all(&[begin, &format!("SELECT count(*) FROM b WHERE {condition}"), "INSERT INTO a VALUES (1)"])
            .await;
        first.run("COMMIT").await;
        second.inner.batch_execute("COMMIT").await.map_err(|lost| lost.code().unwrap().code().to_owned())
    };
    assert_eq!(skew("BEGIN ISOLATION LEVEL SERIALIZABLE", "id = 1").await, Err("40001".to_owned()));
    assert_eq!(first.run("DESCRIBE HISTORY a").await.len(), 1, "neither the reader nor the loser has added a version");
    assert_eq!(skew("BEGIN ISOLATION LEVEL SERIALIZABLE", "id = 2").await, Ok(()));
    assert_eq!(skew("BEGIN", "id = 1").await, Ok(()));

    for (winner, loser) in [(&first, &second), (&second, &first)] {
        first.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM a; INSERT INTO b VALUES (1)").await;
        second.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM b; DROP TABLE a; CREATE TABLE a (id INT)").await;
        winner.run("COMMIT").await;
        assert_eq!(loser.refused("COMMIT").await.code().code(), "40001");
    }
}

#[tokio::test]
async fn keys_are_listed_while_their_tables_are_not_cached() {
    let mut server = Server::start();
    let tables = [
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT PRIMARY KEY, up INT REFERENCES parent)",
    ];
    server.connect().await.run_all(&tables).await;
    for _ in 0..5 {
        server.crash_and_restart();
        let client = server.connect().await;
        client.run("SET statement_timeout = '20s'").await;
        let join = "SELECT conname, indkey FROM pg_constraint c JOIN pg_index i ON i.indexrelid = c.conindid \
                    WHERE c.conrelid = 'child'::regclass ORDER BY 1";
        assert_eq!(client.run(join).await, ["child_pkey 1", "child_up_fkey 1"]);
    }
}
