//! The system tables' names and columns, as `tables.txt` lists them.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Schema, SchemaRef};
use levee_catalog::Oid;
use levee_pgtypes::types::{FINER, Label, TYPES, declared_type};
use levee_query::functions::ZERO_BASED;
use levee_schema::{DataType, Definition, Field, same_name};
use levee_values::{Zone, arrow_type};
use serde_json::{Value, json};

use crate::Alias;

pub(crate) const PG_CATALOG: (&str, Oid) = ("pg_catalog", 11);
pub const SYSTEM_SCHEMAS: [(&str, Oid); 2] = [PG_CATALOG, ("information_schema", 13_000)];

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
    let schema = SYSTEM_SCHEMAS.into_iter().find(|(known, _)| *known == schema)?;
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

impl SystemTable {
    pub fn find(schema: &str, name: &str) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name.eq_ignore_ascii_case(name) && same_name(table.schema.0, schema))
    }

    /// The columns as a query works with them.
    pub(crate) fn arrow_schema(&self, zone: &Zone) -> SchemaRef {
        let vector = |item| ArrowType::List(Arc::new(ArrowField::new(ZERO_BASED, item, true)));
        let field = |(column, written): (&Field, &&str)| {
            let data_type = match *written {
                "regproc" => Alias::Procedure.arrow_type(),
                "int2vector" => vector(ArrowType::Int16),
                "oidvector" => vector(ArrowType::UInt32),
                _ => arrow_type(&column.data_type, zone),
            };
            ArrowField::new(&column.name, data_type, true)
        };
        Arc::new(Schema::new(self.definition.columns.iter().zip(&self.types).map(field).collect::<Vec<_>>()))
    }

    /// What a column holds where a row gives no value.
    pub(crate) fn blank(&self, index: usize) -> Value {
        let column = &self.definition.columns[index];
        match &column.data_type {
            _ if column.nullable => Value::Null,
            _ if self.types[index] == "regproc" => Alias::Procedure.value(0, "-"),
            DataType::Boolean => json!(false),
            DataType::Array(_) => json!([]),
            number if number.is_number() => json!(0),
            _ => json!(""),
        }
    }
}
