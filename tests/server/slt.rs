//! Runs `tests/sql/*.slt` over a socket: a server for each file, and new connections for each `# case:`.

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::DbError;

use crate::harness::{Client, Server, connect, files_under, refusal, repository};

#[async_trait]
impl AsyncDB for Client {
    type Error = DbError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DbError> {
        let (mut types, mut rows, mut count) = (None, Vec::new(), 0);
        for message in self.inner.simple_query(sql).await.map_err(refusal)? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    types = Some(vec![DefaultColumnType::Any; columns.len()])
                }
                SimpleQueryMessage::CommandComplete(changed) => count = changed,
                SimpleQueryMessage::Row(row) => {
                    let text =
                        |index| row.get(index).map_or("NULL", |text| if text.is_empty() { "(empty)" } else { text });
                    rows.push((0..row.len()).map(|index| text(index).to_owned()).collect());
                }
                _ => {}
            }
        }
        Ok(types.map_or(DBOutput::StatementComplete(count), |types| DBOutput::Rows { types, rows }))
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(error: &DbError) -> Option<String> {
        Some(error.code().code().to_owned())
    }
}

/// The cases find `tests/files/` at `external/`.
pub(crate) fn copy_fixtures(server: &Server) {
    let fixtures = repository().join("tests/files");
    for file in files_under(&fixtures) {
        server.put(file.strip_prefix(&fixtures).unwrap().to_str().unwrap(), std::fs::read(&file).unwrap());
    }
}

#[tokio::test]
async fn sql_cases() {
    run_cases(async |_| {
        let server = Server::start();
        copy_fixtures(&server);
        server
    })
    .await;
}

/// `start` gives a server on a new warehouse for the file of that name.
pub(crate) async fn run_cases(start: impl AsyncFn(&str) -> Server) {
    let wanted = std::env::var("SLT").unwrap_or_default();
    let (mut passed, mut failures) = (0, Vec::new());
    for file in files_under(&repository().join("tests/sql")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        if !name.contains(&wanted) {
            continue;
        }
        let (server, text) = (start(name).await, std::fs::read_to_string(&file).unwrap());
        let starts: Vec<_> = text.match_indices("# case:").map(|(start, _)| start).chain([text.len()]).collect();
        for case in starts.windows(2) {
            // Blank lines stand in for the earlier cases, so that a failure names the right line.
            let script = "\n".repeat(text[..case[0]].lines().count()) + &text[case[0]..case[1]];
            let port = server.port;
            let mut runner = Runner::new(move || async move { Ok(connect(port).await) });
            match runner.run_script_with_name_async(&script, name).await {
                Ok(()) => passed += 1,
                Err(failure) => failures.push(failure.display(false).to_string()),
            }
        }
    }
    println!("{passed} cases passed");
    assert!(passed > 0 && failures.is_empty(), "{}", failures.join("\n"));
}
