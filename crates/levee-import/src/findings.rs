//! What a look at a file has found out about how it is written. Each file has its own, since a folder may hold files
//! of several programs.

use levee_error::Notice;
use levee_schema::ColumnPath;
use serde::{Deserialize, Serialize};

use crate::Dialect;
use crate::dates::Order;
use crate::dialect::Quoting;

/// All that it takes to decode a file, beyond its options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// That of a CSV file.
    pub dialect: Option<Dialect>,
    /// A CSV file's names for its columns, each different from the others.
    pub(crate) names: Vec<String>,
    /// Those of them that have a number because an earlier column has their name.
    pub(crate) renamed: Vec<String>,
    /// Whether a JSON file's objects stand in an array.
    pub(crate) is_array: bool,
    /// The one column that each of them is the value of, if they are not taken apart.
    pub(crate) variant_column: Option<String>,
    /// The columns and fields whose dates have shown an order of day and month.
    pub(crate) orders: Vec<(Vec<String>, Order)>,
}

impl Findings {
    pub(crate) fn order_at(&self, path: &ColumnPath) -> Option<Order> {
        self.orders.iter().find(|(known, _)| *known == path.0).map(|(_, order)| *order)
    }

    /// What the user is told, who has asked for the dialect `given`.
    pub fn notices(&self, given: &Dialect) -> Vec<Notice> {
        let found = self.dialect.as_ref().unwrap_or(given);
        let delimiter = given.lookalikes().find(|(other, _)| other.delimiter == found.delimiter);
        let mut told = Vec::from_iter(delimiter.map(|(_, spelled)| format!("The values are separated by {spelled}.")));
        if found.quoting != given.quoting && matches!(found.quoting, Quoting::Quotes { .. }) {
            told.push("Quotes inside a value are escaped by a backslash.".to_owned());
        }
        if found.is_padded && !given.is_padded {
            told.push(
                "A space follows each delimiter of the header, so spaces before a value are left out. The option \
                 ignoreLeadingWhiteSpace set to false keeps them."
                    .to_owned(),
            );
        }
        told.extend(self.renamed.iter().map(|name| format!("The header repeats a name, which is read as `{name}`.")));
        told.extend(self.is_array.then(|| "The objects stand in an array, and each is read as a row.".to_owned()));
        for (path, order) in &self.orders {
            let first = if *order == Order::DayFirst { "day" } else { "month" };
            told.push(format!("The dates in `{}` have the {first} first.", path.join(".")));
        }
        told.into_iter().map(Notice::new).collect()
    }
}
