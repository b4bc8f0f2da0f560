//! Keeps the README and the manual true: every `psql` block in them is run, a page at a time.
//!
//! A prompt's name picks the connection. `BLESS=1` writes the server's answers into the pages.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Server, files_under, repository};

/// The raw protocol, since a driver hides the command tags that psql prints.
pub(crate) struct Raw(pub TcpStream);

fn strings(body: &[u8]) -> impl Iterator<Item = String> {
    body.split(|byte| *byte == 0).map(|text| String::from_utf8_lossy(text).into_owned())
}

impl Raw {
    pub(crate) async fn connect(port: u16) -> Self {
        let mut raw = Self(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
        raw.send(&[], b"\0\x03\0\0user\0ada\0database\0main\0\0").await;
        while raw.receive().await.unwrap().0 != b'Z' {}
        raw
    }

    pub(crate) async fn send(&mut self, tag: &[u8], body: &[u8]) {
        let length = u32::try_from(body.len() + 4).unwrap().to_be_bytes();
        self.0.write_all(&[tag, &length, body].concat()).await.unwrap();
    }

    pub(crate) async fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let tag = self.0.read_u8().await.ok()?;
        let mut body = vec![0; self.0.read_u32().await.ok()? as usize - 4];
        self.0.read_exact(&mut body).await.ok().map(|_| (tag, body))
    }

    /// What psql prints for a line of input.
    pub(crate) async fn answer(&mut self, input: &str) -> String {
        let copy = Regex::new(r"^\\copy (.*) FROM '(.*?)'(.*)").unwrap().captures(input);
        let sql = copy.as_ref().map_or(input.to_owned(), |copy| format!("COPY {} FROM STDIN{}", &copy[1], &copy[3]));
        self.send(b"Q", format!("{sql}\0").as_bytes()).await;
        let (mut printed, mut table) = (String::new(), None);
        loop {
            match self.receive().await.unwrap() {
                (b'G', _) => {
                    self.send(b"d", &std::fs::read(repository().join(&copy.as_ref().unwrap()[2])).unwrap()).await;
                    self.send(b"c", &[]).await;
                }
                (b'T', body) => table = Some(Table::described(&body)),
                (b'D', body) => table.as_mut().unwrap().push(&body),
                (b'C', body) => printed += &table.take().map_or(strings(&body).next().unwrap() + "\n", Table::print),
                (b'E' | b'N', body) => {
                    let fields: HashMap<_, _> =
                        strings(&body).filter_map(|f| Some((f.chars().next()?, f[1..].to_owned()))).collect();
                    for (label, code) in [(fields[&'S'].as_str(), 'M'), ("DETAIL", 'D'), ("HINT", 'H')] {
                        printed.extend(fields.get(&code).map(|text| format!("{label}:  {text}\n")));
                    }
                }
                (b'Z', _) => return printed,
                _ => {}
            }
        }
    }
}

struct Table {
    /// Each column's name, and whether it is a number.
    columns: Vec<(String, bool)>,
    rows: Vec<Vec<String>>,
}

impl Table {
    fn described(body: &[u8]) -> Self {
        let (mut rest, mut columns) = (&body[2..], Vec::new());
        while let Some(name) = strings(rest).next().filter(|_| !rest.is_empty()) {
            let facts = rest.split_off(..name.len() + 19).unwrap();
            let oid = u32::from_be_bytes(facts[name.len() + 7..][..4].try_into().unwrap());
            columns.push((name, [20, 21, 23, 700, 701, 1700].contains(&oid)));
        }
        Self { columns, rows: Vec::new() }
    }

    fn push(&mut self, body: &[u8]) {
        let mut rest = &body[2..];
        let cell = |_| {
            let length = i32::from_be_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
            String::from_utf8(rest.split_off(..usize::try_from(length).unwrap_or(0)).unwrap().to_vec()).unwrap()
        };
        self.rows.push(self.columns.iter().map(cell).collect());
    }

