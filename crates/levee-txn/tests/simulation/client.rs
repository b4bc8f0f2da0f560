//! Servers that crash and come back, and what their clients do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use levee_catalog::{Kind, SchemaName, TableEntry, TableName, User};
use levee_data::{FileReader, FileWriter};
use levee_delta::Operation;
use levee_error::{Class, Result, error};
use levee_memory::Share;
use levee_schema::{DataType, Definition, Field, Isolation};
use levee_store::Folder;
use levee_txn::{
    DataChange, Draft, Participant, Swap, TableChange, TemporaryTables, Transaction, TransactionScope, Warehouse,
};
use levee_values::{Zone, arrow_schema};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use tokio_util::sync::CancellationToken;

use crate::ledger::{Ledger, Row};
use crate::rules::Rules;
use crate::store::{Bucket, LATEST_LANDING, Link};

pub(crate) const TABLES: [&str; 3] = ["a", "b", "c"];
/// Longer than any transaction here takes.
const RETENTION: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Node {
    bucket: Arc<Bucket>,
    running: Mutex<(CancellationToken, Option<Arc<Warehouse>>)>,
}

impl Node {
    pub(crate) fn new(bucket: &Arc<Bucket>) -> Arc<Self> {
        Arc::new(Self { bucket: bucket.clone(), running: Mutex::default() })
    }

    pub(crate) fn crash(&self) {
        self.running.lock().0.cancel();
    }

    /// Runs work on this server, which starts anew if it has crashed. A crash cuts the work off.
    pub(crate) async fn run<T>(&self, work: impl AsyncFnOnce(Arc<Warehouse>) -> Result<T>) -> Result<T> {
        let (crashed, warehouse) = {
            let mut running = self.running.lock();
            if running.0.is_cancelled() {
                *running = Default::default();
            }
            running.clone()
        };
        let started = async {
            if let Some(warehouse) = warehouse {
                return work(warehouse).await;
            }
            let link = Link { bucket: self.bucket.clone(), crashed: crashed.clone() };
            let opened =
                Warehouse::open(Folder::in_store(Arc::new(link), "memory://bucket/".parse().unwrap())?, &[]).await?;
            let warehouse = self.running.lock().1.get_or_insert(opened).clone();
            work(warehouse).await
        };
        crashed.run_until_cancelled(started).await.unwrap_or_else(|| Err(error!(CommitUnknown, "The server crashed.")))
    }
}

pub(crate) struct Client {
    nodes: Vec<Arc<Node>>,
    ledger: Arc<Ledger>,
    random: StdRng,
}

pub(crate) fn name(table: &str) -> TableName {
    TableName { schema: SchemaName::initial(), name: table.to_owned() }
}

pub(crate) async fn begin(warehouse: Arc<Warehouse>, scope: TransactionScope, tables: &[&str]) -> Result<Transaction> {
    let user = Arc::new(User::trusted("ada"));
    let mut transaction = Transaction::new(warehouse, user, scope, TemporaryTables::default());
    transaction.refresh_names(&tables.iter().map(|table| name(table)).collect::<Vec<_>>()).await.map(|()| transaction)
}

pub(crate) fn batch(definition: &Definition, rows: &[Row]) -> RecordBatch {
    let column = |index| match index {
        0 => Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef,
        1 => Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1))),
        _ => new_null_array(&arrow::datatypes::DataType::Int64, rows.len()),
    };
    RecordBatch::try_new(
        arrow_schema(&definition.columns, &Zone::utc()),
        (0..definition.columns.len()).map(column).collect(),
    )
    .unwrap()
}

pub(crate) async fn read(draft: &mut Draft) -> Result<Vec<Row>> {
    let (reader, mut rows) =
        (FileReader::of_all_columns(draft.scratch.table().clone(), draft.definition(), Zone::utc()), Vec::new());
    for file in draft.snapshot().await?.files() {
        for part in reader.read(&file).await?.try_collect::<Vec<_>>().await? {
            let [ids, amounts] =
                [0, 1].map(|index| part.batch.column(index).as_primitive::<Int64Type>().values().to_vec());
            rows.extend(ids.into_iter().zip(amounts));
        }
    }
    Ok(rows)
}

