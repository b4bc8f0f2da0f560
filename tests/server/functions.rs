//! The function registry: every signature works, and the manual lists them all.

use std::fmt::Write;

use levee_plan::{Function, FunctionKind, dialect_functions, functions};
use tokio_postgres::SimpleQueryMessage;

use crate::harness::{Client, Server, refusal, repository};

/// Set this variable to write `docs/functions.md` anew.
const REWRITE: &str = "BLESS";

fn manual() -> String {
    let page = std::fs::read_to_string(repository().join("docs/functions.md")).unwrap();
    let mut text = page[..page.find("\n## ").unwrap_or(page.len())].to_owned();
    let all: Vec<_> = functions().iter().chain(dialect_functions()).collect();
    for topic in all.chunk_by(|a, b| a.topic == b.topic) {
        writeln!(
            text,
            "\n## {}\n\n| Function | Signatures | From | What it gives |\n|---|---|---|---|",
            topic[0].topic
        )
        .unwrap();
        for function in topic {
            let [names, signatures] = [function.names.join("`, `"), function.signatures().join("`<br>`")];
            writeln!(
                text,
                "| `{names}` | `{signatures}` | {} | {} |",
                function.dialects,
                function.description.replace('|', "\\|")
            )
            .unwrap();
        }
    }
    text
}

#[test]
fn the_manual_lists_the_registry() {
    let (path, wanted) = (repository().join("docs/functions.md"), manual());
    if std::env::var_os(REWRITE).is_some() {
        std::fs::write(&path, &wanted).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == wanted, "Run this test with {REWRITE}=1.");
}

/// A value for each kind of parameter. The table `samples` has each in the column of its position.
const SAMPLES: [(&str, &str); 19] = [
    ("boolean", "true"),
    ("int", "2"),
    ("bigint", "2::bigint"),
    ("integer", "2::smallint"),
    ("double", "0.5e0"),
    ("float", "0.5::real"),
    ("decimal", "2.50"),
    ("number", "2"),
    ("string", "'day'::text"),
    ("binary", "'ab'::bytea"),
    ("date", "DATE '2026-01-31'"),
    ("timestamp", "TIMESTAMP '2026-01-31 17:45:00'"),
    ("timestamp_ntz", "'2026-01-31 17:45:00'::timestamp_ntz"),
    ("moment", "TIMESTAMP '2026-01-31 17:45:00'"),
    ("map", "map(2, 3)"),
    ("string[]", "array('a', 'b')"),
    ("double[]", "array(1e0, 2e0)"),
    ("[]", "array(3, 2, NULL, 2)"),
    ("", "2"),
];

/// The three ways to pass an argument: as a constant, from a column, and as NULL.
fn arguments(parameter: &str) -> [String; 3] {
    let parameter = parameter.split(" = ").next().unwrap().rsplit(' ').next().unwrap().trim_end_matches(['?', '.']);
    if let "time" | "interval" | "json" | "jsonb" = parameter {
        let text = if parameter.starts_with("json") { r#"{"day": [1]}"# } else { "01:30:00" };
        let constant = format!("'{text}'::{parameter}");
        return [constant.clone(), format!("CASE WHEN c0 THEN {constant} END"), "NULL".to_owned()];
    }
    let exact = SAMPLES.iter().position(|(name, _)| *name == parameter);
    let position =
        exact.or(SAMPLES.iter().position(|(name, _)| matches!(*name, "[]" | "") && parameter.ends_with(name))).unwrap();
    [SAMPLES[position].1.to_owned(), format!("c{position}"), "NULL".to_owned()]
}

fn calls(function: &Function, signature: &str) -> [String; 3] {
    let parameters = signature[1..signature.find(')').unwrap()].split(", ").filter(|parameter| !parameter.is_empty());
    let arguments: Vec<_> = parameters.map(arguments).collect();
    let over = if function.kind == FunctionKind::Window { " OVER ()" } else { "" };
    [0, 1, 2].map(|way| {
        let list: Vec<_> = arguments.iter().map(|ways| ways[way].as_str()).collect();
        format!("SELECT pg_catalog.\"{}\"({}){over} FROM samples", function.names[0], list.join(", "))
    })
}

/// The rows, or the error's SQLSTATE and message.
async fn answer(client: &Client, sql: &str) -> Result<Vec<Option<String>>, (String, String)> {
    let messages = client
        .inner
        .simple_query(sql)
        .await
        .map_err(refusal)
        .map_err(|cause| (cause.code().code().to_owned(), cause.message().to_owned()))?;
    let value =
        |message| if let SimpleQueryMessage::Row(row) = message { Some(row.get(0).map(str::to_owned)) } else { None };
    Ok(messages.into_iter().filter_map(value).collect())
}

/// A sample may be no fit value for a function, which then refuses it. But no call may meet a fault.
#[tokio::test]
async fn a_function_gives_the_same_for_a_constant_and_a_column_and_never_faults() {
    const VARYING: [&str; 10] = [
        "randn",
        "arrays_zip",
        "arrow_field",
        "random",
        "uuid",
        "now",
        "localtimestamp",
        "current_time",
        "unix_timestamp",
        "shuffle",
    ];
    let server = Server::start();
    let client = server.connect().await;
    let columns: Vec<_> =
        SAMPLES.iter().enumerate().map(|(position, (_, value))| format!("{value} AS c{position}")).collect();
    answer(&client, &format!("CREATE TABLE samples AS SELECT {}", columns.join(", "))).await.unwrap();
    let mut faults = Vec::new();
    for function in functions()
        .iter()
        .filter(|function| !matches!(function.names[0], "pg_sleep" | "pg_terminate_backend" | "pg_cancel_backend"))
    {
        for signature in function.signatures() {
            let mut answers = Vec::new();
            for sql in calls(function, &signature) {
                let answer = answer(&client, &sql).await;
                faults.extend(
                    answer
                        .as_ref()
                        .err()
                        .filter(|(state, _)| state.starts_with("XX"))
                        .map(|(_, message)| format!("{sql}: {message}")),
                );
                answers.push(answer);
            }
            if let [Ok(constant), Ok(column), _] = &answers[..]
                && constant != column
                && !VARYING.contains(&function.names[0])
            {
                faults.push(format!(
                    "{}{signature}: {constant:?} for constants and {column:?} for columns",
                    function.names[0]
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
