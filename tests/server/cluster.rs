//! Three workers on one warehouse, with every plan spread however little it reads.

use std::process::Command;
use std::sync::Arc;

use tokio_postgres::NoTls;

use crate::harness::{Client, Server, eventually, files_under, free_port, levee_serve, metric};

/// A coordinator that is no worker, and the ports of its metrics and then of each worker's.
struct Cluster {
    server: Server,
    http: [u16; 4],
}

impl Cluster {
    async fn start() -> Self {
        let (warehouse, http) = (Arc::new(tempfile::tempdir().unwrap()), [(); 4].map(|()| free_port()));
        let peers = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
        let start = |index: usize, own: &[&str]| {
            let (http, peers) = (format!("127.0.0.1:{}", http[index]), peers.join(","));
            let shared = ["--log", "error", "--http", &http, "--cluster-peer", &peers, "--cluster-threshold-mb", "0"];
            Server::on(warehouse.clone(), &[&shared, own].concat())
        };
        let workers = (1..4).map(|index| start(index, &["--cluster-listen", &peers[index - 1]])).collect();
        let mut cluster = Self { server: start(0, &[]), http };
        cluster.server.workers = workers;
        eventually("three workers", async || metric(http[0], "workers") == 3).await;
        cluster
    }

    fn of_workers(&self, name: &str) -> [u64; 3] {
        [1, 2, 3].map(|index| metric(self.http[index], name))
    }

    /// A table of twelve files.
    async fn numbers(&self, properties: &str) -> Client {
        let client = self.server.connect().await;
        let rows = "SELECT n AS id, n % 7 AS day, named_struct('a', n, 'b', 'x') AS s FROM generate_series(1, 24000) n";
        client
            .run(&format!(
                "CREATE TABLE t PARTITIONED BY (part) {properties} AS SELECT *, id % 12 AS part FROM ({rows})"
            ))
            .await;
        client
    }
}

#[tokio::test]
async fn sql_cases() {
    crate::slt::run_cases(async |_| {
        let server = Cluster::start().await.server;
        crate::slt::copy_fixtures(&server);
        server
    })
    .await;
}

#[tokio::test]
async fn each_worker_scans_and_writes_a_part_and_the_coordinator_none() {
    let cluster = Cluster::start().await;
    let client = cluster.numbers("").await;
    let merge = "MERGE WITH SCHEMA EVOLUTION INTO t USING (SELECT id * 5 AS id, 'new' AS note FROM t) s ON t.id = s.id \
                 WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
    for statement in ["CREATE TABLE u AS SELECT * FROM t", "INSERT INTO u SELECT * FROM t WHERE day = 0", merge] {
        let counts = || [cluster.of_workers("scanned_rows_total"), cluster.of_workers("written_files_total")].concat();
        let (before, own) = (counts(), metric(cluster.http[0], "written_files_total"));
        client.run(statement).await;
        assert!(
            counts().iter().zip(&before).all(|(after, before)| after > before),
            "{statement}: {before:?} {:?}",
            counts()
        );
        assert_eq!(metric(cluster.http[0], "written_files_total"), own);
    }
    assert_eq!(
        client.run("SELECT count(*), count(note), count(u.id) FROM t LEFT JOIN u USING (id)").await,
        ["46628 24685 27428"]
    );
    assert_eq!(metric(cluster.http[0], "scanned_rows_total"), 0);
    let commits: u64 = cluster.of_workers("commits_total").iter().sum();
    assert_eq!(commits, 0);
}

