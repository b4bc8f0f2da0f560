//! Statements as a table's history shows them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// One statement, as the history shows it.
#[derive(Clone, Debug)]
pub struct Operation {
    pub name: &'static str,
    pub parameters: Map<String, Value>,
    pub metrics: BTreeMap<&'static str, u64>,
}

impl Operation {
    pub fn new(name: &'static str) -> Self {
        Self { name, parameters: Map::new(), metrics: BTreeMap::new() }
    }

    pub fn with_parameter(mut self, parameter: &str, value: impl ToString) -> Self {
        self.parameters.insert(parameter.to_owned(), value.to_string().into());
        self
    }

    pub fn with_metric(mut self, metric: &'static str, count: u64) -> Self {
        self.metrics.insert(metric, count);
        self
    }
}