    fn print(self) -> String {
        let width = |i: usize| {
            self.rows.iter().map(|row| &row[i]).chain([&self.columns[i].0]).map(|text| text.chars().count()).max()
        };
        let widths: Vec<_> = (0..self.columns.len()).filter_map(width).collect();
        let line = |cell: &dyn Fn(usize, usize) -> String, joint: &str| {
            widths
                .iter()
                .enumerate()
                .map(|(i, width)| cell(i, *width))
                .collect::<Vec<_>>()
                .join(joint)
                .trim_end()
                .to_owned()
                + "\n"
        };
        let mut text = line(&|i, width| format!(" {:^width$} ", self.columns[i].0), "|")
            + &line(&|_, width| "-".repeat(width + 2), "+");
        for row in &self.rows {
            text += &line(
                &|i, width| {
                    if self.columns[i].1 { format!(" {:>width$} ", row[i]) } else { format!(" {:width$} ", row[i]) }
                },
                "|",
            );
        }
        text + &format!("({} row{})\n", self.rows.len(), if self.rows.len() == 1 { "" } else { "s" })
    }
}

/// The page with each answer as the server gives it.
async fn replay(page: &str) -> String {
    let (prompt, server) = (Regex::new(r"^(\w+)[=-]\*?> (.*)").unwrap(), Server::start());
    crate::slt::copy_fixtures(&server);
    let warehouse = server.warehouse.path().canonicalize().unwrap().display().to_string();
    let (mut connections, mut replayed, mut input, mut inside) = (HashMap::new(), String::new(), String::new(), false);
    for line in page.lines() {
        inside = line == "```psql" || (inside && line != "```");
        let typed = prompt.captures(line).filter(|_| inside);
        if !inside || typed.is_some() || line.is_empty() || line == "```psql" {
            replayed += &format!("{line}\n");
        }
        let Some(typed) = typed else { continue };
        input += &format!("{}\n", &typed[2]);
        if input.ends_with(";\n") || input.starts_with('\\') {
            if !connections.contains_key(&typed[1]) {
                connections.insert(typed[1].to_owned(), Raw::connect(server.port).await);
            }
            replayed += &connections.get_mut(&typed[1]).unwrap().answer(&std::mem::take(&mut input)).await;
        }
    }
    replayed.replace(&warehouse, "/warehouse")
}

/// A line without what may differ from run to run: a time, and with it the width of its column. So a table's rule keeps
/// only its number of columns, and its cells lose their padding.
fn normalized(line: &str) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?\+00").unwrap());
    static RULE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^-{3,}(\+-{3,})*$").unwrap());
    let line = TIME.replace_all(line, "<time>");
    if RULE.is_match(&line) {
        format!("<rule of {} columns>", line.split('+').count())
    } else if line.starts_with(' ') {
        line.split('|').map(str::trim).collect::<Vec<_>>().join("|")
    } else {
        line.into_owned()
    }
}

#[test]
fn times_and_widths_may_differ() {
    assert_eq!(normalized("  1 | 2026-12-26 05:01:24.419+00 |"), normalized(" 1 | 2027-01-02 10:00:00.5+00   |"));
    assert_eq!(normalized("----+------"), normalized("---+---"));
}

#[test]
fn a_wrong_sign_or_space_is_seen() {
    for (written, actual) in [
        (" Pluto | -5", " Pluto |  5"),
        (" -5", "  5"),
        (" 1e-3", " 1e3"),
        (" ---", " ----"),
        (" New York", " NewYork"),
        ("ERROR:  -1 is too low.", "ERROR:  1 is too low."),
        ("---+---", "-------"),
    ] {
        assert_ne!(normalized(written), normalized(actual));
    }
}

#[tokio::test]
async fn the_manual_shows_what_the_server_says() {
    let mut pages = files_under(&repository().join("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    for path in pages.into_iter().chain([repository().join("README.md")]) {
        let page = std::fs::read_to_string(&path).unwrap();
        let replayed = replay(&page).await;
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(&path, &replayed).unwrap();
            continue;
        }
        for (number, (written, actual)) in page.lines().zip(replayed.lines()).enumerate() {
            let same = normalized(written) == normalized(actual);
            assert!(same, "{}:{}\nwritten: {written}\n actual: {actual}", path.display(), number + 1);
        }
    }
}
