//! The model of one table, and the random statements that change it.

use std::cmp::Ordering;

use rand::prelude::*;
use serde_json::{Value, json};

use super::types::{Fields, LASTING, Type, each_struct, free_name, wider};

/// A table with a unique `id`, a column `p` that may partition it, and anything else.
#[derive(Clone)]
pub(super) struct Table {
    pub schema: Type,
    pub rows: Vec<Value>,
    pub mapped: bool,
    is_clustered: bool,
}

pub(super) struct Condition {
    pub sql: String,
    path: Vec<String>,
    /// The value to compare with and the outcome wanted, or nothing for IS NULL.
    test: Option<(Value, Ordering)>,
}

impl Condition {
    pub(super) fn holds(&self, row: &Value) -> bool {
        let value = self.path.iter().fold(row, |parent, name| &parent[name]);
        match (&self.test, value) {
            (None, value) => value.is_null(),
            (Some((Value::String(other), wanted)), Value::String(text)) => text.cmp(other) == *wanted,
            (Some((other, wanted)), value) => {
                value.as_f64().zip(other.as_f64()).and_then(|(a, b)| a.partial_cmp(&b)) == Some(*wanted)
            }
        }
    }
}

fn is_fixed(path: &[String]) -> bool {
    path == ["id"] || path == ["p"] || path.last().is_some_and(|name| name == LASTING)
}

impl Table {
    pub(super) fn create(random: &mut StdRng) -> (Self, String) {
        let mut fields = vec![("id".to_owned(), Type::Leaf("BIGINT")), ("p".to_owned(), Type::random(random, 0))];
        fields.extend(["a", "B"].map(|name| (name.to_owned(), Type::random(random, 3))));
        let columns: Vec<_> = fields.iter().map(|(name, column)| format!("{name} {}", column.sql())).collect();
        let mode = *["none", "name", "id"].choose(random).unwrap();
        let layout = *["", "PARTITIONED BY (p)", "CLUSTER BY (id, p)"].choose(random).unwrap();
        let sql = format!(
            "CREATE TABLE t ({}) {} TBLPROPERTIES ('delta.columnMapping.mode' = '{mode}', 'delta.enableDeletionVectors' = '{}', \
             'delta.enableChangeDataFeed' = '{}', 'delta.enableTypeWidening' = 'true', 'delta.checkpointInterval' = '4', \
             'delta.autoOptimize.autoCompact' = 'false', 'delta.enableRowTracking' = '{}', 'delta.checkpointPolicy' = '{}', \
             'delta.enableInCommitTimestamps' = '{}')",
            columns.join(", "),
            layout,
            random.random::<bool>(),
            random.random_bool(0.3),
            random.random::<bool>(),
            ["classic", "v2"].choose(random).unwrap(),
            random.random::<bool>(),
        );
        let is_clustered = layout.starts_with("CLUSTER");
        (Self { schema: Type::Struct(fields), rows: Vec::new(), mapped: mode != "none", is_clustered }, sql)
    }

    /// Changes the model, and returns the statement that does the same. Nothing if the draw does not suit the table.
    pub(super) fn step(&mut self, random: &mut StdRng) -> Option<String> {
        let sql = match random.random_range(0..20) {
            0..5 => self.insert(random),
            5..8 => self.merge(random),
            8..10 => self.update(random)?,
            10 => {
                let condition = self.condition(random);
                self.rows.retain(|row| !condition.holds(row));
                format!("DELETE FROM t WHERE {}", condition.sql)
            }
            11 => {
                let ordered = if self.is_clustered { "OPTIMIZE t FULL" } else { "OPTIMIZE t ZORDER BY (id)" };
                (*["OPTIMIZE t", ordered, "REORG TABLE t APPLY (PURGE)"].choose(random)?).to_owned()
            }
            12 if random.random() => self.take_away(random)?,
            12..14 => format!("ALTER TABLE t {}", self.widen(random)?),
            _ => format!("ALTER TABLE t {}", self.alter_struct(random)?),
        };
        self.rows = self.rows.iter().map(|row| self.schema.conform(row)).collect();
        Some(sql)
    }

