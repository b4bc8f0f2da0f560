//! Streams that wait for commits, and what ends them.

use std::pin::Pin;

use futures::StreamExt;
use tokio_postgres::error::DbError;
use tokio_postgres::{NoTls, SimpleQueryMessage, SimpleQueryStream};

use crate::harness::{Client, Server, eventually, refusal};

pub(crate) struct Reader(Client, Pin<Box<SimpleQueryStream>>);

impl Reader {
    /// Returns once the stream has started.
    pub(crate) async fn start(server: &Server, query: &str) -> Self {
        let client = server.connect().await;
        let mut messages = Box::pin(client.inner.simple_query_raw(query).await.unwrap());
        assert!(matches!(messages.next().await, Some(Ok(SimpleQueryMessage::RowDescription(_)))), "{query}");
        Self(client, messages)
    }

    pub(crate) async fn next(&mut self) -> Result<String, DbError> {
        match self.1.next().await.unwrap().map_err(refusal)? {
            SimpleQueryMessage::Row(row) => {
                Ok((0..row.len()).map(|i| row.get(i).unwrap_or("NULL")).collect::<Vec<_>>().join(" "))
            }
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn a_stream_follows_both_servers_and_resumes_across_an_alter_by_its_hint() {
    let server = Server::start();
    let twin = server.twin();
    let (near, far) = (server.connect().await, twin.connect().await);
    near.run("CREATE TABLE t AS SELECT 1 AS id").await;
    let mut reader = Reader::start(&server, "SELECT _commit_version, * FROM STREAM(t) s WHERE s.id > 0").await;
    assert_eq!(reader.next().await.unwrap(), "0 1");
    near.run_all(&["INSERT INTO t VALUES (2), (-2)", "COMMENT ON COLUMN t.id IS 'harmless'", "OPTIMIZE t"]).await;
    assert_eq!(reader.next().await.unwrap(), "1 2");
    far.run_all(&["INSERT INTO t VALUES (3)", "INSERT WITH SCHEMA EVOLUTION INTO t VALUES (4, 'new')"]).await;
    assert_eq!(reader.next().await.unwrap(), "4 3");
    let end = reader.next().await.unwrap_err();
    assert_eq!(end.code().code(), "KD007");

    let mut reader = Reader::start(&server, end.hint().unwrap()).await;
    assert_eq!(reader.next().await.unwrap(), "5 4 new");
    near.run_all(&["UPDATE t SET id = 9", "INSERT INTO t VALUES (5, 'after')"]).await;
    let mut reader = Reader::start(&server, reader.next().await.unwrap_err().hint().unwrap()).await;
    assert_eq!(reader.next().await.unwrap(), "7 5 after");
    reader.0.inner.cancel_token().cancel_query(NoTls).await.unwrap();
    assert_eq!(reader.next().await.unwrap_err().code().code(), "57014");
}

#[tokio::test]
async fn each_change_of_the_table_ends_a_stream_with_its_own_class() {
    let server = Server::start();
    let client = server.connect().await;
    for (change, state) in [
        ("ALTER TABLE t RENAME COLUMN s.a TO z", "42KD4"),
        ("ALTER TABLE t DROP COLUMN n", "42KD4"),
        ("ALTER TABLE t ALTER COLUMN n FIRST", "KD007"),
        ("ALTER TABLE t ALTER COLUMN n SET NOT NULL", "KD007"),
        ("INSERT OVERWRITE t WITH (overwriteSchema = true, partitionBy = 'n') SELECT * FROM t", "KD007"),
        ("DROP TABLE t", "55019"),
    ] {
        client.run("CREATE OR REPLACE TABLE t (id INT, n INT, s STRUCT<a: INT>) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')").await;
        let mut reader = Reader::start(&server, "SELECT id FROM STREAM(t)").await;
        client.run_all(&["INSERT INTO t (id, n) VALUES (1, 1)", change]).await;
        assert_eq!(reader.next().await.unwrap(), "1");
        assert_eq!(reader.next().await.unwrap_err().code().code(), state, "{change}");
    }
}

#[tokio::test]
async fn a_reader_that_does_not_read_holds_up_nothing_and_its_leaving_is_noticed() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (pad STRING)").await;
    let mut idle = crate::transcripts::Raw::connect(server.port).await;
    idle.send(b"Q", b"BEGIN; SELECT * FROM STREAM(t)\0").await;
    for _ in 0..60 {
        client.run("INSERT INTO t SELECT repeat('x', 1000) FROM range(1000)").await;
    }
    eventually("compaction", async || {
        client.run("DESCRIBE HISTORY t").await.iter().any(|row| row.contains("OPTIMIZE"))
    })
    .await;
    let streams = "FROM pg_stat_activity WHERE query LIKE 'BEGIN%'";
    assert_eq!(client.run(&format!("SELECT rows_read < 40000 {streams}")).await, ["t"]);
    drop(idle);

    let mut waiting = crate::transcripts::Raw::connect(server.port).await;
    waiting.send(b"Q", b"BEGIN; SELECT * FROM STREAM(t) WITH (startingVersion = 'latest')\0").await;
    while waiting.receive().await.unwrap().0 != b'T' {}
    drop(waiting);
    eventually("both to end", async || client.run(&format!("SELECT count(*) {streams}")).await == ["0"]).await;
}
