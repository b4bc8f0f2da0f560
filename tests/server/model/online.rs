//! Random histories of an online table: renames, drops and undo, under writes through aliases, old shapes and open
//! transactions. Each acknowledged value must be found under the column that it was written to.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;
use serde_json::Value;

use super::check::for_each_seed;
use super::shapes::{Column, ID, Row};
use crate::harness::{Client, Server, refusal};
use crate::kernel;

const STEPS: usize = 50;

/// A statement that puts some values in the row of an id, or deletes that.
struct Write {
    sql: String,
    id: i64,
    values: Option<Vec<(u32, Option<i64>)>>,
}

struct History {
    random: StdRng,
    client: Client,
    /// The columns, as the fields of one struct.
    today: Column,
    shapes: BTreeMap<u64, Column>,
    /// They keep the values of dropped columns.
    rows: BTreeMap<i64, Row>,
    /// Each column or field that there ever was, and the struct that held it.
    parents: BTreeMap<u32, u32>,
    /// The dropped ones that a purge has met, and for each the rows that lost a value by that.
    purged: BTreeMap<u32, BTreeSet<i64>>,
    counter: u32,
}

impl History {
    async fn run(&self, sql: &str) {
        println!("{sql};");
        self.client.run(sql).await;
    }

    fn fresh(&mut self) -> u32 {
        self.counter += 3;
        self.counter
    }

    fn any_shape(&mut self) -> (u64, Column) {
        self.shapes.iter().choose(&mut self.random).map(|(version, shape)| (*version, shape.clone())).unwrap()
    }

    fn write(&mut self) -> Write {
        let (table, shape) = match self.any_shape() {
            (version, shape) if self.random.random_ratio(1, 3) => (format!("t SCHEMA AS OF {version}"), shape),
            _ => ("t".to_owned(), self.today.clone()),
        };
        let (new, mut values) = (i64::from(self.fresh()), Vec::new());
        let (random, today) = (&mut self.random, &self.today);
        let old = self.rows.keys().choose(random).copied().filter(|_| random.random_ratio(3, 5));
        let (id, kind) = (old.unwrap_or(new), random.random_range(0..6));
        let places = shape
            .walk()
            .into_iter()
            .filter(|(at, place)| !at.is_empty() && place.number != ID && today.has(place.number));
        let sql = match (old, places.choose(random)) {
            (Some(_), _) if kind == 0 => {
                return Write { sql: format!("DELETE FROM {table} WHERE id = {id}"), id, values: None };
            }
            (Some(_), Some((positions, place))) if kind < 4 => {
                let along = shape.along(&positions);
                values.extend(along[..along.len() - 1].iter().map(|parent| (parent.number, Some(0))));
                let path: Vec<_> = along.iter().map(|column| column.any_name(random)).collect();
                format!(
                    "UPDATE {table} SET {} = {} WHERE id = {id}",
                    path.join("."),
                    place.draw(today, random, &mut values)
                )
            }
            _ => {
                let item = |column: &Column| match column.number {
                    ID => format!("{id} AS id"),
                    _ => format!("{} AS {}", column.draw(today, random, &mut values), column.any_name(random)),
                };
                let query = format!("(SELECT {})", shape.fields.iter().map(item).collect::<Vec<_>>().join(", "));
                let clauses = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
                match old.is_none() && kind < 4 {
                    true => format!("INSERT INTO {table} BY NAME {query}"),
                    false => format!("MERGE INTO {table} t USING {query} s ON t.id = s.id {clauses}"),
                }
            }
        };
        Write { sql, id, values: Some(values) }
    }

    fn apply(&mut self, Write { id, values, .. }: Write) {
        let Some(values) = values else { return drop(self.rows.remove(&id)) };
        let row = self.rows.entry(id).or_insert(Row::from([(ID, id)]));
        for (number, value) in values {
            // A struct that becomes NULL takes its hidden and dropped fields with it.
            let is_inside = |inner: &u32| {
                std::iter::successors(Some(inner), |part| self.parents.get(part)).any(|part| *part == number)
            };
            match value {
                Some(value) => drop(row.insert(number, value)),
                None => row.retain(|inner, _| !is_inside(inner)),
            }
        }
    }

