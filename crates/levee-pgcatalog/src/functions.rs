//! Clients call functions such as `format_type` and `pg_get_constraintdef` to ask about the catalog.
//!
//! Each is written for one row at a time. It takes its arguments as text and gives text, which is then read as the
//! result's type. A NULL first argument gives NULL.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray};
use datafusion::logical_expr::{ScalarUDF, Volatility};
use levee_catalog::{OID_STRIDE, Object as Held, Oid};
use levee_error::{Result, error, refuse};
use levee_pgtypes::types::{by_oid, format_type, io_functions};
use levee_query::functions::closure;
use levee_schema::{DataType, Object, find_field, no_column, quote_identifier, same_name};
use levee_values::{arrow_type, from_text};

use crate::Catalog;
use crate::catalog::{Relation, TEMPORARY_SCHEMA};
use crate::constraints::Constraint;
use crate::index_parts::parts;
use crate::rights::access_item;
use crate::routines::Function;

/// One row's arguments. The first is not NULL.
struct Call<'a> {
    catalog: &'a Catalog,
    arguments: Vec<Option<&'a str>>,
}

type Body = fn(&Call<'_>) -> Result<Option<String>>;

fn some(value: impl ToString) -> Result<Option<String>> {
    Ok(Some(value.to_string()))
}

fn maybe(value: Option<impl ToString>) -> Result<Option<String>> {
    Ok(value.map(|value| value.to_string()))
}

fn find(name: &str) -> Option<Body> {
    Some(match name {
        "format_type" => |call| some(format_type(call.oid(), call.number(1).unwrap_or(-1)).unwrap_or("???".to_owned())),
        // Expressions are kept as their text.
        "pg_get_expr" => |call| maybe(call.text(0)),
        "pg_get_viewdef" => |call| {
            maybe(
                call.relation()
                    .as_ref()
                    .and_then(Relation::view)
                    .map(|view| format!(" {};", call.catalog.view_text(view))),
            )
        },
        "pg_get_constraintdef" => {
            |call| maybe(call.constraint()?.map(|(_, found)| call.catalog.constraint_text(&found)))
        }
        "pg_get_indexdef" => index_text,
        "pg_get_serial_sequence" => serial_sequence,
        "pg_sequence_last_value" => {
            |call| maybe(call.relation().map(|found| call.catalog.last_value(&found)).transpose()?.flatten())
        }
        "obj_description" => |call| {
            let Some(found) = call.relation() else { return Ok(None) };
            let (class, comment) = match Function::of(call.catalog, &found) {
                Some(function) => ("pg_proc", &function.view.comment),
                None => ("pg_class", &found.summary.comment),
            };
            maybe(comment.as_ref().filter(|_| call.text(1).is_none_or(|asked| asked == class)))
        },
        "col_description" => |call| {
            let (Some(table), Some(number @ 1..)) = (call.relation(), call.number::<usize>(1)) else { return Ok(None) };
            maybe(call.catalog.open(&table)?.columns.get(number - 1).and_then(|column| column.comment()))
        },
        // Levee has no object of these kinds, and Postgres gives NULL for one that is not there.
        "shobj_description"
        | "pg_get_triggerdef"
        | "pg_get_ruledef"
        | "pg_get_partkeydef"
        | "pg_get_partition_constraintdef"
        | "pg_get_statisticsobjdef"
        | "pg_get_statisticsobjdef_columns"
        | "pg_get_function_sqlbody"
        | "pg_tablespace_location" => |_| Ok(None),
        "pg_get_functiondef" => |call| call.of_function(|function| function.definition()),
        "pg_get_function_arguments" => |call| call.of_function(|function| function.arguments(true)),
        "pg_get_function_identity_arguments" => |call| call.of_function(|function| function.arguments(false)),
        "pg_get_function_result" => |call| call.of_function(|function| function.result()),
        "pg_partition_ancestors" => |_| some("{}"),
        "pg_relation_is_publishable" => |call| maybe(call.relation().map(|_| false)),

        "pg_table_is_visible" => |call| maybe(call.relation().map(|found| call.catalog.is_visible(&found))),
        "pg_type_is_visible" => |call| maybe(by_oid(call.oid()).map(|_| true)),
        "pg_function_is_visible" => |call| {
            let of_type = io_functions().find(|(oid, _)| *oid == call.oid()).map(|_| true);
            maybe(of_type.or(call.relation().map(|found| call.catalog.is_visible(&found))))
        },
        // All that there are lie in pg_catalog.
        "pg_collation_is_visible"
        | "pg_opclass_is_visible"
        | "pg_operator_is_visible"
        | "pg_conversion_is_visible"
        | "pg_statistics_obj_is_visible" => |_| some(true),
        "current_schema" => |call| maybe(call.catalog.search_path(false).first()),
        "current_schemas" => |call| some(serde_json::json!(call.catalog.search_path(call.text(0) == Some("true")))),
        "pg_my_temp_schema" => |call| some(if call.catalog.has_temporary_schema() { TEMPORARY_SCHEMA.1 } else { 0 }),
        // A connection is shown no temporary schema but its own.
        "pg_is_other_temp_schema" => |_| some(false),

        "pg_relation_size" | "pg_table_size" | "pg_total_relation_size" => {
            |call| maybe(call.relation().map(|found| call.size(&found)).transpose()?)
        }
        "pg_indexes_size" | "pg_stat_get_numscans" => |call| maybe(call.relation().map(|_| 0)),
        "pg_database_size" => database_size,
        "pg_size_pretty" => |call| maybe(call.number(0).map(pretty_size)),

        "pg_get_userbyid" => |call| match call.catalog.principal(&call.oid().to_string()) {
            Some(principal) => some(principal.name),
            None => some(format_args!("unknown (OID={})", call.oid())),
        },
        "acldefault" => default_privileges,
        "has_table_privilege" | "has_any_column_privilege" | "has_sequence_privilege" => {
            |call| call.privilege(2, table_of)
        }
        "has_column_privilege" => |call| call.privilege(3, table_of),
        "has_schema_privilege" => |call| call.privilege(2, schema_of),
        "has_database_privilege" => |call| call.privilege(2, catalog_of),
        "has_function_privilege" | "has_type_privilege" | "has_tablespace_privilege" => {
            |call| call.privilege(2, |_, _| Ok(None))
        }
        "pg_has_role" => {
            |call| maybe(call.about_user(2).map(|(user, given)| call.catalog.has_role(user, given[0])).transpose()?)
        }
        "is_member" | "is_account_group_member" => |call| {
            let role = call.catalog.principal(call.text(0).unwrap_or_default());
            some(role.is_some_and(|role| call.catalog.authority().acts_as(role.name)))
        },

        "pg_encoding_to_char" => |call| some(if call.number(0) == Some(crate::contents::UTF8) { "UTF8" } else { "" }),
        "pg_char_to_encoding" => |call| {
            some(if call.text(0).is_some_and(|name| name.eq_ignore_ascii_case("UTF8")) {
                crate::contents::UTF8
            } else {
                -1
            })
        },
        "parse_ident" => |call| some(serde_json::json!(levee_sql::parse_name(call.text(0).unwrap_or_default())?.0)),
        "pg_client_encoding" | "getdatabaseencoding" => |_| some("UTF8"),
        "pg_is_in_recovery" => |_| some(false),
        "pg_backend_pid" => |call| some(call.catalog.viewer.pid),
        "pg_postmaster_start_time" => |call| {
            let started = arrow::temporal_conversions::timestamp_us_to_datetime(call.catalog.viewer.backends.started);
            maybe(started.map(|started| format!("{started} UTC")))
        },
        "pg_cancel_backend" => |call| call.signal(crate::Backend::cancel),
        "pg_terminate_backend" => |call| call.signal(crate::Backend::terminate),
        _ => return None,
    })
}

impl Catalog {
    /// The catalog function of this name, if there is one. It takes text arguments and gives values of type `result`.
    pub fn function(self: &Arc<Self>, name: &str, result: DataType) -> Option<Arc<ScalarUDF>> {
        let (body, catalog, arrow) = (find(name)?, self.clone(), arrow_type(&result, &self.evaluator.zone));
        let evaluate = move |batch: &levee_query::functions::Call<'_>| {
            let texts: Vec<_> = batch.arguments.iter().map(AsArray::as_string::<i32>).collect();
            let row = |row| {
                let arguments: Vec<_> = texts.iter().map(|text| text.is_valid(row).then(|| text.value(row))).collect();
                if arguments.first() == Some(&None) { Ok(None) } else { body(&Call { catalog: &catalog, arguments }) }
            };
            from_text(&(0..batch.rows).map(row).collect::<Result<StringArray>>()?, &result, batch.zone)
        };
        let signals = name.ends_with("_backend");
        Some(closure(name, arrow, if signals { Volatility::Volatile } else { Volatility::Immutable }, evaluate))
    }
}

