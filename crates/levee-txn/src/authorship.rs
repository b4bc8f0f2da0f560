//! Who gave an external table a CHECK or a default. Some texts mean one thing from Levee and another from Spark.

use std::collections::HashMap;
use std::sync::Arc;

use levee_delta::{Log, Version};
use levee_error::Result;
use parking_lot::Mutex;

/// For each expression that was asked about, whether Levee has stored it.
pub(crate) type Authors = Arc<Mutex<HashMap<String, bool>>>;

/// Asks an external table's log about the expressions that it has at a version.
#[derive(Clone, Debug)]
pub struct Authorship {
    pub(crate) log: Log,
    pub(crate) at: Version,
    pub(crate) known: Authors,
}

impl Authorship {
    /// Whether the log shows that it was Levee that gave the table this one.
    pub async fn levee_stored(&self, expression: &str) -> Result<bool> {
        if let Some(known) = self.known.lock().get(expression) {
            return Ok(*known);
        }
        let by_levee =
            self.log.levee_introduced(self.at, |table| table.expressions().any(|text| text == expression)).await?;
        self.known.lock().insert(expression.to_owned(), by_levee);
        Ok(by_levee)
    }
}