    /// Changes the model, and gives the statement that does the same.
    fn alter(&mut self) -> String {
        let (number, before) = (self.fresh(), self.today.clone());
        let (positions, column) = before.walk().into_iter().skip(1).choose(&mut self.random).unwrap();
        let names: Vec<_> = before.along(&positions).iter().map(|column| column.name.as_str()).collect();
        let (path, at) = (names.join("."), positions[positions.len() - 1]);
        let parent = self.today.at(&positions[..positions.len() - 1]);
        let action = match self.random.random_range(0..8) {
            0..2 if !column.is_fixed() => {
                let old = std::mem::replace(&mut parent.fields[at].name, format!("r{number}"));
                parent.fields[at].aliases.push(old);
                format!("RENAME COLUMN {path} TO r{number}")
            }
            2 | 3 if !column.is_fixed() => {
                parent.fields.remove(at);
                format!("DROP COLUMN {path}")
            }
            4 if !column.is_fixed() => {
                parent.fields.remove(at);
                parent.fields.push(Column::integer(number, &column.name));
                format!("DROP COLUMN {path}, ADD COLUMN {path} INT")
            }
            5 => {
                parent.fields[..=at].rotate_right(1);
                format!("ALTER COLUMN {path} FIRST")
            }
            6 if column.fields.is_empty() && column.number != ID => format!("ALTER COLUMN {path} TYPE BIGINT"),
            _ => {
                let name = format!("c{number}");
                let added = if self.random.random_ratio(1, 3) {
                    Column::of_struct(number, &name)
                } else {
                    Column::integer(number, &name)
                };
                let action = format!(
                    "ADD COLUMN {} {}",
                    [&names[..names.len() - 1], &[&name]].concat().join("."),
                    added.declared()
                );
                parent.fields.push(added);
                action
            }
        };
        format!("ALTER TABLE t {action}")
    }

    /// Another connection commits a write after an ALTER that it has not seen.
    async fn overtake(&mut self, other: &Client) {
        let write = self.write();
        println!("-- elsewhere: BEGIN; {}", write.sql);
        other.run_all(&["BEGIN", &write.sql]).await;
        let alter = self.alter();
        self.run(&alter).await;
        let is_lost = |(number, value): &(u32, Option<i64>)| !self.today.has(*number) && value.is_some();
        let loses_a_value = write.values.iter().flatten().any(is_lost);
        match other.inner.simple_query("COMMIT").await.map_err(refusal) {
            Ok(_) => {
                // Setting a field to NULL gives the struct around it no value that could be lost.
                assert!(
                    !write.values.iter().flatten().any(|part| is_lost(part) && part.1 != Some(0)),
                    "a value is lost"
                );
                self.apply(write);
            }
            Err(lost) => assert!(loses_a_value && lost.message().contains("DELTA_METADATA_CHANGED"), "{lost}"),
        }
    }

    async fn purge(&mut self) {
        self.run("REORG TABLE t APPLY (PURGE)").await;
        for number in self.parents.keys().filter(|number| !self.today.has(**number)) {
            let had_one = self.rows.iter_mut().filter_map(|(id, row)| row.remove(number).map(|_| *id));
            self.purged.entry(*number).or_default().extend(had_one);
        }
    }

