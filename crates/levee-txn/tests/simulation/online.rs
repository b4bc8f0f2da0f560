//! Clients of online tables. They write while others add, rename, move, widen, drop, constrain and convert.
//!
//! Each waits between its statement and its commit, so that most commits come after a change that they have not seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use futures::TryStreamExt;
use levee_catalog::{Kind, TableEntry};
use levee_data::{FileReader, FileWriter};
use levee_delta::Continuity;
use levee_error::{Class, Result};
use levee_memory::Share;
use levee_schema::{Alteration, ColumnPath, DataType, Definition, Field, NewColumn, Position};
use levee_txn::{
    Arrivals, Conversion, DataChange, Draft, Participant, RowStep, Swap, TableChange, Transaction, TransactionScope,
};
use levee_values::{Zone, arrow_schema, cast};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use crate::client::{Node, begin, name};
use crate::promises::{EVOLVED, Promises, Span, Written, generation, identity};
use crate::rules::{Rules, STEP, check, forbidding};

const TABLES: [&str; 2] = ["a", "b"];
/// Only a default is negative.
const DEFAULT: &str = "-7";

pub(crate) struct Client {
    nodes: Vec<Arc<Node>>,
    promises: Arc<Promises>,
    random: StdRng,
}

fn one_row(definition: &Definition, cells: &[Option<i64>]) -> RecordBatch {
    let schema = arrow_schema(&definition.columns, &Zone::utc());
    let column = |(cell, field): (&Option<i64>, &arrow::datatypes::FieldRef)| {
        cast(&(Arc::new(Int64Array::from(vec![*cell])) as ArrayRef), field.data_type()).unwrap()
    };
    RecordBatch::try_new(schema.clone(), cells.iter().zip(schema.fields()).map(column).collect()).unwrap()
}

async fn batches(draft: &mut Draft, definition: &Arc<Definition>) -> Result<Vec<RecordBatch>> {
    let (reader, mut batches) =
        (FileReader::of_all_columns(draft.scratch.table().clone(), definition.clone(), Zone::utc()), Vec::new());
    for file in draft.snapshot().await?.files() {
        batches.extend(reader.read(&file).await?.map_ok(|rows| rows.batch).try_collect::<Vec<_>>().await?);
    }
    Ok(batches)
}

fn cells_of(rows: &RecordBatch) -> impl Iterator<Item = Vec<Option<i64>>> {
    let columns: Vec<_> = rows.columns().iter().map(|values| cast(values, &ArrowType::Int64).unwrap()).collect();
    (0..rows.num_rows()).map(move |row| {
        columns.iter().map(|values| values.as_primitive::<Int64Type>().iter().nth(row).unwrap()).collect()
    })
}

/// The table's rows in one file, as UPDATE and OPTIMIZE write them.
async fn rewritten(draft: &mut Draft, rows: DataChange) -> Result<TableChange> {
    let stored = draft.definition().with_hidden(levee_store::now_millis()).map_or(draft.definition(), Arc::new);
    let mut writer = FileWriter::new(draft.scratch.clone(), stored.clone(), &Share::unqueued());
    for batch in batches(draft, &stored).await? {
        writer.write(&batch).await?;
    }
    let swap = Swap { removed: draft.snapshot().await?.files(), added: writer.finish().await?, rows };
    Ok(TableChange { swaps: vec![swap], kept_columns: Some(Field::ids(&stored.columns)), ..TableChange::default() })
}

fn altered(definition: &Definition, alterations: &[Alteration]) -> Result<Arc<Definition>> {
    let alter = |before: Definition, alteration| before.altered(alteration, &[], "t", &mut Vec::new());
    alterations.iter().try_fold(definition.clone(), alter).map(Arc::new)
}

fn adding(name: &str, data_type: DataType) -> Alteration {
    let column =
        NewColumn { parent: ColumnPath::default(), field: Field::new(name, data_type), position: Position::Last };
    Alteration::Add { columns: vec![column], if_not_exists: true }
}

impl Client {
    pub(crate) fn new(nodes: Vec<Arc<Node>>, promises: Arc<Promises>, seed: u64) -> Self {
        Self { nodes, promises, random: StdRng::seed_from_u64(seed) }
    }

    fn node(&mut self) -> Arc<Node> {
        self.nodes.choose(&mut self.random).unwrap().clone()
    }