impl Call<'_> {
    fn text(&self, index: usize) -> Option<&str> {
        self.arguments.get(index).copied().flatten()
    }

    fn number<T: std::str::FromStr>(&self, index: usize) -> Option<T> {
        self.text(index)?.parse().ok()
    }

    fn oid(&self) -> Oid {
        self.number(0).unwrap_or(0)
    }

    /// The relation that the first argument numbers or names.
    fn relation(&self) -> Option<Relation> {
        self.catalog.relation(self.catalog.lookup(Object::Class, self.text(0)?)?)
    }

    fn of_function(&self, text: fn(Function<'_>) -> String) -> Result<Option<String>> {
        let found = self.catalog.lookup(Object::Procedure, self.text(0).unwrap_or_default());
        let found = found.and_then(|oid| self.catalog.relation(oid));
        Ok(found.as_ref().and_then(|found| Function::of(self.catalog, found)).map(text))
    }

    fn constraint(&self) -> Result<Option<(Relation, Constraint)>> {
        let oid = self.catalog.lookup(Object::Class, self.text(0).unwrap_or_default()).unwrap_or(0);
        let Some(table) = self.catalog.owner(oid).filter(|_| !oid.is_multiple_of(OID_STRIDE)) else { return Ok(None) };
        let all = self.catalog.constraints_and_indexes(&table, &*self.catalog.open(&table)?);
        Ok(all.into_iter().find(|constraint| constraint.oid == oid).map(|found| (table, found)))
    }

    fn size(&self, relation: &Relation) -> Result<u64> {
        let Some(entry) = relation.entry() else { return Ok(0) };
        Ok(self.catalog.evaluator.interrupt.wait_for(self.catalog.snapshot.size(entry))?.0)
    }

    /// The user that a privilege function asks about, if it names one, and the `count` arguments after that.
    fn about_user(&self, count: usize) -> Option<(Option<&str>, Vec<&str>)> {
        let mut given = self.arguments.iter().copied().collect::<Option<Vec<_>>>()?;
        let rest = given.split_off(given.len().checked_sub(count)?);
        Some((given.pop(), rest))
    }

    /// The object is the first of `count` arguments, and the privileges are the last.
    fn privilege(&self, count: usize, object: fn(&Catalog, &str) -> Result<Option<Held>>) -> Result<Option<String>> {
        let Some((user, given)) = self.about_user(count) else { return Ok(None) };
        some(self.catalog.has_privilege(user, object(self.catalog, given[0])?.as_ref(), given[count - 1])?)
    }

    fn signal(&self, send: fn(&crate::Backend)) -> Result<Option<String>> {
        let viewer = &self.catalog.viewer;
        match self.number(0).and_then(|pid| viewer.backends.find(pid)) {
            Some(backend) if !viewer.oversees(&backend.user) => {
                refuse!(InsufficientPermissions, "Stopping another user's connection needs the role schema.")
            }
            found => some(found.inspect(|backend| send(backend)).is_some()),
        }
    }
}

