//! CHECKs and defaults are stored as text that means the same to Spark, and read with the meaning that their author
//! had.

use serde_json::{Value, json};

use crate::harness::{Client, Server};

const COLUMNS: &str = "i INT, l BIGINT, d DOUBLE, s STRING, a ARRAY<INT>, day DATE, items ARRAY<STRUCT<n: INT>>";
const ROWS: &str = "VALUES (7, 9007199254740993, 2.5, 'Ab1', array(3, 4), DATE '2026-02-01', array(named_struct('n', 1))), \
                    (-7, -9, 3.5, 'b', array(5), DATE '2026-02-02', array(named_struct('n', 2))), \
                    (1, 1, 0, NULL, array(), NULL, NULL)";

async fn stored_check(client: &Client, check: &str) -> String {
    client.run(&format!("CREATE OR REPLACE TABLE t ({COLUMNS}, CONSTRAINT c CHECK ({check}))")).await;
    client.run("SHOW TBLPROPERTIES t ('delta.constraints.c')").await.concat().replace("delta.constraints.c ", "")
}

#[tokio::test]
async fn an_expression_is_stored_in_sparks_spelling_and_keeps_its_values() {
    let server = Server::start();
    let client = server.connect().await;
    client.run_all(&[&format!("CREATE TABLE rows ({COLUMNS})"), &format!("INSERT INTO rows {ROWS}")]).await;
    for (written, stored) in [
        ("i > 0 AND length(s) < 3 OR d / 2 > 1", "i > 0 AND length(s) < 3 OR d / 2 > 1"),
        ("i / 2 = 3", "CAST(i / 2 AS INT) = 3"),
        ("(l + 2) / 2 * 2 = l + 1", "(l + 2) DIV 2 * 2 = l + 1"),
        (
            "i::text <> '7' AND i::int8 < 2 AND l::double precision > 0",
            "CAST(i AS STRING) <> '7' AND CAST(i AS BIGINT) < 2 AND CAST(l AS DOUBLE) > 0",
        ),
        ("s ~ '^[[:upper:]]'", r"regexp_like(s, '^[\\p{Lu}]')"),
        ("s !~* '^a'", "(NOT regexp_like(s, '(?iu)^a'))"),
        ("s ~~* 'a%'", "s ILIKE 'a%'"),
        ("i = ANY (ARRAY[1, 7])", "i IN (1, 7)"),
        ("i <> ALL ('{1}'::int[])", "(NOT array_contains(CAST(array('1') AS ARRAY<INT>), i))"),
        ("a[1] = 3 OR a[i] = 0", "try_element_at(a, 1) = 3 OR try_element_at(a, nullif(i, 0)) = 0"),
        ("items[1].n = 1", "try_element_at(items, 1).n = 1"),
        ("a <@ ARRAY[3, 4]", "(size(array_except(a, array_compact(array(3, 4)))) = 0)"),
        ("array_length(a, 1) < 2", "nullif(cardinality(a), 0) < 2"),
        ("s = ANY ('{b,c}')", "array_contains(CAST(array('b', 'c') AS ARRAY<STRING>), s)"),
        (r"s::bytea = '\x62'::bytea", "CAST(s AS BINARY) = X'62'"),
        ("s::varchar(1) = 'A' OR s ^@ 'b'", "CAST(s AS STRING) = 'A' OR (left(s, length('b')) = 'b')"),
        ("d = trunc(d)", "d = (d - d % 1)"),
        ("substr(s, i - 5) = 'b1'", "SUBSTRING(s, CASE WHEN (i - 5) < 1 THEN 1 ELSE (i - 5) END) = 'b1'"),
        ("to_char(day, 'YYYY-MM-DD') = '2026-02-01'", "date_format(day, 'yyyy-MM-dd') = '2026-02-01'"),
        ("i ^ 2 > 10 AND i # 3 = 4", "power(i, 2) > 10 AND ((i | 3) - (i & 3)) = 4"),
        ("i | 8 & 3 = 3", "(i | 8) & 3 = 3"),
        ("concat(s, i) = '1'", "concat_ws('', s, i) = '1'"),
        ("strpos(s, 'b') = 2 AND btrim(s, '1') = 'Ab'", "instr(s, 'b') = 2 AND TRIM(BOTH '1' FROM s) = 'Ab'"),
        ("round(d) = 2 OR log(d + 6.5) = 1", "rint(d) = 2 OR log10((d + 6.5)) = 1"),
        ("extract(dow FROM day) = 0", "(dayofweek(day) - 1) = 0"),
        ("day - DATE '2026-01-31' = 1", "datediff(day, DATE '2026-01-31') = 1"),
    ] {
        assert_eq!(stored_check(&client, written).await, stored);
        let values = async |test: &str| client.run(&format!("SELECT {test} FROM rows ORDER BY i")).await;
        assert_eq!(values(&stored.replace(r"\\", r"\")).await, values(written).await, "{written}");
    }
}

#[tokio::test]
async fn postgres_defaults_are_respelled_and_what_spark_lacks_is_refused() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE TABLE t (n INT, id TEXT DEFAULT gen_random_uuid(), tags TEXT[] DEFAULT '{a,b}', doc JSONB DEFAULT '{}'::jsonb, \
             kind VARCHAR(9) DEFAULT 'new'::character varying, at TIMESTAMP_NTZ DEFAULT (now() AT TIME ZONE 'utc'))",
        )
        .await;
    let defaults =
        "SELECT column_default FROM information_schema.columns WHERE table_name = 't' ORDER BY ordinal_position";
    let stored = [
        "uuid()",
        "CAST(array('a', 'b') AS ARRAY<STRING>)",
        "'{}'",
        "CAST('new' AS STRING)",
        "(convert_timezone('utc', now()))",
    ];
    assert_eq!(client.run(defaults).await[1..], stored);
    assert_eq!(
        client.run("INSERT INTO t (n) VALUES (1) RETURNING length(id), tags[2], doc, kind, year(at) > 2000").await,
        ["36 b {} new t"]
    );
    for check in ["tags[1:1] IS NULL", "gcd(n, 2) = 1", r"kind ~ '\mnew'", "substring(kind FROM 'e.') = 'ew'"] {
        let refusal = client.refused(&format!("ALTER TABLE t ADD CONSTRAINT c CHECK ({check})")).await;
        assert!(refusal.message().contains("Spark has nothing that means the same"), "{refusal}");
    }
    assert_eq!(client.refused("ALTER TABLE t ADD CONSTRAINT c CHECK (kind ~ '[')").await.code().code(), "0A000");
}

/// An external table with a CHECK, whose first commit is by this engine.
fn put_table(server: &Server, name: &str, engine: &str, check: &str) {
    let column =
        |name: &str, data_type: Value| json!({"name": name, "type": data_type, "nullable": true, "metadata": {}});
    let array = json!({"type": "array", "elementType": "integer", "containsNull": true});
    let schema = json!({"type": "struct", "fields": [column("i", json!("integer")), column("s", json!("string")), column("a", array)]});
    let actions = [
        json!({"commitInfo": {"engineInfo": engine}}),
        json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 3}}),
        json!({"metaData": {"id": name, "schemaString": schema.to_string(), "configuration": {"delta.constraints.c": check}}}),
    ];
    server.put(&format!("{name}/_delta_log/{:020}.json", 0), actions.map(|action| format!("{action}\n")).concat());
}

