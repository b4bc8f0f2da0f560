//! Work that does not fit in the memory limit spills, waits its turn, or is refused. The figures are the benchmark's.

use futures::future::join_all;

use crate::harness::{Server, free_port, metric};

#[tokio::test]
async fn a_merge_larger_than_memory_spills() {
    let server = Server::with_flags(&["--memory-limit-mb", "24"]);
    let client = server.connect().await;
    let rows = "SELECT value AS id, repeat(md5(value::text), 8) AS pad FROM generate_series";
    client
        .run_all(&[
            &format!("CREATE TABLE t AS {rows}(1, 200000) value"),
            &format!("CREATE TABLE s AS {rows}(100001, 300000) value"),
        ])
        .await;
    let merge = "MERGE INTO t USING s ON t.id = s.id AND t.pad = s.pad \
                 WHEN MATCHED THEN UPDATE SET pad = upper(s.pad) WHEN NOT MATCHED THEN INSERT *";
    assert_eq!(client.inner.execute(merge, &[]).await.unwrap(), 200_000);
    assert_eq!(
        client.run("SELECT count(*), min(id) FROM t WHERE pad = upper(pad) AND id > 100000").await,
        ["100000 100001"]
    );
}

#[tokio::test]
async fn large_statements_take_turns_and_all_finish() {
    let server = Server::with_flags(&["--memory-limit-mb", "48"]);
    let client = server.connect().await;
    client.run("CREATE TABLE t AS SELECT n, repeat(md5(n::text), 8) AS pad FROM generate_series(1, 40000) n").await;
    let statements = [
        ("SELECT max(place) FROM (SELECT row_number() OVER (ORDER BY pad) AS place FROM t)", "40000"),
        ("SELECT count(*) FROM t a JOIN t b USING (pad)", "40000"),
        ("CREATE TEMP TABLE copy AS SELECT * FROM t ORDER BY pad; SELECT count(*) FROM copy", "40000"),
    ];
    let run =
        async |(sql, answer): &(&str, &str)| assert_eq!(server.connect().await.run(sql).await, [*answer], "{sql}");
    join_all(statements.iter().cycle().take(9).map(run)).await;
}

#[tokio::test]
async fn an_open_cursor_keeps_nobody_waiting() {
    let server = Server::with_flags(&["--memory-limit-mb", "48"]);
    let client = server.connect().await;
    let sorted = "SELECT n FROM generate_series(1, 500000) n ORDER BY -n";
    client
        .run_all(&[
            "BEGIN",
            &format!("DECLARE first CURSOR FOR {sorted}"),
            &format!("DECLARE second CURSOR FOR {sorted}"),
        ])
        .await;
    assert_eq!(client.run("FETCH 1 FROM second; FETCH 2 FROM first").await, ["500000", "500000", "499999"]);
}

#[tokio::test]
async fn what_cannot_spill_is_refused_and_changes_nothing() {
    let server = Server::with_flags(&["--memory-limit-mb", "16"]);
    let client = server.connect().await;
    client.run("CREATE TABLE t (pad STRING)").await;
    let rows = "SELECT repeat('x', 1000) || n FROM generate_series(1, 30000) n";
    for sql in [format!("INSERT INTO t {rows} RETURNING *"), format!("SELECT size(ARRAY({rows}))")] {
        assert_eq!(client.refused(&sql).await.code().code(), "53200", "{sql}");
    }
    assert_eq!(client.run("SELECT count(*) FROM t").await, ["0"]);
}

#[tokio::test]
async fn the_cache_of_tables_stays_within_its_part() {
    let port = free_port();
    let server = Server::with_flags(&["--memory-limit-mb", "3", "--http", &format!("127.0.0.1:{port}")]);
    let client = server.connect().await;
    for table in 0..120 {
        client
            .run_all(&[&format!("CREATE TABLE t{table} (id INT)"), &format!("INSERT INTO t{table} VALUES ({table})")])
            .await;
    }
    assert_eq!(client.run("SELECT * FROM t0, t119").await, ["0 119"]);
    let cached = metric(port, "cached_bytes");
    assert!((100 << 10..1200 << 10).contains(&cached), "{cached}");
}

#[tokio::test]
async fn a_footer_that_takes_much_of_its_cache_is_kept() {
    let port = free_port();
    let server = Server::with_flags(&["--memory-limit-mb", "64", "--http", &format!("127.0.0.1:{port}")]);
    let client = server.connect().await;
    let columns: Vec<_> = (0..1000).map(|number| format!("id = {number} AS c{number}")).collect();
    client.run(&format!("CREATE TABLE wide AS SELECT {} FROM range(9000)", columns.join(", "))).await;
    assert_eq!(client.run("SELECT count(*) FROM wide").await, ["9000"]);
    let before = metric(port, "cached_bytes");
    assert_eq!(client.run("SELECT count_if(c7) FROM wide").await, ["1"]);
    let footer = metric(port, "cached_bytes") - before;
    assert!((512 << 10..2 << 20).contains(&footer), "{footer}");
}
