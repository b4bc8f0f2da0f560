//! This file fills the tables of `pg_catalog` that describe tables, views and their parts.

use levee_pgtypes::types::{Label, by_oid, type_modifier, type_size};
use levee_schema::{Definition, Field, KeyKind};
use serde_json::{Value, json};

use super::rows::{Contents, each};
use super::server::{BTREE, DELTA, OPERATOR_CLASS, collation};
use crate::Catalog;
use crate::catalog::{Relation, VIEWER};
use crate::constraints::{Constraint, Rule, numbers};

const PG_CLASS: u32 = 1259;
const PG_REWRITE: u32 = 2618;

pub(super) fn contents(table: &str) -> Option<Contents> {
    Some(match table {
        "pg_class" => Contents::opening("oid", class, counts).only_for(&["relnatts", "relchecks", "relhastriggers"]),
        "pg_attribute" => Contents::opening("attrelid", |_, table| Some(json!({"attrelid": table.oid})), attributes),
        "pg_attrdef" => Contents::opening("adrelid", |_, table| of_table(table, "adrelid"), defaults),
        "pg_constraint" => Contents::opening("conrelid", |_, table| of_table(table, "conrelid"), constraints),
        "pg_index" => {
            Contents::opening("indrelid", |_, table| keyed(table).then(|| json!({"indrelid": table.oid})), indexes)
        }
        "pg_indexes" => Contents::opening("", |_, table| keyed(table).then(|| table_row(table)), index_texts),
        "pg_description" => Contents {
            listed: Some(|catalog| each(catalog, table_comment)),
            ..Contents::opening("objoid", |_, table| table.entry().map(|_| comment_on(table)), column_comments)
        },
        "pg_tables" => Contents::listing(|catalog| {
            let row = |table: &Relation| {
                json!({"schemaname": table.schema, "tablename": table.name, "tableowner": catalog.viewer.user,
                    "hasindexes": keyed(table), "hasrules": false, "hastriggers": false, "rowsecurity": false})
            };
            each(catalog, |table| (table.kind() == "r").then(|| row(table)))
        }),
        "pg_views" => Contents::listing(|catalog| {
            let row = |view: &Relation| {
                json!({"schemaname": view.schema, "viewname": view.name, "viewowner": catalog.viewer.user,
                    "definition": view.view().map(|view| &view.query)})
            };
            each(catalog, |view| (view.kind() == "v").then(|| row(view)))
        }),
        "pg_stat_user_tables" | "pg_stat_all_tables" => {
            Contents::opening("relid", statistics_of, statistics).only_for(&["n_live_tup"])
        }
        "pg_rewrite" => Contents::listing(|catalog| each(catalog, rule)),
        "pg_depend" => Contents::listing(|catalog| catalog.relations().iter().flat_map(dependencies).collect()),
        _ => return None,
    })
}

fn keyed(table: &Relation) -> bool {
    !table.summary.indexes.is_empty()
}

fn of_table(table: &Relation, column: &str) -> Option<Value> {
    table.is_own_table().then(|| json!({column: table.oid}))
}

fn table_row(table: &Relation) -> Value {
    json!({"schemaname": table.schema, "tablename": table.name})
}

fn class(_: &Catalog, relation: &Relation) -> Option<Value> {
    let kind = relation.kind();
    let method =
        [("r", DELTA), ("i", BTREE)].into_iter().find(|(stored, _)| *stored == kind).map_or(0, |(_, method)| method);
    Some(json!({
        "oid": relation.oid, "relname": relation.name, "relnamespace": relation.schema_oid, "relowner": VIEWER,
        "relkind": kind, "relam": method, "relpersistence": if relation.is_temporary() { "t" } else { "p" },
        "reltuples": -1, "relhasindex": keyed(relation), "relhasrules": kind == "v", "relispopulated": true,
        "relreplident": if kind == "r" { "d" } else { "n" },
    }))
}

fn counts(_: &Catalog, _: &Relation, table: &Definition) -> Vec<Value> {
    // Postgres enforces a foreign key by triggers, so psql looks for one only where it sees this.
    let refers = table.properties.keys().any(|key| matches!(key.kind, KeyKind::Foreign(_)));
    vec![
        json!({"relnatts": table.columns.len(), "relchecks": table.properties.checks().count(), "relhastriggers": refers}),
    ]
}

