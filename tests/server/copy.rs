//! COPY, with files as people really save them.

use futures::TryStreamExt;

use crate::harness::Server;

const CSV: &str = "FORMAT csv, HEADER";

#[tokio::test]
async fn every_spelling_of_one_file_loads_the_same_rows() {
    let server = Server::start();
    let client = server.connect().await;
    let spellings: [(&str, &[u8]); 11] = [
        (CSV, b"id,name,day\n1,\"a,b\",2026-01-31\n2,,2026-02-01\n"),
        (CSV, b"id,name,day\n1,\"a,b\",2026-01-31\n2,,2026-02-01"),
        (CSV, b"\xEF\xBB\xBF\"id\",name,day\r\n1,\"a,b\",2026-01-31\r\n2,,2026-02-01\r\n"),
        (CSV, b"id,name,day\r1,\"a,b\",2026-01-31\r2,,2026-02-01\r"),
        (CSV, b"\nid,name,day\n\n1,\"a,b\",2026-01-31\n  \n2,,2026-02-01\n\n\n"),
        ("FORMAT csv, HEADER match", b" ID , Name ,DAY\n 1 ,\"a,b\", 2026/01/31\n\"2\",,2026-2-1\n"),
        ("FORMAT csv, HEADER, DELIMITER ';'", b"id;name;day\n1;a,b;20260131\n2;;2026-02-01 00:00:00\n"),
        ("FORMAT csv, NULL 'NA', QUOTE ''''", b"\xEF\xBB\xBF1,'a,b',2026-01-31\n2,NA,2026-02-01\n"),
        ("FORMAT csv", b"1,\"a,b\",2026-01-31\n2,,2026-02-01\n\\.\n"),
        ("FORMAT text", b"1\ta\\054b\t2026-01-31\n2\t\\N\t2026-02-01\n"),
        ("DELIMITER ','", b"1,a\\,b,2026-01-31\r\n2,\\N,2026-02-01\r\n"),
    ];
    for (options, data) in spellings {
        client.run("CREATE OR REPLACE TABLE t (id INT, name STRING, day DATE)").await;
        let shown = String::from_utf8_lossy(data);
        assert_eq!(client.copy_in(&format!("COPY t FROM STDIN ({options})"), data).await, Ok(2), "{shown}");
        assert_eq!(client.run("SELECT * FROM t").await, ["1 a,b 2026-01-31", "2 NULL 2026-02-01"], "{shown}");
    }
}

#[tokio::test]
async fn a_file_that_could_be_misread_is_refused_with_its_cause() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (a STRING, b STRING, day DATE)").await;
    let cases: [(&str, &[u8], &str); 11] = [
        ("FORMAT csv, DELIMITER ','", b"x;y;2026-01-31\n", "DELIMITER to ';'"),
        ("FORMAT text", b"x,y,2026-01-31\n", "FORMAT csv"),
        ("FORMAT csv", b"A,B,Day\nx,y,2026-01-31\n", "option HEADER"),
        (CSV, b"Report,,\na,b,day\nx,y,2026-01-31\n", "title"),
        (CSV, b"b,a,day\nx,y,2026-01-31\n", "(b, a, day)"),
        (CSV, b"a,b,day\nx,y,2026-01-31\nx,y,01/02/2026\n", "dateFormat"),
        (CSV, b"a,b,day\ncaf\xE9,y,2026-01-31\n", "UTF-8"),
        (CSV, b"a\0,\0b\0\n\0", "UTF-8"),
        (CSV, b"a,b,day\n\"x,y,2026-01-31\nx,y,2026-01-31\n", "line 2 is never closed"),
        (CSV, b"a,b,day\n\"x\ny\",y,2026-01-31\nx,y,z,2026-01-31\n", "4 values on line 4"),
        ("FORMAT binary", b"a,b,day and some more bytes\n", "binary format"),
    ];
    for (options, data, cause) in cases {
        let refusal = client.copy_in(&format!("COPY t FROM STDIN ({options})"), data).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
    assert_eq!(client.run("DESCRIBE HISTORY t").await.len(), 1);
}

#[tokio::test]
async fn with_one_column_an_empty_line_is_a_null_row() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (s STRING)").await;
    assert_eq!(client.copy_in("COPY t FROM STDIN CSV", b"5\" disk\r\n\r\n\"\"\r\n3\" disk\r\n").await, Ok(4));
    assert_eq!(client.run("SELECT * FROM t").await, ["5\" disk", "NULL", "", "3\" disk"]);
}

#[tokio::test]
async fn every_type_survives_a_round_trip_in_every_format() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run_all(&[
            r#"CREATE TABLE t AS SELECT true AS b, 1Y AS y, 0.1F AS f, 1e-300 AS d, -12345678901234567890.123456789 AS n,
               E'a\t"b",\\.\n\\N' AS s, '' AS e, X'00FF' AS x, DATE '0001-01-01' AS day,
               TIMESTAMP '2026-01-31 01:02:03.000004+05:30' AS at, array('x y', NULL, 'NULL', '') AS a,
               named_struct('n', 1.50, 'at', TIMESTAMP '2026-01-31', 'in', array(map(2, 'b', 1, NULL))) AS st"#,
            "INSERT INTO t DEFAULT VALUES",
            "SET TIME ZONE 'Asia/Kolkata'",
        ])
        .await;
    for options in ["FORMAT text", CSV, "FORMAT csv, DELIMITER '|', ESCAPE '\\'", "FORMAT binary"] {
        let pieces: Vec<_> =
            client.inner.copy_out(&format!("COPY t TO STDOUT ({options})")).await.unwrap().try_collect().await.unwrap();
        client.run("CREATE OR REPLACE TABLE back AS SELECT * FROM t LIMIT 0").await;
        assert_eq!(
            client.copy_in(&format!("COPY back FROM STDIN ({options})"), &pieces.concat()).await,
            Ok(2),
            "{options}"
        );
        assert_eq!(client.run("SELECT * FROM back").await, client.run("SELECT * FROM t").await, "{options}");
    }
}

#[tokio::test]
async fn a_copy_that_the_client_gives_up_writes_nothing() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (n INT)").await;
    let mut sink = Box::pin(client.inner.copy_in("COPY t FROM STDIN").await.unwrap());
    futures::SinkExt::send(&mut sink, bytes::Bytes::from("1\n".repeat(50_000))).await.unwrap();
    drop(sink);
    assert_eq!(client.run("SELECT count(*) FROM t").await, ["0"]);
}
