//! This file fills the tables of `pg_catalog` that describe the server: its types, databases, schemas, settings and
//! connections.

use levee_catalog::Oid;
use levee_pgtypes::types::{ARRAY_FUNCTIONS, INT2_VECTOR, OID_VECTOR, TYPES, Type, by_oid, type_oid};
use levee_schema::{DataType, IndexForm};
use serde_json::{Value, json};

use super::rows::{Contents, merged};
use crate::catalog::VIEWER;
use crate::history::{Ended, Ending};
use crate::layout::{PG_CATALOG, procedure_value};
use crate::{Backend, Catalog};

/// The access method of every table, under the OID of Postgres's `heap`.
pub(super) const DELTA: Oid = 2;
pub(super) const PG_CLASS: Oid = 1259;
/// The OID of the first operator class, which is how every key orders its values.
const FIRST_CLASS: Oid = 10_000;
/// An index may name the others, and is only recorded with them.
const CLASSES: [&str; 6] =
    ["default_ops", "text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops", "jsonb_path_ops", "gin_trgm_ops"];
pub(crate) const UTF8: i32 = 6;
const DEFAULT_COLLATION: Oid = 100;
const TABLESPACE: Oid = 1663;

pub(super) fn contents(table: &str) -> Option<Contents> {
    Some(Contents::listing(match table {
        "pg_type" => |_| TYPES.iter().flat_map(type_and_array).collect(),
        "pg_namespace" => |catalog| {
            let row = |(name, oid): (&str, _)| json!({"oid": oid, "nspname": name, "nspowner": catalog.owner_oid(oid), "nspacl": catalog.schema_list(name, oid)});
            catalog.schemas().into_iter().map(row).collect()
        },
        "pg_database" => |catalog| catalog.catalogs().map(|(name, oid)| database(catalog, name, *oid)).collect(),
        "pg_am" => |_| {
            let of_indexes = IndexForm::METHODS.map(|(name, oid)| json!({"oid": oid, "amname": name, "amtype": "i"}));
            [json!({"oid": DELTA, "amname": "delta", "amtype": "t"})].into_iter().chain(of_indexes).collect()
        },
        "pg_collation" => |_| [(DEFAULT_COLLATION, "default"), (950, "C"), (951, "POSIX")].map(collation_row).into(),
        "pg_opclass" => |_| {
            let row = |(name, oid)| {
                json!({"oid": oid, "opcname": name, "opcmethod": index_method("btree"), "opcnamespace": PG_CATALOG.1,
                    "opcowner": VIEWER, "opcdefault": oid == FIRST_CLASS})
            };
            CLASSES.into_iter().zip(FIRST_CLASS..).map(row).collect()
        },
        "pg_tablespace" => |_| vec![json!({"oid": TABLESPACE, "spcname": "pg_default", "spcowner": VIEWER})],
        "query_history" => history,
        "pg_settings" => |catalog| catalog.viewer.settings.iter().map(setting).collect(),
        "pg_stat_activity" => {
            |catalog| catalog.viewer.backends.all().iter().map(|backend| activity(catalog, backend)).collect()
        }
        "pg_stat_progress_copy" => {
            |catalog| catalog.viewer.backends.all().iter().filter_map(|backend| copying(catalog, backend)).collect()
        }
        "pg_get_keywords" => |_| {
            let word = |word| json!({"word": word, "catcode": "R", "catdesc": "reserved"});
            levee_schema::RESERVED.split_whitespace().map(word).collect()
        },
        _ => return None,
    }))
}

pub(super) fn index_method(name: &str) -> Oid {
    IndexForm::METHODS.into_iter().find(|(known, _)| *known == name).map_or(0, |(_, oid)| oid)
}

pub(super) fn operator_class(name: Option<&str>) -> Oid {
    CLASSES.into_iter().zip(FIRST_CLASS..).find(|(known, _)| Some(*known) == name).map_or(FIRST_CLASS, |(_, oid)| oid)
}

pub(super) fn collation(type_oid: Oid) -> Oid {
    if by_oid(type_oid).is_some_and(|(scalar, _)| scalar.category == "S") { DEFAULT_COLLATION } else { 0 }
}

fn collation_row((oid, name): (Oid, &str)) -> Value {
    json!({"oid": oid, "collname": name, "collnamespace": PG_CATALOG.1, "collowner": VIEWER, "collencoding": -1,
        "collprovider": "c", "collisdeterministic": true, "collcollate": "C", "collctype": "C"})
}

