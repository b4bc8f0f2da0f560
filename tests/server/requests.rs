//! What statements ask of the store, and what they make of a store that fails. The engine runs in this process.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use levee_catalog::User;
use levee_engine::{Config, Engine, Outcome, Request, Sequence, Session};
use levee_store::Folder;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Clone, Copy, Debug)]
enum Fault {
    LandsAndFails,
    Fails,
}

#[derive(Debug, Default)]
struct Watched {
    inner: InMemory,
    requests: Mutex<Vec<String>>,
    /// For the next puts of log entries, last first.
    faults: Mutex<Vec<Fault>>,
}

impl Watched {
    fn note(&self, verb: &str, path: Option<&Path>) {
        let path = path.map_or("", Path::as_ref);
        let kind =
            [("_catalog", "catalog"), ("_delta_log", "log")].into_iter().find(|(folder, _)| path.contains(folder));
        self.requests.lock().unwrap().push(format!("{verb} {}", kind.map_or("data", |(_, kind)| kind)));
    }
}

impl std::fmt::Display for Watched {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("watched")
    }
}

#[async_trait]
impl ObjectStore for Watched {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.note("put", Some(path));
        let fault = path.as_ref().contains("_delta_log").then(|| self.faults.lock().unwrap().pop()).flatten();
        match fault {
            None => return self.inner.put_opts(path, payload, options).await,
            Some(Fault::LandsAndFails) => drop(self.inner.put_opts(path, payload, options).await),
            Some(Fault::Fails) => {}
        }
        Err(Error::Generic { store: "watched", source: "timed out".into() })
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.note("get", Some(path));
        self.inner.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.note("list", prefix);
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.note("list", prefix);
        self.inner.list_with_delimiter(prefix).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.note("put", Some(path));
        self.inner.put_multipart_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

struct Rig(Arc<Watched>, Session);

impl Rig {
    async fn new(statements: &[&str]) -> Self {
        let store = Arc::new(Watched::default());
        let mut rig = Self::on(store).await;
        for statement in statements {
            rig.run(statement).await.unwrap();
        }
        rig
    }

    /// A server with nothing cached.
    async fn on(store: Arc<Watched>) -> Self {
        let folder = Folder::in_store(store.clone(), "memory://bucket/warehouse/".parse().unwrap()).unwrap();
        let engine = Engine::open(folder, &Config::default(), None).await.unwrap();
        Self(store, Session::open(engine, User::trusted("ada"), None, "main", &[]).await.unwrap())
    }

    /// How many rows the statement returns.
    async fn run(&mut self, sql: &str) -> levee_error::Result<usize> {
        let parsed = &levee_sql::parse(sql, &levee_sql::Dialect::MIXED)?[0];
        match self.1.execute(Request { parsed, parameters: &[], described: None, sequence: Sequence::Last }).await? {
            Outcome::Rows(rows) => rows.stream.try_fold(0, async |count, batch| Ok(count + batch.num_rows())).await,
            _ => Ok(0),
        }
    }

