//! A connection as the binder sees it, with the functions that read and change its settings.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ScalarUDF, Volatility};
use levee_catalog::TableEntry;
use levee_error::{Result, refuse};
use levee_pgcatalog::Viewer;
use levee_plan::Connection;
use levee_query::functions::{Call, closure};
use levee_schema::{Evolution, Properties, fold};
use levee_sql::Dialect;
use levee_txn::Transaction;
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::holdings::Holdings;
use crate::lock_functions::lock_function;
use crate::sequence_functions::Sequences;
use crate::settings::{Assignment, Settings};

/// What calls of `set_config` have asked for.
pub(crate) type Assignments = Arc<Mutex<Vec<Assignment>>>;

pub(crate) struct Client<'a> {
    pub engine: &'a Arc<Engine>,
    pub settings: &'a Settings,
    pub holdings: &'a Arc<Holdings>,
    /// That of the statement.
    pub dialect: Dialect,
    /// Set if the statement calls `set_config`.
    pub assignments: OnceLock<Assignments>,
}

impl<'a> Client<'a> {
    pub(crate) fn new(
        engine: &'a Arc<Engine>,
        settings: &'a Settings,
        holdings: &'a Arc<Holdings>,
        dialect: Dialect,
    ) -> Self {
        Self { engine, settings, holdings, dialect, assignments: OnceLock::new() }
    }

    fn sequences(&self) -> Sequences {
        let (warehouse, user) = (self.engine.warehouse.clone(), self.settings.user.clone());
        Sequences { warehouse, holdings: self.holdings.clone(), user, is_read_only: self.settings.is_read_only() }
    }
}

impl Connection for Client<'_> {
    fn dialect(&self) -> Dialect {
        self.dialect
    }

    fn user(&self) -> &str {
        &self.settings.user.name
    }

    fn catalog(&self) -> &str {
        &self.settings.catalog
    }

    fn search_path(&self) -> Vec<String> {
        self.settings.search_path()
    }

    fn evolution(&self) -> Evolution {
        self.settings.evolution()
    }

    fn overwrites_dynamically(&self) -> bool {
        self.settings.overwrites_dynamically()
    }

    fn schema_as_of(&self) -> Option<i64> {
        self.settings.schema_as_of()
    }

    /// The dialect's, over those the server's, and over those the connection's.
    fn table_defaults(&self) -> Result<Properties> {
        let mut properties = Properties::default();
        self.dialect.table_properties.iter().try_for_each(|(key, value)| properties.set(key, value))?;
        properties.0.extend(self.engine.table_defaults.0.clone());
        self.settings.table_defaults().try_for_each(|(key, value)| properties.set(&key, value)).map(|()| properties)
    }

    fn viewer(&self) -> Viewer {
        Viewer {
            user: self.settings.user.clone(),
            catalog: self.settings.catalog.clone(),
            search_path: self.settings.search_path(),
            settings: self
                .settings
                .all()
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            dialect: self.dialect,
            pid: self.holdings.pid,
            backends: self.engine.backends.clone(),
        }
    }

    fn function(&self, name: &str, transaction: &Transaction) -> Option<Arc<ScalarUDF>> {
        match name {
            "current_setting" => Some(current_setting(self.settings.clone())),
            "set_config" => Some(set_config(self.settings.clone(), self.assignments.get_or_init(Arc::default).clone())),
            _ => lock_function(name, self.holdings.clone(), fold(&self.settings.catalog), self.settings.lock_timeout())
                .or_else(|| self.sequences().function(name, transaction)),
        }
    }

    fn numbers_of(&self, sequence: TableEntry) -> Arc<ScalarUDF> {
        self.sequences().numbers_of(sequence)
    }
}

fn is_true(call: &Call<'_>, argument: usize, row: usize) -> bool {
    call.arguments.get(argument).is_some_and(|flags| flags.is_valid(row) && flags.as_boolean().value(row))
}

/// It gives the value from before the statement.
fn current_setting(settings: Settings) -> Arc<ScalarUDF> {
    closure("current_setting", DataType::Utf8, Volatility::Immutable, move |call| {
        let value = |(row, name): (usize, Option<&str>)| match name.map(|name| settings.get(name)).transpose() {
            Err(_) if is_true(call, 1, row) => Ok(None),
            found => found,
        };
        Ok(Arc::new(
            call.arguments[0].as_string::<i32>().iter().enumerate().map(value).collect::<Result<StringArray>>()?,
        ))
    })
}

/// The session makes the change once the statement has run.
fn set_config(settings: Settings, assignments: Assignments) -> Arc<ScalarUDF> {
    closure("set_config", DataType::Utf8, Volatility::Volatile, move |call| {
        let assign = |(row, pair): (usize, (Option<&str>, Option<&str>))| {
            let (Some(name), Some(value)) = pair else {
                refuse!(InvalidSetting, "set_config takes a name and a value, and neither may be NULL.")
            };
            let mut after = settings.clone();
            after.set(name, value)?;
            assignments.lock().push(Assignment {
                name: name.to_owned(),
                value: Some(value.to_owned()),
                local: is_true(call, 2, row),
            });
            Ok(Some(after.get(name)?.to_owned()))
        };
        let [names, values] = [0, 1].map(|argument| call.arguments[argument].as_string::<i32>());
        Ok(Arc::new(names.iter().zip(values).enumerate().map(assign).collect::<Result<StringArray>>()?))
    })
}
