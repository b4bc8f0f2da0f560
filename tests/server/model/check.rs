//! Running one random history, and comparing after each step.

use std::collections::BTreeMap;
use std::path::Path;

use rand::prelude::*;
use serde_json::Value;

use super::steps::Table;
use super::types::Type;
use crate::harness::{Client, Server};
use crate::kernel;

const STEPS: usize = 40;

fn sorted(table: &Table, rows: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut rows: Vec<_> = rows.into_iter().map(|row| table.schema.conform(&row)).collect();
    rows.sort_by_key(|row| row["id"].as_f64().unwrap() as i64);
    rows
}

async fn select(client: &Client, table: &Table, from: &str) -> Vec<Value> {
    let Type::Struct(columns) = &table.schema else { panic!() };
    let names: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
    let rows = client.run(&format!("SELECT struct({}) FROM {from}", names.join(", "))).await;
    sorted(table, rows.iter().map(|row| serde_json::from_str(row).unwrap()))
}

/// Returns the table's version.
async fn compare(client: &Client, table: &mut Table, random: &mut StdRng) -> u64 {
    let Type::Struct(columns) = &table.schema else { panic!() };
    let expected: Vec<_> =
        columns.iter().map(|(name, column)| format!("{name} {} NULL", column.sql()).to_lowercase()).collect();
    assert_eq!(client.run("DESCRIBE t").await.iter().map(|row| row.to_lowercase()).collect::<Vec<_>>(), expected);

    let rows = sorted(table, table.rows.clone());
    assert_eq!(select(client, table, "t").await, rows);
    assert_eq!(client.run("SELECT count(*) FROM t").await, [rows.len().to_string()]);
    for _ in 0..3 {
        let condition = table.condition(random);
        let selected: Vec<_> = rows.iter().filter(|row| condition.holds(row)).cloned().collect();
        assert_eq!(
            select(client, table, &format!("t WHERE {}", condition.sql)).await,
            selected,
            "WHERE {}",
            condition.sql
        );
    }
    compare_with_kernel(&client.location("t").await, table).await
}

/// delta_kernel 0.30 fails on a NULL map whose values it has to reshape, and on a partition value from before its
/// column was widened to a decimal or a timestamp. It is then asked again, without the maps or without `p`.
async fn compare_with_kernel(location: &Path, table: &Table) -> u64 {
    let mut table = table.clone();
    let (version, read) = loop {
        let Type::Struct(columns) = &mut table.schema else { panic!() };
        let names: Vec<_> = columns.iter().map(|(name, _)| name.clone()).collect();
        let failure = match kernel::read_columns(location, Some(names.clone())).await {
            Ok(read) => break read,
            Err(failure) => failure.to_lowercase(),
        };
        columns.retain(|(name, column)| match column {
            Type::Leaf("DECIMAL(24,4)" | "TIMESTAMP_NTZ") => {
                !(name == "p" && failure.contains("failed to parse value"))
            }
            _ if failure.contains("nested reorder of list") => {
                !["ARRAY<MAP<", "ARRAY<ARRAY<"].iter().any(|nested| column.sql().contains(nested))
            }
            _ => !(column.sql().contains("MAP<") && failure.contains("non-nullable")),
        });
        assert!(columns.len() < names.len(), "{failure}");
        println!("-- delta_kernel reads fewer columns");
    };
    assert_eq!(sorted(&table, read), sorted(&table, table.rows.clone()), "as delta_kernel reads it");
    version
}

async fn run_history(seed: u64) {
    let (mut random, mut server) = (StdRng::seed_from_u64(seed), Server::start());
    let mut client = server.connect().await;
    let (mut table, create) = Table::create(&mut random);
    // The versions that can still be read.
    let (mut versions, mut statements) = (BTreeMap::<u64, Table>::new(), vec![create]);
    for _ in 0..STEPS {
        for statement in statements.drain(..) {
            println!("{statement};");
            client.run(&statement).await;
        }
        versions.insert(compare(&client, &mut table, &mut random).await, table.clone());
        let (version, old) = versions.iter().choose(&mut random).unwrap();
        assert_eq!(select(&client, old, &format!("t VERSION AS OF {version}")).await, sorted(old, old.rows.clone()));
        match random.random_range(0..30) {
            0 => {
                statements.push(format!("RESTORE t TO VERSION AS OF {version}"));
                table = old.clone();
            }
            1 => {
                statements.extend(
                    ["SET spark.databricks.delta.retentionDurationCheck.enabled = false", "VACUUM t RETAIN 0 HOURS"]
                        .map(str::to_owned),
                );
                versions.clear();
            }
            2..5 => {
                server.crash_and_restart();
                client = server.connect().await;
            }
            5..9 => {
                let steps: Vec<_> = std::iter::repeat_with(|| table.step(&mut random)).flatten().take(3).collect();
                statements.extend([vec!["BEGIN".to_owned()], steps, vec!["COMMIT".to_owned()]].concat());
            }
            _ => statements.extend(std::iter::repeat_with(|| table.step(&mut random)).flatten().next()),
        }
    }
}

#[tokio::test]
async fn levee_and_delta_kernel_agree_with_the_model() {
    for_each_seed(run_history).await;
}

pub(super) async fn for_each_seed(run_history: impl AsyncFn(u64)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    for seed in number("SEED").map_or(0..number("SEEDS").unwrap_or(6), |seed| seed..seed + 1) {
        println!("-- seed {seed}");
        run_history(seed).await;
    }
}