    pub(crate) async fn create_tables(&mut self) {
        let columns = [("id", DataType::Long), ("amount", DataType::Long), ("x", DataType::Int), ("y", DataType::Int)];
        let mut definition =
            Definition { columns: columns.map(|(name, of)| Field::new(name, of)).into(), ..Definition::default() };
        for (key, value) in [
            ("levee.schemaChanges", "online"),
            ("delta.columnMapping.mode", "name"),
            ("delta.enableTypeWidening", "true"),
            ("delta.feature.allowColumnDefaults", "supported"),
            ("delta.checkpointInterval", "8"),
        ] {
            definition.properties.set(key, value).unwrap();
        }
        let created = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Block, &[]).await?;
            for table in TABLES {
                let entry = TableEntry::new(transaction.names().free_oid(), name(table), Kind::Managed);
                let definition = Some(Arc::new(definition.clone().created(table)?));
                transaction
                    .create_table(entry)
                    .await?
                    .draft
                    .stage(TableChange { definition, ..TableChange::default() })
                    .await?;
            }
            transaction.commit(Arc::new(Rules)).await
        };
        self.node().run(created).await.unwrap();
    }

    /// One transaction. It may lose a race, meet a fault or break a constraint, and fail in no other way.
    pub(crate) async fn step(&mut self) {
        let mut tables = TABLES;
        tables.shuffle(&mut self.random);
        let outcome = match self.random.random_range(0..20) {
            0..7 => self.write(&tables[..1]).await,
            7..9 => self.write(&tables).await,
            9..16 => self.alter(tables[0]).await,
            16 => self.compact(tables[0]).await,
            17 if self.random.random() => self.convert(tables[0]).await,
            _ => self.audit().await,
        };
        if let Err(cause) = outcome {
            let is_forbidden = matches!(cause.class, Class::CheckViolated | Class::NewCheckViolated);
            assert!(is_forbidden || ["40001", "58030", "08007"].contains(&cause.class.sqlstate()), "{cause:?}");
        }
    }

    /// Waits a while, and commits. `note` hears when that is asked for, and again when it is acknowledged.
    async fn commit(&mut self, transaction: Transaction, note: impl Fn(Span)) -> Result<()> {
        tokio::time::sleep(Duration::from_millis(self.random.random_range(0..600))).await;
        let asked = self.promises.tick();
        note(Span { asked, acknowledged: None });
        transaction.commit(Arc::new(Rules)).await?;
        note(Span { asked, acknowledged: Some(self.promises.tick()) });
        Ok(())
    }

    async fn write(&mut self, tables: &[&'static str]) -> Result<()> {
        let (promises, node) = (self.promises.clone(), self.node());
        let number = promises.ledger.begin(tables);
        let write = async |warehouse| {
            let (mut transaction, mut rows) = (begin(warehouse, TransactionScope::Block, tables).await?, Vec::new());
            for table in tables {
                rows.push((*table, self.put_row(transaction.table(&name(table)).await?, number).await?));
            }
            let note = |commit| {
                promises.rows.lock().extend(
                    rows.iter().map(|(table, cells)| ((*table, number), Written { cells: cells.clone(), commit })),
                )
            };
            self.commit(transaction, note).await
        };
        promises.ledger.answer(number, node.run(write).await)
    }

    /// Stages a row, perhaps after a rewrite of the others or with a new column. Gives its cells by identity.
    async fn put_row(&mut self, table: &mut Participant, number: i64) -> Result<BTreeMap<String, Option<i64>>> {
        if self.random.random_ratio(1, 6) {
            table.block_compaction().await;
            let change = rewritten(&mut table.draft, DataChange::WholeFiles).await?;
            table.draft.reads.record_everything();
            table.draft.stage(change).await?;
        }
        let (draft, mut change) = (&mut table.draft, TableChange::default());
        if self.random.random_ratio(1, 4) {
            let data_type = [DataType::Int, DataType::Long].choose(&mut self.random).unwrap().clone();
            let column = format!("{EVOLVED}{}", self.random.random_range(0..3));
            change.definition = Some(altered(&draft.definition(), &[adding(&column, data_type)])?);
        }
        let definition = change.definition.clone().unwrap_or(draft.definition());
        let mut cells = vec![Some(number), Some(number % STEP + STEP * generation(&definition))];
        for column in &definition.columns[2..] {
            let value = self.random.random::<bool>().then(|| self.promises.tick());
            change.filled.extend(value.and(column.id()));
            cells.push(value.or(column.default().map(|text| text.parse().unwrap())));
        }
        let row = one_row(&definition, &cells);
        check(&definition, &row)?;
        draft.stage(TableChange { rows: Some(row), ..change }).await?;
        if self.random.random() {
            draft.snapshot().await?;
        }
        Ok(definition.columns.iter().map(identity).zip(cells).collect())
    }

    fn alterations(&mut self, definition: &Definition) -> Vec<Alteration> {
        let (random, fresh) = (&mut self.random, format!("c{}", self.promises.tick()));
        let own: Vec<_> = definition.columns[2..].iter().filter(|column| !column.name.starts_with(EVOLVED)).collect();
        let column = own.choose(random).map(|column| ColumnPath::of(&column.name));
        match (random.random_range(0..10), column) {
            (0 | 1, Some(path)) => vec![Alteration::Rename(path, fresh)],
            (2, Some(path)) => vec![Alteration::Move(path, Position::After("amount".to_owned()))],
            (3, Some(path)) => vec![Alteration::Retype(path, DataType::Long)],
            (4, Some(path)) => vec![Alteration::Drop { paths: vec![path], if_exists: false }],
            // A new column of the same name is another column.
            (5, Some(path)) => vec![
                Alteration::Drop { paths: vec![path.clone()], if_exists: false },
                adding(path.name(), DataType::Int),
            ],
            (6 | 7, _) => {
                vec![Alteration::AddCheck { name: fresh, expression: forbidding(random.random_range(0..STEP)) }]
            }
            (8, _) => vec![
                adding(&fresh, DataType::Int),
                Alteration::Default(ColumnPath::of(&fresh), Some(DEFAULT.to_owned())),
            ],
            _ => vec![adding(&fresh, DataType::Int)],
        }
    }

    async fn alter(&mut self, table: &str) -> Result<()> {
        let (promises, node) = (self.promises.clone(), self.node());
        let alter = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Statement, &[table]).await?;
            let draft = &mut transaction.table(&name(table)).await?.draft;
            let old = draft.definition();
            let new = altered(&old, &self.alterations(&old))?;
            let mut change = TableChange { definition: Some(new.clone()), ..TableChange::default() };
            if new.properties.checks().count() > old.properties.checks().count() {
                batches(draft, &new).await?.iter().try_for_each(|rows| check(&new, rows))?;
                change.arrivals = Some(Arrivals::Checked);
            }
            draft.stage(change).await?;
            let only_in = |one: &Definition, other: &Definition| -> Vec<_> {
                one.columns
                    .iter()
                    .map(identity)
                    .filter(|own| other.columns.iter().all(|column| identity(column) != *own))
                    .collect()
            };
            let note = |commit| {
                promises.added.lock().extend(only_in(&new, &old).into_iter().map(|column| (column, commit)));
                promises.dropped.lock().extend(only_in(&old, &new).into_iter().map(|column| (column, commit)));
            };
            self.commit(transaction, note).await
        };
        node.run(alter).await
    }

    /// Adds a step to each amount, as `TYPE … USING` would.
    async fn convert(&mut self, table: &str) -> Result<()> {
        let node = self.node();
        let convert = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Statement, &[table]).await?;
            let draft = &mut transaction.table(&name(table)).await?.draft;
            let from = draft.definition();
            let to = Arc::new(Definition { comment: Some((generation(&from) + 1).to_string()), ..(*from).clone() });
            let raise = |rows: &RecordBatch| {
                let mut columns = rows.columns().to_vec();
                columns[1] =
                    Arc::new(columns[1].as_primitive::<Int64Type>().unary::<_, Int64Type>(|amount| amount + STEP));
                Ok(RecordBatch::try_new(rows.schema(), columns).unwrap())
            };
            let conversion =
                Conversion { from, to: to.clone(), step: RowStep { zone: Zone::utc(), apply: Arc::new(raise) } };
            let files = draft.snapshot().await?.files();
            let groups = conversion.convert(files, &draft.scratch, &Share::unqueued()).await?;
            let change = TableChange {
                swaps: groups.into_iter().map(|(removed, added)| Swap::of_rows(removed, added)).collect(),
                definition: Some(to),
                continuity: Continuity::Broken,
                arrivals: Some(Arrivals::Converted(conversion)),
                ..TableChange::default()
            };
            draft.stage(change).await?;
            self.commit(transaction, drop).await
        };
        node.run(convert).await
    }

    async fn compact(&mut self, table: &str) -> Result<()> {
        let compact = async |warehouse| {
            let mut transaction = begin(warehouse, TransactionScope::Statement, &[table]).await?;
            let Participant { table, draft, .. } = transaction.table(&name(table)).await?;
            let change = rewritten(draft, DataChange::None).await?;
            table.commit_compaction(draft.clone(), change).await
        };
        self.node().run(compact).await
    }

    pub(crate) async fn audit(&mut self) -> Result<()> {
        let (promises, due) = (self.promises.clone(), self.promises.ledger.due());
        let look = async |warehouse| {
            let (mut transaction, mut seen) =
                (begin(warehouse, TransactionScope::Statement, &TABLES).await?, BTreeMap::new());
            for table in TABLES {
                let draft = &mut transaction.table(&name(table)).await?.draft;
                let definition = draft.definition();
                let rows: Vec<_> = batches(draft, &definition).await?.iter().flat_map(cells_of).collect();
                promises.check(table, &definition, &rows);
                seen.insert(table, rows.iter().map(|row| (row[0].unwrap(), 0)).collect());
            }
            Ok(seen)
        };
        self.node().run(look).await.map(|seen| promises.ledger.check(&due, &seen))
    }
}
