//! Loading files: many spellings of one, rivals, a kill, and links.

use std::io::Write;

use futures::future::join_all;
use tokio_postgres::error::DbError;

use crate::harness::{Client, Server, eventually, refusal};

const TABLE: &str = "CREATE OR REPLACE TABLE t (id INT, name STRING, day DATE, price DECIMAL(6,2))";
const ROWS: [&str; 2] = ["1 Zoë, \"Z\" 2026-01-31 1.50", "2 NULL 2026-02-01 20.00"];
const CSV: &str = "id,name,day,price\n1,\"Zoë, \"\"Z\"\"\",2026-01-31,1.50\n2,,2026-02-01,20\n";
const JSON: &str = "{\"id\":1,\"name\":\"Zoë, \\\"Z\\\"\",\"day\":\"2026-01-31\",\"price\":1.50}\n{\"id\":2,\"day\":\"2026-02-01\",\"price\":20}\n";

/// A file, the options that it needs, and what the refusal says without them.
type Spelling = (Vec<u8>, Vec<(&'static str, &'static str)>, &'static str);

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// What any text file may go through.
fn as_saved(text: &str) -> Vec<Spelling> {
    let clean = [
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        format!("\n{}\n \n", text.replace('\n', "\n\n")).into(),
        utf16(&format!("\u{feff}{text}")),
        text.replace("id", "ID").replace("name", "Name").into(),
        text.replace("2026-01-31", "2026/01/31").replace("2026-02-01", "2026-02-01 00:00:00").into(),
    ];
    let dated = |first, second| text.replace("2026-01-31", first).replace("2026-02-01", second).into();
    let mut spellings: Vec<Spelling> = clean.into_iter().map(|bytes| (bytes, Vec::new(), "")).collect();
    spellings.extend([
        (text.chars().map(|letter| letter as u8).collect(), vec![("encoding", "WIN1252")], "ENCODING"),
        (utf16(text), vec![("encoding", "utf-16le")], "ENCODING"),
        (dated("31.01.2026", "01.02.2026"), vec![], ""),
        (dated("1/31/2026", "2/1/2026 12:00 AM"), vec![], ""),
        (dated("31-Jan-2026", "1 February 2026"), vec![], ""),
        (dated("1769817600", "1769904000"), vec![("dateFormat", "epoch_s")], "'epoch_s'"),
        (dated("31-Jan-26", "1-Feb-26"), vec![("dateFormat", "d-MMM-yy")], "dateFormat"),
    ]);
    spellings
}

fn csv_spellings() -> Vec<Spelling> {
    let separated = |by: &str| CSV.replace(',', by).replace(&format!("Zoë{by}"), "Zoë,");
    let mut spellings = as_saved(CSV);
    spellings.extend([
        (CSV.replace("id,name,day", " id , name ,\"day\"").into(), vec![], ""),
        (CSV.replace("1,\"", " 1 , \"").into(), vec![], ""),
        (separated(";").into(), vec![], ""),
        (separated("\t").into(), vec![], ""),
        (separated("|").into(), vec![], ""),
        (separated(";").replace("1.50", "1,50").into(), vec![("decimalSeparator", ",")], "decimalSeparator"),
        (CSV.replace("1.50", "\"1,50\"").into(), vec![("decimalSeparator", ",")], "decimalSeparator"),
        (format!("Price list\n{CSV}").into(), vec![("skipRows", "1")], "skipRows"),
        (format!("Price list,,,\r\n\r\n{CSV}").into(), vec![("skipRows", "2")], "skipRows"),
        (format!("sep=,\n{CSV}").into(), vec![("skipRows", "1")], "skipRows"),
        (CSV.replace("\"\"Z\"\"", "\\\"Z\\\"").into(), vec![], ""),
        (CSV.replace("\n1,", "\n1.0,").into(), vec![], ""),
        (format!("Price list;;;\n{}", separated(";")).into(), vec![("skipRows", "1")], "skipRows"),
    ]);
    spellings
}

enum Way {
    Copy,
    CopyInto(&'static str),
}

async fn load(
    server: &Server,
    client: &Client,
    way: &Way,
    bytes: &[u8],
    options: &[(&str, &str)],
) -> Result<Vec<String>, DbError> {
    client.run(TABLE).await;
    let options: String = options.iter().map(|(key, value)| format!(", {key} '{value}'")).collect();
    match way {
        Way::Copy => drop(client.copy_in(&format!("COPY t FROM STDIN (FORMAT csv, HEADER{options})"), bytes).await?),
        Way::CopyInto(format) => {
            server.put("file", bytes);
            let header = if *format == "CSV" { "header 'true'" } else { "mergeSchema 'true'" };
            let copy = format!(
                "COPY INTO t FROM 'external/file' FILEFORMAT = {format} FORMAT_OPTIONS ({header}{options}) COPY_OPTIONS (force 'true')"
            );
            client.inner.batch_execute(&copy).await.map_err(refusal)?;
        }
    }
    Ok(client.run("SELECT * FROM t").await)
}

#[tokio::test]
async fn every_spelling_loads_as_the_clean_file_or_names_the_option_that_it_needs() {
    let server = Server::start();
    let client = server.connect().await;
    let (mut on_server, mut json) = (csv_spellings(), as_saved(JSON));
    on_server.extend([
        (CSV.replace('\n', ",,\n").into(), vec![], ""),
        (format!("{CSV},,,\n,,,\n").into(), vec![], ""),
        (CSV.replace('\n', ", \n").into(), vec![], ""),
        (gzip(CSV.as_bytes()), vec![], ""),
        (b"price,DAY,id,name\n1.5,2026-01-31,1,\"Zo\xC3\xAB, \"\"Z\"\"\"\n20,2026-02-01,2,\n".into(), vec![], ""),
    ]);
    json.extend([
        (JSON.replace(':', " : ").replace('}', " } ").into(), vec![], ""),
        (JSON.replace('ë', "\\u00eb").replace("\"id\":2", "\"name\":null,\"id\":\"2\"").into(), vec![], ""),
        (JSON.replace(":20", ":2e1").replace(":1,", ":1.0,").into(), vec![], ""),
        (format!("An export\n{JSON}").into(), vec![("skipRows", "1")], "skipRows"),
        (format!("[{}]", JSON.trim_end().replace('\n', ",")).into(), vec![], ""),
        (JSON.replace(",\"", ",\n  \"").replace('}', "\n}").into(), vec![], ""),
        (JSON.replace('\n', "").into(), vec![], ""),
    ]);
    let (mut clean, mut by_option) = (0, 0);
    for (way, spellings) in
        [(Way::Copy, csv_spellings()), (Way::CopyInto("CSV"), on_server), (Way::CopyInto("JSON"), json)]
    {
        for (bytes, options, cause) in spellings {
            let shown = String::from_utf8_lossy(&bytes);
            assert_eq!(load(&server, &client, &way, &bytes, &options).await.expect(&shown), ROWS, "{shown}");
            if options.is_empty() {
                clean += 1;
                continue;
            }
            let refusal = load(&server, &client, &way, &bytes, &[]).await.expect_err(&shown).to_string();
            assert!(refusal.contains(cause), "{shown}\n{refusal}");
            by_option += 1;
        }
    }
    println!("{clean} load as they are, and {by_option} by an option");
}

#[tokio::test]
async fn a_space_after_each_delimiter_of_the_header_is_no_part_of_the_values() {
    let server = Server::start();
    let client = server.connect().await;
    let (padded, rows) = ("id, name, day, price\n", "1, a b,,\n2, \" c\",,\n");
    let option = |value| [("ignoreLeadingWhiteSpace", value)];
    for way in [Way::Copy, Way::CopyInto("CSV")] {
        for (header, options, first) in [
            (padded, &[][..], "1 a b NULL NULL"),
            (padded, &option("false"), "1  a b NULL NULL"),
            ("id,name,day,price\n", &[], "1  a b NULL NULL"),
            ("id,name,day,price\n", &option("true"), "1 a b NULL NULL"),
        ] {
            let loaded = load(&server, &client, &way, [header, rows].concat().as_bytes(), options).await.unwrap();
            assert_eq!(loaded, [first, "2  c NULL NULL"]);
        }
    }
}

#[tokio::test]
async fn a_client_is_told_that_a_line_of_delimiters_is_a_row() {
    let server = Server::start();
    let client = server.connect().await;
    let loaded = load(&server, &client, &Way::Copy, format!("{CSV},,,\n,,,\n").as_bytes(), &[]).await.unwrap();
    assert_eq!(loaded.iter().filter(|row| *row == "NULL NULL NULL NULL").count(), 2);
    let notices = client.notices.lock().unwrap();
    let told: Vec<_> = notices.iter().map(DbError::message).collect();
    assert_eq!(told, ["Line 4 has nothing but delimiters. Each such line is loaded as a row of NULLs."]);
}

#[tokio::test]
async fn a_file_that_could_be_misread_shapes_no_table() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t").await;
    let whole = gzip(CSV.repeat(100).as_bytes());
    let cases: [(&str, &[u8], &str, &str); 12] = [
        ("a.csv", b"id;name,city\n1;a,b\n", "CSV FORMAT_OPTIONS (header 'true')", "';'"),
        ("a.csv", b"1;a;1,5\n2;b;2,5\n", "CSV", "';'"),
        ("a.csv", b"Report,\nid,name\n1,a\n", "CSV FORMAT_OPTIONS (header 'true')", "skipRows to 1"),
        ("a.csv", b"\xFD7zXZ\0\0\x04", "CSV", "compressed by xz"),
        ("a.csv", b"a,b\n1,2\n3\n", "CSV", "line 3"),
        ("a.csv", b"a,b\n1,\"2\n3,4\n", "CSV", "never closed"),
        ("a.csv", b"PK\x03\x04\x14\0\x06\0", "CSV", "workbook"),
        ("a.csv.gz", &whole[..whole.len() - 9], "CSV", "cut short"),
        ("a.json", b"[\n{\"a\": 1},\n", "JSON", "never closed"),
        ("a.json", b"[1, 2]", "JSON", "holds no object"),
        ("a.json", b"{\"a\": 1, \"A\": 2}\n", "JSON", "twice"),
        ("a.json", &["{\"a\":".repeat(50_000), "1".into(), "}".repeat(50_000)].concat().into_bytes(), "JSON", "nested"),
    ];
    for (name, bytes, format, cause) in cases {
        server.put(name, bytes);
        let copy =
            format!("COPY INTO t FROM 'external/{name}' FILEFORMAT = {format} COPY_OPTIONS (mergeSchema 'true')");
        let refusal = client.refused(&copy).await.to_string();
        assert!(refusal.contains(cause) && refusal.contains(name), "{refusal}");
    }
    assert_eq!(client.run("DESCRIBE HISTORY t").await.len(), 1);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number},\"a\nb\"\r\n")).collect()
}

