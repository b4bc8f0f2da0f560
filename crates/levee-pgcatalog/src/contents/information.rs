//! This file fills the views of `information_schema`, which describe the warehouse in the SQL standard's terms.

use levee_pgtypes::types::{Label, by_oid};
use levee_schema::{DataType, Definition, Field, Identity, Timing};
use serde_json::{Value, json};

use super::rows::{Contents, each, merged};
use super::sequences::sequence_of;
use crate::Catalog;
use crate::catalog::Relation;
use crate::constraints::{Constraint, Rule};

pub(super) fn contents(table: &str) -> Option<Contents> {
    let of_constraints = |rows| Contents::opening("", constraint_place, rows);
    let of_tables =
        |rows| Contents::opening("", |catalog, table| table.is_own_table().then(|| place(catalog, table)), rows);
    Some(match table {
        "information_schema_catalog_name" => {
            Contents::listing(|catalog| vec![json!({"catalog_name": catalog.viewer.catalog})])
        }
        "character_sets" => Contents::listing(|_| {
            vec![json!({"character_set_name": "UTF8", "character_repertoire": "UCS", "form_of_use": "UTF8"})]
        }),
        "schemata" => Contents::listing(|catalog| {
            let database = &catalog.viewer.catalog;
            let row = |(name, oid)| json!({"catalog_name": database, "schema_name": name, "schema_owner": catalog.owner_name(oid)});
            catalog.schemas().into_iter().map(row).collect()
        }),
        "tables" => Contents::listing(|catalog| each(catalog, |relation| table_row(catalog, relation))),
        "views" => Contents::listing(|catalog| each(catalog, |relation| view_row(catalog, relation))),
        "view_table_usage" => {
            Contents::listing(|catalog| catalog.relations().iter().flat_map(|view| usage(catalog, view)).collect())
        }
        "columns" => Contents::opening("", |catalog, table| table.has_rows().then(|| place(catalog, table)), columns),
        "table_constraints" => {
            of_tables(|catalog, table, definition| about(catalog, table, definition, constraint_row))
        }
        "key_column_usage" => of_tables(|catalog, table, definition| about(catalog, table, definition, key_columns)),
        "check_constraints" => {
            of_constraints(|catalog, table, definition| about(catalog, table, definition, check_row))
        }
        "referential_constraints" => {
            of_constraints(|catalog, table, definition| about(catalog, table, definition, reference_row))
        }
        "constraint_column_usage" => {
            of_constraints(|catalog, table, definition| about(catalog, table, definition, used_columns))
        }
        _ => return None,
    })
}

fn yes_or_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

fn place(catalog: &Catalog, table: &Relation) -> Value {
    json!({"table_catalog": catalog.viewer.catalog, "table_schema": table.schema, "table_name": table.name})
}

fn constraint_place(catalog: &Catalog, table: &Relation) -> Option<Value> {
    table
        .is_own_table()
        .then(|| json!({"constraint_catalog": catalog.viewer.catalog, "constraint_schema": table.schema}))
}

fn table_row(catalog: &Catalog, table: &Relation) -> Option<Value> {
    let kind = match table.kind() {
        _ if !table.has_rows() => return None,
        "v" => "VIEW",
        _ if table.is_temporary() => "LOCAL TEMPORARY",
        _ => "BASE TABLE",
    };
    let row = json!({"table_type": kind, "is_insertable_into": yes_or_no(table.is_own_table()), "is_typed": "NO"});
    Some(merged(row, &place(catalog, table)))
}

fn view_row(catalog: &Catalog, view: &Relation) -> Option<Value> {
    let row = json!({"view_definition": view.view().map(|view| catalog.view_text(view)), "check_option": "NONE", "is_updatable": "NO",
        "is_insertable_into": "NO", "is_trigger_updatable": "NO", "is_trigger_deletable": "NO", "is_trigger_insertable_into": "NO"});
    (view.kind() == "v").then(|| merged(row, &place(catalog, view)))
}

fn usage(catalog: &Catalog, view: &Relation) -> Vec<Value> {
    let sources: std::collections::BTreeSet<_> = view.entry().into_iter().flat_map(|entry| entry.sources()).collect();
    let row = json!({"view_catalog": catalog.viewer.catalog, "view_schema": view.schema, "view_name": view.name});
    sources.into_iter().filter_map(|oid| Some(merged(place(catalog, &catalog.relation(oid)?), &row))).collect()
}

