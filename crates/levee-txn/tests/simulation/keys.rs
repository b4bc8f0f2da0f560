//! Parents and children under enforced keys, which come and go, and the children's numbers from a sequence.
//!
//! The keys are few, so that clients often race for one. Whatever happens, no reader may find a repeated key or an
//! orphan under a key that the table then has, and nobody may get a number twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use levee_catalog::{Edit, Kind, Sequence, TableEntry};
use levee_data::FileWriter;
use levee_error::Result;
use levee_memory::Share;
use levee_schema::{DataType, Key, KeyKind, Reference};
use levee_txn::{Swap, TableChange, Transaction, TransactionScope, Warehouse};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::client::{Node, batch, begin, compact, create, name, read};
use crate::ledger::{Ledger, Row};
use crate::rules::Rules;

/// A child's `amount` is its parent's `id`.
const CHILDREN: &str = "children";
const PARENTS: &str = "parents";
const TABLES: [&str; 2] = [PARENTS, CHILDREN];
const KEYS: i64 = 5;

#[derive(Debug, Default)]
pub(crate) struct Records {
    pub ledger: Arc<Ledger>,
    numbers: Mutex<BTreeSet<i64>>,
}

pub(crate) struct Client {
    nodes: Vec<Arc<Node>>,
    records: Arc<Records>,
    random: StdRng,
}

#[derive(Clone, Copy, Debug)]
enum Statement {
    AddParent(i64),
    AddChild(i64),
    DeleteParent(i64),
    DeleteChildren(i64),
    ToggleForeignKey,
    ToggleOnlyChild,
}

fn enforced(name: &str, kind: KeyKind, column: &str) -> Key {
    Key { name: name.to_owned(), enforced: true, ..Key::new(kind, vec![column.to_owned()]) }
}

/// Adds a key, or drops it if the table has it.
async fn toggle(transaction: &mut Transaction, table: &str, key: Key) -> Result<()> {
    let mut definition = (*transaction.table(&name(table)).await?.draft.definition()).clone();
    if !definition.properties.remove_key(&key.name) {
        definition.properties.put_key(&key);
    }
    transaction.stage(&name(table), TableChange { definition: Some(definition.into()), ..Default::default() }).await
}

async fn insert(transaction: &mut Transaction, table: &str, row: Row) -> Result<()> {
    let rows = Some(batch(&transaction.table(&name(table)).await?.draft.definition(), &[row]));
    transaction.stage(&name(table), TableChange { rows, ..Default::default() }).await
}

/// It records no read, so that only the keys stand between it and a rival.
async fn delete(transaction: &mut Transaction, table: &str, goes: impl Fn(&Row) -> bool) -> Result<()> {
    let draft = &mut transaction.table(&name(table)).await?.draft;
    let kept: Vec<_> = read(draft).await?.into_iter().filter(|row| !goes(row)).collect();
    let mut writer = FileWriter::new(draft.scratch.clone(), draft.definition(), &Share::unqueued());
    writer.write(&batch(&draft.definition(), &kept)).await?;
    let swaps = vec![Swap::of_rows(draft.snapshot().await?.files(), writer.finish().await?)];
    transaction.stage(&name(table), TableChange { swaps, ..Default::default() }).await
}

impl Records {
    async fn take(&self, warehouse: &Warehouse, transaction: &Transaction, count: usize) -> Result<i64> {
        let sequence = transaction.entry(&name("numbers"))?;
        let numbers = warehouse.counter(sequence)?.take(sequence, count).await?;
        numbers.iter().for_each(|number| assert!(self.numbers.lock().insert(*number), "{number} was given twice"));
        Ok(numbers[0])
    }

    async fn run(&self, statement: Statement, warehouse: &Warehouse, transaction: &mut Transaction) -> Result<()> {
        match statement {
            Statement::AddParent(key) => insert(transaction, PARENTS, (key, 0)).await?,
            Statement::AddChild(key) => {
                // Some take enough to end their server's block.
                let number = self.take(warehouse, transaction, if key == 0 { 20 } else { 1 }).await?;
                insert(transaction, CHILDREN, (number, key)).await?;
            }
            Statement::DeleteParent(key) => delete(transaction, PARENTS, |row| row.0 == key).await?,
            Statement::DeleteChildren(key) => delete(transaction, CHILDREN, |row| row.1 == key).await?,
            Statement::ToggleForeignKey => {
                let (oid, columns) = (transaction.entry(&name(PARENTS))?.oid, vec!["id".to_owned()]);
                let parent = Reference { oid, physical: columns.clone(), columns, ..Default::default() };
                toggle(transaction, CHILDREN, enforced("parent", KeyKind::Foreign(parent), "amount")).await?;
            }
            Statement::ToggleOnlyChild => {
                toggle(transaction, CHILDREN, enforced("only_child", KeyKind::Unique, "amount")).await?;
            }
        }
        transaction.check_keys().await
    }
}

