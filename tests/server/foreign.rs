//! Tables that other Delta writers have made, or write at the same time.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Client, Server, files_under};

pub(crate) fn commit(table: &Path, version: u64, actions: &[Value]) {
    std::fs::create_dir_all(table.join("_delta_log")).unwrap();
    let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
    std::fs::write(table.join(format!("_delta_log/{version:020}.json")), lines).unwrap();
}

pub(crate) fn metadata(column_metadata: Value) -> Value {
    let schema = json!({"type": "struct", "fields": [{"name": "id", "type": "integer", "nullable": true, "metadata": column_metadata}]});
    json!({"metaData": {
        "id": "x", "format": {"provider": "parquet", "options": {}}, "schemaString": schema.to_string(), "partitionColumns": [], "configuration": {},
    }})
}

pub(crate) fn protocol(reader: &[&str], writer: &[&str]) -> Value {
    json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": reader, "writerFeatures": writer}})
}

#[tokio::test]
async fn a_feature_that_levee_lacks_is_refused_by_name() {
    let server = Server::start();
    let client = server.connect().await;
    let external = server.warehouse.path().join("external");
    commit(&external.join("a"), 0, &[protocol(&["catalogManaged"], &["catalogManaged"]), metadata(json!({}))]);
    let unreadable = client.refused("CREATE TABLE a LOCATION 'external/a'").await;
    assert!(unreadable.message().contains("FOR_READ") && unreadable.message().contains("catalogManaged"));

    let invariant = json!({"delta.invariants": r#"{"expression": {"expression": "id > 0"}}"#});
    for (name, feature, column) in [("b", "icebergCompatV2", json!({})), ("c", "invariants", invariant)] {
        commit(&external.join(name), 0, &[protocol(&[], &[feature]), metadata(column)]);
        client.run(&format!("CREATE TABLE {name} LOCATION 'external/{name}'")).await;
        assert_eq!(client.run(&format!("SELECT count(*) FROM {name}")).await, ["0"]);
        for write in [
            "INSERT INTO {} VALUES (1)",
            "DELETE FROM {}",
            "ALTER TABLE {} ADD COLUMN x INT",
            "VACUUM {}",
            "OPTIMIZE {}",
        ] {
            let unwritable = client.refused(&write.replace("{}", name)).await;
            assert!(unwritable.message().contains("FOR_WRITE") && unwritable.message().contains(feature), "{write}");
        }
    }
}

/// A table of one row at version 1, and the action that added its file.
async fn table_of_one(client: &Client, name: &str) -> (PathBuf, Value) {
    client
        .run_all(&[
            &format!("CREATE TABLE {name} (id INT) LOCATION 'external/{name}'"),
            &format!("INSERT INTO {name} VALUES (1)"),
        ])
        .await;
    let table = client.location(name).await;
    let entry = std::fs::read_to_string(table.join(format!("_delta_log/{:020}.json", 1))).unwrap();
    (table, serde_json::from_str(entry.lines().last().unwrap()).unwrap())
}

/// An `add` of a copy of that file, without statistics.
fn copy_of(table: &Path, add: &Value) -> Value {
    std::fs::copy(table.join(add["add"]["path"].as_str().unwrap()), table.join("their file.parquet")).unwrap();
    json!({"add": {"path": "their%20file.parquet", "size": add["add"]["size"], "dataChange": true, "newField": 1}})
}

#[tokio::test]
async fn another_writers_commit_counts_like_levees_own() {
    let server = Server::start();
    let client = server.connect().await;
    let blind = json!({"commitInfo": {"isBlindAppend": true}});
    let outcomes = [None, Some("CONCURRENT_APPEND"), Some("CONCURRENT_DELETE_READ"), Some("METADATA_CHANGED")];
    for (number, outcome) in outcomes.into_iter().enumerate() {
        let name = format!("t{number}");
        let (table, add) = table_of_one(&client, &name).await;
        client.run_all(&["BEGIN", &format!("UPDATE {name} SET id = 2")]).await;
        let theirs = match number {
            0 => vec![blind.clone(), copy_of(&table, &add)],
            1 => vec![copy_of(&table, &add)],
            2 => vec![json!({"remove": {"path": add["add"]["path"], "dataChange": true}})],
            _ => vec![metadata(json!({}))],
        };
        commit(&table, 2, &theirs);
        match outcome {
            Some(class) => assert!(client.refused("COMMIT").await.message().contains(class), "{class}"),
            None => assert_eq!(client.run(&format!("COMMIT; SELECT id FROM {name} ORDER BY id")).await, ["1", "2"]),
        }
    }
}

#[tokio::test]
async fn a_damaged_file_is_named_and_the_connection_lives() {
    let server = Server::start();
    let client = server.connect().await;
    let (table, add) = table_of_one(&client, "t").await;
    let file = add["add"]["path"].as_str().unwrap();
    std::fs::write(table.join(file), vec![7; add["add"]["size"].as_u64().unwrap() as usize]).unwrap();
    assert!(client.refused("SELECT * FROM t").await.message().contains(file));
    std::fs::write(table.join(format!("_delta_log/{:020}.json", 2)), "{\"add\": ").unwrap();
    assert!(client.refused("INSERT INTO t VALUES (2)").await.message().contains("2.json is damaged"));
    client.run("DROP TABLE t").await;
    assert_eq!(files_under(&table).len(), 4);
}

#[tokio::test]
async fn a_location_must_be_open_to_clients() {
    let outside = tempfile::tempdir().unwrap();
    let allowed = outside.path().join("allowed");
    let server = Server::with_flags(&["--allow-location", allowed.to_str().unwrap()]);
    let client = server.connect().await;
    std::fs::create_dir_all(server.warehouse.path().join("external")).unwrap();
    std::os::unix::fs::symlink(outside.path(), server.warehouse.path().join("external/link")).unwrap();
    let allowed = allowed.display();
    for location in
        [&format!("{allowed}-not/t"), &format!("{allowed}/../t"), "external/../tables/t", "external/link/t", "_catalog"]
    {
        let refusal = client.refused(&format!("CREATE TABLE t (id INT) LOCATION '{location}'")).await;
        assert!(refusal.code().code() == "42501" && refusal.hint().unwrap().contains("--allow-location"), "{location}");
    }
    client.run(&format!("CREATE TABLE t LOCATION '{allowed}/t' AS SELECT 1 AS id")).await;
    assert_eq!(files_under(outside.path()).len(), 2);
}

#[tokio::test]
async fn a_table_that_was_made_anew_is_written_from_its_own_tip() {
    let server = Server::start();
    let client = server.connect().await;
    let (table, _) = table_of_one(&client, "t").await;
    client.run("SELECT * FROM t").await;
    std::fs::remove_dir_all(&table).unwrap();
    commit(&table, 0, &[protocol(&[], &[]), metadata(json!({}))]);
    client.run("INSERT INTO t VALUES (2)").await;
    assert_eq!(crate::kernel::read(&table).await, (1, vec![json!({"id": 2})]));
}