#[tokio::test]
async fn text_that_means_two_things_keeps_the_meaning_that_it_had_for_its_author() {
    let server = Server::start();
    let client = server.connect().await;
    // Each holds for the row in Spark, and not in the SQL that Levee's clients speak.
    let checks = [
        "i / 2 = 1.5",
        "a[1] = 20",
        "concat(s, NULL) IS NULL",
        "substring(s, -2) = 'ba' AND substr(s, 0, 1) = 'a'",
        "left(s, -1) = ''",
        "regexp_replace(s, 'a', '') = 'b'",
        "log(i) > 1",
        "round(2.5e0) = 3",
        "array_position(a, 5) = 0",
        "extract(dow FROM DATE '2026-02-01') = 1",
    ];
    for (number, check) in checks.into_iter().enumerate() {
        for (author, engine) in [("spark", "Apache-Spark/4.0.0 Delta-Lake/4.0.0"), ("levee", "Levee/0.1.0")] {
            let name = format!("{author}{number}");
            put_table(&server, &name, engine, check);
            client.run(&format!("CREATE TABLE {name} LOCATION 'external/{name}'")).await;
            client
                .run(&format!("ALTER TABLE {name} ALTER COLUMN i COMMENT 'a later definition is no new author'"))
                .await;
            let outcome =
                client.inner.batch_execute(&format!("INSERT INTO {name} VALUES (3, 'aba', array(10, 20))")).await;
            let expected = if author == "spark" { None } else { Some("23001") };
            assert_eq!(
                outcome.as_ref().err().map(|refusal| refusal.code().unwrap().code()),
                expected,
                "{author}: {check}"
            );
        }
    }
}

#[tokio::test]
async fn a_log_that_alone_tells_what_a_check_means_is_not_erased() {
    let server = Server::start();
    let client = server.connect().await;
    put_table(&server, "t", "Levee/0.1.0", "i / 2 = 1");
    client.run("CREATE TABLE t LOCATION 'external/t'").await;
    assert_eq!(client.refused("REORG TABLE t APPLY (ERASE)").await.code().code(), "0A000");
    client.run("ALTER TABLE t DROP CONSTRAINT c; ALTER TABLE t ADD CONSTRAINT c CHECK (i / 2 = 1)").await;
    client.run("REORG TABLE t APPLY (ERASE)").await;
    assert_eq!(server.twin().connect().await.run("INSERT INTO t (i) VALUES (3) RETURNING i").await, ["3"]);
}
