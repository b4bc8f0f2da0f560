//! The names, OIDs and columns of the system tables are data, which this file reads from `tables.txt`.
//!
//! Each paragraph there is one table: `schema.name`, its OID, its `relkind`, and then `column:type` for each column. A
//! `!` after the type means NOT NULL.

use std::sync::{Arc, LazyLock};

use levee_catalog::Oid;
use levee_pgtypes::types::{FINER, Label, TYPES, declared_type};
use levee_schema::{DataType, Definition, Field, Object, same_name};
use serde_json::{Value, json};

pub(crate) const PG_CATALOG: (&str, Oid) = ("pg_catalog", 11);
/// The name and OID of each schema that holds system tables. Every catalog has them.
pub const SYSTEM_SCHEMAS: [(&str, Oid); 2] = [PG_CATALOG, ("information_schema", 13_000)];

/// That of Levee's own system tables. A warehouse may have a schema of this name too, so it is never listed.
pub(crate) const LEVEE: (&str, Oid) = ("levee", 13_002);

/// A table or view of `pg_catalog`, `information_schema` or `levee`, without its rows.
#[derive(Debug)]
pub struct SystemTable {
    pub(crate) schema: (&'static str, Oid),
    pub(crate) name: &'static str,
    pub(crate) oid: Oid,
    pub(crate) kind: &'static str,
    /// The columns as a client gets them.
    pub definition: Arc<Definition>,
    /// Each column's type in Postgres.
    types: Vec<&'static str>,
}

pub(crate) static TABLES: LazyLock<Vec<SystemTable>> =
    LazyLock::new(|| include_str!("tables.txt").split("\n\n").filter_map(read).collect());

fn read(paragraph: &'static str) -> Option<SystemTable> {
    let mut words = paragraph.split_whitespace();
    let (schema, name) = words.next()?.split_once('.')?;
    let schema = SYSTEM_SCHEMAS.into_iter().chain([LEVEE]).find(|(known, _)| *known == schema)?;
    let (oid, kind) = (words.next()?.parse().ok()?, words.next()?);
    let column = |(word, number): (&'static str, i16)| {
        let (name, written) = word.split_once(':')?;
        let type_name = written.trim_end_matches('!');
        let element = TYPES.iter().find(|known| known.name == type_name.trim_start_matches('_'));
        let type_oid = element.map(|element| if element.name == type_name { element.oid } else { element.array });
        let data_type = type_oid.and_then(declared_type).unwrap_or(DataType::String);
        let field = Field { nullable: written == type_name, ..Field::new(name, data_type) };
        Some((Label::put(field, type_oid.filter(|oid| FINER.contains(oid)), oid, number), type_name))
    };
    let (columns, types) = words.zip(1..).filter_map(column).unzip();
    Some(SystemTable {
        schema,
        name,
        oid,
        kind,
        definition: Arc::new(Definition { columns, ..Definition::default() }),
        types,
    })
}

/// A `regproc` in a row.
pub(crate) fn procedure_value(oid: Oid, name: &str) -> Value {
    json!({"oid": oid, "name": name})
}

impl SystemTable {
    /// The system table of this name in this schema. Case does not matter.
    pub fn find(schema: &str, name: &str) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name.eq_ignore_ascii_case(name) && same_name(table.schema.0, schema))
    }

    /// The columns as a query works with them: a `regproc` or a vector is text only to the client. After them comes
    /// `tableoid`, which `*` leaves out.
    pub fn query_columns(&self) -> Vec<Field> {
        let column = |(column, written): (&Field, &&str)| {
            let data_type = match *written {
                "regproc" => DataType::Reg(Object::Procedure),
                "int2vector" => DataType::Vector(DataType::Short.into()),
                "oidvector" => DataType::Vector(DataType::Oid.into()),
                _ => column.data_type.clone(),
            };
            Field { data_type, ..column.clone() }
        };
        self.definition
            .columns
            .iter()
            .zip(&self.types)
            .map(column)
            .chain([Field::new("tableoid", DataType::Oid)])
            .collect()
    }

    /// What a column holds where a row gives no value.
    pub(crate) fn blank(&self, index: usize) -> Value {
        let Some(column) = self.definition.columns.get(index) else { return json!(self.oid) };
        match &column.data_type {
            _ if column.nullable => Value::Null,
            _ if self.types[index] == "regproc" => procedure_value(0, "-"),
            DataType::Boolean => json!(false),
            DataType::Array(_) => json!([]),
            number if number.is_number() => json!(0),
            _ => json!(""),
        }
    }
}
