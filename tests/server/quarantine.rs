//! The quarantine where SQL alone cannot see: a client's data, notices, rivals, progress and kills.

use std::time::Duration;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::harness::{Client, Server, eventually};

const TABLE: &str = "CREATE TABLE t (id INT NOT NULL, n DECIMAL(5,1) CHECK (n > 0))";
const LOAD: &str = "COPY INTO t BY POSITION FROM 'external/in' FILEFORMAT = CSV COPY_OPTIONS (quarantine 'bad')";

fn told(client: &Client) -> Vec<String> {
    client
        .notices
        .lock()
        .unwrap()
        .drain(..)
        .map(|notice| format!("{}: {}", notice.severity(), notice.message()))
        .collect()
}

/// Rows of which every fifth is bad, in four ways by turns.
fn rows(ids: std::ops::Range<u32>) -> String {
    let row = |id: u32| match id % 20 {
        0 => format!("{id},x\n"),
        5 => format!("{id},-1\n"),
        10 => format!("{id},1,1\n"),
        15 => format!("{id},\"1\n"),
        _ => format!("{id},1\n"),
    };
    ids.map(row).collect()
}

#[tokio::test]
async fn a_clients_bad_rows_are_set_aside_with_their_lines() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(TABLE).await;
    let (data, copy) =
        (b"id;n\n1;1.25\n2;x\n;3\n4\n5;-5\n6;6\n", "COPY t FROM STDIN (FORMAT csv, HEADER, quarantine 'bad'");
    let refusal = client.copy_in(&format!("{copy}, maxErrors 3)"), data).await.unwrap_err();
    assert!(refusal.message().contains("LEVEE_TOO_MANY_ERRORS"));

    assert_eq!(client.copy_in(&format!("{copy})"), data).await, Ok(2));
    let expected = [
        "NOTICE: The values are separated by ';'.",
        "WARNING: The column `n` has rounded 1 value to what its type holds.",
        "NOTICE: 4 rows went to the quarantine main.default.bad.",
    ];
    assert_eq!(told(&client), expected);
    assert_eq!(client.run("SELECT * FROM t").await, ["1 1.3", "6 6.0"]);
    let bad = [
        r#"stdin 3 {"id":"2","n":"x"}"#,
        r#"stdin 4 {"id":null,"n":"3"}"#,
        "stdin 5 4",
        r#"stdin 6 {"id":"5","n":"-5"}"#,
    ];
    assert_eq!(client.run("SELECT source, line, data FROM bad ORDER BY line").await, bad);
}

#[tokio::test]
async fn json_keeps_its_text_and_a_file_of_only_bad_rows_counts_as_loaded() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(TABLE).await;
    let load = "COPY INTO t FROM 'external/in' FILEFORMAT = JSON COPY_OPTIONS (quarantine 'bad')";
    server.put("in/a.json", "{\"id\": 1,\nno JSON\n");
    assert_eq!(client.run(load).await, ["0 0 0 2"]);
    server.put("in/b.json", "{\"id\": 2, \"n\": 1}\n{\n  \"n\": 3.0\n}\n{\"id\": 4, \"id\": 5}\n");
    assert_eq!(client.run(load).await, ["1 1 0 2"]);
    let bad = ["1 {\"id\": 1,", "2 no JSON", "2 {\n  \"n\": 3.0\n}", "5 {\"id\": 4, \"id\": 5}"];
    assert_eq!(client.run("SELECT line, data FROM bad ORDER BY source, line").await, bad);
}

#[tokio::test]
async fn rivals_that_each_create_the_quarantine_all_land() {
    let server = Server::start();
    let twin = server.twin();
    let clients = join_all([&server, &twin, &server, &twin].map(Server::connect)).await;
    clients[0].run(TABLE).await;
    join_all(clients.iter().map(|client| client.run("INSERT INTO t WITH (quarantine = 'bad') VALUES (1, 1), (2, 0)")))
        .await;
    assert_eq!(clients[0].run("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM bad)").await, ["4 4"]);
}

#[tokio::test]
async fn a_load_shows_how_far_it_has_come() {
    let server = Server::start();
    let (loader, watcher) = (server.connect().await, server.connect().await);
    loader.run(TABLE).await;
    let files = [rows(0..10), rows(10..20)];
    (0..2).for_each(|file| server.put(&format!("in/{file}.csv"), &files[file]));
    let slow = "COPY INTO t FROM (SELECT _c0 AS id, CASE WHEN _c0 = '11' AND pg_sleep(600) IS NULL THEN '1' ELSE _c1 END AS n \
                FROM 'external/in') FILEFORMAT = CSV COPY_OPTIONS (quarantine 'bad')";
    let loading = tokio::spawn(async move { loader.inner.batch_execute(slow).await });
    let progress =
        "SELECT relid::regclass, type, files_total, bytes_total, bytes_processed > 0 FROM pg_stat_progress_copy";
    let expected = [format!("t FILE 2 {} t", files.concat().len())];
    eventually("progress", async || watcher.run(progress).await == expected).await;
    watcher.run("SELECT pg_cancel_backend(pid) FROM pg_stat_progress_copy").await;
    loading.await.unwrap().unwrap_err();
    eventually("no progress", async || watcher.run(progress).await.is_empty()).await;
}

/// `LOAD_KILLS=200` sets how often.
#[tokio::test(flavor = "multi_thread")]
async fn after_any_kill_each_row_is_in_exactly_one_of_the_two_tables() {
    const ROWS: u32 = 200;
    let kills: u32 = std::env::var("LOAD_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (mut server, mut random) = (Server::start(), StdRng::seed_from_u64(1));
    server.connect().await.run(TABLE).await;
    let all = "SELECT id FROM t UNION ALL SELECT regexp_replace(data, '\\D*(\\d+).*', '\\1')::int FROM bad";
    let tally = format!("SELECT count(*), count(DISTINCT id), (SELECT count(*) FROM bad) FROM ({all})");
    let whole = |files: u32| [format!("{0} {0} {1}", files * ROWS, files * ROWS / 5)];
    let (mut delay, mut landed) = (Duration::from_millis(20), 0);
    for file in 0..=kills {
        server.put(&format!("in/{file}.csv"), rows(file * ROWS..(file + 1) * ROWS));
        if file > 0 {
            let client = server.connect().await;
            let loading = tokio::spawn(async move { client.inner.batch_execute(LOAD).await });
            tokio::time::sleep(delay.mul_f64(random.random_range(0.8..1.2))).await;
            server.crash_and_restart();
            let (was_answered, found) = (loading.await.unwrap().is_ok(), server.connect().await.run(&tally).await);
            let has_landed = found == whole(file + 1);
            assert!(has_landed || (found == whole(file) && !was_answered), "kill {file}: {found:?}");
            // So the kills close in on the moment of the commit.
            delay = delay.mul_f64(if has_landed { 0.8 } else { 1.25 });
            landed += u32::from(has_landed);
        }
        let client = server.connect().await;
        client.run(LOAD).await;
        assert_eq!(client.run(&tally).await, whole(file + 1));
    }
    println!("{kills} kills; {landed} loads had landed whole, and the others not at all");
}
