//! Several catalog services on one store that is slow, fails and lies, with crashes at any point.
//!
//! One seed drives the clock, the ids, the store's faults and the clients, so a failure replays: `SEEDS=7..8`.
//! Clients append, rewrite, move amounts between tables, alter, swap, compact, vacuum and erase, while auditors
//! check what they see against what was acknowledged. Each seed has a second run, in which the tables are online, a
//! third with enforced keys and a sequence, and a fourth in which conflicts go by rows.

#![allow(clippy::unwrap_used, clippy::panic)]

mod clean_up;
mod client;
mod keys;
mod ledger;
mod online;
mod promises;
mod rows;
mod rules;
mod store;

use std::sync::Arc;

use client::{Client, Node, TABLES};
use ledger::Ledger;
use promises::Promises;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use store::Bucket;

/// The server's own, which makes a long run a fifth shorter.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SERVERS: usize = 3;
const CLIENTS: u64 = 5;
const STEPS: usize = 8;

async fn run(seed: u64) -> Arc<Ledger> {
    levee_store::simulate(seed);
    let mut random = StdRng::seed_from_u64(seed);
    let (bucket, ledger) = (Bucket::new(random.random()), Arc::new(Ledger::default()));
    let nodes: Vec<_> = (0..SERVERS).map(|_| Node::new(&bucket)).collect();
    let mut auditor = Client::new(nodes.clone(), ledger.clone(), random.random());
    auditor.create_tables().await;

    bucket.misbehave([0.0, 0.01, 0.05, 0.15][random.random_range(0..4)]);
    let work = |mut client: Client| async move {
        for _ in 0..STEPS {
            client.step().await;
        }
    };
    let clients = (0..CLIENTS).map(|_| work(Client::new(nodes.clone(), ledger.clone(), random.random())));
    futures::future::join_all(clients).await;

    calm_down(&bucket, &nodes).await;
    auditor.audit(&TABLES).await.unwrap();
    auditor.transfer(&TABLES).await.unwrap();
    auditor.audit(&TABLES).await.unwrap();
    ledger.check_serial();
    ledger::check_logs(&bucket.history());
    ledger
}

async fn run_online(seed: u64) -> Arc<Ledger> {
    levee_store::simulate(seed);
    let mut random = StdRng::seed_from_u64(seed);
    let (bucket, promises) = (Bucket::new(random.random()), Arc::new(Promises::default()));
    let nodes: Vec<_> = (0..SERVERS).map(|_| Node::new(&bucket)).collect();
    let mut auditor = online::Client::new(nodes.clone(), promises.clone(), random.random());
    auditor.create_tables().await;

    bucket.misbehave([0.0, 0.0, 0.02, 0.1][random.random_range(0..4)]);
    let work = |mut client: online::Client| async move {
        for _ in 0..STEPS {
            client.step().await;
        }
    };
    let clients = (0..CLIENTS).map(|_| work(online::Client::new(nodes.clone(), promises.clone(), random.random())));
    futures::future::join_all(clients).await;

    calm_down(&bucket, &nodes).await;
    auditor.audit().await.unwrap();
    ledger::check_logs(&bucket.history());
    promises.ledger.clone()
}

async fn run_with_keys(seed: u64) -> Arc<Ledger> {
    levee_store::simulate(seed);
    let mut random = StdRng::seed_from_u64(seed);
    let (bucket, records) = (Bucket::new(random.random()), Arc::new(keys::Records::default()));
    let nodes: Vec<_> = (0..SERVERS).map(|_| Node::new(&bucket)).collect();
    let mut auditor = keys::Client::new(nodes.clone(), records.clone(), random.random());
    auditor.create_tables().await;

    bucket.misbehave([0.0, 0.0, 0.02, 0.1][random.random_range(0..4)]);
    let work = |mut client: keys::Client| async move {
        for _ in 0..STEPS {
            client.step().await;
        }
    };
    let clients = (0..CLIENTS).map(|_| work(keys::Client::new(nodes.clone(), records.clone(), random.random())));
    futures::future::join_all(clients).await;

    calm_down(&bucket, &nodes).await;
    auditor.audit().await.unwrap();
    records.ledger.clone()
}

async fn run_by_rows(seed: u64) -> Arc<Ledger> {
    levee_store::simulate(seed);
    let mut random = StdRng::seed_from_u64(seed);
    let (bucket, ledger) = (Bucket::new(random.random()), Arc::new(Ledger::default()));
    let nodes: Vec<_> = (0..random.random_range(1..=SERVERS)).map(|_| Node::new(&bucket)).collect();
    let mut auditor = rows::Client::new(nodes.clone(), ledger.clone(), 0, random.random());
    auditor.create_table().await;

    bucket.misbehave([0.0, 0.0, 0.01, 0.05][random.random_range(0..4)]);
    let work = |mut client: rows::Client| async move {
        for _ in 0..STEPS {
            client.step().await;
        }
    };
    let client = |own| work(rows::Client::new(nodes.clone(), ledger.clone(), own as usize, random.random()));
    futures::future::join_all((0..CLIENTS).map(client)).await;

    calm_down(&bucket, &nodes).await;
    auditor.audit().await.unwrap();
    ledger
}

/// Every server is replaced, and every late put lands.
async fn calm_down(bucket: &Bucket, nodes: &[Arc<Node>]) {
    bucket.misbehave(0.0);
    nodes.iter().for_each(|node| node.crash());
    tokio::time::sleep(store::LATEST_LANDING).await;
}

#[test]
fn no_write_is_lost_doubled_or_seen_in_part() {
    for_each_seed(run);
}

#[test]
fn on_online_tables_each_value_is_under_the_column_that_it_was_written_to() {
    for_each_seed(run_online);
}

#[test]
fn no_key_is_repeated_no_child_orphaned_and_no_number_reused() {
    for_each_seed(run_with_keys);
}

#[test]
fn by_rows_no_update_is_lost_and_none_fails_without_a_rival() {
    for_each_seed(run_by_rows);
}

fn for_each_seed(run: impl AsyncFn(u64) -> Arc<Ledger>) {
    let seeds = std::env::var("SEEDS").unwrap_or("0..100".to_owned());
    let [first, end] =
        seeds.split_once("..").map(|(first, end)| [first, end].map(|seed| seed.parse::<u64>().unwrap())).unwrap();
    let mut totals = [0; 4];
    for seed in first..end {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| runtime.block_on(run(seed)).tally()));
        let tally = outcome.unwrap_or_else(|_| panic!("seed {seed} failed; SEEDS={seed}..{} replays it", seed + 1));
        totals.iter_mut().zip(tally).for_each(|(total, count)| *total += count);
    }
    let [acknowledged, refused, unknown, audits] = totals;
    println!(
        "seeds {seeds}: {acknowledged} writes acknowledged, {refused} refused, {unknown} of unknown outcome; {audits} audits"
    );
}
