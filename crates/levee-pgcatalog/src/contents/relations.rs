//! This file fills the tables of `pg_catalog` that describe tables, views and their parts.

use levee_pgtypes::types::{Label, by_oid, type_modifier, type_size};
use levee_schema::{Definition, Field, Identity, KeyKind, Reaction, Timing};
use serde_json::{Value, json};

use super::routines::each_function;
use super::rows::{Contents, each};
use super::server::{DELTA, PG_CLASS, collation, index_method, operator_class};
use super::{routines, sequences};
use crate::Catalog;
use crate::catalog::Relation;
use crate::constraints::{Constraint, Rule, numbers};
use crate::index_parts::{Part, parts};

const PG_NAMESPACE: u32 = 2615;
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
            listed: Some(|catalog| {
                let comments = [each(catalog, table_comment), each_function(catalog, routines::comments)].concat();
                comments.into_iter().chain(public_comment(catalog)).collect()
            }),
            ..Contents::opening("objoid", |_, table| table.entry().map(|_| comment_on(table)), column_comments)
        },
        "pg_tables" => Contents::listing(|catalog| {
            let row = |table: &Relation| {
                json!({"schemaname": table.schema, "tablename": table.name, "tableowner": catalog.owner_name(table.oid),
                    "hasindexes": keyed(table), "hasrules": false, "hastriggers": false, "rowsecurity": false})
            };
            each(catalog, |table| (table.kind() == "r").then(|| row(table)))
        }),
        "pg_views" => Contents::listing(|catalog| {
            let row = |view: &Relation| {
                json!({"schemaname": view.schema, "viewname": view.name, "viewowner": catalog.owner_name(view.oid),
                    "definition": view.view().map(|view| catalog.view_text(view))})
            };
            each(catalog, |view| (view.kind() == "v").then(|| row(view)))
        }),
        "pg_stat_user_tables" | "pg_stat_all_tables" => {
            Contents::opening("relid", statistics_of, statistics).only_for(&["n_live_tup"])
        }
        "pg_rewrite" => Contents::listing(|catalog| each(catalog, rule)),
        "pg_depend" => Contents::listing(|catalog| {
            let of = |relation: &Relation| {
                [dependencies(catalog, relation), sequences::dependencies(catalog, relation)].concat()
            };
            catalog.relations().iter().flat_map(of).chain(each_function(catalog, routines::dependencies)).collect()
        }),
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

fn class(catalog: &Catalog, relation: &Relation) -> Option<Value> {
    let kind = relation.kind();
    let method = match kind {
        "r" => DELTA,
        "i" => index_method(relation.summary.methods.get(&relation.name).map_or("btree", String::as_str)),
        _ => 0,
    };
    // A dump gives these to CREATE VIEW … WITH, so the view keeps its dialect.
    let dialect = relation.view().map(|view| view.dialect.name().unwrap_or("mixed"));
    let options = dialect.filter(|name| *name != catalog.viewer.dialect.name).map(|name| [format!("dialect={name}")]);
    Some(json!({
        "oid": relation.oid, "relname": relation.name, "relnamespace": relation.schema_oid, "relowner": catalog.owner_oid(relation.oid),
        "relkind": kind, "relam": method, "relpersistence": if relation.is_temporary() { "t" } else { "p" },
        "reltuples": -1, "relhasindex": keyed(relation), "relhasrules": kind == "v", "relispopulated": true,
        "relreplident": if kind == "r" { "d" } else { "n" }, "reloptions": options, "relacl": catalog.relation_list(relation),
    }))
}

fn counts(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    // Postgres enforces a foreign key by triggers, so psql looks for one only where it sees this.
    let is_referred_to = relation.is_own_table() && catalog.snapshot.names.linked_to(relation.oid).next().is_some();
    let refers = is_referred_to || table.properties.keys().any(|key| key.reference().is_some());
    vec![
        json!({"relnatts": table.columns.len(), "relchecks": table.properties.checks().count(), "relhastriggers": refers}),
    ]
}

fn attributes(catalog: &Catalog, _: &Relation, table: &Definition) -> Vec<Value> {
    let row = |(column, number): (&Field, usize)| {
        let oid = Label::of(column).type_oid;
        let (length, scalar) =
            (type_size(oid), by_oid(oid).filter(|(_, is_array)| !is_array).map(|(scalar, _)| scalar));
        json!({
            "attname": column.name, "attnum": number, "atttypid": oid, "atttypmod": type_modifier(&column.data_type),
            "attlen": length, "attbyval": (1..=8).contains(&length), "attndims": i32::from(scalar.is_none()),
            "attalign": scalar.map_or("i", |scalar| scalar.align), "attstorage": scalar.map_or("x", |scalar| scalar.storage),
            "attnotnull": !column.nullable, "atthasdef": catalog.default_text(column).is_some(),
            "attidentity": column.identity().map_or("", |identity| if identity == Identity::Always { "a" } else { "d" }),
            "attgenerated": if column.generation().is_some() { "s" } else { "" }, "attcollation": collation(oid),
            "attstattarget": -1, "attcacheoff": -1, "attislocal": true,
        })
    };
    table.columns.iter().zip(1..).map(row).collect()
}

