//! One schema for many files, and the types that their values are best read as.
//!
//! Columns are matched by name, and each gets a type that holds its values in every file: INT and DOUBLE give DOUBLE.
//! Where there is no such type, text files fall back to STRING, and Parquet files are refused.

use levee_error::{Result, refuse};
use levee_schema::{DataType, Field, common_type, find_by_any_name, find_field, repeated};

use crate::Format;

/// Makes a type hold another's values too. STRING holds any that is text.
pub(crate) fn widen(known: &mut DataType, seen: &DataType) {
    merge(known, seen, "", Format::Json).ok();
}

/// Adds a file's columns to those of the files before it.
pub(crate) fn merge_columns(known: &mut Vec<Field>, seen: &[Field], format: Format) -> Result<()> {
    let structs = Field::walk(seen).into_iter().map(|(_, field)| field.data_type.parts());
    if let Some(name) = structs.chain([seen]).find_map(|siblings| repeated(Field::names(siblings))) {
        refuse!(DuplicateColumns, "The name `{name}` is used twice; names do not differ by case alone.");
    }
    for field in seen {
        match find_field(known, &field.name) {
            Some(index) => merge(&mut known[index].data_type, &field.data_type, &field.name, format)?,
            None => known.push(field.clone()),
        }
    }
    Ok(())
}

fn merge(known: &mut DataType, seen: &DataType, name: &str, format: Format) -> Result<()> {
    match (&mut *known, seen) {
        (DataType::Struct(known), DataType::Struct(seen)) => merge_columns(known, seen, format)?,
        (known, seen) if known.nests_like(seen) => {
            for (known, seen) in known.parts_mut().iter_mut().zip(seen.parts()) {
                merge(&mut known.data_type, &seen.data_type, name, format)?;
            }
        }
        (known, seen) => match common_type(known, seen) {
            Some(common) => *known = common,
            None if format == Format::Parquet => {
                refuse!(FailedToMergeFields, "`{name}` is {seen}, and {known} in an earlier file.")
            }
            None => *known = DataType::String,
        },
    }
    Ok(())
}

/// The columns to read, given what the files hold and the table that they go into, if any.
///
/// Text is parsed straight into the table's type wherever a detour would lose something: `1.50` into a STRING, twenty
/// digits into a DECIMAL, a date by the file's pattern. What has had no value anywhere is STRING.
pub fn read_as(found: &[Field], table: &[Field], format: Format) -> Vec<Field> {
    let column = |field: &Field| {
        let target = find_by_any_name(table, &field.name).map(|index| &table[index].data_type);
        Field::new(
            &field.name,
            type_to_read(&field.data_type, target.filter(|target| **target != DataType::Void), format),
        )
    };
    found.iter().map(column).collect()
}

fn type_to_read(found: &DataType, target: Option<&DataType>, format: Format) -> DataType {
    let is_unknown = *found == DataType::Void || (found.is_struct() && found.parts().is_empty());
    let parses_as = |target: &DataType| match (found, target) {
        (DataType::String, _) | (DataType::Struct(_), DataType::Map(_)) => true,
        (_, DataType::Decimal(..)) => found.is_number(),
        _ => target.is_text() || (found.is_temporal() && target.is_temporal()),
    };
    match target {
        Some(target) if is_unknown || (format != Format::Parquet && parses_as(target)) => target.plain(),
        // Some of the values may be exact, in a file that has no fraction or in this one.
        Some(exact @ DataType::Decimal(..)) if *found == DataType::Double => exact.clone(),
        Some(whole) if *found == DataType::Double && whole.integer_digits().is_some() => {
            DataType::Decimal(DataType::MAX_PRECISION, 18)
        }
        None if is_unknown => DataType::String,
        _ => {
            let mut read = found.clone();
            let inside = target.filter(|target| target.nests_like(found)).map_or(&[][..], DataType::parts);
            for (part, typed) in read.parts_mut().iter_mut().zip(read_as(found.parts(), inside, format)) {
                part.data_type = typed.data_type;
            }
            read
        }
    }
}
