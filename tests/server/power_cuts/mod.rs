//! Power cuts and full disks. An engine runs on a disk that records its steps. For each step, what a cut there would
//! leave is opened as a warehouse, and must hold every acknowledged write, and of the next one all or nothing.

mod disk;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use disk::{Recorder, Remains};
use futures::TryStreamExt;
use levee_catalog::User;
use levee_engine::{Config, Engine, Outcome, Request, Sequence, Session};
use levee_error::{Class, Result};
use levee_store::{Folder, Step};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// Each is one transaction. Between them they write every kind of file, by every way to commit.
const WORK: [&str; 14] = [
    "CREATE TABLE a (id INT, p INT) PARTITIONED BY (p) TBLPROPERTIES ('delta.checkpointInterval' = '3', \
     'delta.enableDeletionVectors' = 'true', 'delta.enableChangeDataFeed' = 'true')",
    "INSERT INTO a VALUES (1, 1), (2, 1), (3, 2)",
    "CREATE TABLE b AS SELECT 1 AS id",
    "DELETE FROM a WHERE id = 1",
    "INSERT INTO a VALUES (4, 3); UPDATE b SET id = 2",
    "ALTER TABLE b ADD COLUMN note STRING",
    "CREATE TABLE c AS SELECT id + 1 AS id FROM b; DROP TABLE b; ALTER TABLE c RENAME TO b",
    "INSERT OVERWRITE b VALUES (7)",
    "OPTIMIZE a",
    "VACUUM a RETAIN 0 HOURS",
    "INSERT INTO b VALUES (8)",
    "DELETE FROM b WHERE id = 7",
    "REORG TABLE b APPLY (ERASE)",
    "INSERT INTO b VALUES (9)",
];

struct Connection(Session);

impl Connection {
    async fn to(engine: &Arc<Engine>) -> Self {
        let unchecked = [("spark.databricks.delta.retentionDurationCheck.enabled".to_owned(), "false".to_owned())];
        let user = User::trusted("ada");
        Self(Session::open(engine.clone(), user, None, "main", &unchecked).await.unwrap())
    }

    async fn open(folder: Folder) -> Self {
        Self::to(&Engine::open(folder, &Config::default(), None).await.unwrap()).await
    }

    /// The rows of the last statement, as text.
    async fn run(&mut self, sql: &str) -> Result<String> {
        let statements = levee_sql::parse(sql, &levee_sql::Dialect::MIXED)?;
        let mut text = String::new();
        for (index, parsed) in statements.iter().enumerate() {
            let sequence = if index + 1 == statements.len() { Sequence::Last } else { Sequence::More };
            let outcome = self.0.execute(Request { parsed, parameters: &[], described: None, sequence }).await;
            if let Outcome::Rows(rows) = outcome.inspect_err(|_| self.0.fail())? {
                let batches: Vec<_> = rows.stream.try_collect().await?;
                text = arrow::util::pretty::pretty_format_batches(&batches).unwrap().to_string();
            }
        }
        self.0.sync().await.map(|()| text)
    }

    /// All that the tables hold.
    async fn contents(&mut self) -> String {
        let mut contents = String::new();
        for table in ["a", "b", "c"] {
            contents += &match self.run(&format!("SELECT * FROM {table} ORDER BY 1")).await {
                Err(absent) if absent.class == Class::TableNotFound => format!("no {table}"),
                Err(cause) => format!("{cause:?}"),
                Ok(rows) => format!("{table}:\n{rows}"),
            };
            contents += "\n";
        }
        contents
    }
}

/// `expected` has what the tables may hold after each count of steps.
async fn check_every_cut(recorder: &Recorder, expected: impl Fn(usize) -> Vec<String>) {
    let mut random = StdRng::seed_from_u64(1);
    let mut opened: BTreeMap<Remains, String> = BTreeMap::new();
    for steps in 0..=recorder.count() {
        for share in [0.0, 0.5, 1.0] {
            let remains = recorder.after_cut(steps, || random.random_bool(share));
            if !opened.contains_key(&remains) {
                let (_root, folder) = remains.on_disk();
                opened.insert(remains.clone(), Connection::open(folder).await.contents().await);
            }
            let last = steps
                .checked_sub(1)
                .map(|last| format!("{:.300}", format!("{:?}", recorder.steps.lock().unwrap()[last])));
            assert!(
                expected(steps).contains(&opened[&remains]),
                "after {last:?}, with {share} kept:\n{}",
                opened[&remains]
            );
        }
    }
    println!("{} steps, and {} different remains", recorder.count(), opened.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_after_any_step_loses_no_acknowledged_write() {
    let recorder = Recorder::new(|_| {});
    let mut connection = Connection::open(recorder.folder()).await;
    let mut acknowledged = vec![(0, connection.contents().await)];
    for sql in WORK {
        connection.run(sql).await.unwrap();
        acknowledged.push((recorder.count(), connection.contents().await));
    }
    let expected = |steps| {
        let last = acknowledged.iter().rposition(|(count, _)| *count <= steps).unwrap();
        acknowledged[last..].iter().take(2).map(|(_, contents)| contents.clone()).collect()
    };
    check_every_cut(&recorder, expected).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_does_not_get_ahead_of_the_name_of_its_table() {
    // The first sync of the catalog after it is armed takes long, as on a busy disk.
    let armed = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let is_armed = armed.clone();
    let recorder = Recorder::new(move |step| {
        if matches!(step, Step::Sync(path) if path.ends_with("_catalog")) && is_armed.swap(false, SeqCst) {
            std::thread::sleep(Duration::from_secs(2));
        }
    });
    let engine = Engine::open(recorder.folder(), &Config::default(), None).await.unwrap();
    let (mut creator, mut writer) = (Connection::to(&engine).await, Connection::to(&engine).await);
    armed.store(true, SeqCst);
    let insert = async {
        while writer.run("INSERT INTO a VALUES (1)").await.is_err() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        recorder.count()
    };
    let (created, steps) = tokio::join!(creator.run("CREATE TABLE a (id INT)"), insert);
    created.unwrap();
    let (_root, folder) = recorder.after_cut(steps, || false).on_disk();
    assert_eq!(Connection::open(folder).await.contents().await, writer.contents().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_disk_that_fills_at_any_step_refuses_the_write_whole_and_takes_it_once_there_is_room() {
    let mut model = Connection::open(Recorder::new(|_| {}).folder()).await;
    let recorder = Recorder::new(|_| {});
    let mut connection = Connection::open(recorder.folder()).await;
    for sql in WORK {
        let before = model.contents().await;
        for room in 0.. {
            recorder.room.store(room, SeqCst);
            let outcome = connection.run(sql).await;
            recorder.room.store(usize::MAX, SeqCst);
            let Err(refusal) = outcome else { break };
            assert_eq!(refusal.class.sqlstate(), "53100", "{sql}: {refusal:?}");
            assert_eq!(connection.contents().await, before, "{sql}, with room for {room} steps");
        }
        model.run(sql).await.unwrap();
        assert_eq!(connection.contents().await, model.contents().await, "{sql}");
    }
    recorder.room.store(0, SeqCst);
    assert_eq!(
        Connection::open(recorder.folder()).await.contents().await,
        model.contents().await,
        "a full disk is still read"
    );
}
