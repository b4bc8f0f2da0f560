//! This file fills the tables and views that describe sequences.

use levee_catalog::Sequence;
use levee_pgtypes::types::{format_type, type_oid, type_size};
use levee_schema::{Definition, Field};
use serde_json::{Value, json};

use super::rows::{Contents, each};
use super::server::PG_CLASS;
use crate::Catalog;
use crate::catalog::Relation;

const PG_ATTRDEF: u32 = 2604;

pub(super) fn contents(table: &str) -> Option<Contents> {
    Some(match table {
        "pg_sequence" => Contents::listing(|catalog| each(catalog, options)),
        "pg_sequences" => Contents::opening("", summary, last_value).only_for(&["last_value"]),
        "sequences" => Contents::listing(|catalog| each(catalog, |relation| standard_row(catalog, relation))),
        _ => return None,
    })
}

pub(super) fn sequence_of(relation: &Relation) -> Option<&Sequence> {
    relation.entry()?.sequence().map(AsRef::as_ref)
}

fn options(relation: &Relation) -> Option<Value> {
    let Sequence { data_type, start, increment, min, max, cycles, cache, .. } = sequence_of(relation)?;
    Some(
        json!({"seqrelid": relation.oid, "seqtypid": type_oid(data_type), "seqstart": start, "seqincrement": increment,
        "seqmax": max, "seqmin": min, "seqcache": cache, "seqcycle": cycles}),
    )
}

fn summary(catalog: &Catalog, relation: &Relation) -> Option<Value> {
    let Sequence { data_type, start, increment, min, max, cycles, cache, .. } = sequence_of(relation)?;
    Some(
        json!({"schemaname": relation.schema, "sequencename": relation.name, "sequenceowner": catalog.owner_name(relation.oid),
        "data_type": type_oid(data_type), "start_value": start, "min_value": min, "max_value": max,
        "increment_by": increment, "cycle": cycles, "cache_size": cache}),
    )
}

fn last_value(catalog: &Catalog, relation: &Relation, _: &Definition) -> Vec<Value> {
    vec![json!({"last_value": catalog.last_value(relation).ok().flatten()})]
}

/// The standard leaves out the sequences of identity columns.
fn standard_row(catalog: &Catalog, relation: &Relation) -> Option<Value> {
    let sequence =
        sequence_of(relation).filter(|sequence| sequence.owner.as_ref().is_none_or(|owner| !owner.is_identity))?;
    let Sequence { data_type, start, increment, min, max, cycles, .. } = sequence;
    let [start, increment, min, max] = [start, increment, min, max].map(i64::to_string);
    Some(json!({
        "sequence_catalog": catalog.viewer.catalog, "sequence_schema": relation.schema, "sequence_name": relation.name,
        "data_type": format_type(type_oid(data_type), -1), "numeric_precision": type_size(type_oid(data_type)) * 8,
        "numeric_precision_radix": 2, "numeric_scale": 0, "start_value": start, "minimum_value": min,
        "maximum_value": max, "increment": increment, "cycle_option": if *cycles { "YES" } else { "NO" },
    }))
}

/// A sequence belongs to its column, and each default that calls it needs it.
pub(super) fn dependencies(catalog: &Catalog, relation: &Relation) -> Vec<Value> {
    let Some(sequence) = sequence_of(relation) else { return Vec::new() };
    let numbers = |table, test: &dyn Fn(&Field) -> bool| {
        let definition = catalog.relation(table).and_then(|table| catalog.open(&table).ok()).unwrap_or_default();
        definition
            .columns
            .iter()
            .zip(1_u32..)
            .filter(|(column, _)| test(column))
            .map(|(_, number)| number)
            .collect::<Vec<_>>()
    };
    let mut rows = Vec::new();
    if let Some(owner) = &sequence.owner {
        let kind = if owner.is_identity { "i" } else { "a" };
        rows.extend(numbers(owner.table, &|column| column.physical_name() == owner.column).into_iter().map(|number| {
            json!({"classid": PG_CLASS, "objid": relation.oid, "refclassid": PG_CLASS, "refobjid": owner.table,
                "refobjsubid": number, "deptype": kind})
        }));
    }
    let calls_it =
        |column: &Field| column.numbering().is_some_and(|own| own.sequence == relation.oid && own.identity.is_none());
    for (table, _) in catalog.snapshot.names.linked_to(relation.oid) {
        rows.extend(numbers(table.oid, &calls_it).into_iter().map(|number| {
            json!({"classid": PG_ATTRDEF, "objid": table.oid + number, "refclassid": PG_CLASS, "refobjid": relation.oid, "deptype": "n"})
        }));
    }
    rows
}