fn type_and_array(scalar: &Type) -> [Value; 2] {
    let row = |mut own: Value, functions: [(Oid, &str); 4]| {
        let shared = json!({"typnamespace": PG_CATALOG.1, "typowner": VIEWER, "typtype": "b", "typisdefined": true,
            "typdelim": ",", "typtypmod": -1, "typcollation": collation(scalar.oid), "typalign": scalar.align});
        for (column, (oid, name)) in ["typinput", "typoutput", "typreceive", "typsend"].into_iter().zip(functions) {
            own[column] = procedure_value(oid, name);
        }
        merged(own, &shared)
    };
    let item = [(INT2_VECTOR, DataType::Short), (OID_VECTOR, DataType::Oid)]
        .into_iter()
        .find(|(vector, _)| *vector == scalar.oid);
    let element = json!({"oid": scalar.oid, "typelem": item.map_or(0, |(_, item)| type_oid(&item)),
        "typname": scalar.name, "typlen": scalar.length, "typarray": scalar.array,
        "typbyval": (1..=8).contains(&scalar.length), "typcategory": scalar.category, "typstorage": scalar.storage});
    let array = json!({"oid": scalar.array, "typname": format!("_{}", scalar.name), "typlen": -1, "typelem": scalar.oid,
        "typcategory": "A", "typstorage": "x"});
    [row(element, scalar.functions), row(array, ARRAY_FUNCTIONS)]
}

fn database(catalog: &Catalog, name: &str, oid: Oid) -> Value {
    json!({"oid": oid, "datname": name, "datdba": catalog.owner_oid(oid), "encoding": UTF8, "datlocprovider": "c", "datallowconn": true,
        "datconnlimit": -1, "dattablespace": TABLESPACE, "datcollate": "C", "datctype": "C"})
}

fn setting((name, value): &(String, String)) -> Value {
    json!({"name": name, "setting": value, "context": "user", "vartype": "string", "pending_restart": false})
}

fn activity(catalog: &Catalog, backend: &Backend) -> Value {
    let (activity, progress) = (backend.activity(), backend.interrupt.progress());
    let database = catalog.snapshot.names.catalogs().find(|(name, _)| *name == activity.catalog);
    json!({
        "pid": backend.pid, "usename": backend.user.name,
        "usesysid": catalog.principal(&backend.user.name).map(|user| user.oid),
        "datname": activity.catalog, "datid": database.map(|(_, oid)| oid), "application_name": activity.application,
        "client_addr": backend.peer.map(|peer| peer.ip()), "client_port": backend.peer.map(|peer| peer.port()),
        "backend_start": backend.started, "xact_start": activity.transaction_started, "query_start": activity.query_started,
        "state_change": activity.changed, "state": activity.state,
        "query": if catalog.viewer.oversees(&backend.user) { &*activity.query.message } else { "<insufficient privilege>" },
        "backend_type": "client backend",
        "rows_read": progress.read.rows, "bytes_read": progress.read.bytes,
        "rows_written": progress.written.rows, "bytes_written": progress.written.bytes,
    })
}

fn history(catalog: &Catalog) -> Vec<Value> {
    let row = |Ended { started, micros, user, statement, ending }| {
        let (rows, sqlstate) = match ending {
            Ending::Done(rows) => (rows, None),
            Ending::Failed(sqlstate) => (None, Some(sqlstate)),
        };
        json!({"started_at": started, "user_name": user.name, "statement": statement, "seconds": micros as f64 / 1e6,
            "rows": rows, "sqlstate": sqlstate})
    };
    let all = catalog.viewer.backends.history.statements();
    all.into_iter().filter(|ended| catalog.viewer.oversees(&ended.user)).map(row).collect()
}

fn copying(catalog: &Catalog, backend: &Backend) -> Option<Value> {
    let (activity, progress) = (backend.activity(), backend.interrupt.progress());
    let is_shown = catalog.viewer.oversees(&backend.user) || !catalog.authority().is_restricted();
    let copy = progress.copy.filter(|_| activity.state == "active" && is_shown)?;
    let database = catalog.snapshot.names.catalogs().find(|(name, _)| *name == activity.catalog);
    let (files, bytes) = copy.total.unwrap_or_default();
    Some(json!({
        "pid": backend.pid, "datid": database.map(|(_, oid)| oid), "datname": activity.catalog, "relid": copy.table,
        "command": "COPY FROM", "type": if copy.total.is_some() { "FILE" } else { "PIPE" },
        "bytes_processed": copy.bytes, "bytes_total": bytes, "files_processed": copy.files, "files_total": files,
        "tuples_processed": progress.written.rows, "tuples_excluded": copy.excluded,
    }))
}
