//! Levee's types as Postgres's.

use std::sync::LazyLock;

use levee_schema::{DataType, Field, fold};
use serde_json::json;

type Oid = u32;

/// The OID of `int2vector`.
pub const INT2_VECTOR: Oid = 22;
/// The OID of `oidvector`.
pub const OID_VECTOR: Oid = 30;
/// The OID of `name`.
pub const NAME: Oid = 19;
/// With `"char"` and `name`, the types of system columns that a result holds as STRING.
pub const FINER: [Oid; 4] = [18, NAME, INT2_VECTOR, OID_VECTOR];
const NUMERIC: Oid = 1700;
const RECORD: Oid = 2249;
pub(crate) const JSON: Oid = 114;
pub(crate) const UUID: Oid = 2950;
pub(crate) const JSONB: Oid = 3802;
/// What a type modifier adds to a length or a precision.
const HEADER: i32 = 4;
const LABEL: &str = "postgres";

/// A line of `types.txt`.
#[derive(Debug)]
#[expect(missing_docs, reason = "the file's heading says what each is")]
pub struct Type {
    pub oid: Oid,
    pub array: Oid,
    pub name: &'static str,
    pub length: i16,
    pub category: &'static str,
    pub align: &'static str,
    pub storage: &'static str,
    /// For input, output, receiving and sending.
    pub functions: [(Oid, &'static str); 4],
    pub sql: &'static str,
}

/// The functions for input, output, receiving and sending of any array.
pub const ARRAY_FUNCTIONS: [(Oid, &str); 4] =
    [(750, "array_in"), (751, "array_out"), (2400, "array_recv"), (2401, "array_send")];

/// Every type that is no array.
pub static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| include_str!("types.txt").lines().filter_map(read).collect());

fn read(line: &'static str) -> Option<Type> {
    let mut words = line.splitn(12, ' ');
    let mut word = || words.next();
    let (oid, array, name, length) = (word()?.parse().ok()?, word()?.parse().ok()?, word()?, word()?.parse().ok()?);
    let (category, align, storage) = (word()?, word()?, word()?);
    let mut function = || word()?.split_once(':').and_then(|(oid, name)| Some((oid.parse().ok()?, name)));
    let functions = [function()?, function()?, function()?, function()?];
    Some(Type { oid, array, name, length, category, align, storage, functions, sql: word()? })
}

/// The type with an OID or its element type, and whether the OID is the array's.
pub fn by_oid(oid: Oid) -> Option<(&'static Type, bool)> {
    TYPES.iter().find(|known| [known.oid, known.array].contains(&oid)).map(|known| (known, known.array == oid))
}

/// The OID of a type by its `typname`, or by any name that a column's type can have.
pub fn by_name(name: &str) -> Option<Oid> {
    let name = fold(name.trim());
    let name = name.trim_start_matches("pg_catalog.");
    if let Some(element) = name.strip_suffix("[]").or(name.strip_prefix('_')) {
        return Some(by_oid(by_name(element)?)?.0.array);
    }
    // Alone, `char` is a CHAR(1) and `timestamp` has a zone.
    let listed =
        TYPES.iter().find(|known| known.sql == name || (known.name == name && !["char", "timestamp"].contains(&name)));
    listed.map(|known| known.oid).or_else(|| levee_sql::parse_type(name).ok().map(|parsed| type_oid(&parsed)))
}

/// The OID and name of each function that some type has for its values.
pub fn io_functions() -> impl Iterator<Item = (Oid, &'static str)> {
    TYPES.iter().flat_map(|known| known.functions).chain(ARRAY_FUNCTIONS)
}

/// The type under which a client gets values. What Postgres has no type for is `json`.
pub fn type_oid(data_type: &DataType) -> Oid {
    match data_type {
        DataType::Boolean => 16,
        DataType::Binary => 17,
        DataType::Long => 20,
        DataType::Byte | DataType::Short => 21,
        DataType::Int => 23,
        DataType::String | DataType::Void => 25,
        DataType::Oid => 26,
        DataType::Float => 700,
        DataType::Double => 701,
        DataType::Char(_) => 1042,
        DataType::Varchar(_) => 1043,
        DataType::Date => 1082,
        DataType::TimestampNtz => 1114,
        DataType::Timestamp => 1184,
        DataType::Decimal(..) => NUMERIC,
        DataType::Time => 1083,
        DataType::Interval => 1186,
        DataType::Json | DataType::Variant => JSON,
        DataType::Jsonb => JSONB,
        DataType::Uuid => UUID,
        DataType::Reg(_) => 25,
        DataType::Vector(element) if **element == DataType::Oid => OID_VECTOR,
        DataType::Vector(_) => INT2_VECTOR,
        DataType::Struct(_) if data_type.is_record() => RECORD,
        DataType::Array(element) if element.data_type == DataType::Variant => JSON,
        DataType::Array(element) if !element.data_type.is_nested() || element.data_type.is_record() => {
            by_oid(type_oid(&element.data_type)).map_or(JSON, |(element, _)| element.array)
        }
        DataType::Array(_) | DataType::Struct(_) | DataType::Map(_) => JSON,
    }
}

/// The type that holds values of one of Postgres's, if Levee knows it.
pub fn declared_type(oid: Oid) -> Option<DataType> {
    use DataType::*;
    let (scalar, is_array) = by_oid(oid)?;
    let own = [
        Boolean,
        Binary,
        Long,
        Short,
        Int,
        Oid,
        Float,
        Double,
        Date,
        TimestampNtz,
        Timestamp,
        Time,
        Interval,
        Decimal(38, 18),
    ];
    let scalar = own.into_iter().find(|own| type_oid(own) == scalar.oid).unwrap_or(String);
    Some(if is_array { DataType::array(scalar) } else { scalar })
}

/// `typlen`: the bytes in a value, or -1 if that varies.
pub fn type_size(oid: Oid) -> i16 {
    by_oid(oid).filter(|(_, is_array)| !is_array).map_or(-1, |(scalar, _)| scalar.length)
}

/// `atttypmod`: a length, or a precision and a scale, packed as Postgres does.
pub fn type_modifier(data_type: &DataType) -> i32 {
    match data_type {
        DataType::Varchar(length) | DataType::Char(length) => length.cast_signed().saturating_add(HEADER),
        DataType::Decimal(precision, scale) => (i32::from(*precision) << 16 | i32::from(*scale)) + HEADER,
        DataType::Array(element) if !element.data_type.is_nested() => type_modifier(&element.data_type),
        _ => -1,
    }
}

/// A type as SQL spells it.
pub fn format_type(oid: Oid, modifier: i32) -> Option<String> {
    let (scalar, is_array) = by_oid(oid)?;
    let digits = match modifier.saturating_sub(HEADER) {
        ..0 => String::new(),
        both if scalar.oid == NUMERIC => format!("({},{})", both >> 16, both & 0xFFFF),
        length if scalar.category == "S" => format!("({length})"),
        _ => String::new(),
    };
    Some(format!("{}{digits}{}", scalar.sql, if is_array { "[]" } else { "" }))
}

/// A type as Postgres spells it, unless Postgres has none like it.
pub fn postgres_name(data_type: &DataType) -> Option<String> {
    let is_lacked = |inner: &DataType| {
        matches!(inner, DataType::Byte | DataType::Void) || (inner.is_nested() && type_oid(inner) == JSON)
    };
    format_type(type_oid(data_type), type_modifier(data_type)).filter(|_| !data_type.contains(&is_lacked))
}

/// What a client is told of a result's column besides its name and type modifier. It travels in the column's metadata.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    /// Its type in Postgres.
    pub type_oid: Oid,
    /// The table that it was taken from, or 0.
    pub table: Oid,
    /// Its position there from 1, or 0.
    pub number: i16,
}

