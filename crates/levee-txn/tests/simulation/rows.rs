//! Updates of single rows on a table whose writers conflict by rows, while others merge its files.
//!
//! Each account is a row, and each write sets its own bit in the accounts that it updates. So a reader sees which writes
//! an account has had. Each client also has an account of its own, for which it must never lose a race.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use levee_data::{FileReader, FileWriter, deleted_rows, write_deletion_vectors};
use levee_delta::{DataFile, FileFilter, NumberedBatches, RowFilter};
use levee_error::{Class, Result};
use levee_memory::Share;
use levee_schema::{DataType, Field};
use levee_txn::{DataChange, Draft, Participant, Swap, TableChange, TransactionScope};
use levee_values::{Zone, arrow_schema};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::client::{Node, batch, begin, create, name};
use crate::ledger::Ledger;
use crate::rules::Rules;

const TABLE: &str = "accounts";
/// An account's id is its position here. The clients' own come first.
const ACCOUNTS: [&str; 8] = ["first", "second", "third", "fourth", "fifth", "joint", "common", "shared"];
const OWN: usize = 5;

/// An id, an amount, and the row's id and version.
type Tracked = [Option<i64>; 4];

/// `WHERE id = …`
#[derive(Debug)]
struct HasId(i64, [Field; 1], Zone);

impl FileFilter for HasId {
    fn select(&self, files: Vec<Arc<DataFile>>) -> Vec<Arc<DataFile>> {
        files
    }

    fn on_rows(&self) -> Option<&dyn RowFilter> {
        Some(self)
    }
}

impl RowFilter for HasId {
    fn columns(&self) -> (&[Field], &Zone) {
        (&self.1, &self.2)
    }

    fn find<'a>(&'a self, batches: NumberedBatches<'a>) -> BoxFuture<'a, Result<Option<usize>>> {
        let has_it =
            |(_, rows): &(_, RecordBatch)| rows.column(0).as_primitive::<Int64Type>().values().contains(&self.0);
        async move { Ok(batches.try_collect::<Vec<_>>().await?.into_iter().find(has_it).map(|(number, _)| number)) }
            .boxed()
    }
}

/// Each live row, with its file and its position there.
async fn read(draft: &mut Draft) -> Result<Vec<(Arc<DataFile>, u64, Tracked)>> {
    let definition = draft.definition().with_tracking().into();
    let (reader, mut rows) =
        (FileReader::of_all_columns(draft.scratch.table().clone(), definition, Zone::utc()), Vec::new());
    for file in draft.snapshot().await?.files() {
        for part in reader.read(&file).await?.try_collect::<Vec<_>>().await? {
            let value = |column, row| part.batch.column(column).as_primitive::<Int64Type>().iter().nth(row).unwrap();
            let row = |(row, position): (usize, &u64)| (file.clone(), *position, [0, 1, 2, 3].map(|at| value(at, row)));
            rows.extend(part.positions.values().iter().enumerate().map(row));
        }
    }
    Ok(rows)
}

async fn write(draft: &Draft, rows: &[Tracked]) -> Result<Vec<Arc<DataFile>>> {
    let definition = draft.definition().with_tracking();
    let column = |at: usize| Arc::new(rows.iter().map(|row| row[at]).collect::<Int64Array>()) as ArrayRef;
    let rows = RecordBatch::try_new(arrow_schema(&definition.columns, &Zone::utc()), (0..4).map(column).collect());
    let mut writer = FileWriter::new(draft.scratch.clone(), definition.into(), &Share::unqueued());
    writer.write(&rows.unwrap()).await?;
    writer.finish().await
}

/// Unless it `records` its read, only the deletion of the old row stands between it and a rival.
async fn set_bit(draft: &mut Draft, account: usize, bit: i64, records: bool) -> Result<()> {
    let id = account as i64;
    if records {
        draft.reads.record(Arc::new(HasId(id, [Field::new("id", DataType::Long)], Zone::utc())));
    }
    let (file, position, old) = read(draft).await?.into_iter().find(|(.., row)| row[0] == Some(id)).unwrap();
    let (mut deleted, stored) = (deleted_rows(draft.scratch.table(), &file).await?, file.stored_rows().unwrap());
    deleted.insert(position);
    let left = Vec::from_iter((deleted.len() < stored).then(|| (file.clone(), deleted, stored)));
    let mut added = write_deletion_vectors(&draft.scratch, left).await?;
    added.extend(write(draft, &[[old[0], old[1].map(|bits| bits | 1 << bit), old[2], None]]).await?);
    draft.stage(TableChange { swaps: vec![Swap::of_rows(vec![file], added)], ..TableChange::default() }).await
}

pub(crate) struct Client {
    nodes: Vec<Arc<Node>>,
    ledger: Arc<Ledger>,
    random: StdRng,
    own: usize,
    /// Whether a write of its own may yet land, and be its rival.
    is_in_doubt: bool,
}

impl Client {
    pub(crate) fn new(nodes: Vec<Arc<Node>>, ledger: Arc<Ledger>, own: usize, seed: u64) -> Self {
        Self { nodes, ledger, random: StdRng::seed_from_u64(seed), own, is_in_doubt: false }
    }

    fn node(&mut self) -> Arc<Node> {
        self.nodes.choose(&mut self.random).unwrap().clone()
    }

