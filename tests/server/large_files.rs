//! A large file is read in blocks, which conditions and the keys of joins thin out, and which are cached. A small one
//! is read whole. So the same rows must give the same answers in either.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::harness::{Client, Server};

const PROPERTIES: &str = "TBLPROPERTIES ('delta.enableDeletionVectors' = true, 'delta.columnMapping.mode' = 'name',
    'delta.enableTypeWidening' = true, 'delta.autoOptimize.autoCompact' = false)";
/// Two row groups, of which the second ends within a block.
const ROWS: &str = "SELECT id, (id * 7919 % 5003)::INT AS near, nullif(id % 1000, 7) * 1000000007 AS far,
    nullif('kind' || id % 5, 'kind3') AS kind, 'name' || id % 400 AS name, (id % 977 / 4)::DECIMAL(9, 2) AS price,
    DATE '2020-01-01' + (id / 100)::INT AS day, named_struct('a', id % 11) AS s, id % 20 AS part,
    left(md5(id::TEXT), 6) AS pad FROM range(140000)";
const CHANGES: [&str; 5] = [
    "DELETE FROM {} WHERE id % 97 = 0 OR id BETWEEN 8000 AND 17000",
    "ALTER TABLE {} ALTER COLUMN near TYPE BIGINT",
    "ALTER TABLE {} RENAME COLUMN name TO label",
    "ALTER TABLE {} ADD COLUMN late INT",
    "UPDATE {} SET late = 1, near = near + 1 WHERE id % 1001 = 5",
];
const TERMS: [&str; 16] = [
    "id = 131073",
    "id BETWEEN 7990 AND 17010",
    "id > 139990",
    "near < 40",
    "near IN (1, 2, 5000)",
    "far IS NULL",
    "kind = 'kind1'",
    "kind IS NULL",
    "label LIKE '%99'",
    "price >= 240.5",
    "day < DATE '2020-02-01'",
    "s.a = 3",
    "late = 1",
    "late IS NULL",
    "(near > id OR kind = 'kind4')",
    "1000 / (id % 97) > 500",
];
const JOINS: [&str; 8] = [
    "keys k JOIN t ON k.{key} = t.{key}",
    "t JOIN keys k ON k.{key} = t.{key} AND k.near = t.near",
    "keys k LEFT JOIN t ON k.{key} = t.{key}",
    "keys k RIGHT JOIN t ON k.{key} = t.{key}",
    "keys k JOIN t ON k.{key} IS NOT DISTINCT FROM t.{key}",
    "t SEMI JOIN keys k ON k.{key} = t.{key}",
    "t ANTI JOIN keys k ON k.{key} = t.{key}",
    "keys k JOIN (SELECT {key} AS own, min(id) AS id, sum(price) AS price FROM t GROUP BY 1) t ON k.{key} = t.own",
];

/// `large` has one file, and `small` one for each of its partitions.
async fn twins(client: &Client) {
    for (table, layout) in [("large", ""), ("small", "PARTITIONED BY (part)")] {
        client.run(&format!("CREATE TABLE {table} {layout} {PROPERTIES} AS {ROWS}")).await;
        for change in CHANGES {
            client.run(&change.replace("{}", table)).await;
        }
    }
    let keys = "SELECT id::INT AS id, near, far, day FROM large WHERE id % 9001 = 1 OR id = 7";
    client.run(&format!("CREATE TABLE keys AS {keys} UNION ALL SELECT -1, -1, -1, NULL")).await;
    for (table, takes_keys) in [("large", true), ("small", false)] {
        let plan = client.run(&format!("EXPLAIN SELECT * FROM {table} JOIN keys USING (id)")).await.concat();
        assert_eq!(plan.contains("join_keys=1"), takes_keys, "{plan}");
    }
}

#[tokio::test]
async fn conditions_and_joins_give_the_same_rows_as_in_small_files() {
    let (server, mut random) = (Server::start(), StdRng::seed_from_u64(21));
    let client = server.connect().await;
    twins(&client).await;
    let sums = "count(*), count(t.id), sum(t.id), sum(t.price)";
    let alone = TERMS.iter().map(|term| {
        let others = TERMS.choose(&mut random).filter(|_| random.random()).unwrap_or(&"true");
        format!("SELECT {sums}, min(kind), max(label), sum(s.a), max(day) FROM t WHERE {term} AND {others}")
    });
    let joined = JOINS.iter().flat_map(|join| ["id", "far", "day"].map(|key| join.replace("{key}", key)));
    for query in alone.chain(joined.map(|join| format!("SELECT {sums} FROM {join}"))) {
        let answer = async |table| client.run(&format!("WITH t AS (SELECT * FROM {table}) {query}")).await;
        assert_eq!(answer("large").await, answer("small").await, "{query}");
    }
}

