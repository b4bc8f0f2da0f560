//! The extended protocol, cancelling, and clients that misbehave.

use std::time::{Duration, SystemTime};

use tokio::io::AsyncWriteExt;
use tokio_postgres::NoTls;
use tokio_postgres::types::Type;

use crate::harness::{Server, eventually, refusal};
use crate::transcripts::Raw;

const ENDLESS: &str = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000) value";

#[tokio::test]
async fn parameters_take_their_columns_types_and_come_back_in_binary() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (b BOOLEAN, y TINYINT, l BIGINT, f FLOAT, s VARCHAR(9), x BINARY, at TIMESTAMP, a ARRAY<STRING>)").await;
    let insert = client.inner.prepare("INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8)").await.unwrap();
    let types = [
        Type::BOOL,
        Type::INT2,
        Type::INT8,
        Type::FLOAT4,
        Type::TEXT,
        Type::BYTEA,
        Type::TIMESTAMPTZ,
        Type::TEXT_ARRAY,
    ];
    assert_eq!(insert.params(), types);
    let (at, words) =
        (SystemTime::UNIX_EPOCH + Duration::from_micros(1_234_567), vec![Some("a \"b\\"), None, Some("NULL")]);
    let count = client
        .inner
        .execute(&insert, &[&true, &-7_i16, &i64::MIN, &0.1_f32, &"é';--", &vec![0_u8, 255], &at, &words])
        .await;
    assert_eq!(count.unwrap(), 1);

    let select = client
        .inner
        .prepare("SELECT * FROM t WHERE l = ANY($1) AND y IN ($2, 5) AND s LIKE $3 LIMIT $4")
        .await
        .unwrap();
    assert_eq!(select.params(), [Type::INT8_ARRAY, Type::INT4, Type::TEXT, Type::INT8]);
    assert_eq!(select.columns()[4].type_modifier(), 9 + 4);
    let row = client.inner.query_one(&select, &[&vec![i64::MIN], &-7_i32, &"é%", &1_i64]).await.unwrap();
    assert_eq!((row.get(0), row.get(1), row.get(2), row.get(3)), (true, -7_i16, i64::MIN, 0.1_f32));
    assert_eq!((row.get(4), row.get(5), row.get(6), row.get(7)), ("é';--", vec![0_u8, 255], at, words));
}

#[tokio::test]
async fn a_prepared_statement_fails_only_if_its_result_changes() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT)").await;
    let (all, insert) = (
        client.inner.prepare("SELECT * FROM t").await.unwrap(),
        client.inner.prepare("INSERT INTO t (id) VALUES ($1)").await.unwrap(),
    );
    client.run("ALTER TABLE t ADD COLUMN note STRING FIRST").await;
    assert_eq!(client.inner.execute(&insert, &[&1]).await.unwrap(), 1);
    let stale = refusal(client.inner.query(&all, &[]).await.unwrap_err());
    assert_eq!((stale.code().code(), stale.routine()), ("0A000", Some("RevalidateCachedQuery")));
    assert_eq!(client.run("SELECT * FROM t").await, ["NULL 1"]);
}

#[tokio::test]
async fn portals_page_independently() {
    let server = Server::start();
    let mut client = server.connect().await;
    let transaction = client.inner.transaction().await.unwrap();
    let query = "SELECT value FROM generate_series(1, 20000) value";
    let (first, second) = (transaction.bind(query, &[]).await.unwrap(), transaction.bind(query, &[]).await.unwrap());
    let mut pages = Vec::new();
    for (portal, limit) in [(&first, 9000), (&second, 2), (&first, 9000), (&first, 9000), (&first, 1)] {
        let rows = transaction.query_portal(portal, limit).await.unwrap();
        pages.push((rows.len(), rows.last().map(|row| row.get::<_, i64>(0))));
    }
    assert_eq!(pages, [(9000, Some(9000)), (2, Some(2)), (9000, Some(18000)), (2000, Some(20000)), (0, None)]);
}

#[tokio::test]
async fn everything_up_to_a_sync_is_one_transaction() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT NOT NULL)").await;
    let mut raw = Raw::connect(server.port).await;
    for (values, tags) in [(["1", "NULL", "3"], "12C12EZ"), (["4", "5", "6"], "12C12C12CZ")] {
        for value in values {
            raw.send(b"P", format!("\0INSERT INTO t VALUES ({value})\0\0\0").as_bytes()).await;
            raw.send(b"B", &[0; 8]).await;
            raw.send(b"E", &[0; 5]).await;
        }
        raw.send(b"S", &[]).await;
        let mut heard = String::new();
        while !heard.ends_with('Z') {
            heard.push(raw.receive().await.unwrap().0.into());
        }
        assert_eq!(heard, tags);
    }
    assert_eq!(client.run("SELECT * FROM t").await, ["4", "5", "6"]);
    assert_eq!(client.run("DESCRIBE HISTORY t").await.len(), 2);
}

#[tokio::test]
async fn a_cancel_or_a_timeout_stops_a_write_and_keeps_the_connection() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (n BIGINT)").await;
    let keep_cancelling = async {
        loop {
            client.inner.cancel_token().cancel_query(NoTls).await.unwrap();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let insert = format!("INSERT INTO t {ENDLESS}");
    let cancelled = tokio::select! { refusal = client.refused(&insert) => refusal, never = keep_cancelling => never };
    assert_eq!(cancelled.code().code(), "57014");
    client.run("SET statement_timeout = '50ms'").await;
    assert!(client.refused(ENDLESS).await.message().contains("statement_timeout"));
    let no_pairs = "SELECT count(*) FROM range(100000) a, range(100000) b WHERE a.id + b.id < 0";
    assert_eq!(client.refused(no_pairs).await.code().code(), "57014");
    assert_eq!(client.refused("SELECT pg_sleep(3600)").await.code().code(), "57014");
    client.run("RESET statement_timeout").await;
    assert_eq!(client.run("SELECT count(*) FROM t").await, ["0"]);
}

#[tokio::test]
async fn an_error_points_at_its_place_in_characters() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (amount INT)").await;
    for (sql, culprit) in [
        ("SELECT 'é',\n  amout FROM t", "amout"),
        ("SELECT 1; SELEC 2", "SELEC 2"),
        ("SELECT 1 FROM nowhere", "nowhere"),
    ] {
        let position = sql[..sql.find(culprit).unwrap()].chars().count() + 1;
        let expected = tokio_postgres::error::ErrorPosition::Original(position.try_into().unwrap());
        assert_eq!(client.refused(sql).await.position(), Some(&expected), "{sql}");
    }
}

