//! Statements as a table's history shows them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// One statement, as the history shows it.
#[derive(Clone, Debug)]
pub struct Operation {
    /// What DESCRIBE HISTORY shows as the operation, such as `WRITE` or `MERGE`.
    pub name: &'static str,
    /// The commit's `operationParameters`. Every value is a string.
    pub parameters: Map<String, Value>,
    /// The commit's `operationMetrics`. Those of a transaction's statements are summed.
    pub metrics: BTreeMap<&'static str, u64>,
    /// The commit's `userMetadata`: whatever its author wants the history to say.
    pub note: Option<String>,
}

impl Operation {
    /// An operation with no parameters or metrics.
    pub fn new(name: &'static str) -> Self {
        Self { name, parameters: Map::new(), metrics: BTreeMap::new(), note: None }
    }

    /// Sets a parameter to a value's text.
    pub fn with_parameter(mut self, parameter: &str, value: impl ToString) -> Self {
        self.parameters.insert(parameter.to_owned(), value.to_string().into());
        self
    }

    /// Sets a count, such as `numOutputRows`.
    pub fn with_metric(mut self, metric: &'static str, count: u64) -> Self {
        self.metrics.insert(metric, count);
        self
    }
}