/// The greatest text has no fixed size, so DataFusion's own node runs the query that asks for it too.
#[tokio::test]
async fn coded_groups_have_the_same_results_as_hashed_ones() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(&format!("CREATE TABLE t {PROPERTIES} AS {ROWS}")).await;
    for change in [CHANGES[0], "ALTER TABLE {} ADD late CHAR(5)", "UPDATE {} SET late = kind WHERE id % 1001 = 5"] {
        client.run(&change.replace("{}", "t")).await;
    }
    let results = "count(*) AS n, count(far) FILTER (WHERE near > 9) AS known, sum(price) AS total, avg(near) AS mean,
        min(day) AS first, bool_and(id % 9999 > 0) AS each";
    // Each with whether the scan leaves a key in its dictionaries, which it cannot if anything else looks at that.
    let cases = [
        ("kind", "near < 900", true),
        ("kind", "kind > 'kind1' OR near < 9", false),
        ("kind, late", "true", true),
        ("name, kind", "near % 700 = 1", true),
        ("kind, upper(kind)", "true", false),
        ("repeat(name, 3)", "true", false),
        ("kind, part, s.a, far % 2", "near < 900", true),
        // These pass the limit on groups: at once, after some batches, and only by their keys together.
        ("pad", "near % 3 = 1", true),
        ("kind, id - id % 10", "true", true),
        ("day, kind", "true", true),
    ];
    for (keys, condition, has_dictionaries) in cases {
        let groups = |more| {
            format!(
                "SELECT concat_ws('/', {keys}) AS key, {results}, {more} AS more FROM t WHERE {condition} GROUP BY {keys}"
            )
        };
        let mut answers = Vec::new();
        for (more, is_coded) in [("max(near)", true), ("max(pad)", false)] {
            let all = "concat_ws(' ', key, n, known, total, mean, first, each)";
            let query = format!("SELECT count(more), sum(hash({all})) FROM ({})", groups(more));
            let plan = client.run(&format!("EXPLAIN {query}")).await.concat();
            let found = (plan.contains("coded"), plan.contains("dictionaries="));
            assert_eq!(found, (is_coded, is_coded && has_dictionaries), "{query}: {plan}");
            answers.push(client.run(&query).await);
        }
        assert_eq!(answers[0], answers[1], "{keys}");
    }
}

#[tokio::test]
async fn no_expression_sees_a_group_that_a_joins_keys_have_thinned_out() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE t AS SELECT id % 100 AS k, 1 AS n, md5(id::TEXT) AS pad FROM range(20000)",
            "INSERT INTO t VALUES (2, 0, '')",
            "CREATE TABLE keys AS SELECT 1::BIGINT AS k",
        ])
        .await;
    let query = "SELECT g.* FROM keys JOIN (SELECT k, 400 / sum(n) AS share FROM t GROUP BY k) g USING (k)";
    assert!(client.run(&format!("EXPLAIN {query}")).await.concat().contains("join_keys=1"));
    assert_eq!(client.run(query).await, ["1 2"]);
}

#[tokio::test]
async fn the_cache_does_not_answer_for_a_version_that_was_vacuumed() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t AS SELECT md5(id::TEXT) AS secret FROM range(20000)").await;
    assert_eq!(client.run("SELECT count(secret) FROM t").await, ["20000"]);
    client.run_all(&["DELETE FROM t", "SET spark.databricks.delta.retentionDurationCheck.enabled = false"]).await;
    client.run("VACUUM t RETAIN 0 HOURS").await;
    let refusal = client.refused("SELECT count(secret) FROM t VERSION AS OF 0").await;
    assert!(refusal.message().contains("DELTA_FILE_NOT_FOUND"), "{refusal}");
}

#[tokio::test]
async fn joins_start_with_the_smallest_result_whatever_their_written_order() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            "CREATE TABLE sales AS SELECT id % 2000 AS item, id % 5000 AS buyer FROM range(20000)",
            "CREATE TABLE buyers AS SELECT id AS person FROM range(5000)",
            "CREATE TABLE items AS SELECT id AS thing, id AS price FROM range(2000)",
        ])
        .await;
    let query = "SELECT count(*) FROM buyers, sales, items WHERE buyer = person AND item = thing AND price < 10";
    let plan = client.run(&format!("EXPLAIN {query}")).await.concat();
    let keys: Vec<_> = plan.split("on=[(").skip(1).filter_map(|join| join.split('@').next()).collect();
    assert_eq!(keys, ["buyer", "thing"], "{plan}");
    assert_eq!(client.run(query).await, ["100"]);
}