    /// Drops a feature and brings it back, starts or stops tracking rows, or puts a clone in the table's place.
    fn take_away(&mut self, random: &mut StdRng) -> Option<String> {
        let set = |key: &str, value: bool| format!("ALTER TABLE t SET TBLPROPERTIES ('delta.enable{key}' = '{value}')");
        let again = |key, feature| format!("{0}; ALTER TABLE t DROP FEATURE {feature}; {0}", set(key, true));
        Some(match random.random_range(0..5) {
            0 => again("DeletionVectors", "deletionVectors"),
            1 => again("TypeWidening", "typeWidening"),
            2 => std::mem::take(&mut self.mapped).then(|| "ALTER TABLE t DROP FEATURE columnMapping".to_owned())?,
            3 => set("RowTracking", random.random()),
            _ => "CREATE OR REPLACE TABLE t CLONE t".to_owned(),
        })
    }

    /// The paths that SQL can name with dots alone.
    fn field_paths(&mut self) -> Vec<Vec<String>> {
        self.schema
            .paths()
            .into_iter()
            .filter(|path| !path.is_empty() && !path.iter().any(|name| name == "element" || name == "value"))
            .collect()
    }

    pub(super) fn condition(&mut self, random: &mut StdRng) -> Condition {
        let path = self.field_paths().choose(random).unwrap().clone();
        let (column, name) = (self.schema.at(&path), path.join(".").to_uppercase());
        let present = self.rows.choose(random).map(|row| path.iter().fold(row, |parent, name| &parent[name]).clone());
        let value =
            present.filter(|value| !value.is_null() && matches!(column, Type::Leaf(_)) && random.random_bool(0.8));
        let (sign, wanted) =
            *[("<", Ordering::Less), ("=", Ordering::Equal), (">", Ordering::Greater)].choose(random).unwrap();
        let sql = value
            .as_ref()
            .map_or(format!("{name} IS NULL"), |value| format!("{name} {sign} {}", column.literal(value)));
        Condition { sql, path, test: value.map(|value| (value, wanted)) }
    }

    /// Rows with these ids under a drifted schema, which the table takes in. Returns that schema, the rows and their query.
    fn source(&mut self, ids: &[u64], random: &mut StdRng) -> (Type, Vec<Value>, String) {
        let Type::Struct(mut fields) = self.schema.drifted(random) else { panic!() };
        fields.retain(|(name, _)| name != "id");
        fields.push(("id".to_owned(), Type::Leaf("BIGINT")));
        let mut row = |id: &u64| -> Value {
            fields
                .iter()
                .map(|(name, column)| (name.clone(), if name == "id" { json!(id) } else { column.value(random) }))
                .collect()
        };
        let rows: Vec<_> = ids.iter().map(&mut row).collect();
        let tuple = |row: &Value| {
            format!(
                "({})",
                fields.iter().map(|(name, column)| column.literal(&row[name])).collect::<Vec<_>>().join(", ")
            )
        };
        let names: Vec<_> = fields.iter().map(|(name, _)| name.as_str()).collect();
        let query = format!(
            "(SELECT * FROM (VALUES {}) v({}))",
            rows.iter().map(tuple).collect::<Vec<_>>().join(", "),
            names.join(", ")
        );
        let schema = Type::Struct(fields);
        self.schema.take_in(&schema);
        (schema, rows, query)
    }

    fn next_id(&self) -> u64 {
        self.rows.iter().map(|row| row["id"].as_f64().unwrap() as u64 + 1).max().unwrap_or(0)
    }

    fn insert(&mut self, random: &mut StdRng) -> String {
        let ids: Vec<_> = (self.next_id()..).take(random.random_range(1..6)).collect();
        let (_, rows, query) = self.source(&ids, random);
        let overwrite = random.random_bool(0.05);
        self.rows.retain(|_| !overwrite);
        self.rows.extend(rows);
        format!("INSERT WITH SCHEMA EVOLUTION {} t BY NAME {query}", if overwrite { "OVERWRITE" } else { "INTO" })
    }

