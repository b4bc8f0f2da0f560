//! What a file of SQL cases cannot show of online tables: open streams, warnings, COPY, and who a change would stop.

use crate::harness::{Client, Server, files_under};
use crate::kernel;
use crate::streams::Reader;

const ONLINE: &str = "TBLPROPERTIES ('levee.schemaChanges' = 'online', 'delta.columnMapping.mode' = 'name', \
                      'delta.enableTypeWidening' = 'true')";

/// The SQLSTATE and the message of each warning since the last call.
fn warnings(client: &Client) -> Vec<String> {
    let heard = std::mem::take(&mut *client.notices.lock().unwrap());
    let warnings = heard.iter().filter(|notice| notice.severity() == "WARNING");
    warnings.map(|warning| format!("{} {}", warning.code().code(), warning.message())).collect()
}

/// The first three columns of each row.
async fn impact(client: &Client, statement: &str) -> Vec<String> {
    let rows = client.run(&format!("EXPLAIN IMPACT {statement}")).await;
    rows.iter().map(|row| row.split(' ').take(3).collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn a_stream_keeps_its_columns_until_one_that_it_uses_changes() {
    let server = Server::start();
    let client = server.connect().await;
    for (change, state) in
        [("DROP COLUMN key", "42KD4"), ("ALTER COLUMN s.x TYPE BIGINT", "KD007"), ("DROP COLUMN flag", "42KD4")]
    {
        client
            .run(&format!("CREATE OR REPLACE TABLE t (id INT, s STRUCT<a: INT, b: INT>, n INT, flag INT) {ONLINE}"))
            .await;
        let mut reader = Reader::start(&server, "SELECT id, s.a FROM (SELECT * FROM STREAM(t)) x WHERE flag = 1").await;
        client.run("ALTER TABLE t RENAME COLUMN id TO key, RENAME COLUMN s.a TO x, ADD COLUMN note STRING FIRST").await;
        client.run("ALTER TABLE t DROP COLUMN n, ALTER COLUMN s.b TYPE BIGINT").await;
        client.run("INSERT INTO t VALUES ('new', 1, named_struct('x', 2, 'b', 5000000000), 1)").await;
        assert_eq!(reader.next().await.unwrap(), "1 2");
        client.run(&format!("ALTER TABLE t {change}")).await;
        assert_eq!(reader.next().await.unwrap_err().code().code(), state, "{change}");
    }
}

#[tokio::test]
async fn explain_impact_tells_whom_a_change_would_stop() {
    let server = Server::start();
    let (client, writer) = (server.connect().await, server.connect().await);
    client.run(&format!("CREATE TABLE t (id INT, name STRING, n INT, CHECK (true)) {ONLINE}")).await;
    let _reader = Reader::start(&server, "SELECT id FROM STREAM(t)").await;
    writer.run_all(&["BEGIN", "SAVEPOINT s", "INSERT INTO t (name) VALUES ('a')"]).await;
    let stream = client.run("SELECT pid FROM pg_stat_activity WHERE query LIKE 'SELECT id%'").await.remove(0);
    let pid = writer.run("SELECT pg_backend_pid()").await.remove(0);
    for (statement, effects) in [
        ("ALTER TABLE t DROP COLUMN n", ["continues", "continues"]),
        ("ALTER TABLE t DROP COLUMN id", ["ends", "continues"]),
        ("ALTER TABLE t DROP COLUMN name", ["continues", "aborts"]),
        ("ALTER TABLE t ADD CONSTRAINT long CHECK (length(name) > 1)", ["continues", "aborts"]),
        ("ALTER TABLE t ALTER COLUMN n TYPE STRING USING n", ["ends", "aborts"]),
        ("INSERT WITH SCHEMA EVOLUTION INTO t BY NAME SELECT 1 AS more", ["continues", "continues"]),
        ("ALTER TABLE t RENAME TO u", ["continues", "aborts"]),
        ("DROP TABLE t", ["ends", "aborts"]),
    ] {
        let expected = [format!("stream {stream} {}", effects[0]), format!("transaction {pid} {}", effects[1])];
        assert_eq!(impact(&client, statement).await, expected, "{statement}");
    }
    writer.run("ROLLBACK TO s").await;
    let expected = ["feature timestampNtz required".to_owned(), format!("stream {stream} continues")];
    assert_eq!(impact(&client, "ALTER TABLE t ADD COLUMN at TIMESTAMP_NTZ").await, expected);
    assert_eq!(client.run("DESCRIBE HISTORY t").await.len(), 1);
}

#[tokio::test]
async fn an_alias_warns_once_and_a_broken_view_is_named() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[&format!("CREATE TABLE t (id INT, name STRING) {ONLINE}"), "CREATE VIEW v AS SELECT name FROM t"])
        .await;
    client.run("ALTER TABLE t RENAME COLUMN name TO title").await;
    assert_eq!(warnings(&client), [""; 0]);

    server.put("old.csv", "id,name\n2,007\n");
    let once = ["01P01 `name` is an alias of `title`, which is the real name."];
    let options = "FORMAT_OPTIONS ('header' = 'true', 'inferSchema' = 'true')";
    client.run(&format!("COPY INTO t FROM 'external/old.csv' FILEFORMAT = CSV {options}")).await;
    assert_eq!(warnings(&client), once);
    client.run("UPDATE t SET name = name || name WHERE name IS NOT NULL").await;
    assert_eq!(warnings(&client), once);
    client.copy_in("COPY t (id, name) FROM STDIN CSV", b"1,a\n").await.unwrap();
    assert_eq!(warnings(&client), once);
    client.copy_in("COPY t FROM STDIN (FORMAT csv, HEADER MATCH)", b"id,name\n3,c\n").await.unwrap();
    assert_eq!(client.run("SELECT * FROM t ORDER BY id").await, ["1 a", "2 007007", "3 c"]);
    assert_eq!(
        client
            .inner
            .prepare("SELECT name, * FROM t")
            .await
            .unwrap()
            .columns()
            .iter()
            .map(|c| c.name())
            .collect::<Vec<_>>(),
        ["name", "id", "title"]
    );

    client.run("ALTER TABLE t DROP ALIAS name").await;
    assert!(matches!(&warnings(&client)[..], [only] if only.contains("breaks the view main.default.v")));
}