    async fn requests(&mut self, sql: &str) -> Vec<String> {
        self.0.requests.lock().unwrap().clear();
        self.run(sql).await.unwrap();
        self.0.requests.lock().unwrap().clone()
    }
}

const TABLE: [&str; 3] = [
    "CREATE TABLE t (id INT NOT NULL, s STRUCT<a: INT, b: INT>, note STRING)",
    "INSERT INTO t VALUES (1, named_struct('a', 1, 'b', 1), 'x')",
    "INSERT INTO t VALUES (2, named_struct('a', 2, 'b', 2), 'y')",
];

#[tokio::test(flavor = "multi_thread")]
async fn an_alter_is_one_put_and_touches_no_data_file() {
    let mut rig = Rig::new(&TABLE).await;
    let alterations = [
        "SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'delta.enableTypeWidening' = 'true')",
        "ADD COLUMNS (s.c INT FIRST, d DATE)",
        "RENAME COLUMN s.a TO z",
        "DROP COLUMN s.b",
        "ALTER COLUMN id TYPE BIGINT",
        "ALTER COLUMN id DROP NOT NULL",
        "ALTER COLUMN note FIRST",
        "ALTER COLUMN note COMMENT 'c'",
        "ALTER COLUMN note SET DEFAULT 'n'",
        "REPLACE COLUMNS (id BIGINT, other INT)",
    ];
    for alteration in alterations {
        let requests = rig.requests(&format!("ALTER TABLE t {alteration}")).await;
        assert_eq!(requests, ["get catalog", "get log", "put log"], "{alteration}");
    }
    assert_eq!(
        rig.requests("EXPLAIN SCHEMA INSERT WITH SCHEMA EVOLUTION INTO t SELECT *, 1 AS n FROM t").await,
        ["get catalog", "get log"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_warm_query_probes_once_and_opens_only_the_files_that_it_needs() {
    let mut rig = Rig::new(&TABLE).await;
    for query in
        ["SELECT count(*) FROM t", "SELECT * FROM t WHERE id > 2", "SELECT * FROM t WHERE s.a = 7 OR note IS NULL"]
    {
        assert_eq!(rig.requests(query).await, ["get catalog", "get log"], "{query}");
    }
    let (one, both) = (rig.requests("SELECT * FROM t WHERE s.b = 2").await, rig.requests("SELECT * FROM t").await);
    assert_eq!((one.len() - 2) * 2, both.len() - 2);
    assert!(!rig.requests("DELETE FROM t").await.contains(&"get data".to_owned()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_put_of_unknown_outcome_is_settled_by_reading_it_back() {
    let mut rig = Rig::new(&["CREATE TABLE t (id INT)"]).await;
    for faults in [vec![Fault::LandsAndFails], vec![Fault::Fails], vec![Fault::LandsAndFails, Fault::Fails]] {
        *rig.0.faults.lock().unwrap() = faults;
        rig.run("INSERT INTO t VALUES (1)").await.unwrap();
    }
    assert_eq!(rig.run("SELECT * FROM t").await, Ok(3));

    *rig.0.faults.lock().unwrap() = vec![Fault::Fails; 5];
    assert_eq!(rig.run("INSERT INTO t VALUES (1)").await.unwrap_err().class.sqlstate(), "08007");
    rig.run("INSERT INTO t VALUES (1)").await.unwrap();
    assert_eq!(rig.run("SELECT * FROM t").await, Ok(4));
}

#[tokio::test(flavor = "multi_thread")]
async fn listing_tables_opens_none_and_columns_open_only_their_own() {
    let mut rig = Rig::new(&[]).await;
    for number in 0..20 {
        rig.run(&format!("CREATE TABLE t{number} (id INT PRIMARY KEY) COMMENT 'c'")).await.unwrap();
    }
    let mut cold = Rig::on(rig.0).await;
    for listing in [
        "SHOW TABLES",
        "SELECT * FROM information_schema.tables",
        "SELECT * FROM pg_tables",
        "SELECT relname, relhasindex, obj_description(oid, 'pg_class') FROM pg_class WHERE pg_table_is_visible(oid)",
        "SELECT relname, description FROM pg_class c LEFT JOIN pg_description ON objoid = c.oid AND objsubid = 0",
    ] {
        assert!(cold.requests(listing).await.iter().all(|request| request == "get catalog"), "{listing}");
    }
    for columns in [
        "SELECT * FROM information_schema.columns WHERE table_name = 't1'",
        "SELECT * FROM pg_attribute WHERE attrelid = 't2'::regclass",
        "SELECT attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relname = 't3'",
    ] {
        assert_eq!(
            cold.requests(columns).await.iter().filter(|request| *request == "list log").count(),
            1,
            "{columns}"
        );
    }
}