fn columns(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let row = |(column, number): (&Field, usize)| {
        let (scalar, is_array) = by_oid(Label::of(column).type_oid)?;
        let (precision, radix, scale) = match column.data_type {
            DataType::Byte | DataType::Short | DataType::Int | DataType::Long => {
                (Some(scalar.length * 8), Some(2), Some(0))
            }
            DataType::Float => (Some(24), Some(2), None),
            DataType::Double => (Some(53), Some(2), None),
            DataType::Decimal(precision, scale) => (Some(precision.into()), Some(10), Some(scale)),
            _ => (None, None, None),
        };
        let length =
            if let DataType::Varchar(length) | DataType::Char(length) = column.data_type { Some(length) } else { None };
        let fraction = column.data_type.is_temporal().then_some(if column.data_type == DataType::Date { 0 } else { 6 });
        Some(json!({
            "column_name": column.name, "ordinal_position": number, "dtd_identifier": number.to_string(),
            "column_default": catalog.default_text(column).filter(|_| column.generation().is_none()),
            "generation_expression": column.generation().and_then(|_| catalog.default_text(column)),
            "is_nullable": yes_or_no(column.nullable),
            "data_type": if is_array { "ARRAY" } else { scalar.sql },
            "udt_catalog": catalog.viewer.catalog, "udt_schema": "pg_catalog",
            "udt_name": format!("{}{}", if is_array { "_" } else { "" }, scalar.name),
            "character_maximum_length": length, "character_octet_length": length.map(|length| length * 4),
            "numeric_precision": precision, "numeric_precision_radix": radix, "numeric_scale": scale, "datetime_precision": fraction,
            "is_self_referencing": "NO", "is_generated": if column.generation().is_some() { "ALWAYS" } else { "NEVER" },
            "is_updatable": yes_or_no(relation.is_own_table()),
        }))
        .map(|row| merged(row, &identity(catalog, column)))
    };
    table.columns.iter().zip(1..).filter_map(row).collect()
}

fn identity(catalog: &Catalog, column: &Field) -> Value {
    let relation = column.numbering().and_then(|numbering| catalog.relation(numbering.sequence));
    let of_catalog =
        relation.as_ref().and_then(sequence_of).map(|own| ([own.start, own.increment, own.max, own.min], own.cycles));
    let of_log = column.delta_identity().map(|own| ([own.start, own.step, i64::MAX, i64::MIN], false));
    let Some((identity, (numbers, cycles))) = column.identity().zip(of_log.or(of_catalog)) else {
        return json!({"is_identity": "NO", "identity_cycle": "NO"});
    };
    let [start, increment, max, min] = numbers.map(|number| number.to_string());
    json!({"is_identity": "YES", "identity_generation": if identity == Identity::Always { "ALWAYS" } else { "BY DEFAULT" },
        "identity_start": start, "identity_increment": increment, "identity_maximum": max, "identity_minimum": min,
        "identity_cycle": yes_or_no(cycles)})
}

type ConstraintRows = fn(&Catalog, &Relation, &Constraint) -> Vec<Value>;

/// The rows about each of a table's constraints, with the columns that name it.
fn about(catalog: &Catalog, table: &Relation, definition: &Definition, rows: ConstraintRows) -> Vec<Value> {
    let named = |constraint: &Constraint| {
        let name = json!({"constraint_catalog": catalog.viewer.catalog, "constraint_schema": table.schema, "constraint_name": constraint.name});
        rows(catalog, table, constraint).into_iter().map(move |row| merged(row, &name))
    };
    catalog.constraints(table, definition).iter().flat_map(named).collect()
}

fn constraint_row(_: &Catalog, _: &Relation, constraint: &Constraint) -> Vec<Value> {
    vec![
        json!({"constraint_type": constraint.keywords(), "is_deferrable": yes_or_no(constraint.timing() != Timing::Immediate),
        "initially_deferred": yes_or_no(constraint.timing() == Timing::Deferred),
        "enforced": yes_or_no(constraint.key().is_none_or(|key| key.enforced))}),
    ]
}

fn key_columns(_: &Catalog, _: &Relation, constraint: &Constraint) -> Vec<Value> {
    let row = |(name, position): (&String, usize)| json!({"column_name": name, "ordinal_position": position, "position_in_unique_constraint": constraint.referenced().map(|_| position)});
    constraint.columns.iter().zip(1..).filter(|_| !matches!(constraint.rule, Rule::Check(_))).map(row).collect()
}

fn check_row(_: &Catalog, _: &Relation, constraint: &Constraint) -> Vec<Value> {
    let Rule::Check(expression) = &constraint.rule else { return Vec::new() };
    vec![json!({"check_clause": format!("({expression})")})]
}

fn reference_row(catalog: &Catalog, _: &Relation, constraint: &Constraint) -> Vec<Value> {
    let Some(to) = constraint.referenced() else { return Vec::new() };
    vec![json!({"unique_constraint_catalog": catalog.viewer.catalog, "unique_constraint_schema": to.table.schema,
        "unique_constraint_name": to.key.as_ref().map(|(_, name)| name),
        "match_option": "NONE", "update_rule": to.reference.on_update.keywords(), "delete_rule": to.reference.on_delete.keywords()})]
}

/// For a foreign key, the columns that it refers to.
fn used_columns(catalog: &Catalog, table: &Relation, constraint: &Constraint) -> Vec<Value> {
    let (table, columns) = constraint.referenced().map_or((table, &constraint.columns), |to| (&to.table, &to.columns));
    columns.iter().map(|name| merged(json!({"column_name": name}), &place(catalog, table))).collect()
}