#[tokio::test]
async fn statements_past_the_limits_are_refused_and_those_within_run() {
    let server = Server::start();
    let client = server.connect().await;
    let nested = |depth: usize| format!("SELECT {}1{}", "(".repeat(depth), ")".repeat(depth));
    let chained = |length: usize| format!("SELECT 0{}", " + 1".repeat(length));
    for sql in [
        nested(100_000),
        format!("SELECT NULL::int{}", "[]".repeat(20_000)),
        chained(100_000),
        format!("SELECT 1{}", " UNION SELECT 1, 2".repeat(5000)),
    ] {
        assert_eq!(client.refused(&sql).await.code().code(), "54000");
    }
    assert_eq!(client.run(&nested(50)).await, ["1"]);
    assert_eq!(client.run(&chained(100)).await, ["100"]);
}

#[tokio::test]
async fn a_bad_message_ends_its_own_connection_with_a_reason() {
    let server = Server::start();
    let bystander = server.connect().await;
    for message in [&b"?\0\0\0\x04"[..], b"Q\x7f\0\0\0", b"Q\0\0\0\x01", b"B\0\0\0\x07\0\0\x01"] {
        let mut raw = Raw::connect(server.port).await;
        raw.0.write_all(message).await.unwrap();
        let (tag, body) = raw.receive().await.unwrap();
        assert!(tag == b'E' && String::from_utf8_lossy(&body).contains("C08P01"), "{message:?}");
        assert_eq!(raw.receive().await, None);
    }
    assert_eq!(bystander.run("SELECT 1").await, ["1"]);
}

#[tokio::test]
async fn a_statement_that_is_not_utf8_is_refused_and_not_mended() {
    let server = Server::start();
    let mut raw = Raw::connect(server.port).await;
    raw.send(b"Q", b"SELECT 'caf\xE9'\0").await;
    assert!(String::from_utf8_lossy(&raw.receive().await.unwrap().1).contains("C22021"));
    assert_eq!(raw.receive().await.unwrap().0, b'Z');
    assert_eq!(raw.answer("BEGIN").await, "BEGIN\n");
}

#[tokio::test]
async fn each_evolved_column_and_each_misplaced_one_is_announced() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT)").await;
    client.run("INSERT WITH SCHEMA EVOLUTION INTO t SELECT 1 AS code, 'x' AS Note, NULL AS later").await;
    let notices: Vec<_> = client.notices.lock().unwrap().iter().map(ToString::to_string).collect();
    let expected = [
        "WARNING: By position, the query's `code` goes into `id`",
        "add Note string",
        "add later void",
        "the type void",
    ];
    assert!(
        notices.len() == 4 && notices.iter().zip(expected).all(|(notice, part)| notice.contains(part)),
        "{notices:?}"
    );
}

#[tokio::test]
async fn a_hint_that_is_a_statement_clears_the_way() {
    let server = Server::start();
    let client = server.connect().await;
    let refused_at_first = [
        "ALTER TABLE \"My T\" RENAME COLUMN a TO z",
        "ALTER TABLE \"My T\" DROP COLUMN a",
        "ALTER TABLE \"My T\" ADD COLUMN \"x y\" INT",
        "ALTER TABLE \"My T\" REPLACE COLUMNS (b VARCHAR(2))",
        "ALTER TABLE \"My T\" ALTER COLUMN a TYPE BIGINT",
        "ALTER TABLE \"My T\" ALTER COLUMN b TYPE STRING",
        "INSERT WITH SCHEMA EVOLUTION INTO \"My T\" VALUES (1, 'b', 3)",
        "VACUUM \"My T\" RETAIN 1 HOURS",
    ];
    for statement in refused_at_first {
        client.run("DROP TABLE IF EXISTS \"My T\"").await;
        client.run("CREATE TABLE \"My T\" (a INT, b VARCHAR(2) CHECK (b <> '')) TBLPROPERTIES ('levee.schemaEvolution' = 'off')").await;
        client.run(client.refused(statement).await.hint().unwrap()).await;
        client.run(statement).await;
    }
}

#[tokio::test]
async fn another_connection_watches_a_long_statement_and_cancels_it() {
    let server = Server::start();
    let (worker, watcher) = (server.connect().await, server.connect().await);
    worker.run("CREATE TABLE t (n BIGINT)").await;
    let watch = async {
        let busy =
            "FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'INSERT%' AND bytes_written > rows_written";
        eventually("progress", async || watcher.run(&format!("SELECT count(*) {busy}")).await == ["1"]).await;
        watcher.run(&format!("SELECT pg_cancel_backend(pid) {busy}")).await
    };
    let (refusal, sent) = tokio::join!(worker.refused("INSERT INTO t SELECT * FROM range(1000000000000)"), watch);
    assert_eq!((refusal.code().code(), sent), ("57014", vec!["t".to_owned()]));
    assert_eq!(worker.run("SELECT count(*) FROM t").await, ["0"]);
}