impl Label {
    /// A column's label. One that has none is from no table.
    pub fn of(column: &Field) -> Self {
        let kept = column.metadata.get(LABEL).and_then(|label| serde_json::from_value(label.clone()).ok());
        let (finer, table, number): (Option<Oid>, _, _) = kept.unwrap_or_default();
        Self { type_oid: finer.unwrap_or(type_oid(&column.data_type)), table, number }
    }

    /// Columns that know where they are from.
    pub fn mark(table: Oid, columns: &[Field]) -> Vec<Field> {
        let marked = |(column, number): (&Field, i16)| {
            let finer = Some(Self::of(column).type_oid).filter(|oid| FINER.contains(oid));
            Self::put(column.clone(), finer, table, number)
        };
        columns.iter().zip(1..=i16::MAX).map(marked).collect()
    }

    /// A result's column with the label of the one whose values it has.
    pub fn copy(from: &Field, mut to: Field) -> Field {
        to.metadata.extend(from.metadata.get(LABEL).map(|label| (LABEL.to_owned(), label.clone())));
        to
    }

    /// `finer` is a type that the column's own does not tell, such as one of [`FINER`].
    pub fn put(mut column: Field, finer: Option<Oid>, table: Oid, number: i16) -> Field {
        column.metadata.insert(LABEL.to_owned(), json!([finer, table, number]));
        column
    }
}