#[tokio::test]
async fn mapping_widening_deletion_vectors_and_staged_rows_reach_the_workers() {
    let cluster = Cluster::start().await;
    let features =
        "'delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = true, 'delta.enableTypeWidening' = true";
    let client = cluster.numbers(&format!("TBLPROPERTIES ({features})")).await;
    let steps = [
        "ALTER TABLE t DROP COLUMN s.b",
        "ALTER TABLE t ADD COLUMN s.b STRING",
        "ALTER TABLE t RENAME COLUMN day TO weekday",
        "ALTER TABLE t ALTER COLUMN s.a TYPE DECIMAL(22,2)",
        "DELETE FROM t WHERE id > 100",
        "BEGIN",
        "DELETE FROM t WHERE id > 10",
        "INSERT INTO t VALUES (0, 100, named_struct('a', 0.25, 'b', 'staged'), 0)",
    ];
    client.run_all(&steps).await;
    let query = "SELECT count(*), sum(weekday), sum(s.a), max(s.b) FROM t";
    assert!(client.run(&format!("EXPLAIN {query}")).await[0].contains("DistributedExec"));
    assert_eq!(client.run(query).await, ["11 127 55.25 staged"]);
}

#[tokio::test]
async fn explain_says_why_a_query_stays_and_any_server_coordinates() {
    let cluster = Cluster::start().await;
    let client = cluster.numbers("").await;
    client.run("CREATE TEMP TABLE own AS SELECT * FROM t").await;
    for (query, reason) in [
        ("SELECT 1", "it reads little"),
        ("SELECT sum(id) FROM own", "outside the warehouse"),
        ("SELECT pg_sleep(id * 0) FROM t", "the function pg_sleep cannot be sent"),
    ] {
        let plan = client.run(&format!("EXPLAIN {query}")).await;
        assert!(plan[0].starts_with("On this server alone") && plan[0].contains(reason), "{plan:?}");
    }
    eventually("a worker to know the others", async || metric(cluster.http[1], "workers") == 3).await;
    let plan = cluster.server.workers[0]
        .connect()
        .await
        .run("EXPLAIN ANALYZE SELECT day, count(*) FROM t GROUP BY 1")
        .await
        .join("\n");
    assert!(plan.contains("Stage 2") && plan.contains("output_rows"), "{plan}");
}

#[tokio::test]
async fn a_workers_refusal_arrives_whole_and_changes_nothing() {
    let cluster = Cluster::start().await;
    let client = cluster.numbers("").await;
    client.run("CREATE TABLE u (id BIGINT, CONSTRAINT small CHECK (id + 1 <= 24000))").await;
    let refused = client.refused("INSERT INTO u SELECT id FROM t").await;
    assert_eq!((refused.code().code(), refused.detail()), ("23001", Some("The row has id = 24000.")));
    assert!(cluster.of_workers("worker_tasks_total").iter().all(|tasks| *tasks > 0));
    assert_eq!(client.run("DESCRIBE HISTORY u").await.len(), 1);
}

#[tokio::test]
async fn a_worker_killed_during_an_insert_leaves_exactly_the_right_rows() {
    let mut cluster = Cluster::start().await;
    let client = cluster.numbers("").await;
    client.run("CREATE TABLE u (id BIGINT, copy BIGINT) TBLPROPERTIES ('delta.targetFileSize' = '50kb')").await;
    let folder = client.location("u").await;
    let insert = client.inner.execute("INSERT INTO u SELECT id, unnest(sequence(1, 150)) FROM t", &[]);
    let kill = async {
        eventually("the worker's first file", async || metric(cluster.http[2], "written_files_total") > 0).await;
        assert!(!files_under(&folder).is_empty());
        cluster.server.workers[1].process.kill().unwrap();
    };
    assert_eq!(tokio::join!(insert, kill).0.unwrap(), 3_600_000);
    assert_eq!(metric(cluster.http[0], "reruns_total"), 1);
    let copies = "SELECT count(*), min(n), max(n), min(total), max(total) FROM (SELECT count(*) n, sum(copy) total FROM u GROUP BY id)";
    assert_eq!(client.run(copies).await, ["24000 150 150 11325 11325"]);
    assert_eq!(client.run("DESCRIBE HISTORY u").await.len(), 2);
}

