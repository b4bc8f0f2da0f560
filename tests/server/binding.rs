//! What SQL cases cannot see of binding: where an error points, which files a literal skips, and stopping it.

use tokio_postgres::error::ErrorPosition;
use tokio_postgres::types::{ToSql, Type};

use crate::harness::Server;

#[tokio::test]
async fn an_error_points_at_the_part_that_is_at_fault() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT, name STRING)").await;
    // The caret belongs after the bar.
    let cases = [
        "SELECT id, 'é',\n 1 + |nme FROM t",
        "SELECT id FROM t JOIN |nothing USING (id)",
        "SELECT |id FROM t a, t b",
        "SELECT upper(|no_such(id)) FROM t",
        "SELECT count(*), |name FROM t",
        "SELECT id FROM t WHERE |id",
        "SELECT id FROM t WHERE name = 'a' AND |sum(id) > 1",
        "SELECT id FROM t ORDER BY |2",
        "SELECT (SELECT 1 FROM t i WHERE i.id = |o.idd) FROM t o",
        "UPDATE t SET id = |nme",
        "INSERT INTO t VALUES (1, 'a'), (|1 / 0, 'b')",
    ];
    for case in cases {
        let position = case.chars().position(|sign| sign == '|').unwrap() as u32 + 1;
        assert_eq!(
            client.refused(&case.replace('|', "")).await.position(),
            Some(&ErrorPosition::Original(position)),
            "{case}"
        );
    }
}

#[tokio::test]
async fn an_unknown_column_lists_the_nearest_ones() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT, amount INT, amounts INT)").await;
    assert_eq!(
        client.refused("SELECT amont FROM t").await.detail(),
        Some("The nearest columns are `amount`, `amounts`, `id`.")
    );
}

#[tokio::test]
async fn a_literal_or_a_parameter_skips_files_as_one_of_the_columns_type_does() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE t (n INT)",
            "INSERT INTO t VALUES (1)",
            "INSERT INTO t VALUES (5)",
            "INSERT INTO t VALUES (9)",
        ])
        .await;
    for condition in ["= 5", "= 5.0", "= '5'", "= 5e0", "= 5::bigint", "IN (5.0, 6)", "BETWEEN 4.5 AND '6'"] {
        let plan = client.run(&format!("EXPLAIN SELECT * FROM t WHERE n {condition}")).await.concat();
        assert!(plan.contains("files=1, skipped=2"), "{condition}: {plan}");
    }
    for (declared, value) in [(Type::INT8, &5_i64 as &(dyn ToSql + Sync)), (Type::FLOAT8, &5.0_f64), (Type::TEXT, &"5")]
    {
        let rows =
            client.inner.query_typed("EXPLAIN SELECT * FROM t WHERE n = $1", &[(value, declared)]).await.unwrap();
        assert!(rows.iter().any(|row| row.get::<_, &str>(0).contains("files=1, skipped=2")), "{value:?}");
    }
}

/// Each view reads the one before it twice, so binding the last would never end.
#[tokio::test]
async fn binding_stops_at_the_statement_timeout() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE VIEW v0 AS SELECT 1 AS n").await;
    for level in 1..=40 {
        client.run(&format!("CREATE VIEW v{level} AS SELECT 1 AS n")).await;
    }
    for level in (1..=40).rev() {
        let below = level - 1;
        client.run(&format!("CREATE OR REPLACE VIEW v{level} AS SELECT a.n FROM v{below} a, v{below} b")).await;
    }
    client.run("SET statement_timeout = 200").await;
    assert_eq!(client.refused("SELECT * FROM v40").await.code().code(), "57014");
}

#[tokio::test]
async fn a_parameter_among_several_values_takes_a_type_that_holds_them_all() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (n INT, b BIGINT, d DATE, at TIMESTAMP)").await;
    for (condition, wanted) in [("$1 IN (n, b)", Type::INT8), ("$1 BETWEEN d AND at", Type::TIMESTAMPTZ)] {
        let statement = client.inner.prepare(&format!("SELECT 1 FROM t WHERE {condition}")).await.unwrap();
        assert_eq!(statement.params(), [wanted], "{condition}");
    }
}