impl Client {
    pub(crate) fn new(nodes: Vec<Arc<Node>>, records: Arc<Records>, seed: u64) -> Self {
        Self { nodes, records, random: StdRng::seed_from_u64(seed) }
    }

    fn node(&mut self) -> Arc<Node> {
        self.nodes.choose(&mut self.random).unwrap().clone()
    }

    pub(crate) async fn create_tables(&mut self) {
        let created = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            for table in TABLES {
                create(&mut transaction, table, &[]).await?;
                toggle(&mut transaction, table, enforced(&format!("{table}_id"), KeyKind::Unique, "id")).await?;
            }
            let (data_type, counter) = (DataType::Long, levee_store::new_id());
            let (start, first, min, max, increment, cache) = (1, 1, 1, i64::MAX, 1, 1);
            let numbers =
                Sequence { data_type, start, increment, min, max, cycles: false, cache, counter, first, owner: None };
            let oid = transaction.names().free_oid();
            transaction.edit(Edit::Create(TableEntry::new(oid, name("numbers"), Kind::Sequence(numbers.into()))))?;
            transaction.check_keys().await?;
            transaction.commit(Arc::new(Rules)).await
        };
        self.node().run(created).await.unwrap();
        self.write(&[Statement::ToggleForeignKey, Statement::AddParent(0), Statement::AddParent(1)]).await.unwrap();
    }

    pub(crate) async fn step(&mut self) {
        tokio::time::sleep(Duration::from_millis(self.random.random_range(0..150))).await;
        let [key, other] = [(); 2].map(|()| self.random.random_range(0..KEYS));
        let outcome = match self.random.random_range(0..24) {
            0..4 => self.write(&[Statement::AddParent(key)]).await,
            4..9 => self.write(&[Statement::AddChild(key)]).await,
            9 | 10 => self.write(&[Statement::AddParent(key), Statement::AddChild(other)]).await,
            11..14 => self.write(&[Statement::DeleteParent(key)]).await,
            14 => self.write(&[Statement::DeleteChildren(key)]).await,
            15 | 16 => self.write(&[Statement::DeleteChildren(key), Statement::DeleteParent(key)]).await,
            17 => self.write(&[Statement::ToggleForeignKey]).await,
            18 => self.write(&[Statement::ToggleOnlyChild]).await,
            19 | 20 => self.node().run(async |warehouse| compact(warehouse, TABLES[key as usize % 2]).await).await,
            _ => self.audit().await,
        };
        if let Err(cause) = outcome {
            assert!(["23503", "23505", "40001", "58030", "08007"].contains(&cause.class.sqlstate()), "{cause:?}");
        }
    }

    async fn write(&mut self, statements: &[Statement]) -> Result<()> {
        let (number, node, Self { records, random, .. }) = (self.records.ledger.begin(&[]), self.node(), self);
        let is_alone = statements.len() == 1 && random.random();
        let write = async |warehouse: Arc<Warehouse>| {
            let scope = if is_alone { TransactionScope::Statement } else { TransactionScope::Block };
            let mut transaction = begin(warehouse.clone(), scope, &[]).await?;
            for statement in statements {
                records.run(*statement, &warehouse, &mut transaction).await?;
                if !is_alone {
                    tokio::time::sleep(Duration::from_millis(random.random_range(0..300))).await;
                    transaction.refresh_names(&[]).await?;
                }
            }
            transaction.commit(Arc::new(Rules)).await.map(drop)
        };
        records.ledger.answer(number, node.run(write).await)
    }

    pub(crate) async fn audit(&mut self) -> Result<()> {
        let look = async |warehouse: Arc<Warehouse>| {
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            let draft = &mut transaction.table(&name(CHILDREN)).await?.draft;
            let (children, keys) = (read(draft).await?, draft.definition().properties.clone());
            let parents = read(&mut transaction.table(&name(PARENTS)).await?.draft).await?;

            let distinct = |rows: &[Row], of: fn(&Row) -> i64| rows.iter().map(of).collect::<BTreeSet<_>>();
            let (present, needed) = (distinct(&parents, |row| row.0), distinct(&children, |row| row.1));
            assert_eq!(present.len(), parents.len(), "a parent is repeated: {parents:?}");
            assert_eq!(distinct(&children, |row| row.0).len(), children.len(), "a child is repeated: {children:?}");
            assert!(keys.key("only_child").is_none() || needed.len() == children.len(), "siblings: {children:?}");
            assert!(keys.key("parent").is_none() || needed.is_subset(&present), "orphans: {children:?} {parents:?}");
            Ok(())
        };
        self.node().run(look).await.map(|()| self.records.ledger.check(&BTreeSet::new(), &BTreeMap::new()))
    }
}
