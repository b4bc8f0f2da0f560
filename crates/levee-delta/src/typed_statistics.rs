//! Statistics and partition values in their own types, for the checkpoints of a table that asks for them so.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray};
use arrow::datatypes::DataType as ArrowType;
use arrow::error::Result;
use levee_schema::{DataType, Definition, Field, same_name};
use levee_values::{Zone, arrow_type};

use crate::DataFile;

type Columns = Vec<(String, ArrayRef)>;

/// A checkpoint's rows with the forms of statistics that the table asks for. `files` has one for each row, or none.
pub(crate) fn with_typed_statistics(
    rows: RecordBatch,
    files: &[Arc<DataFile>],
    table: &Definition,
) -> Result<RecordBatch> {
    let position = rows.schema_ref().index_of("add")?;
    let add = rows.column(position).as_struct();
    let mut fields: Columns =
        add.fields().iter().map(|field| field.name().clone()).zip(add.columns().to_vec()).collect();
    fields.retain(|(name, _)| name != "stats" || table.properties.checkpoints_statistics_as_json());
    if table.properties.checkpoints_statistics_as_struct() {
        let source = Source { files, rows: rows.num_rows(), table };
        fields.extend(group("stats_parsed", source.statistics()?)?);
        fields.extend(group("partitionValues_parsed", source.partition_values()?)?);
    }
    let (fields, columns, _) = StructArray::from(batch(fields)?).into_parts();
    let mut all: Columns =
        rows.schema_ref().fields().iter().map(|field| field.name().clone()).zip(rows.columns().to_vec()).collect();
    all[position].1 = Arc::new(StructArray::try_new(fields, columns, add.nulls().cloned())?);
    batch(all)
}

fn batch(columns: Columns) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, values)| (name, values, true)))
}

/// Nothing for no columns, which Parquet cannot store.
fn group(name: &str, columns: Columns) -> Result<Option<(String, ArrayRef)>> {
    let group = (!columns.is_empty()).then(|| batch(columns)).transpose()?;
    Ok(group.map(|group| (name.to_owned(), Arc::new(StructArray::from(group)) as ArrayRef)))
}

struct Source<'a> {
    files: &'a [Arc<DataFile>],
    rows: usize,
    table: &'a Definition,
}

impl Source<'_> {
    /// A text that is no value of the type is unknown.
    fn column(&self, to: &ArrowType, text: impl Fn(&DataFile) -> Option<Cow<'_, str>>) -> Result<ArrayRef> {
        let texts: StringArray = (0..self.rows).map(|row| text(self.files.get(row)?)).collect();
        arrow::compute::cast(&texts, to)
    }

    fn partition_values(&self) -> Result<Columns> {
        let values = |column: &Field| {
            let values = self.column(&arrow_type(&column.data_type, &Zone::utc()), |file| {
                let mut values = file.add.partition_values.iter();
                let (_, text) = values.find(|(name, _)| same_name(name, column.physical_name()))?;
                text.as_deref().filter(|text| !text.is_empty()).map(Cow::from)
            })?;
            Ok((column.physical_name().to_owned(), values))
        };
        self.table.partition_indices().into_iter().map(|at| values(&self.table.columns[at])).collect()
    }

    fn statistics(&self) -> Result<Columns> {
        let mut sections = Columns::new();
        for (name, to) in [("numRecords", ArrowType::Int64), ("tightBounds", ArrowType::Boolean)] {
            let path = [name.to_owned()];
            sections.push((name.to_owned(), self.column(&to, |file| file.statistic(&path))?));
        }
        let Definition { columns, properties, .. } = self.table;
        let stored: Vec<_> =
            columns.iter().filter(|column| !self.table.is_partition_column(&column.name)).cloned().collect();
        for name in ["minValues", "maxValues", "nullCount"] {
            let mut leaves =
                if properties.statistics_columns().is_some() { usize::MAX } else { properties.indexed_columns() };
            sections.extend(group(name, self.section(&stored, &[name.to_owned()], &mut leaves)?)?);
        }
        Ok(sections)
    }

    /// The statistics of these fields under a path, as far as there are `leaves` left.
    fn section(&self, fields: &[Field], parent: &[String], leaves: &mut usize) -> Result<Columns> {
        let mut columns = Columns::new();
        for field in fields {
            let name = field.physical_name();
            let path = [parent, &[name.to_owned()]].concat();
            if let DataType::Struct(parts) = &field.data_type {
                columns.extend(group(name, self.section(parts, &path, leaves)?)?);
                continue;
            }
            let Some(left) = leaves.checked_sub(1) else { break };
            *leaves = left;
            let to = match &field.data_type {
                _ if parent[0] == "nullCount" => ArrowType::Int64,
                DataType::Array(_)
                | DataType::Map(_)
                | DataType::Binary
                | DataType::Boolean
                | DataType::Void
                | DataType::Variant => {
                    continue;
                }
                scalar => arrow_type(scalar, &Zone::utc()),
            };
            columns.push((name.to_owned(), self.column(&to, |file| file.statistic(&path))?));
        }
        Ok(columns)
    }
}