/// Nothing for a system table.
fn table_of(catalog: &Catalog, written: &str) -> Result<Option<Held>> {
    let found = written.parse().map_or_else(|_| catalog.find(written), |oid| catalog.any_relation(oid));
    Ok(found.ok_or_else(|| error!(TableNotFound, "There is no table {written}."))?.entry().map(Held::from))
}

fn schema_of(catalog: &Catalog, written: &str) -> Result<Option<Held>> {
    let shown =
        catalog.schemas().into_iter().find(|(name, oid)| same_name(name, written) || written.parse() == Ok(*oid));
    let schema = catalog.schema_name(shown.map_or(written, |(name, _)| name));
    if shown.is_none() {
        catalog.snapshot.names.schema(&schema)?;
    }
    Ok(Some(Held::Schema(schema)))
}

fn catalog_of(catalog: &Catalog, written: &str) -> Result<Option<Held>> {
    let names = &catalog.snapshot.names;
    let numbered = names.catalogs().find(|(_, oid)| written.parse() == Ok(*oid)).map(|(name, _)| name);
    Ok(Some(Held::Catalog(numbered.map_or_else(|| names.catalog(written), Ok)?.clone())))
}

fn index_text(call: &Call<'_>) -> Result<Option<String>> {
    let Some((table, constraint)) = call.constraint()? else { return Ok(None) };
    maybe(constraint.indexed().map(|key| match call.number::<usize>(1) {
        Some(position @ 1..) => {
            parts(key).get(position - 1).map(|part| call.catalog.part_text(part)).unwrap_or_default()
        }
        _ => call.catalog.index_text(key, &table),
    }))
}