    async fn undo(&mut self) {
        let (version, mut then) = self.any_shape();
        let goes = |number: &u32| self.today.has(*number) && !then.has(*number);
        let drops_a_value = self.rows.values().any(|row| row.keys().any(goes));
        let purged: Vec<_> =
            self.purged.extract_if(.., |number, _| then.has(*number) && !self.today.has(*number)).collect();
        let sql = format!("RESTORE TABLE t SCHEMA TO VERSION AS OF {version}");
        println!("{sql};");
        match self.client.inner.simple_query(&sql).await.map_err(refusal) {
            Ok(_) => {
                assert!(!drops_a_value && !purged.iter().flat_map(|(_, ids)| ids).any(|id| self.rows.contains_key(id)))
            }
            Err(refused) => {
                assert!(
                    refused.message().contains("LEVEE_RESTORE_LOSES_DATA") && (drops_a_value || !purged.is_empty()),
                    "{refused}"
                );
                self.run(&format!("{sql} FORCE")).await;
            }
        }
        // Which aliases stay is not modelled.
        for (positions, _) in then.clone().walk() {
            then.at(&positions).aliases.clear();
        }
        self.today = then;
    }

    async fn compare(&mut self) {
        for (_, parent) in self.today.walk() {
            self.parents.extend(parent.fields.iter().map(|field| (field.number, parent.number)));
        }
        let (version, mut read) = kernel::read(&self.client.location("t").await).await;
        self.shapes.insert(version, self.today.clone());
        let (earlier, shape) = self.any_shape();
        let expected =
            |shape: &Column| self.rows.values().map(|row| shape.object(row, &self.today)).collect::<Vec<_>>();
        read.sort_by_key(|row| row["id"].as_i64());
        assert_eq!(read, expected(&self.today), "as delta_kernel reads it");
        for (table, shape) in [("t".to_owned(), &self.today), (format!("t SCHEMA AS OF {earlier}"), &shape)] {
            let names: Vec<_> = shape.fields.iter().map(|column| column.name.as_str()).collect();
            let described = self.client.run(&format!("DESCRIBE {table}")).await;
            assert_eq!(described.iter().map(|row| row.split(' ').next().unwrap()).collect::<Vec<_>>(), names);
            let rows = self.client.run(&format!("SELECT struct({}) FROM {table} ORDER BY id", names.join(", "))).await;
            let rows: Vec<Value> = rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect();
            assert_eq!(rows, expected(shape), "FROM {table}");
        }
    }
}

async fn run_history(seed: u64) {
    let (mut random, server) = (StdRng::seed_from_u64(seed), Server::start());
    let twin = server.twin();
    let fields = vec![Column::integer(ID, "id"), Column::integer(1, "n"), Column::of_struct(2, "s")];
    let create = format!(
        "CREATE TABLE t (id INT, n INT, s {}) TBLPROPERTIES ('levee.schemaChanges' = 'online', \
         'delta.columnMapping.mode' = '{}', 'delta.enableDeletionVectors' = '{}', 'delta.enableChangeDataFeed' = '{}', \
         'delta.enableTypeWidening' = 'true', 'delta.checkpointInterval' = '4', \
         'delta.autoOptimize.autoCompact' = 'false')",
        fields[2].declared(),
        ["name", "id"].choose(&mut random).unwrap(),
        random.random::<bool>(),
        random.random::<bool>(),
    );
    let (today, other) = (Column { fields, ..Column::integer(u32::MAX, "t") }, twin.connect().await);
    let (shapes, rows, parents, purged) = Default::default();
    let mut history =
        History { random, client: server.connect().await, today, shapes, rows, parents, purged, counter: 2 };
    history.run(&create).await;
    for _ in 0..STEPS {
        history.compare().await;
        match history.random.random_range(0..24) {
            0..10 => {
                let write = history.write();
                history.run(&write.sql).await;
                history.apply(write);
            }
            10..13 => {
                let alter = history.alter();
                history.run(&alter).await;
            }
            13..18 => history.overtake(&other).await,
            18 => history.run("OPTIMIZE t").await,
            19 => history.run("OPTIMIZE t ZORDER BY (id)").await,
            20 => history.purge().await,
            _ => history.undo().await,
        }
    }
}

#[tokio::test]
async fn each_value_is_under_the_column_that_it_was_written_to() {
    for_each_seed(run_history).await;
}
