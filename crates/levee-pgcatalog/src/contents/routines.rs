//! This file fills the tables and views that describe functions.

use levee_catalog::Oid;
use levee_pgtypes::types::{Label, by_oid, io_functions};
use levee_schema::Field;
use serde_json::{Value, json};

use super::rows::{Contents, merged};
use super::server::PG_CLASS;
use crate::Catalog;
use crate::catalog::VIEWER;
use crate::layout::PG_CATALOG;
use crate::routines::Function;

pub(super) const PG_PROC: Oid = 1255;
const INTERNAL: Oid = 12;
const SQL: Oid = 14;
const RECORD: Oid = 2249;

pub(super) fn contents(table: &str) -> Option<Contents> {
    Some(Contents::listing(match table {
        "pg_proc" => |catalog| io_functions().map(of_type).chain(each_function(catalog, procedure)).collect(),
        "pg_language" => |_| {
            let row =
                |(oid, name)| json!({"oid": oid, "lanname": name, "lanowner": VIEWER, "lanpltrusted": oid == SQL});
            [(INTERNAL, "internal"), (SQL, "sql")].map(row).into()
        },
        "routines" => |catalog| each_function(catalog, standard_row),
        "parameters" => |catalog| each_function(catalog, parameters),
        _ => return None,
    }))
}

pub(super) fn each_function(catalog: &Catalog, rows: fn(Function<'_>) -> Vec<Value>) -> Vec<Value> {
    catalog.functions().iter().filter_map(|relation| Function::of(catalog, relation)).flat_map(rows).collect()
}

/// Some drivers tell an array type by the name of the function that receives it.
fn of_type((oid, name): (Oid, &str)) -> Value {
    json!({"oid": oid, "proname": name, "pronamespace": PG_CATALOG.1, "proowner": VIEWER, "prolang": INTERNAL,
        "prokind": "f", "prosrc": name})
}

/// The parameters and then the columns, each with its letter in `proargmodes`.
fn passed(function: Function<'_>) -> Vec<(&Field, &'static str)> {
    let columns = function.results().iter().filter(|_| function.gives_table()).map(|column| (column, "t"));
    function.routine.parameters.iter().map(|parameter| (parameter, "i")).chain(columns).collect()
}

fn result_type(function: Function<'_>) -> Oid {
    if let [only] = function.results() { Label::of(only).type_oid } else { RECORD }
}

fn procedure(function: Function<'_>) -> Vec<Value> {
    let Function { catalog, relation, view, routine } = function;
    let (fields, modes): (Vec<_>, Vec<_>) = passed(function).into_iter().unzip();
    let types: Vec<_> = fields.iter().map(|field| Label::of(field).type_oid).collect();
    let names: Vec<_> = fields.iter().map(|field| &field.name).collect();
    let (count, gives_table) = (routine.parameters.len(), function.gives_table());
    vec![json!({
        "oid": relation.oid, "proname": function.name(), "pronamespace": relation.schema_oid, "proowner": catalog.owner_oid(relation.oid),
        "prolang": SQL, "procost": 100, "prorows": if routine.gives_rows { 1000 } else { 0 }, "prokind": "f",
        "proisstrict": routine.is_strict, "proretset": routine.gives_rows, "provolatile": "v", "proparallel": "u",
        "pronargs": count, "pronargdefaults": fields.iter().filter(|field| field.default().is_some()).count(),
        "prorettype": result_type(function), "proargtypes": types[..count],
        "proallargtypes": gives_table.then_some(&types), "proargmodes": gives_table.then_some(modes),
        "proargnames": names.iter().any(|name| !name.is_empty()).then_some(&names), "prosrc": catalog.view_text(view),
        "proconfig": function.other_dialect().map(|name| [format!("levee.dialect={name}")]),
    })]
}

fn specific(function: Function<'_>) -> Value {
    json!({"specific_catalog": function.catalog.viewer.catalog, "specific_schema": function.relation.schema,
        "specific_name": format!("{}_{}", function.name(), function.relation.oid)})
}

fn standard_type(oid: Oid) -> &'static str {
    by_oid(oid).map_or("record", |(scalar, is_array)| if is_array { "ARRAY" } else { scalar.sql })
}

fn standard_row(function: Function<'_>) -> Vec<Value> {
    let Function { catalog, relation, view, routine } = function;
    let row = json!({
        "routine_catalog": catalog.viewer.catalog, "routine_schema": relation.schema, "routine_name": function.name(),
        "routine_type": "FUNCTION", "data_type": standard_type(result_type(function)), "routine_body": "SQL",
        "routine_definition": catalog.view_text(view), "external_language": "SQL", "parameter_style": "GENERAL",
        "is_deterministic": "NO", "is_null_call": if routine.is_strict { "YES" } else { "NO" },
    });
    vec![merged(row, &specific(function))]
}

fn parameters(function: Function<'_>) -> Vec<Value> {
    let row = |((field, mode), position): ((&Field, _), usize)| {
        let row = json!({"ordinal_position": position, "parameter_mode": if mode == "i" { "IN" } else { "OUT" },
            "is_result": "NO", "parameter_name": Some(&field.name).filter(|name| !name.is_empty()),
            "data_type": standard_type(Label::of(field).type_oid), "parameter_default": field.default()});
        merged(row, &specific(function))
    };
    passed(function).into_iter().zip(1..).map(row).collect()
}

/// Its rows of `pg_description`.
pub(super) fn comments(function: Function<'_>) -> Vec<Value> {
    let row = |comment| json!({"objoid": function.relation.oid, "classoid": PG_PROC, "description": comment});
    function.view.comment.iter().map(row).collect()
}

/// Its rows of `pg_depend`.
pub(super) fn dependencies(function: Function<'_>) -> Vec<Value> {
    needs(function.catalog, (PG_PROC, function.relation.oid), function.view)
}

/// The rows of `pg_depend` which say that an object of some class needs all that a query reads and calls.
pub(super) fn needs(catalog: &Catalog, (class, oid): (Oid, Oid), query: &levee_catalog::View) -> Vec<Value> {
    let row = |source: Oid| {
        let is_function = catalog.snapshot.by_oid(source).is_some_and(|entry| entry.is_function());
        json!({"classid": class, "objid": oid, "refclassid": if is_function { PG_PROC } else { PG_CLASS },
            "refobjid": source, "deptype": "n"})
    };
    query.sources.values().copied().collect::<std::collections::BTreeSet<_>>().into_iter().map(row).collect()
}
