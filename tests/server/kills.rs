//! Two real servers on one warehouse, killed in turn under load. `KILLS=200` sets how often.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_postgres::NoTls;

use crate::harness::{Server, eventually};

const TABLES: [&str; 3] = ["a", "b", "c"];
const TOTAL: &str = "SELECT sum(amount) FROM (SELECT * FROM a UNION ALL SELECT * FROM b UNION ALL SELECT * FROM c)";

#[derive(Default)]
struct Run {
    ports: [AtomicU16; 2],
    ids: AtomicU64,
    /// Each write that was answered: its id, and how many rows it left.
    answered: Mutex<BTreeSet<(u64, usize)>>,
    audits: AtomicU64,
    over: AtomicBool,
}

impl Run {
    async fn work(self: Arc<Self>, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        while !self.over.load(SeqCst) {
            let address = format!("host=127.0.0.1 port={} user=ada", self.ports[seed as usize % 2].load(SeqCst));
            let Ok((client, connection)) = tokio_postgres::connect(&address, NoTls).await else {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            tokio::spawn(connection);
            while !self.over.load(SeqCst) && !client.is_closed() {
                self.step(&client, &mut random).await;
            }
        }
    }

    /// Appends a row worth nothing, moves an amount between two tables, or checks that the amounts cancel.
    async fn step(&self, client: &tokio_postgres::Client, random: &mut StdRng) {
        let (id, first, amount) =
            (self.ids.fetch_add(1, SeqCst), random.random_range(0..3), random.random_range(1..100));
        let insert =
            |table: usize, amount| format!("INSERT INTO {} (id, amount) VALUES ({id}, {amount});", TABLES[table % 3]);
        let (sql, rows) = match random.random_range(0..50) {
            0 => {
                (format!("ALTER TABLE {} SET TBLPROPERTIES (last = {id}); {}", TABLES[first], insert(first + 1, 0)), 1)
            }
            1..10 => return self.audit(client).await,
            10..25 => (insert(first, -amount) + &insert(first + 1, amount), 2),
            _ => (insert(first, 0), 1),
        };
        let rows = match client.batch_execute(&sql).await.map_err(|cause| cause.as_db_error().cloned()) {
            Ok(()) => rows,
            Err(Some(refused)) if refused.code().code() == "40001" => 0,
            Err(Some(refused)) => panic!("{sql}: {refused}"),
            Err(None) => return,
        };
        self.answered.lock().unwrap().insert((id, rows));
    }

    async fn audit(&self, client: &tokio_postgres::Client) {
        match client.query_one(TOTAL, &[]).await {
            Ok(total) => assert_eq!(total.get::<_, i64>(0), 0),
            Err(cause) => return assert!(cause.as_db_error().is_none(), "{cause:?}"),
        }
        self.audits.fetch_add(1, SeqCst);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_write_is_lost_doubled_or_seen_in_part() {
    let kills: usize = std::env::var("KILLS").map_or(4, |kills| kills.parse().unwrap());
    let first = Server::start();
    let (mut servers, run) = ([first.twin(), first], Arc::new(Run::default()));
    for table in TABLES {
        servers[0].connect().await.run(&format!("CREATE TABLE {table} AS SELECT -1::bigint AS id, 0 AS amount")).await;
    }
    servers.iter().zip(&run.ports).for_each(|(server, port)| port.store(server.port, SeqCst));
    let workers: Vec<_> = (0..8).map(|seed| tokio::spawn(run.clone().work(seed))).collect();
    for kill in 0..kills {
        let enough = run.answered.lock().unwrap().len() + 40;
        eventually("more writes", async || run.answered.lock().unwrap().len() > enough).await;
        servers[kill % 2].crash_and_restart();
        run.ports[kill % 2].store(servers[kill % 2].port, SeqCst);
    }
    run.over.store(true, SeqCst);
    futures::future::try_join_all(workers).await.unwrap();

    let client = servers[0].connect().await;
    let found = client.run("SELECT id, count(*), sum(amount) FROM (SELECT * FROM a UNION ALL SELECT * FROM b UNION ALL SELECT * FROM c) WHERE id >= 0 GROUP BY id").await;
    assert!(found.iter().all(|write| write.ends_with(" 1 0") || write.ends_with(" 2 0")));
    let (found, answered) = (BTreeSet::from_iter(found), run.answered.lock().unwrap());
    for (id, rows) in answered.iter() {
        let stored = (1..=2).find(|count| found.contains(&format!("{id} {count} 0")));
        assert_eq!(stored.unwrap_or(0), *rows, "write {id}");
    }
    println!("{kills} kills; {} writes answered, {} stored; {:?} audits", answered.len(), found.len(), run.audits);
}
