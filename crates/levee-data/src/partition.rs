//! Partition values, which live as text in the log and not in the files.
//!
//! Writers spell the same value differently, and a widened column changes the spelling too: `1` may be `1.0`. So texts
//! from the log are never compared. They are parsed under the column's present type, and spelled again.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType as ArrowType;
use levee_delta::{Add, DataFile, StringMap};
use levee_error::{Class, Result};
use levee_schema::{DataType, Definition, Field, same_name};
use levee_values::{Zone, arrow_type, cast, read_as};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A value for each partition column.
pub type Partition = Vec<Option<String>>;

const UNSAFE_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const LONGEST_NAME: usize = 100;

/// Each file's value of a partition column. The protocol reads an empty string as NULL.
///
/// Fails with `Corrupt` if a value does not parse as the column's type.
pub fn partition_values(files: &[Arc<DataFile>], column: &Field, zone: &Zone) -> Result<ArrayRef> {
    let text = |file: &Arc<DataFile>| {
        let (_, text) = file.add.partition_values.iter().find(|(name, _)| same_name(name, column.physical_name()))?;
        text.clone().filter(|text| !text.is_empty())
    };
    let texts: ArrayRef = Arc::new(files.iter().map(text).collect::<StringArray>());
    let values = cast(&texts, &arrow_type(&column.data_type, &Zone::utc()));
    read_as(&values.map_err(|bad| bad.with_class(Class::Corrupt))?, &arrow_type(&column.data_type, zone))
}

/// Each file's partition, spelled the same whoever wrote the file and whatever types the columns had then.
pub fn partitions(files: &[Arc<DataFile>], definition: &Definition) -> Result<Vec<Partition>> {
    let columns = definition.partition_indices().into_iter().map(|index| &definition.columns[index]);
    let texts = columns.map(|column| partition_texts(&partition_values(files, column, &Zone::utc())?, column));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let value = |column: &StringArray, row| column.is_valid(row).then(|| column.value(row).to_owned());
    Ok((0..files.len()).map(|row| texts.iter().map(|column| value(column, row)).collect()).collect())
}

/// Those of a table's files whose partition values are spelled otherwise under its present types, spelled that way.
/// Other readers do not take `2020-01-01` for a timestamp, or `1` for a decimal with a scale.
pub fn respelled_files(
    files: &[Arc<DataFile>],
    definition: &Definition,
) -> Result<Vec<(Arc<DataFile>, Arc<DataFile>)>> {
    let names = definition.physical_partition_columns();
    let respelled = |(file, partition): (&Arc<DataFile>, Partition)| {
        let partition_values: StringMap = names.iter().map(|name| (*name).to_owned()).zip(partition).collect();
        (partition_values != file.add.partition_values)
            .then(|| (file.clone(), DataFile::new(Add { partition_values, ..file.add.clone() })))
    };
    Ok(files.iter().zip(partitions(files, definition)?).filter_map(respelled).collect())
}

/// The values of a partition column as the log spells them.
///
/// Fails for a value that has no text, such as BINARY that is not UTF-8.
pub fn partition_texts(values: &ArrayRef, column: &Field) -> Result<StringArray> {
    let stored = match column.data_type {
        // With all its digits, so that it is still the same number once the column is widened to DOUBLE.
        DataType::Float => ArrowType::Float64,
        _ => arrow_type(&column.data_type, &Zone::utc()),
    };
    let texts = cast(&read_as(values, &stored)?, &ArrowType::Utf8)?;
    let texts = texts.as_string::<i32>();
    Ok(match column.data_type {
        DataType::Timestamp => texts.iter().map(|text| Some(format!("{}Z", text?.replace(' ', "T")))).collect(),
        _ => texts.clone(),
    })
}

/// The Hive-style folder for one partition value, as a URI. Readers go by the log, so a long name can be cut.
pub(crate) fn partition_folder(column: &str, value: Option<&str>) -> String {
    let escape = |text: &str| {
        let escaped: String =
            utf8_percent_encode(text, UNSAFE_IN_NAMES).flat_map(str::chars).take(LONGEST_NAME).collect();
        // Azure does not take a folder whose name ends in a dot.
        escaped.strip_suffix('.').map_or(escaped.clone(), |start| format!("{start}%2E")).replace('%', "%25")
    };
    format!("{}={}/", escape(column), escape(value.unwrap_or("__HIVE_DEFAULT_PARTITION__")))
}