/// All the table's rows, and `more`, in one new file.
async fn rewritten(draft: &mut Draft, more: Option<Row>) -> Result<TableChange> {
    let rows: Vec<_> = read(draft).await?.into_iter().chain(more).collect();
    let mut writer = FileWriter::new(draft.scratch.clone(), draft.definition(), &Share::unqueued());
    writer.write(&batch(&draft.definition(), &rows)).await?;
    let (old, new) = (draft.snapshot().await?.files(), writer.finish().await?);
    more.iter().for_each(|_| draft.reads.record_everything());
    let rows = if more.is_some() { DataChange::WholeFiles } else { DataChange::None };
    Ok(TableChange { swaps: vec![Swap { removed: old, added: new, rows }], ..TableChange::default() })
}

pub(crate) async fn compact(warehouse: Arc<Warehouse>, table: &str) -> Result<()> {
    let mut transaction = begin(warehouse, TransactionScope::Statement, &[table]).await?;
    let Participant { table, draft, .. } = transaction.table(&name(table)).await?;
    let change = rewritten(draft, None).await?;
    table.commit_compaction(draft.clone(), change).await
}

pub(crate) async fn create(transaction: &mut Transaction, table: &str, rows: &[Row]) -> Result<()> {
    let mut definition = Definition {
        columns: ["id", "amount"].map(|name| Field::new(name, DataType::Long)).into(),
        ..Definition::default()
    };
    for (key, value) in [
        ("checkpointInterval", "4"),
        ("logRetentionDuration", "1 hour"),
        ("deletedFileRetentionDuration", "30 minutes"),
    ] {
        definition.properties.set(&format!("delta.{key}"), value)?;
    }
    let entry = TableEntry::new(transaction.names().free_oid(), name(table), Kind::Managed);
    let (rows, draft) = (batch(&definition, rows), &mut transaction.create_table(entry).await?.draft);
    draft.stage(TableChange { definition: Some(definition.into()), rows: Some(rows), ..TableChange::default() }).await
}

impl Client {
    pub(crate) fn new(nodes: Vec<Arc<Node>>, ledger: Arc<Ledger>, seed: u64) -> Self {
        Self { nodes, ledger, random: StdRng::seed_from_u64(seed) }
    }

    fn node(&mut self) -> Arc<Node> {
        self.nodes.choose(&mut self.random).unwrap().clone()
    }

