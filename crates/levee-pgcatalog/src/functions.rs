//! The functions that ask about the catalog. Each works on a row's arguments as text, and gives text of its type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::ScalarUDF;
use levee_catalog::{OID_STRIDE, Oid, Role};
use levee_error::{Result, error, refuse};
use levee_pgtypes::types::{by_oid, format_type, io_functions, type_oid};
use levee_query::functions::{OnFailure, effect, kernel, taking};
use levee_schema::DataType::{self, Boolean, Int, Long, String as Text};
use levee_schema::quote_identifier;
use levee_values::{arrow_type, column_type, from_text};

use crate::alias::as_texts;
use crate::catalog::{Relation, TEMPORARY_SCHEMA, VIEWER};
use crate::constraints::Constraint;
use crate::{Alias, Catalog};

/// One row's arguments. The first is not NULL.
struct Call<'a> {
    catalog: &'a Catalog,
    arguments: Vec<Option<&'a str>>,
}

type Body = fn(&Call<'_>) -> Result<Option<String>>;
/// The least and the most arguments, the result's type, and the body.
type Function = (usize, usize, DataType, Body);

fn some(value: impl ToString) -> Result<Option<String>> {
    Ok(Some(value.to_string()))
}

fn maybe(value: Option<impl ToString>) -> Result<Option<String>> {
    Ok(value.map(|value| value.to_string()))
}

fn find(name: &str) -> Option<Function> {
    Some(match name {
        "format_type" => {
            (2, 2, Text, |call| some(format_type(call.oid(), call.number(1).unwrap_or(-1)).unwrap_or("???".to_owned())))
        }
        // Expressions are kept as their text.
        "pg_get_expr" => (2, 3, Text, |call| maybe(call.text(0))),
        "pg_get_viewdef" => (1, 2, Text, |call| {
            maybe(call.relation().as_ref().and_then(Relation::view).map(|view| format!(" {};", view.query)))
        }),
        "pg_get_constraintdef" => {
            (1, 2, Text, |call| maybe(call.constraint()?.map(|(_, found)| call.catalog.constraint_text(&found))))
        }
        "pg_get_indexdef" => (1, 3, Text, index_text),
        "obj_description" => (1, 2, Text, |call| {
            maybe(
                call.relation()
                    .filter(|_| call.text(1).is_none_or(|class| class == "pg_class"))
                    .and_then(|found| found.summary.comment),
            )
        }),
        "col_description" => (2, 2, Text, |call| {
            let (Some(table), Some(number @ 1..)) = (call.relation(), call.number::<usize>(1)) else { return Ok(None) };
            maybe(call.catalog.open(&table)?.columns.get(number - 1).and_then(|column| column.comment()))
        }),
        // Levee has no object of these kinds, and Postgres gives NULL for one that is not there.
        "shobj_description"
        | "pg_get_serial_sequence"
        | "pg_get_triggerdef"
        | "pg_get_ruledef"
        | "pg_get_partkeydef"
        | "pg_get_partition_constraintdef"
        | "pg_get_statisticsobjdef"
        | "pg_get_statisticsobjdef_columns"
        | "pg_get_functiondef"
        | "pg_get_function_arguments"
        | "pg_get_function_identity_arguments"
        | "pg_get_function_result"
        | "pg_get_function_sqlbody"
        | "pg_tablespace_location" => (1, 2, Text, |_| Ok(None)),
        "partition_ancestors" => (1, 1, DataType::array(DataType::Oid), |_| some("{}")),
        "pg_relation_is_publishable" => (1, 1, Boolean, |call| maybe(call.relation().map(|_| false))),

        "pg_table_is_visible" => {
            (1, 1, Boolean, |call| maybe(call.relation().map(|found| call.catalog.is_visible(&found))))
        }
        "pg_type_is_visible" => (1, 1, Boolean, |call| maybe(by_oid(call.oid()).map(|_| true))),
        "pg_function_is_visible" => {
            (1, 1, Boolean, |call| maybe(io_functions().find(|(oid, _)| *oid == call.oid()).map(|_| true)))
        }
        // All that there are lie in pg_catalog.
        "pg_collation_is_visible"
        | "pg_opclass_is_visible"
        | "pg_operator_is_visible"
        | "pg_conversion_is_visible"
        | "pg_statistics_obj_is_visible" => (1, 1, Boolean, |_| some(true)),
        "current_schema" => (0, 0, Text, |call| maybe(call.catalog.search_path(false).first())),
        "current_schemas" => (1, 1, DataType::array(Text), |call| {
            some(serde_json::json!(call.catalog.search_path(call.text(0) == Some("true"))))
        }),
        "pg_my_temp_schema" => {
            (0, 0, DataType::Oid, |call| some(if call.catalog.has_temporary_schema() { TEMPORARY_SCHEMA.1 } else { 0 }))
        }
        // A connection is shown no temporary schema but its own.
        "pg_is_other_temp_schema" => (1, 1, Boolean, |_| some(false)),

        "pg_relation_size" | "pg_table_size" | "pg_total_relation_size" => {
            (1, 2, Long, |call| maybe(call.relation().map(|found| call.size(&found)).transpose()?))
        }
        "pg_indexes_size" | "pg_stat_get_numscans" => (1, 1, Long, |call| maybe(call.relation().map(|_| 0))),
        "pg_database_size" => (1, 1, Long, database_size),
        "pg_size_pretty" => (1, 1, Text, |call| maybe(call.number(0).map(pretty_size))),

        "pg_get_userbyid" => (1, 1, Text, |call| match call.oid() {
            VIEWER => some(&call.catalog.viewer.user),
            other => some(format_args!("unknown (OID={other})")),
        }),
        "has_table_privilege" | "has_any_column_privilege" => (2, 3, Boolean, |call| call.privilege_on_table(2)),
        "has_column_privilege" => (3, 4, Boolean, |call| call.privilege_on_table(3)),
        "has_schema_privilege"
        | "has_database_privilege"
        | "has_function_privilege"
        | "has_type_privilege"
        | "has_sequence_privilege"
        | "has_tablespace_privilege"
        | "pg_has_role" => (2, 3, Boolean, |call| call.privilege(None)),

        "pg_encoding_to_char" => {
            (1, 1, Text, |call| some(if call.number(0) == Some(crate::contents::UTF8) { "UTF8" } else { "" }))
        }
        "pg_char_to_encoding" => (1, 1, Int, |call| {
            some(if call.text(0).is_some_and(|name| name.eq_ignore_ascii_case("UTF8")) {
                crate::contents::UTF8
            } else {
                -1
            })
        }),
        "parse_ident" => (1, 1, DataType::array(Text), |call| {
            some(serde_json::json!(levee_sql::parse_name(call.text(0).unwrap_or_default())?.0))
        }),
        // Pools send this to clean a connection, and none can hold such a lock.
        "pg_advisory_unlock_all" => (0, 0, Text, |_| some("")),
        "pg_client_encoding" | "getdatabaseencoding" => (0, 0, Text, |_| some("UTF8")),
        "pg_is_in_recovery" => (0, 0, Boolean, |_| some(false)),
        "pg_backend_pid" => (0, 0, Int, |call| some(call.catalog.viewer.pid)),
        "pg_postmaster_start_time" => (0, 0, DataType::Timestamp, |call| {
            let started = arrow::temporal_conversions::timestamp_us_to_datetime(call.catalog.viewer.backends.started);
            maybe(started.map(|started| format!("{started} UTC")))
        }),
        "pg_cancel_backend" => (1, 1, Boolean, |call| call.signal(crate::Backend::cancel)),
        "pg_terminate_backend" => (1, 1, Boolean, |call| call.signal(crate::Backend::terminate)),
        _ => return None,
    })
}

pub fn is_catalog_function(name: &str) -> bool {
    find(name).is_some() || name == "pg_typeof" || name.strip_prefix("to_").and_then(Alias::named).is_some()
}

impl Catalog {
    pub fn function(self: &Arc<Self>, name: &str) -> Option<ScalarUDF> {
        if let Some(alias) = name.strip_prefix("to_").and_then(Alias::named) {
            return Some(alias.cast(self, OnFailure::Null));
        }
        if name == "pg_typeof" {
            return Some(kernel(name, taking(1, ArrowType::Utf8), |arguments, _| {
                let name = format_type(type_oid(&column_type(arguments[0].data_type())?), -1);
                Ok(Arc::new(std::iter::repeat_n(name, arguments[0].len()).collect::<StringArray>()))
            }));
        }
        let ((least, most, result, body), catalog) = (find(name)?, self.clone());
        let (label, arrow) = (name.to_owned(), arrow_type(&result, &self.executor.zone));
        let typing = move |arguments: &[ArrowType]| match (least..=most).contains(&arguments.len()) {
            true => Ok(arrow.clone()),
            false => refuse!(UnresolvedRoutine, "{label} does not take {} arguments.", arguments.len()),
        };
        let evaluate = move |arguments: &[ArrayRef], _: &ArrowType| {
            let texts = arguments.iter().map(as_texts).collect::<Result<Vec<_>>>()?;
            let row = |row| {
                let arguments: Vec<_> = texts.iter().map(|text| text.is_valid(row).then(|| text.value(row))).collect();
                if arguments.first() == Some(&None) { Ok(None) } else { body(&Call { catalog: &catalog, arguments }) }
            };
            let results = (0..texts.first().map_or(1, Array::len)).map(row).collect::<Result<StringArray>>()?;
            from_text(&results, &result, &catalog.executor.zone)
        };
        Some(if name.ends_with("_backend") { effect(name, typing, evaluate) } else { kernel(name, typing, evaluate) })
    }

    /// Whether the connection has one of Postgres's privileges.
    pub(crate) fn may(&self, privilege: &str, table: Option<&Relation>) -> bool {
        let needed = match privilege {
            "SELECT" | "USAGE" | "CONNECT" | "EXECUTE" | "MEMBER" | "TEMP" | "TEMPORARY" => return true,
            "INSERT" | "UPDATE" | "DELETE" | "TRUNCATE" => Role::Write,
            _ => Role::Schema,
        };
        table.is_some_and(Relation::is_temporary)
            || (self.viewer.role >= needed && table.is_none_or(Relation::is_own_table))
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
        self.catalog.relation(Alias::Class.lookup(self.catalog, self.text(0)?)?)
    }

    fn constraint(&self) -> Result<Option<(Relation, Constraint)>> {
        let oid = Alias::Class.lookup(self.catalog, self.text(0).unwrap_or_default()).unwrap_or(0);
        let Some(table) = self.catalog.owner(oid).filter(|_| !oid.is_multiple_of(OID_STRIDE)) else { return Ok(None) };
        let all = self.catalog.constraints(&table, &*self.catalog.open(&table)?);
        Ok(all.into_iter().find(|constraint| constraint.oid == oid).map(|found| (table, found)))
    }

    fn size(&self, relation: &Relation) -> Result<u64> {
        let Some(entry) = relation.entry() else { return Ok(0) };
        Ok(self.catalog.executor.interrupt.wait_for(self.catalog.survey.size(entry))?.0)
    }

    /// `count` is the number of arguments from the table on; a user's name may come before.
    fn privilege_on_table(&self, count: usize) -> Result<Option<String>> {
        let Some(written) = self.text(self.arguments.len() - count) else { return Ok(None) };
        let oid = Alias::Class
            .lookup(self.catalog, written)
            .ok_or_else(|| error!(TableNotFound, "There is no table {written}."))?;
        self.catalog.relation(oid).map_or(Ok(None), |table| self.privilege(Some(&table)))
    }

    fn privilege(&self, table: Option<&Relation>) -> Result<Option<String>> {
        let listed = self.text(self.arguments.len() - 1).map(str::to_uppercase);
        maybe(listed.map(|listed| listed.split(',').any(|privilege| self.catalog.may(privilege.trim(), table))))
    }

    fn signal(&self, send: fn(&crate::Backend)) -> Result<Option<String>> {
        let viewer = &self.catalog.viewer;
        match self.number(0).and_then(|pid| viewer.backends.find(pid)) {
            Some(backend) if !viewer.oversees(&backend) => {
                refuse!(InsufficientPermissions, "Stopping another user's connection needs the role schema.")
            }
            found => some(found.inspect(|backend| send(backend)).is_some()),
        }
    }
}

fn index_text(call: &Call<'_>) -> Result<Option<String>> {
    let Some((table, key)) = call.constraint()?.filter(|(_, key)| key.has_index()) else { return Ok(None) };
    match call.number::<usize>(1) {
        Some(position @ 1..) => {
            some(key.columns.get(position - 1).map(|name| quote_identifier(name)).unwrap_or_default())
        }
        _ => some(key.index_text(&table)),
    }
}

fn database_size(call: &Call<'_>) -> Result<Option<String>> {
    let (survey, written) = (&call.catalog.survey, call.text(0).unwrap_or_default());
    let numbered = survey.names.catalogs().find(|(_, oid)| *oid == call.oid()).map(|(name, _)| name);
    let mut bytes = 0;
    for (schema, _) in survey.names.schemas(numbered.map_or_else(|| survey.names.catalog(written), Ok)?) {
        for entry in survey.names.tables(schema) {
            bytes += call.catalog.executor.interrupt.wait_for(survey.size(entry))?.0;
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