#[tokio::test]
async fn copy_goes_through_an_old_shape() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[&format!("CREATE TABLE t (id INT, name STRING) {ONLINE}"), "ALTER TABLE t ADD COLUMN n INT FIRST"])
        .await;
    client.copy_in("COPY t SCHEMA AS OF 0 FROM STDIN CSV", b"1,a\n").await.unwrap();
    assert_eq!(client.run("SELECT * FROM t").await, ["NULL 1 a"]);
}

#[tokio::test]
async fn a_dropped_column_outlasts_rewrites_but_not_erasing() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[&format!("CREATE TABLE t (id INT, secret STRING) {ONLINE}"), "INSERT INTO t VALUES (1, 'hunter2')"])
        .await;
    client
        .run_all(&["ALTER TABLE t DROP COLUMN secret", "UPDATE t SET id = 2", "RESTORE t SCHEMA TO VERSION AS OF 0"])
        .await;
    let location = client.location("t").await;
    assert_eq!(kernel::read(&location).await.1, [serde_json::json!({"id": 2, "secret": "hunter2"})]);
    client.run_all(&["ALTER TABLE t DROP COLUMN secret", "UPDATE t SET id = 3", "REORG TABLE t APPLY (ERASE)"]).await;
    let has_it = |file: &_| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("hunter2");
    assert!(!files_under(&location).iter().any(has_it));
}

#[tokio::test]
async fn a_dropped_table_returns_by_its_id_after_a_restart() {
    let mut server = Server::start();
    server.connect().await.run_all(&["CREATE TABLE t AS SELECT 1 AS n", "DROP TABLE t"]).await;
    server.crash_and_restart();
    let client = server.connect().await;
    let listed = client.run("SHOW TABLES DROPPED").await.remove(0);
    let [catalog, schema, table, id, kind, ..] = listed.split(' ').collect::<Vec<_>>()[..] else { panic!("{listed}") };
    assert_eq!([catalog, schema, table, kind], ["main", "default", "t", "MANAGED"]);
    client.run(&format!("UNDROP TABLE WITH ID '{id}'")).await;
    assert_eq!(client.run("SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
async fn the_hint_for_a_type_that_is_no_widening_can_be_run() {
    let server = Server::start();
    let client = server.connect().await;
    for (change, after) in [
        ("n TYPE INT", "int array<struct<a:string>>"),
        ("l.element.a TYPE INT", "string array<struct<a:int>>"),
        ("l TYPE ARRAY<STRUCT<a: INT>>", "string array<struct<a:int>>"),
    ] {
        client.run("CREATE OR REPLACE TABLE t AS SELECT '1' AS n, array(named_struct('a', '2')) AS l").await;
        let refusal = client.refused(&format!("ALTER TABLE t ALTER COLUMN {change}")).await;
        let hint = refusal.hint().unwrap();
        client.run(&hint[hint.find("ALTER TABLE").unwrap()..]).await;
        assert_eq!(client.run("SELECT typeof(n), typeof(l) FROM t").await, [after]);
    }
}