    fn merge(&mut self, random: &mut StdRng) -> String {
        let ids = (0..self.next_id() + 2).choose_multiple(random, 4);
        let (schema, rows, query) = self.source(&ids, random);
        let stray = random.random_range(0..=self.next_id());
        self.rows.retain(|row| row["id"].as_f64() != Some(stray as f64) || ids.contains(&stray));
        for (id, new) in ids.iter().zip(rows) {
            match self.rows.iter().position(|row| row["id"].as_f64() == Some(*id as f64)) {
                Some(index) if id % 4 == 0 => drop(self.rows.remove(index)),
                Some(index) => self.rows[index] = self.schema.overlay(&schema, &self.rows[index], &new),
                None => self.rows.push(new),
            }
        }
        format!(
            "MERGE WITH SCHEMA EVOLUTION INTO t USING {query} s ON t.id = s.id WHEN MATCHED AND t.id % 4 = 0 THEN DELETE \
             WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE AND t.id = {stray} THEN DELETE"
        )
    }

    fn update(&mut self, random: &mut StdRng) -> Option<String> {
        let path = self.field_paths().into_iter().filter(|path| *path != ["id"]).choose(random)?;
        let (condition, column) = (self.condition(random), self.schema.at(&path));
        let value = column.value(random);
        for row in self.rows.iter_mut().filter(|row| condition.holds(row)) {
            *path.iter().fold(row, |parent, name| &mut parent[name]) = value.clone();
        }
        Some(format!("UPDATE t SET {} = {} WHERE {}", path.join("."), column.literal(&value), condition.sql))
    }

    fn widen(&mut self, random: &mut StdRng) -> Option<String> {
        let path = self.schema.paths().into_iter().filter(|path| *path != ["id"]).choose(random)?;
        let Type::Leaf(leaf) = self.schema.at(&path) else { return None };
        let (by_evolution, by_alter) = wider(leaf);
        *leaf = by_evolution.iter().chain(by_alter).choose(random)?;
        Some(format!("ALTER COLUMN {} TYPE {leaf}", path.join(".")))
    }

    fn alter_struct(&mut self, random: &mut StdRng) -> Option<String> {
        let parent = self
            .schema
            .paths()
            .into_iter()
            .filter(|path| matches!(self.schema.at(path), Type::Struct(_)))
            .choose(random)?;
        let Type::Struct(fields): &mut Type = self.schema.at(&parent) else { return None };
        let (index, fresh) = (random.random_range(0..fields.len()), free_name(fields, random));
        let old = fields[index].0.clone();
        let path = |name: &str| [&parent[..], &[name.to_owned()]].concat();
        let (dotted, kind) = (path(&old).join("."), random.random_range(0..4));
        match kind {
            0 => {
                let (name, added) = (fresh?, Type::random(random, 2));
                let sql = format!("ADD COLUMN {} {} AFTER {old}", path(&name).join("."), added.sql());
                fields.insert(index + 1, (name, added));
                Some(sql)
            }
            1 => {
                move_first(fields, index);
                Some(format!("ALTER COLUMN {dotted} FIRST"))
            }
            _ if !self.mapped => {
                self.mapped = true;
                Some("SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')".to_owned())
            }
            _ if is_fixed(&path(&old)) || fields.len() == 1 => None,
            2 => Some(format!("DROP COLUMN {}", path(&fields.remove(index).0).join("."))),
            _ => {
                let name = fresh?;
                fields[index].0.clone_from(&name);
                let rename = |fields: &mut serde_json::Map<_, _>| {
                    drop(fields.remove(&old).map(|value| fields.insert(name.clone(), value)))
                };
                self.rows.iter_mut().for_each(|row| each_struct(row, &parent, &rename));
                Some(format!("RENAME COLUMN {dotted} TO {name}"))
            }
        }
    }
}

fn move_first(fields: &mut Fields, index: usize) {
    fields[..=index].rotate_right(1);
}