    pub(crate) async fn create_tables(&mut self) {
        let created = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            for table in TABLES {
                create(&mut transaction, table, &[]).await?;
            }
            transaction.commit(Arc::new(Rules)).await
        };
        self.node().run(created).await.unwrap();
    }

    /// One transaction. It may lose a race, meet a fault or have its snapshot erased, and fail in no other way.
    pub(crate) async fn step(&mut self) {
        // Clients wake together after a long pause, so that they meet with cold caches and an expired log.
        let (period, now) = (if self.random.random_ratio(1, 8) { 80 * 60_000 } else { 100 }, levee_store::now_millis());
        tokio::time::sleep(Duration::from_millis((period - now % period + self.random.random_range(0..50)) as u64))
            .await;
        let started = levee_store::now_millis();
        let mut tables = TABLES;
        tables.shuffle(&mut self.random);
        let outcome = match self.random.random_range(0..25) {
            0..5 => self.transfer(&tables[..1]).await,
            5..9 => self.transfer(&tables[..2]).await,
            9..11 => self.transfer(&tables).await,
            11..14 => self.audit(&tables).await,
            14 => self.audit(&tables[..1]).await,
            15 => self.swap(tables[0]).await,
            16 | 17 => self.node().run(async |warehouse| compact(warehouse, tables[0]).await).await,
            18..22 => self.write_serializably(tables[0]).await,
            22 => self.erase(tables[0]).await,
            _ => self.vacuum(tables[0]).await,
        };
        if let Err(cause) = outcome {
            let was_erased = matches!(cause.class, Class::FileNotFound | Class::VersionNotFound)
                && (self.ledger.erasing.load(SeqCst) > 0 || self.ledger.erased_at.load(SeqCst) >= started);
            assert!(was_erased || ["40001", "58030", "08007"].contains(&cause.class.sqlstate()), "{cause:?}");
        }
    }

    /// Puts a row in each table, by an append or a rewrite, perhaps with an ALTER. The amounts sum to zero.
    pub(crate) async fn transfer(&mut self, tables: &[&'static str]) -> Result<()> {
        let (number, node, random) = (self.ledger.begin(tables), self.node(), &mut self.random);
        let scope =
            if tables.len() == 1 && random.random() { TransactionScope::Statement } else { TransactionScope::Block };
        let write = async |warehouse| {
            let mut transaction = begin(warehouse, scope, tables).await?;
            for (index, table) in tables.iter().enumerate() {
                let row = (number, if index == 0 { (1 - tables.len() as i64) * number } else { number });
                let rewrites = random.random_ratio(1, 3);
                let participant = transaction.table(&name(table)).await?;
                if rewrites {
                    // Meanwhile a compaction may come, which it has to adopt.
                    tokio::time::sleep(Duration::from_millis(random.random_range(0..400))).await;
                    participant.block_compaction().await;
                }
                let draft = &mut participant.draft;
                let mut definition = (*draft.definition()).clone();
                let operation = Some(
                    Operation::new("WRITE")
                        .with_metric("writes", 1)
                        .with_metric("columnsSeen", definition.columns.len() as u64),
                );
                if rewrites {
                    let change = rewritten(draft, Some(row)).await?;
                    draft.stage(change).await?;
                } else {
                    draft
                        .stage(TableChange { rows: Some(batch(&definition, &[row])), ..TableChange::default() })
                        .await?;
                }
                draft.stage(TableChange { operation, ..TableChange::default() }).await?;
                if random.random_ratio(1, 8) {
                    definition.columns.push(Field::new(format!("added{number}"), DataType::Long));
                    draft.stage(TableChange { definition: Some(definition.into()), ..TableChange::default() }).await?;
                }
            }
            transaction.commit(Arc::new(Rules)).await.map(drop)
        };
        self.ledger.answer(number, node.run(write).await)
    }

    /// Reads every table, and puts a row in one.
    async fn write_serializably(&mut self, table: &'static str) -> Result<()> {
        let (number, node) = (self.ledger.begin(&[table]), self.node());
        let write = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            transaction.raise_isolation(Isolation::Serializable);
            let mut seen = BTreeSet::new();
            for table in TABLES {
                let draft = &mut transaction.table(&name(table)).await?.draft;
                draft.reads.record_everything();
                seen.extend(read(draft).await?.into_iter().map(|(id, _)| id));
            }
            self.ledger.note_read(number, seen);
            let draft = &mut transaction.table(&name(table)).await?.draft;
            let rows = Some(batch(&draft.definition(), &[(number, 0)]));
            draft.stage(TableChange { rows, ..TableChange::default() }).await?;
            transaction.commit(Arc::new(Rules)).await.map(drop)
        };
        self.ledger.answer(number, node.run(write).await)
    }

    /// Reads the tables in one statement, or in one each with pauses between.
    pub(crate) async fn audit(&mut self, tables: &[&'static str]) -> Result<()> {
        let (due, scope) = (
            self.ledger.due(),
            if self.random.random() { TransactionScope::Statement } else { TransactionScope::Block },
        );
        let look = async |warehouse| {
            let (mut transaction, mut seen) = (begin(warehouse, scope, tables).await?, BTreeMap::new());
            for table in tables {
                seen.insert(*table, read(&mut transaction.table(&name(table)).await?.draft).await?);
                if scope == TransactionScope::Block {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    transaction.refresh_names(&[]).await?;
                }
            }
            Ok(seen)
        };
        self.node().run(look).await.map(|seen| self.ledger.check(&due, &seen))
    }

    /// Puts a copy in the table's place.
    async fn swap(&mut self, table: &str) -> Result<()> {
        let swap = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            let draft = &mut transaction.table(&name(table)).await?.draft;
            draft.reads.record_everything();
            let rows = read(draft).await?;
            create(&mut transaction, "copy", &rows).await?;
            transaction.drop_table(&name(table))?;
            transaction.rename_table(&name("copy"), &name(table))?;
            transaction.commit(Arc::new(Rules)).await.map(drop)
        };
        self.node().run(swap).await
    }

    async fn erase(&mut self, table: &str) -> Result<()> {
        let erase = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Statement, &[table]).await?;
            let Participant { table, draft, .. } = transaction.table(&name(table)).await?;
            table.clone().erase_past(draft.clone()).await.map(drop)
        };
        self.ledger.erasing.fetch_add(1, SeqCst);
        let outcome = self.node().run(erase).await;
        self.ledger.erased_at.store(levee_store::now_millis() + LATEST_LANDING.as_millis() as i64, SeqCst);
        self.ledger.erasing.fetch_sub(1, SeqCst);
        outcome
    }

    async fn vacuum(&mut self, table: &str) -> Result<()> {
        let vacuum = async |warehouse| {
            let table =
                begin(warehouse, TransactionScope::Statement, &[table]).await?.table(&name(table)).await?.table.clone();
            let garbage = table.log.unreferenced_files(&*table.resolved_snapshot().await?, RETENTION).await?;
            table.log.table.delete(garbage).await
        };
        self.node().run(vacuum).await
    }
}