const LOAD: &str = "COPY INTO t FROM (SELECT _c0 AS id, _c1 AS note FROM 'external/in') FILEFORMAT = CSV";
const TALLY: &str = "SELECT count(*), count(DISTINCT id), max(id) FROM t";

#[tokio::test]
async fn a_large_gzip_file_keeps_its_rows_and_its_line_numbers() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT CHECK (id <> 150000), note STRING)").await;
    server.put(
        "in/a.csv.gz",
        [gzip(numbers(0..100_000).as_bytes()), gzip(numbers(100_000..200_000).as_bytes())].concat(),
    );
    assert!(client.refused(LOAD).await.message().contains("line 300001."));
    client.run_all(&["ALTER TABLE t DROP CONSTRAINT t_id_check", LOAD]).await;
    assert_eq!(client.run(TALLY).await, ["200000 200000 199999"]);
}

#[tokio::test]
async fn racing_loads_on_two_servers_take_each_file_once() {
    let server = Server::start();
    let twin = server.twin();
    let clients = join_all([&server, &twin, &server, &twin].map(Server::connect)).await;
    clients[0].run("CREATE TABLE t (id INT, note STRING)").await;
    for round in 0..10 {
        server.put(&format!("in/{round}.csv"), numbers(round * 100..(round + 1) * 100));
        for outcome in join_all(clients.iter().map(|client| client.inner.batch_execute(LOAD))).await {
            assert!(
                outcome.map_err(refusal).err().is_none_or(|lost| lost.message().contains("CONCURRENT_TRANSACTION"))
            );
        }
    }
    assert_eq!(clients[0].run(TALLY).await, ["1000 1000 999"]);
}

