//! Reading a data file under the table's present schema, whatever schema it was written under.
//!
//! Each wanted column comes from one of three places. One that the file stores is decoded and reshaped, which widens
//! its type and fills in newer fields. A partition column is the constant in the log. A column that was added after the
//! file was written is NULL. A row's id or version that the file does not store follows from the log.
//!
//! Deleted rows are then filtered out. Every other row keeps its position in the file, by which a DELETE or an UPDATE
//! can mark it later.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};
use arrow::datatypes::{DataType, FieldRef, Int32Type, Int64Type, SchemaRef};
use futures::StreamExt;
use futures::stream::BoxStream;
use levee_delta::{DataFile, FileFilter, StoredFile};
use levee_error::{Result, refuse};
use levee_memory::Share;
use levee_schema::{Definition, Field, Mapping, Shape, Tracked};
use levee_store::Folder;
use levee_values::{Arrow, Leaf, Zone, arrow_schema, batch_of, read_as, reshape};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use roaring::RoaringTreemap;

use crate::BATCH_ROWS;
use crate::blocks::BlockReader;
use crate::calendar::julian_reader;
use crate::footers::{KnownFile, footer, known_file};
use crate::groups::{Groups, Rows};
use crate::layout::{find_stored, has_extra_fields};
use crate::packed::{coded_schema, in_dictionary};
use crate::sieve::{Reshape, StoredTest, Test, Witness};
use crate::{CHANGE_TYPE, change_type_field, deleted_rows, partition_values};

/// Reads some columns of a table's files.
#[derive(Clone, Debug)]
pub struct FileReader {
    table: Folder,
    definition: Arc<Definition>,
    columns: Vec<Field>,
    zone: Zone,
    schema: SchemaRef,
    batch_rows: usize,
    querying: Option<Querying>,
    memory: Option<Share>,
}

/// How a query's read differs from any other.
#[derive(Clone, Debug, Default)]
pub struct Querying {
    /// Leaves out the row groups in which it can select nothing.
    pub filter: Option<Arc<dyn FileFilter>>,
    /// The positions of the columns that it looks at.
    pub filtered: Vec<usize>,
    /// Rows that fail one of these may be left out.
    pub tests: Vec<Arc<dyn Test>>,
    /// Is told how many were.
    pub witness: Option<Arc<dyn Witness>>,
    /// The positions of columns of texts that come [in dictionaries](coded_schema), as a file may well store them.
    pub coded: Vec<usize>,
    /// Whether decoded columns are cached. With the cache, a file may be read even after VACUUM has deleted it.
    pub uses_cache: bool,
}

/// Where one file has the values of one column.
enum Origin {
    Stored(usize, Shape),
    Partition(ArrayRef),
    Missing,
    /// A column of row tracking: what the file stores, and else the first number plus the second for each row before.
    Tracked(Box<Self>, i64, i64),
}

struct Opened {
    source: StoredFile,
    footer: ArrowReaderMetadata,
    known: Option<Arc<KnownFile>>,
}

fn reshaped(stored: &ArrayRef, shape: &Shape, field: &FieldRef, leaf: Leaf) -> Result<ArrayRef> {
    if let Some(coded) = stored.as_dictionary_opt::<Int32Type>() {
        return Ok(Arc::new(coded.with_values(reshaped(coded.values(), shape, field, leaf)?)));
    }
    reshape(stored, shape, field.data_type(), leaf).map_err(|bad| bad.in_column(field.name()))
}

impl Origin {
    fn stored_index(&mut self) -> Option<&mut usize> {
        match self {
            Self::Stored(index, _) => Some(index),
            Self::Tracked(stored, ..) => stored.stored_index(),
            Self::Partition(_) | Self::Missing => None,
        }
    }

    fn values(&self, stored: &Rows, field: &FieldRef, leaf: Leaf) -> Result<ArrayRef> {
        let rows = stored.batch.num_rows();
        match self {
            Self::Stored(index, shape) => reshaped(stored.batch.column(*index), shape, field, leaf),
            Self::Partition(value) => take(value, &UInt32Array::from(vec![0; rows]), None).or_internal(),
            Self::Missing => Ok(new_null_array(field.data_type(), rows)),
            Self::Tracked(own, first, step) => {
                let own = own.values(stored, field, leaf)?;
                let implied = stored.positions.unary::<_, Int64Type>(|position| first + step * position.cast_signed());
                match own.null_count() {
                    0 => Ok(own),
                    nulls if nulls == rows => Ok(Arc::new(implied)),
                    _ => zip(&is_null(&own).or_internal()?, &implied, &own).or_internal(),
                }
            }
        }
    }
}