fn serial_sequence(call: &Call<'_>) -> Result<Option<String>> {
    let table = call
        .relation()
        .ok_or_else(|| error!(TableNotFound, "There is no table {}.", call.text(0).unwrap_or_default()))?;
    let (Some(entry), Some(name)) = (table.entry(), call.text(1)) else { return Ok(None) };
    let columns = &call.catalog.open(&table)?.columns;
    let column =
        &columns[find_field(columns, name).ok_or_else(|| no_column(name, columns, &entry.name.to_string()))?];
    let mut own = call.catalog.snapshot.names_of(&entry.name.schema).sequences_of(entry.oid);
    let own = own.find(|own| {
        own.sequence()
            .and_then(|sequence| sequence.owner.as_ref())
            .is_some_and(|owner| owner.column == column.physical_name())
    });
    maybe(own.map(|own| format!("{}.{}", quote_identifier(&own.name.schema.name), quote_identifier(&own.name.name))))
}

fn default_privileges(call: &Call<'_>) -> Result<Option<String>> {
    let (everyones, owners) = match call.text(0).unwrap_or_default() {
        "c" => ("", ""),
        "r" => ("", "arwdDxt"),
        "s" => ("", "rwU"),
        "d" => ("Tc", "CTc"),
        "f" => ("X", "X"),
        "l" | "T" => ("U", "U"),
        "L" => ("", "rw"),
        "n" => ("", "UC"),
        "p" => ("", "sA"),
        "t" => ("", "C"),
        "F" | "S" => ("", "U"),
        other => refuse!(InvalidValue, "'{other}' stands for no kind of object."),
    };
    let Some(oid) = call.number::<Oid>(1) else { return Ok(None) };
    let owner = call.catalog.principal(&oid.to_string()).map_or(oid.to_string(), |owner| owner.name.to_owned());
    let grants = [("", everyones), (&owner, owners)].into_iter().filter(|(_, rights)| !rights.is_empty());
    some(serde_json::json!(grants.map(|(to, rights)| access_item(to, rights, &owner)).collect::<Vec<_>>()))
}

fn database_size(call: &Call<'_>) -> Result<Option<String>> {
    let (snapshot, written) = (&call.catalog.snapshot, call.text(0).unwrap_or_default());
    let numbered = snapshot.names.catalogs().find(|(_, oid)| *oid == call.oid()).map(|(name, _)| name);
    let mut bytes = 0;
    for (schema, _) in snapshot.names.schemas(numbered.map_or_else(|| snapshot.names.catalog(written), Ok)?) {
        for entry in snapshot.names.tables(schema).filter(|entry| call.catalog.authority().sees(entry)) {
            bytes += call.catalog.evaluator.interrupt.wait_for(snapshot.size(entry))?.0;
        }
    }
    some(bytes)
}

/// As Postgres has it, a unit lasts until it has five digits.
fn pretty_size(bytes: f64) -> String {
    let mut sizes = ["bytes", "kB", "MB", "GB", "TB", "PB"]
        .into_iter()
        .zip(0..)
        .map(|(unit, power)| ((bytes / 1024_f64.powi(power)).round(), unit));
    let (count, unit) =
        sizes.clone().find(|(count, _)| count.abs() < 10_240.0).or(sizes.by_ref().last()).unwrap_or_default();
    format!("{count} {unit}")
}