#[tokio::test]
async fn a_worker_lost_after_rows_were_sent_fails_the_query() {
    let mut cluster = Cluster::start().await;
    let client = cluster.numbers("").await;
    let endless = "DECLARE rows CURSOR FOR SELECT md5(concat(a.id, b.id)) FROM t a, t b";
    client.run_all(&["BEGIN", endless, "FETCH 1 FROM rows"]).await;
    cluster.server.workers[0].process.kill().unwrap();
    let refused = loop {
        if let Err(cause) = client.inner.batch_execute("FETCH 50000 FROM rows").await {
            break crate::harness::refusal(cause);
        }
    };
    assert!(refused.message().starts_with("[LEVEE_WORKER_LOST] The worker at 127.0.0.1:"), "{refused}");
    client.run("ROLLBACK").await;
    assert_eq!(client.run("SELECT max(day) FROM t").await, ["6"]);
}

/// The processor time that a server has used.
#[cfg(target_os = "linux")]
fn ticks(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/stat", server.process.id())).unwrap();
    status.split(' ').nth(13).unwrap().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn cancel_reaches_the_workers() {
    let cluster = Cluster::start().await;
    let client = cluster.numbers("").await;
    let cancel = async {
        eventually("the workers to start", async || {
            cluster.of_workers("scanned_rows_total").iter().all(|rows| *rows > 0)
        })
        .await;
        client.inner.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    let query = client.refused("SELECT count(*) FROM t a JOIN t b ON md5(concat(a.id, b.id)) = 'none'");
    assert_eq!(tokio::join!(query, cancel).0.code().code(), "57014");
    for worker in &cluster.server.workers {
        let rests = async || {
            let before = ticks(worker);
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            ticks(worker) == before
        };
        eventually("the worker to rest", rests).await;
    }
}

#[tokio::test]
async fn only_a_peer_with_the_secret_the_warehouse_and_a_trusted_certificate_is_a_worker() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    for name in ["ours", "theirs"] {
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=levee -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
        let mut openssl = Command::new("openssl");
        openssl.args(request.split(' ')).args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.crt")]);
        assert!(openssl.current_dir(folder.path()).output().unwrap().status.success());
    }
    let (ports, http, log) = ([(); 4].map(|()| free_port()), free_port(), folder.path().join("log"));
    let command = |certificate: &str, warehouse: &str| {
        let mut command = levee_serve();
        command.current_dir(folder.path()).args([
            "--listen",
            "127.0.0.1:0",
            "--warehouse",
            warehouse,
            "--cluster-ca",
            "ours.crt",
        ]);
        command.args(["--tls-certificate", &format!("{certificate}.crt"), "--tls-key", &format!("{certificate}.key")]);
        command
    };
    let mut commands = [command("ours", "w"), command("ours", "w"), command("ours", "other"), command("theirs", "w")];
    commands[1].env("LEVEE_CLUSTER_SECRET", "a secret of somebody else's");
    let worker = |(command, port): (&mut Command, u16)| {
        Server::spawn(command.args(["--cluster-listen", &format!("127.0.0.1:{port}")]), folder.clone())
    };
    let _workers: Vec<_> = commands.iter_mut().zip(ports).map(worker).collect();
    let (peers, mut asking) = (ports.map(|port| format!("localhost:{port}")).join(","), command("ours", "w"));
    asking
        .args(["--cluster-peer", &peers, "--http", &format!("127.0.0.1:{http}")])
        .stderr(std::fs::File::create(&log).unwrap());
    let _coordinator = Server::spawn(&mut asking, folder.clone());
    eventually("one worker", async || metric(http, "workers") == 1).await;
    let log = std::fs::read_to_string(log).unwrap();
    for (port, reason) in ports[1..].iter().zip(["secret differs", "/other, and this is", "certificate"]) {
        assert!(log.lines().any(|line| line.contains(&format!("127.0.0.1:{port}")) && line.contains(reason)), "{log}");
    }
}