impl FileReader {
    /// A reader of these `columns` of the table, which gives timestamps in `zone`.
    pub fn new(table: Folder, definition: Arc<Definition>, columns: Vec<Field>, zone: Zone) -> Self {
        Self {
            schema: arrow_schema(&columns, &zone),
            table,
            definition,
            columns,
            zone,
            batch_rows: BATCH_ROWS,
            querying: None,
            memory: None,
        }
    }

    /// Makes it a query's.
    pub fn for_query(self, querying: Querying) -> Self {
        Self { querying: Some(querying), ..self }
    }

    /// Has the statement wait for its turn before a large read.
    pub fn with_memory(self, memory: &Share) -> Self {
        Self { memory: Some(memory.clone()), ..self }
    }

    /// Sets the most rows that one batch holds.
    pub fn with_batch_rows(self, batch_rows: usize) -> Self {
        Self { batch_rows, ..self }
    }

    /// A reader of every column of the table, in the table's order.
    pub fn of_all_columns(table: Folder, definition: Arc<Definition>, zone: Zone) -> Self {
        Self::new(table, definition.clone(), definition.columns.clone(), zone)
    }

    /// Reads a file's live rows, in their order.
    ///
    /// Fails with `FileNotFound` if VACUUM has deleted the file, and with `Corrupt` if it does not decode.
    pub async fn read(&self, file: &Arc<DataFile>) -> Result<BoxStream<'static, Result<Rows>>> {
        self.read_part(file, 0..u64::MAX).await
    }

    /// Reads the row groups that start within a range of bytes, so that ranges which tile a file read it once.
    pub async fn read_part(&self, file: &Arc<DataFile>, bytes: Range<u64>) -> Result<BoxStream<'static, Result<Rows>>> {
        self.read_some(file, bytes, None).await
    }

    /// Reads the live rows at some positions, and decodes few others.
    pub async fn read_rows(
        &self,
        file: &Arc<DataFile>,
        positions: &RoaringTreemap,
    ) -> Result<BoxStream<'static, Result<Rows>>> {
        self.read_some(file, 0..u64::MAX, Some(positions)).await
    }

    async fn read_some(
        &self,
        file: &Arc<DataFile>,
        bytes: Range<u64>,
        positions: Option<&RoaringTreemap>,
    ) -> Result<BoxStream<'static, Result<Rows>>> {
        let (Opened { source, footer, known }, deleted) =
            futures::try_join!(self.open(file), deleted_rows(&self.table, file))?;
        let (origins, roots) = self.origins(file, &footer)?;
        let groups = Groups::within(&footer, bytes, &self.skipped_groups(file, &footer), roots.clone());
        let groups = positions.into_iter().fold(groups, Groups::only);
        if let Some(memory) = &self.memory {
            memory.expect(groups.decoded_bytes());
            memory.admit(groups.largest_stored_bytes()).await?;
        }
        let (schema, leaf) = (self.schema.clone(), julian_reader(footer.metadata().file_metadata()).unwrap_or(read_as));
        let stored = match (&self.querying, known, groups.whole()) {
            (Some(querying), Some(known), Some(whole)) => {
                known.note_read_as(file);
                let stored = footer.schema().project(&roots).or_internal()?;
                let texts = querying.coded.iter().filter_map(|column| match origins[*column] {
                    Origin::Stored(at, _) => (*stored.field(at).data_type() == DataType::Utf8).then_some(at),
                    _ => None,
                });
                let stored = coded_schema(&stored, &texts.collect::<Vec<_>>());
                let reader = BlockReader {
                    source,
                    known,
                    file: file.clone(),
                    columns: (roots, stored),
                    block_rows: groups.batch_rows(self.batch_rows),
                    uses_cache: querying.uses_cache,
                    deleted,
                    tests: querying.tests.iter().filter_map(|test| self.stored_test(test, &origins, leaf)).collect(),
                    witness: querying.witness.clone(),
                    is_dense: false.into(),
                };
                reader.read(whole)
            }
            _ => groups
                .read((source, footer), file.clone(), self.batch_rows)?
                .map(move |rows| rows?.without(&deleted))
                .boxed(),
        };
        let coded = self.querying.as_ref().map(|querying| querying.coded.clone()).unwrap_or_default();
        let given = if coded.is_empty() { schema.clone() } else { coded_schema(&schema, &coded) };
        let rows = stored.map(move |stored| {
            let stored = stored?;
            let columns =
                origins.iter().zip(schema.fields()).map(|(origin, field)| origin.values(&stored, field, leaf));
            let mut columns = columns.collect::<Result<Vec<_>>>()?;
            for column in &coded {
                columns[*column] = in_dictionary(columns[*column].clone())?;
            }
            let batch = batch_of(given.clone(), columns, stored.batch.num_rows())?;
            Ok(Rows { batch, ..stored })
        });
        Ok(rows.boxed())
    }

    /// Nothing unless the file stores each column that the test looks at.
    fn stored_test(&self, test: &Arc<dyn Test>, origins: &[Origin], leaf: Leaf) -> Option<StoredTest> {
        let input = |&column: &usize| {
            let Origin::Stored(index, shape) = &origins[column] else { return None };
            let (shape, field) = (shape.clone(), self.schema.fields()[column].clone());
            Some((*index, Box::new(move |values: &ArrayRef| reshaped(values, &shape, &field, leaf)) as Reshape))
        };
        Some(StoredTest { test: test.clone(), inputs: test.columns().iter().map(input).collect::<Option<_>>()? })
    }

    /// The rows in a file, deleted ones included.
    pub async fn stored_rows(&self, file: &DataFile) -> Result<u64> {
        match file.stored_rows() {
            Some(rows) => Ok(rows),
            None => Ok(self.open(file).await?.footer.metadata().file_metadata().num_rows().unsigned_abs()),
        }
    }

    /// Whether a file holds a column or field that the table has dropped.
    pub async fn holds_dropped_data(&self, file: &DataFile) -> Result<bool> {
        let Opened { footer, .. } = self.open(file).await?;
        let mut known = self.definition.columns.clone();
        known.extend(self.definition.properties.tracking_columns());
        // Spark leaves this column, all NULL, in the data files of a table with a change data feed.
        known.extend(levee_schema::find_field(&known, CHANGE_TYPE).is_none().then(change_type_field));
        Ok(has_extra_fields(footer.schema().fields(), &known, self.definition.properties.mapping()))
    }

    async fn open(&self, file: &DataFile) -> Result<Opened> {
        let mut source = StoredFile::open(&self.table, self.table.resolve(file.path())?, file.size()).await?;
        // With no column to fetch, only the footer shows that VACUUM has left the file.
        let known = if self.columns.is_empty() { None } else { known_file(&self.table, &source, file).await? };
        let footer = match &known {
            Some(known) => known.footer.clone(),
            None => footer(&mut source, file).await?,
        };
        Ok(Opened { source, footer, known })
    }

    fn skipped_groups(&self, file: &DataFile, footer: &ArrowReaderMetadata) -> BTreeSet<usize> {
        let has_useful_bounds =
            footer.metadata().num_row_groups() > 1 && julian_reader(footer.metadata().file_metadata()).is_none();
        let (Some(Querying { filter: Some(filter), filtered, .. }), true) = (&self.querying, has_useful_bounds) else {
            return BTreeSet::new();
        };
        let stored = |column| find_stored(footer.schema().fields(), column, self.definition.properties.mapping());
        let columns: Vec<_> = filtered
            .iter()
            .map(|at| &self.columns[*at])
            .filter_map(|column| Some((column, stored(column)?.0)))
            .collect();
        let groups = crate::group_bounds::row_groups(file, footer, &columns);
        let kept: BTreeSet<_> = filter.select(groups.clone()).iter().map(Arc::as_ptr).collect();
        (0..groups.len()).filter(|index| !kept.contains(&Arc::as_ptr(&groups[*index]))).collect()
    }

    /// Each wanted column's origin, and the stored columns to decode.
    fn origins(&self, file: &Arc<DataFile>, footer: &ArrowReaderMetadata) -> Result<(Vec<Origin>, Vec<usize>)> {
        let has_ids =
            footer.parquet_schema().root_schema().get_fields().iter().any(|field| field.get_basic_info().has_id());
        if self.definition.properties.mapping() == Mapping::Id && !has_ids {
            refuse!(Corrupt, "The table finds its columns by id, and the data file {} has no field ids.", file.key());
        }
        let origin = |column: &Field| {
            if self.definition.is_partition_column(&column.name) {
                return partition_values(std::slice::from_ref(file), column, &self.zone).map(Origin::Partition);
            }
            let found = find_stored(footer.schema().fields(), column, self.definition.properties.mapping());
            let own = found.map_or(Origin::Missing, |(index, shape)| Origin::Stored(index, shape));
            Ok(match (column.tracked(), file.add.base_row_id, file.add.default_row_commit_version) {
                (Some(Tracked::Id), Some(first), _) => Origin::Tracked(own.into(), first, 1),
                (Some(Tracked::CommitVersion), _, Some(version)) => Origin::Tracked(own.into(), version, 0),
                _ => own,
            })
        };
        let mut origins = self.columns.iter().map(origin).collect::<Result<Vec<_>>>()?;
        let stored: BTreeSet<_> = origins.iter_mut().filter_map(|origin| origin.stored_index().copied()).collect();
        let roots = Vec::from_iter(stored);
        for index in origins.iter_mut().filter_map(Origin::stored_index) {
            *index = roots.partition_point(|root| root < index);
        }
        Ok((origins, roots))
    }
}