fn attributes(_: &Catalog, _: &Relation, table: &Definition) -> Vec<Value> {
    let row = |(column, number): (&Field, usize)| {
        let oid = Label::of(column).type_oid;
        let (length, scalar) =
            (type_size(oid), by_oid(oid).filter(|(_, is_array)| !is_array).map(|(scalar, _)| scalar));
        json!({
            "attname": column.name, "attnum": number, "atttypid": oid, "atttypmod": type_modifier(&column.data_type),
            "attlen": length, "attbyval": (1..=8).contains(&length), "attndims": i32::from(scalar.is_none()),
            "attalign": scalar.map_or("i", |scalar| scalar.align), "attstorage": scalar.map_or("x", |scalar| scalar.storage),
            "attnotnull": !column.nullable, "atthasdef": column.default().is_some(), "attcollation": collation(oid),
            "attstattarget": -1, "attcacheoff": -1, "attislocal": true,
        })
    };
    table.columns.iter().zip(1..).map(row).collect()
}

fn defaults(_: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let row = |(column, number): (&Field, u32)| {
        Some(json!({"oid": relation.oid + number, "adnum": number, "adbin": column.default()?}))
    };
    table.columns.iter().zip(1..).filter_map(row).collect()
}

fn constraints(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let row = |constraint: &Constraint| {
        let (referenced, kind) = (constraint.referenced(), constraint.keywords()[..1].to_lowercase());
        let own_index = constraint.has_index().then_some(constraint.oid);
        let foreign = |letter| if referenced.is_some() { letter } else { " " };
        json!({
            "oid": constraint.oid, "conname": constraint.name, "connamespace": relation.schema_oid, "contype": kind,
            "conindid": own_index.or(referenced.and_then(|to| Some(to.key.as_ref()?.0))).unwrap_or(0),
            "conkey": numbers(&constraint.columns, table), "confkey": referenced.map(|to| &to.numbers),
            "confrelid": referenced.map_or(0, |to| to.table.oid), "convalidated": true, "conislocal": true,
            "confupdtype": foreign("a"), "confdeltype": foreign("a"), "confmatchtype": foreign("s"),
            "conbin": if let Rule::Check(expression) = &constraint.rule { Some(expression) } else { None },
        })
    };
    catalog.constraints(relation, table).iter().map(row).collect()
}

fn indexes(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let row = |key: Constraint| {
        let (count, zeros) = (key.columns.len(), vec![0; key.columns.len()]);
        json!({
            "indexrelid": key.oid, "indnatts": count, "indnkeyatts": count, "indkey": numbers(&key.columns, table),
            "indisunique": true, "indisprimary": matches!(key.rule, Rule::Primary), "indimmediate": true,
            "indisvalid": true, "indisready": true, "indislive": true,
            "indcollation": zeros, "indclass": vec![OPERATOR_CLASS; count], "indoption": zeros,
        })
    };
    catalog.constraints(relation, table).into_iter().filter(Constraint::has_index).map(row).collect()
}

fn index_texts(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let keys = catalog.constraints(relation, table).into_iter().filter(Constraint::has_index);
    keys.map(|key| json!({"indexname": key.name, "indexdef": key.index_text(relation)})).collect()
}

fn comment_on(relation: &Relation) -> Value {
    json!({"objoid": relation.oid, "classoid": PG_CLASS})
}

fn table_comment(relation: &Relation) -> Option<Value> {
    let mut row = comment_on(relation);
    row["description"] = relation.summary.comment.as_deref()?.into();
    Some(row)
}

fn column_comments(_: &Catalog, _: &Relation, table: &Definition) -> Vec<Value> {
    let row = |(column, number): (&Field, usize)| Some(json!({"objsubid": number, "description": column.comment()?}));
    table.columns.iter().zip(1..).filter_map(row).collect()
}

fn statistics_of(_: &Catalog, table: &Relation) -> Option<Value> {
    table.is_own_table().then(|| json!({"relid": table.oid, "schemaname": table.schema, "relname": table.name}))
}

fn statistics(catalog: &Catalog, table: &Relation, _: &Definition) -> Vec<Value> {
    let size = table.entry().and_then(|entry| catalog.evaluator.interrupt.wait_for(catalog.snapshot.size(entry)).ok());
    vec![json!({"n_live_tup": size.and_then(|(_, rows)| rows)})]
}

/// A view's rule has the view's OID.
fn rule(relation: &Relation) -> Option<Value> {
    Some(
        json!({"oid": relation.oid, "rulename": "_RETURN", "ev_class": relation.oid, "ev_type": "1", "ev_enabled": "O",
        "is_instead": true, "ev_qual": "<>", "ev_action": relation.view()?.query}),
    )
}

/// A view's rule is part of the view, and needs all that the view reads.
fn dependencies(relation: &Relation) -> Vec<Value> {
    let Some(view) = relation.view() else { return Vec::new() };
    let sources: std::collections::BTreeSet<_> = view.sources.values().map(|source| (*source, "n")).collect();
    let row = |(on, kind)| json!({"classid": PG_REWRITE, "objid": relation.oid, "refclassid": PG_CLASS, "refobjid": on, "deptype": kind});
    sources.into_iter().chain([(relation.oid, "i")]).map(row).collect()
}
