//! Functions that know the connection or the catalog. They are made for the statement that calls them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;
use levee_error::{Result, refuse};
use levee_pgcatalog::{Alias, Catalog, Viewer, is_catalog_function};
use levee_query::HIDDEN;
use levee_query::functions::{OnFailure, effect, kernel, taking};
use levee_values::cast;

use crate::context::Context;
use crate::settings::Assignment;

impl Context<'_> {
    pub(crate) fn catalog(&mut self) -> Arc<Catalog> {
        let make = || {
            let viewer = Viewer {
                user: self.settings.user.name.clone(),
                role: self.settings.user.role,
                catalog: self.settings.catalog.clone(),
                search_path: self.settings.search_path(),
                settings: self
                    .settings
                    .all()
                    .into_iter()
                    .map(|(name, value)| (name.to_owned(), value.to_owned()))
                    .collect(),
                pid: self.backend.pid,
                backends: self.engine.backends.clone(),
            };
            Catalog::new(self.transaction.catalog_snapshot(), viewer, self.executor.clone())
        };
        self.catalog.get_or_insert_with(make).clone()
    }

    pub(super) fn session_function(&mut self, name: &str) -> Option<ScalarUDF> {
        match name {
            "pg_sleep" => Some(self.executor.sleep_function()),
            "current_setting" => Some(self.current_setting()),
            "set_config" => Some(self.set_config()),
            _ if is_catalog_function(name) => self.catalog().function(name),
            _ => Some(Alias::named(name.strip_prefix(HIDDEN)?)?.cast(&self.catalog(), OnFailure::Refuse)),
        }
    }

    /// It gives the value from before the statement.
    fn current_setting(&self) -> ScalarUDF {
        let settings = self.settings.clone();
        let typing = |arguments: &[DataType]| taking(arguments.len().clamp(1, 2), DataType::Utf8)(arguments);
        kernel("current_setting", typing, move |arguments, _| {
            let names = cast(&arguments[0], &DataType::Utf8)?;
            let may_miss = arguments.get(1).map(|flags| cast(flags, &DataType::Boolean)).transpose()?;
            let value = |(row, name): (usize, Option<&str>)| match name.map(|name| settings.get(name)).transpose() {
                Err(_) if may_miss.as_ref().is_some_and(|flags| flags.as_boolean().value(row)) => Ok(None),
                found => found,
            };
            Ok(Arc::new(names.as_string::<i32>().iter().enumerate().map(value).collect::<Result<StringArray>>()?))
        })
    }

    /// The session makes the change once the statement has run.
    fn set_config(&mut self) -> ScalarUDF {
        let (settings, assignments) = (self.settings.clone(), self.assignments.get_or_insert_default().clone());
        effect("set_config", taking(3, DataType::Utf8), move |arguments, _| {
            let (names, values) = (cast(&arguments[0], &DataType::Utf8)?, cast(&arguments[1], &DataType::Utf8)?);
            let local = cast(&arguments[2], &DataType::Boolean)?;
            let assign = |row: usize| {
                if names.is_null(row) || values.is_null(row) {
                    refuse!(InvalidSetting, "set_config takes a name and a value, and neither may be NULL.");
                }
                let (name, value, mut after) =
                    (names.as_string::<i32>().value(row), values.as_string::<i32>().value(row), settings.clone());
                after.set(name, value)?;
                let local = local.is_valid(row) && local.as_boolean().value(row);
                assignments.lock().push(Assignment { name: name.to_owned(), value: Some(value.to_owned()), local });
                Ok(Some(after.get(name)?.to_owned()))
            };
            Ok(Arc::new((0..names.len()).map(assign).collect::<Result<StringArray>>()?) as ArrayRef)
        })
    }
}