    /// The table gets its row ids when it has its rows already.
    pub(crate) async fn create_table(&mut self) {
        let created = async |warehouse: Arc<_>| {
            let mut transaction = begin(Arc::clone(&warehouse), TransactionScope::Block, &[]).await?;
            create(&mut transaction, TABLE, &Vec::from_iter((0..ACCOUNTS.len() as i64).map(|id| (id, 0)))).await?;
            transaction.commit(Arc::new(Rules)).await?;
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            let draft = &mut transaction.table(&name(TABLE)).await?.draft;
            let mut definition = (*draft.definition()).clone();
            definition.properties.set("delta.enableDeletionVectors", "true")?;
            definition.properties.set("delta.enableRowTracking", "true")?;
            draft
                .stage(TableChange { definition: Some(definition.created(TABLE)?.into()), ..Default::default() })
                .await?;
            transaction.commit(Arc::new(Rules)).await
        };
        self.node().run(created).await.unwrap();
    }

    pub(crate) async fn step(&mut self) {
        tokio::time::sleep(Duration::from_millis(self.random.random_range(0..100))).await;
        let shared = self.random.random_range(OWN..ACCOUNTS.len());
        let outcome = match self.random.random_range(0..20) {
            0..7 => self.update(&[self.own]).await.inspect_err(|cause| {
                assert!(self.is_in_doubt || cause.class.sqlstate() != "40001", "it has no rival: {cause:?}");
            }),
            7..10 => self.update(&[shared]).await,
            10..13 => self.update(&[shared, self.own]).await,
            13..17 => self.optimize().await,
            17 => self.append().await,
            _ => self.audit().await,
        };
        if let Err(cause) = outcome {
            self.is_in_doubt |= cause.class == Class::CommitUnknown;
            assert!(["40001", "58030", "08007"].contains(&cause.class.sqlstate()), "{cause:?}");
        }
    }

    async fn update(&mut self, accounts: &[usize]) -> Result<()> {
        let number = self.ledger.begin(&Vec::from_iter(accounts.iter().map(|account| ACCOUNTS[*account])));
        let (node, random) = (self.node(), &mut self.random);
        let update = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            let table = transaction.table(&name(TABLE)).await?;
            for account in accounts {
                table.prepare_to_change_rows().await;
                set_bit(&mut table.draft, *account, number, random.random()).await?;
            }
            // Many end together, and so share a commit.
            tokio::time::sleep(Duration::from_millis(300 - levee_store::now_millis() as u64 % 300)).await;
            transaction.commit(Arc::new(Rules)).await.map(drop)
        };
        self.ledger.answer(number, node.run(update).await)
    }

    /// Merges the files, as the server does by itself or as a client's OPTIMIZE does.
    async fn optimize(&mut self) -> Result<()> {
        let (node, random) = (self.node(), &mut self.random);
        let optimize = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Statement, &[TABLE]).await?;
            let Participant { table, draft, .. } = transaction.table(&name(TABLE)).await?;
            let rows: Vec<_> = read(draft).await?.into_iter().map(|(.., row)| row).collect();
            let (first, second) = rows.split_at(random.random_range(1..rows.len()));
            let added = [write(draft, first).await?, write(draft, second).await?].concat();
            let swaps = vec![Swap { removed: draft.snapshot().await?.files(), added, rows: DataChange::None }];
            tokio::time::sleep(Duration::from_millis(random.random_range(0..400))).await;
            if random.random() {
                return table.commit_compaction(draft.clone(), TableChange { swaps, ..Default::default() }).await;
            }
            draft.stage(TableChange { swaps, ..Default::default() }).await?;
            transaction.commit(Arc::new(Rules)).await.map(drop)
        };
        node.run(optimize).await
    }

    /// Adds a row that is no account.
    async fn append(&mut self) -> Result<()> {
        let append = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Statement, &[TABLE]).await?;
            let draft = &mut transaction.table(&name(TABLE)).await?.draft;
            draft
                .stage(TableChange { rows: Some(batch(&draft.definition(), &[(-1, 0)])), ..Default::default() })
                .await?;
            transaction.commit(Arc::new(Rules)).await.map(drop)
        };
        self.node().run(append).await
    }

    pub(crate) async fn audit(&mut self) -> Result<()> {
        let due = self.ledger.due();
        let look = async |warehouse| {
            read(&mut begin(warehouse, TransactionScope::Statement, &[TABLE]).await?.table(&name(TABLE)).await?.draft)
                .await
        };
        let mut rows: Vec<_> =
            self.node().run(look).await?.into_iter().map(|(.., row)| row.map(Option::unwrap)).collect();
        rows.sort_by_key(|[_, _, row_id, _]| *row_id);
        assert!(rows.windows(2).all(|pair| pair[0][2] != pair[1][2]), "a row id is repeated: {rows:?}");
        rows.retain(|[id, ..]| *id >= 0);
        let ids: Vec<_> = rows.iter().map(|[id, _, row_id, _]| (*id, *row_id)).collect();
        assert_eq!(
            ids,
            Vec::from_iter((0..ACCOUNTS.len() as i64).map(|id| (id, id))),
            "each is there once, under its id"
        );
        let writes = |bits: i64| (0..63).filter(|bit| bits >> bit & 1 == 1).map(|number| (number, 0)).collect();
        let seen: BTreeMap<_, _> = rows.iter().map(|[id, bits, ..]| (ACCOUNTS[*id as usize], writes(*bits))).collect();
        self.ledger.check(&due, &seen);
        Ok(())
    }
}
