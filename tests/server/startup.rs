//! The command line, the configuration file, and stopping.

use std::process::Command;
use std::sync::Arc;

use crate::harness::{Server, eventually, levee_serve, repository};

pub(crate) fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && message.lines().count() == 1, "{message}");
    message
}

#[test]
fn what_stops_the_start_is_one_plain_line() {
    let server = Server::start();
    let folder = server.warehouse.path();
    std::fs::write(folder.join("file"), "").unwrap();
    std::fs::write(folder.join("typo.toml"), "\nlisen = 1").unwrap();
    std::fs::write(folder.join("defaults.toml"), "[table_defaults]\ndelta.apendOnly = true").unwrap();
    std::fs::create_dir_all(folder.join("newer/_catalog")).unwrap();
    std::fs::write(folder.join(format!("newer/_catalog/{:020}.json", 0)), r#"{"format": 99}"#).unwrap();
    let taken = format!("127.0.0.1:{}", server.port);
    let cases = [
        (["--listen", &taken], "in use"),
        (["--listen", "0.0.0.0:0"], "loopback"),
        (["--warehouse", "file/warehouse"], "cannot open the warehouse"),
        (["--warehouse", "newer"], "format 99"),
        (["--config", "typo.toml"], "line 2: unknown field `lisen`"),
        (["--config", "defaults.toml"], "Did you mean `delta.appendOnly`?"),
    ];
    for (flags, cause) in cases {
        let message = failure(levee_serve().current_dir(folder).env("LEVEE_LISTEN", "127.0.0.1:0").args(flags));
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let file = "warehouse = 'of-file'\nlisten = '127.0.0.1:0'\n[table_defaults]\n'delta.columnMapping.mode' = 'name'\ndelta.appendOnly = true";
    std::fs::write(folder.path().join("levee.toml"), file).unwrap();
    let mut command = levee_serve();
    command.current_dir(folder.path()).args(["--config", "levee.toml"]);
    for expected in ["of-file", "of-variable", "of-flag"] {
        match expected {
            "of-variable" => command.env("LEVEE_WAREHOUSE", expected),
            "of-flag" => command.args(["--warehouse", expected]),
            _ => &mut command,
        };
        let server = Server::spawn(&mut command, folder.clone());
        let client = server.connect().await;
        client.run("CREATE TABLE t (id INT) TBLPROPERTIES ('delta.appendOnly' = 'false')").await;
        assert!(client.location("t").await.to_str().unwrap().contains(expected));
        let properties =
            ["delta.appendOnly false", "delta.columnMapping.maxColumnId 1", "delta.columnMapping.mode name"];
        assert_eq!(client.run("SHOW TBLPROPERTIES t").await, properties);
    }
}

#[tokio::test]
async fn sigterm_lets_a_transaction_finish_and_rolls_back_one_that_does_not() {
    let example = repository().join("config/levee.toml");
    let mut server = Server::with_flags(&["--config", example.to_str().unwrap(), "--drain-seconds", "5"]);
    let (idle, prompt, slow) = (server.connect().await, server.connect().await, server.connect().await);
    prompt.run_all(&["CREATE TABLE t (id INT)", "BEGIN", "INSERT INTO t VALUES (1)"]).await;
    slow.run_all(&["BEGIN", "INSERT INTO t VALUES (2)"]).await;
    assert!(Command::new("sh").args(["-c", "kill $0", &server.process.id().to_string()]).status().unwrap().success());
    eventually("the idle client to be let go", async || idle.inner.is_closed()).await;
    prompt.run("COMMIT").await;
    assert!(server.process.wait().unwrap().success());
    assert_eq!(server.twin().connect().await.run("SELECT * FROM t").await, ["1"]);
}
