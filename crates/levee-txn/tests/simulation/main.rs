//! Several catalog services on one store that is slow, fails and lies, with crashes at any point.
//!
//! One seed drives the clock, the ids, the store's faults and the clients, so a failure replays: `SEEDS=7..8`.
//! Clients append, rewrite, move amounts between tables, alter, swap, compact, vacuum and erase, while auditors
//! check what they see against what was acknowledged.

#![allow(clippy::unwrap_used, clippy::panic)]

mod clean_up;
mod client;
mod ledger;
mod store;

use std::sync::Arc;

use client::{Client, Node, TABLES};
use ledger::Ledger;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use store::Bucket;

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

    // Every server is replaced, every late put lands, and each table must then take a write.
    bucket.misbehave(0.0);
    nodes.iter().for_each(|node| node.crash());
    tokio::time::sleep(store::LATEST_LANDING).await;
    auditor.audit(&TABLES).await.unwrap();
    auditor.transfer(&TABLES).await.unwrap();
    auditor.audit(&TABLES).await.unwrap();
    ledger.check_serial();
    ledger::check_logs(&bucket.history());
    ledger
}

#[test]
fn no_write_is_lost_doubled_or_seen_in_part() {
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
