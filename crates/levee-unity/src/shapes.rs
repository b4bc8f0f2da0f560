//! Catalogs, schemas, tables and columns as the API's JSON.
//!
//! The fields are those of Unity Catalog's `api/all.yaml`, and a few more that clients of Databricks's own service
//! cannot do without. The catalog keeps no times for a name, so those are `null` for all but a Delta table.

use levee_catalog::{Kind, Oid, SchemaName, TableEntry};
use levee_schema::{DataType, Definition, Field, same_name, schema_to_json};
use serde_json::{Value, json};

use crate::caller::Caller;

/// A warehouse is one metastore.
const METASTORE: &str = "levee";

/// What is known of a table once it has been opened.
#[derive(Default)]
pub(crate) struct Opened {
    pub definition: std::sync::Arc<Definition>,
    pub location: Option<String>,
    /// In milliseconds.
    pub created_at: Option<i64>,
    /// The time of its last commit.
    pub updated_at: Option<i64>,
}

pub(crate) fn catalog(caller: &Caller, (name, oid): &(String, Oid)) -> Value {
    json!({"name": name, "id": oid.to_string(), "owner": caller.authority().shown_owner(*oid), "properties": {},
        "catalog_type": "MANAGED_CATALOG", "metastore_id": METASTORE, "created_at": null, "updated_at": null})
}

pub(crate) fn schema(caller: &Caller, (SchemaName { catalog, name }, oid): &(SchemaName, Oid)) -> Value {
    json!({"name": name, "catalog_name": catalog, "full_name": format!("{catalog}.{name}"), "schema_id": oid.to_string(),
        "owner": caller.authority().shown_owner(*oid), "properties": {}, "catalog_type": "MANAGED_CATALOG",
        "metastore_id": METASTORE, "created_at": null, "updated_at": null})
}

pub(crate) fn table(caller: &Caller, entry: &TableEntry, opened: &Opened) -> Value {
    let Opened { definition, location, created_at, updated_at } = opened;
    let (SchemaName { catalog, name: schema }, name) = (&entry.name.schema, &entry.name.name);
    let (table_type, format) = match &entry.kind {
        Kind::View(_) => ("VIEW", None),
        Kind::Files(files) => ("EXTERNAL", Some(files.format.to_uppercase())),
        Kind::External(_) => ("EXTERNAL", Some("DELTA".to_owned())),
        _ => ("MANAGED", Some("DELTA".to_owned())),
    };
    let options = entry.files().map(|files| files.options.clone());
    let properties = options.unwrap_or_else(|| definition.properties.declared());
    let columns: Vec<_> = definition.columns.iter().enumerate().map(|(at, own)| column(definition, at, own)).collect();
    let mut table = without_nulls(json!({
        "name": name, "catalog_name": catalog, "schema_name": schema, "full_name": format!("{catalog}.{schema}.{name}"),
        "table_id": entry.id, "table_type": table_type, "data_source_format": format, "storage_location": location,
        "columns": columns, "comment": definition.comment.as_ref().or(entry.summary.comment.as_ref()),
        "properties": properties.into_iter().collect::<Value>(), "owner": caller.authority().shown_owner(entry.oid),
        "view_definition": entry.view().map(|view| &view.query), "metastore_id": METASTORE,
    }));
    (table["created_at"], table["updated_at"]) = (json!(created_at), json!(updated_at));
    table
}

fn column(table: &Definition, position: usize, column: &Field) -> Value {
    let stored =
        Field { nullable: column.nullable, ..Field::new(&column.name, column.data_type.nearest_in_delta().plain()) };
    let in_log: Value = serde_json::from_str(&schema_to_json(std::slice::from_ref(&stored))).unwrap_or_default();
    let (precision, scale) =
        if let DataType::Decimal(precision, scale) = stored.data_type { (precision, scale) } else { (0, 0) };
    without_nulls(json!({
        "name": column.name, "position": position, "nullable": column.nullable, "comment": column.comment(),
        "type_text": stored.data_type.to_string(), "type_json": in_log["fields"][0].to_string(),
        "type_name": type_name(&stored.data_type), "type_precision": precision, "type_scale": scale,
        "partition_index": table.partition_columns.iter().position(|name| same_name(name, &column.name)),
    }))
}

fn type_name(stored: &DataType) -> &'static str {
    match stored {
        DataType::Boolean => "BOOLEAN",
        DataType::Byte => "BYTE",
        DataType::Short => "SHORT",
        DataType::Int => "INT",
        DataType::Long => "LONG",
        DataType::Float => "FLOAT",
        DataType::Double => "DOUBLE",
        DataType::Decimal(..) => "DECIMAL",
        DataType::Date => "DATE",
        DataType::Timestamp => "TIMESTAMP",
        DataType::TimestampNtz => "TIMESTAMP_NTZ",
        DataType::Binary => "BINARY",
        DataType::Array(_) => "ARRAY",
        DataType::Struct(_) => "STRUCT",
        DataType::Map(_) => "MAP",
        DataType::Variant => "VARIANT",
        DataType::Void => "NULL",
        _ => "STRING",
    }
}

/// Credentials with no key in them, for the files at a URL.
///
/// `deltalake` insists on those of some cloud, and puts them in place of the reader's own. So they are another cloud's.
pub(crate) fn empty_credentials(url: &str, expiration_time: i64) -> Value {
    match url.starts_with("az") || url.starts_with("abfs") || url.starts_with("adl") {
        true => json!({"url": url, "expiration_time": expiration_time, "gcp_oauth_token": {"oauth_token": ""}}),
        false => {
            json!({"url": url, "expiration_time": expiration_time, "azure_user_delegation_sas": {"sas_token": ""}})
        }
    }
}

/// Some clients take a missing field, but no `null`.
pub(crate) fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}