fn defaults(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let row = |(column, number): (&Field, u32)| {
        Some(json!({"oid": relation.oid + number, "adnum": number, "adbin": catalog.default_text(column)?}))
    };
    table.columns.iter().zip(1..).filter_map(row).collect()
}

fn constraints(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let row = |constraint: &Constraint| {
        let (referenced, kind) = (constraint.referenced(), constraint.keywords()[..1].to_lowercase());
        let own_index = constraint.indexed().map(|_| constraint.oid);
        let letter = |reaction| match reaction {
            Reaction::NoAction => "a",
            Reaction::Restrict => "r",
            Reaction::Cascade => "c",
            Reaction::SetNull => "n",
            Reaction::SetDefault => "d",
        };
        json!({
            "oid": constraint.oid, "conname": constraint.name, "connamespace": relation.schema_oid, "contype": kind,
            "conindid": own_index.or(referenced.and_then(|to| Some(to.key.as_ref()?.0))).unwrap_or(0),
            "conkey": numbers(&constraint.columns, table), "confkey": referenced.map(|to| &to.numbers),
            "confrelid": referenced.map_or(0, |to| to.table.oid), "conislocal": true,
            "convalidated": constraint.key().is_none_or(|key| !key.not_valid),
            "condeferrable": constraint.timing() != Timing::Immediate, "condeferred": constraint.timing() == Timing::Deferred,
            "confupdtype": referenced.map_or(" ", |to| letter(to.reference.on_update)),
            "confdeltype": referenced.map_or(" ", |to| letter(to.reference.on_delete)),
            "confmatchtype": referenced.map_or(" ", |_| "s"),
            "conbin": if let Rule::Check(expression) = &constraint.rule { Some(expression) } else { None },
        })
    };
    catalog.constraints(relation, table).iter().map(row).collect()
}

fn indexes(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let row = |constraint: &Constraint| {
        let key = constraint.indexed()?;
        let parts = parts(key);
        let each = |value: &dyn Fn(&Part<'_>) -> Value| parts.iter().map(value).collect::<Vec<_>>();
        let expressions: Vec<_> =
            parts.iter().filter(|part| part.column.is_none()).map(|part| catalog.part_text(part)).collect();
        Some(json!({
            "indexrelid": constraint.oid, "indnatts": parts.len(), "indnkeyatts": parts.len(),
            "indkey": each(&|part| numbers(part.column.cloned().as_slice(), table).first().copied().unwrap_or(0).into()),
            "indisunique": key.is_unique(), "indisprimary": key.kind == KeyKind::Primary,
            "indimmediate": key.timing == Timing::Immediate, "indisvalid": true, "indisready": true, "indislive": true,
            "indcollation": each(&|_| 0.into()), "indclass": each(&|part| operator_class(part.form.class.as_deref()).into()),
            "indoption": each(&|part| (u8::from(part.form.descending) + 2 * u8::from(part.form.nulls_first)).into()),
            "indexprs": (!expressions.is_empty()).then(|| expressions.join(", ")), "indpred": catalog.predicate_text(key),
        }))
    };
    catalog.constraints_and_indexes(relation, table).iter().filter_map(row).collect()
}

fn index_texts(catalog: &Catalog, relation: &Relation, table: &Definition) -> Vec<Value> {
    let keys = table.properties.keys().filter(|key| key.reference().is_none());
    keys.map(|key| json!({"indexname": key.name, "indexdef": catalog.index_text(&key, relation)})).collect()
}

fn comment_on(relation: &Relation) -> Value {
    json!({"objoid": relation.oid, "classoid": PG_CLASS})
}

fn table_comment(relation: &Relation) -> Option<Value> {
    let mut row = comment_on(relation);
    row["description"] = relation.summary.comment.as_deref()?.into();
    Some(row)
}

/// The schema `public` has the comment that it has in Postgres, since pg_dump would else take that away.
fn public_comment(catalog: &Catalog) -> Option<Value> {
    let (_, oid) = catalog.schemas().into_iter().find(|(name, _)| *name == "public")?;
    Some(json!({"objoid": oid, "classoid": PG_NAMESPACE, "description": "standard public schema"}))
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
fn dependencies(catalog: &Catalog, relation: &Relation) -> Vec<Value> {
    let Some(view) = relation.view() else { return Vec::new() };
    let own = json!({"classid": PG_REWRITE, "objid": relation.oid, "refclassid": PG_CLASS, "refobjid": relation.oid, "deptype": "i"});
    [routines::needs(catalog, (PG_REWRITE, relation.oid), view), vec![own]].concat()
}