#[tokio::test]
async fn a_kill_during_a_load_loses_its_rows_and_its_record_together() {
    let mut server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (id INT, note STRING) TBLPROPERTIES ('delta.targetFileSize' = '50kb', 'delta.checkpointInterval' = '1')").await;
    server.put("in/a.csv", numbers(0..10));
    client.run(LOAD).await;
    server.put("in/b.csv", numbers(10..400_000));
    let location = client.location("t").await;
    let loading = tokio::spawn(async move { client.inner.batch_execute(LOAD).await });
    eventually("staged files", async || std::fs::read_dir(&location).unwrap().count() > 2).await;

    server.crash_and_restart();
    loading.await.unwrap().ok();
    let client = server.connect().await;
    client.run_all(&[LOAD, LOAD]).await;
    assert_eq!(client.run(TALLY).await, ["400000 400000 399999"]);
}

#[tokio::test]
async fn a_link_leads_no_further_than_a_path_may() {
    let (open, closed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let server = Server::with_flags(&["--allow-location", open.path().to_str().unwrap()]);
    let client = server.connect().await;
    server.put("linked/own.csv", "n\n1\n");
    for (folder, name) in [(&open, "open.csv"), (&closed, "closed.csv")] {
        std::fs::write(folder.path().join(name), "n\n2\n").unwrap();
        std::os::unix::fs::symlink(
            folder.path().join(name),
            server.warehouse.path().join("external/linked").join(name),
        )
        .unwrap();
    }
    assert_eq!(client.run("SELECT sum(n) FROM read_files('external/linked/o*')").await, ["3"]);
    for path in ["external/linked", "external/linked/closed.csv"] {
        let refusal = client.refused(&format!("SELECT * FROM read_files('{path}')")).await;
        assert!(refusal.code().code() == "42501" && refusal.hint().unwrap().contains("--allow-location"));
    }
}
