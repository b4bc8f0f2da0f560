//! Any table that is exported, in any format, loads back equal. `SEEDS=500` tries more.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::harness::{Server, files_under};

/// Each scalar type, with values that are hard to write down.
const SCALARS: [(&str, &[&str]); 12] = [
    ("BOOLEAN", &["true", "false"]),
    ("TINYINT", &["-128", "0"]),
    ("BIGINT", &["-9223372036854775808", "9007199254740993"]),
    ("FLOAT", &["0.1", "NaN", "-Infinity", "3.4028235e38", "1e-45"]),
    ("DOUBLE", &["0.30000000000000004", "NaN", "Infinity", "-0.0", "1e308", "5e-324"]),
    ("DECIMAL(38,10)", &["-9999999999999999999999999999.9999999999", "0.0000000001", "1.5"]),
    ("DATE", &["0001-01-01", "9999-12-31", "2026-01-02"]),
    ("TIMESTAMP", &["1800-01-01 00:00:00.000001", "2026-10-25 02:30:00+01", "2026-10-25 02:30:00+02"]),
    ("TIMESTAMP_NTZ", &["2026-03-29 02:30:00", "1969-12-31 23:59:59.999999"]),
    ("BINARY", &["", "\\x00", "é\"\n"]),
    (
        "STRING",
        &[
            "",
            " ",
            " a ",
            "NULL",
            "NaN",
            "007",
            "a;b",
            "a,b|c\t",
            "\"",
            "\\\"",
            "\\",
            "a\r\nb",
            "\\.",
            "\u{feff}é",
            "{}",
        ],
    ),
    ("STRING", &["c0", "1", "01/02/2026", "\\N"]),
];

enum Kind {
    Scalar(usize),
    Array(Box<Kind>),
    Map(usize, Box<Kind>),
    Struct(Box<[Kind; 2]>),
}

impl Kind {
    fn random(random: &mut StdRng, depth: u32) -> Self {
        let (scalar, choice) = (random.random_range(0..SCALARS.len()), random.random_range(0..8));
        let mut part = || Self::random(random, depth + 1);
        match choice {
            0 if depth < 2 => Self::Array(part().into()),
            1 if depth < 2 => Self::Map(scalar, part().into()),
            2 if depth < 2 => Self::Struct([part(), part()].into()),
            3 => Self::Scalar(10),
            _ => Self::Scalar(scalar),
        }
    }

    fn sql(&self) -> String {
        match self {
            Self::Scalar(scalar) => SCALARS[*scalar].0.to_owned(),
            Self::Array(element) => format!("ARRAY<{}>", element.sql()),
            Self::Map(key, value) => format!("MAP<{}, {}>", SCALARS[*key].0, value.sql()),
            Self::Struct(fields) => format!("STRUCT<a: {}, b: {}>", fields[0].sql(), fields[1].sql()),
        }
    }

    fn value(&self, random: &mut StdRng) -> String {
        let scalar = |scalar: usize, random: &mut StdRng| {
            format!("CAST('{}' AS {})", SCALARS[scalar].1.choose(random).unwrap(), SCALARS[scalar].0)
        };
        let value = match self {
            _ if random.random_bool(0.25) => "NULL".to_owned(),
            Self::Scalar(own) => return scalar(*own, random),
            Self::Array(element) => {
                format!(
                    "array({})",
                    (0..random.random_range(0..3)).map(|_| element.value(random)).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Map(key, value) => format!("map({}, {})", scalar(*key, random), value.value(random)),
            Self::Struct(fields) => {
                format!("named_struct('a', {}, 'b', {})", fields[0].value(random), fields[1].value(random))
            }
        };
        format!("CAST({value} AS {})", self.sql())
    }
}

#[tokio::test]
async fn any_table_loads_back_equal_from_each_format() {
    let seeds: u64 = std::env::var("SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let server = Server::start();
    let client = server.connect().await;
    client.run("SET TimeZone = 'Europe/Oslo'").await;
    for seed in 0..seeds {
        let random = &mut StdRng::seed_from_u64(seed);
        let kinds: Vec<_> = (0..random.random_range(1..5)).map(|_| Kind::random(random, 0)).collect();
        let columns: Vec<_> = kinds.iter().enumerate().map(|(at, kind)| format!("c{at} {}", kind.sql())).collect();
        let names = (0..kinds.len()).map(|at| format!("c{at}")).collect::<Vec<_>>().join(", ");
        let mut row = || format!("({})", kinds.iter().map(|kind| kind.value(random)).collect::<Vec<_>>().join(", "));
        let rows: Vec<_> = (0..12).map(|_| row()).collect();
        let create = |name: &str| format!("CREATE OR REPLACE TABLE {name} ({})", columns.join(", "));
        client.run_all(&[&create("t"), &format!("INSERT INTO t VALUES {}", rows.join(", "))]).await;
        let all = async |table: &str| {
            client.run(&format!("SELECT to_json(struct({names}))::string AS r FROM {table} ORDER BY r")).await
        };
        let ways = [
            ("parquet", "", "", "PARQUET"),
            ("json.zst", "", "", "JSON"),
            ("csv.gz", "(HEADER)", "", "CSV FORMAT_OPTIONS (header 'true')"),
            ("csv", "", "BY POSITION", "CSV FORMAT_OPTIONS (header 'false')"),
        ];
        for (ending, options, matching, format) in ways {
            let file = format!("'external/{seed}.{ending}'");
            let load = format!("COPY INTO back {matching} FROM {file} FILEFORMAT = {format}");
            client.run_all(&[&format!("COPY t TO {file} {options}"), &create("back"), &load]).await;
            assert_eq!(all("back").await, all("t").await, "seed {seed}, {ending}: {columns:?}");
        }
    }
}

#[tokio::test]
async fn an_export_replaces_no_folder_on_a_disk() {
    let server = Server::start();
    let client = server.connect().await;
    server.put("out/a.csv", b"1\n");
    let refusal = client.refused("COPY (SELECT 1 AS n) TO 'external/out' (FORMAT csv, OVERWRITE)").await;
    assert_eq!(refusal.code().code(), "58P02");
}

#[tokio::test]
async fn a_large_export_appears_whole_or_not_at_all() {
    let server = Server::start();
    let (client, folder) = (server.connect().await, server.warehouse.path().join("external"));
    let export = |last: u32| {
        format!(
            "COPY (SELECT n, repeat('x', 400 + 1 / (n - 40000)) AS pad FROM generate_series(1, {last}) AS g(n)) TO 'external/a.csv' (HEADER)"
        )
    };
    assert_eq!(client.refused(&export(40_000)).await.code().code(), "22012");
    crate::harness::eventually("no file", async || files_under(&folder).is_empty()).await;
    client.run(&export(30_000)).await;
    assert_eq!(client.run("SELECT count(*), max(n) FROM read_files('external/a.csv')").await, ["30000 30000"]);
    assert_eq!(files_under(&folder).len(), 1);
}
