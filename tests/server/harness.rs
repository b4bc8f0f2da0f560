//! A real `levee` process, and clients of it.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tempfile::TempDir;
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, NoTls, SimpleQueryMessage};

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// `levee serve`, deaf to the variables of whoever runs the tests.
pub(crate) fn levee_serve() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_levee"));
    command.env_clear().env("LEVEE_CLUSTER_SECRET", "what the tests' servers share").arg("serve");
    command
}

/// A port that is free, and below those that the system hands out by itself, so that it stays free.
pub(crate) fn free_port() -> u16 {
    static DRAWN: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + ((std::process::id() * 500 + DRAWN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub(crate) struct Server {
    pub process: Child,
    pub port: u16,
    pub warehouse: Arc<TempDir>,
    /// Servers that live as long as this one.
    pub workers: Vec<Server>,
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::with_flags(&[])
    }

    pub(crate) fn with_flags(flags: &[&str]) -> Self {
        Self::on(Arc::new(tempfile::tempdir().unwrap()), flags)
    }

    /// Another server on the same warehouse.
    pub(crate) fn twin(&self) -> Self {
        Self::on(self.warehouse.clone(), &[])
    }

    pub(crate) fn on(warehouse: Arc<TempDir>, flags: &[&str]) -> Self {
        let mut command = levee_serve();
        command
            .env("LEVEE_LOG", "warn")
            .args(["--listen", "127.0.0.1:0", "--warehouse"])
            .arg(warehouse.path())
            .args(flags);
        Self::spawn(&mut command, warehouse)
    }

    pub(crate) fn spawn(command: &mut Command, warehouse: Arc<TempDir>) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let psql = BufReader::new(process.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
        let port = psql.split_whitespace().skip_while(|word| *word != "-p").nth(1).unwrap().parse().unwrap();
        Self { process, port, warehouse, workers: Vec::new() }
    }

    /// `kill -9`, and a new start.
    pub(crate) fn crash_and_restart(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        *self = self.twin();
    }

    /// Writes a file under `external/`.
    pub(crate) fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.warehouse.path().join("external").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    pub(crate) async fn connect(&self) -> Client {
        connect(self.port).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

pub(crate) struct Client {
    pub inner: tokio_postgres::Client,
    pub notices: Arc<Mutex<Vec<DbError>>>,
}

pub(crate) async fn connect(port: u16) -> Client {
    log_in(port, "user=ada").await
}

pub(crate) async fn log_in(port: u16, credentials: &str) -> Client {
    let address = format!("host=127.0.0.1 port={port} dbname=main {credentials}");
    let (inner, mut connection) = tokio_postgres::connect(&address, NoTls).await.unwrap();
    let notices = Arc::<Mutex<Vec<DbError>>>::default();
    let heard = notices.clone();
    tokio::spawn(async move {
        let mut messages = futures::stream::poll_fn(|context| connection.poll_message(context));
        while let Some(Ok(message)) = messages.next().await {
            if let AsyncMessage::Notice(notice) = message {
                heard.lock().unwrap().push(notice);
            }
        }
    });
    Client { inner, notices }
}

pub(crate) fn refusal(error: tokio_postgres::Error) -> DbError {
    error.as_db_error().unwrap_or_else(|| panic!("not the server's refusal: {error:?}")).clone()
}

impl Client {
    /// Each row of the result, with its values joined by spaces.
    pub(crate) async fn run(&self, sql: &str) -> Vec<String> {
        let messages = self.inner.simple_query(sql).await.unwrap_or_else(|error| panic!("{sql}\n{error:?}"));
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).unwrap_or("NULL")).collect::<Vec<_>>().join(" "))
            }
            _ => None,
        };
        messages.into_iter().filter_map(row).collect()
    }

    pub(crate) async fn run_all(&self, statements: &[&str]) {
        for statement in statements {
            self.run(statement).await;
        }
    }

    pub(crate) async fn refused(&self, sql: &str) -> DbError {
        refusal(self.inner.simple_query(sql).await.err().unwrap_or_else(|| panic!("not refused: {sql}")))
    }

    /// Sends the data in pieces of three bytes, so that every kind of boundary falls inside something.
    pub(crate) async fn copy_in(&self, sql: &str, data: &[u8]) -> Result<u64, DbError> {
        let mut sink = std::pin::pin!(self.inner.copy_in::<_, Bytes>(sql).await.map_err(refusal)?);
        for piece in data.chunks(3) {
            if sink.send(Bytes::copy_from_slice(piece)).await.is_err() {
                break;
            }
        }
        sink.finish().await.map_err(refusal)
    }

    pub(crate) async fn location(&self, table: &str) -> PathBuf {
        let detail = self.inner.query_one(&format!("DESCRIBE DETAIL {table}"), &[]).await.unwrap();
        detail.get::<_, String>("location").into()
    }
}

/// Every file under a folder, in order.
pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// Waits for something that the server does in the background.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("never happened: {what}");
}

pub(crate) fn backdate(path: &Path, days: u64) {
    std::fs::File::options()
        .write(true)
        .open(path)
        .unwrap()
        .set_modified(std::time::SystemTime::now() - Duration::from_secs(days * 86_400))
        .unwrap();
}

/// The value of `levee_<name>` on a server's HTTP port.
pub(crate) fn metric(port: u16, name: &str) -> u64 {
    let (mut server, mut text) = (std::net::TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    server.read_to_string(&mut text).unwrap();
    text.lines().find_map(|line| line.strip_prefix(&format!("levee_{name} "))).unwrap().parse().unwrap()
}
