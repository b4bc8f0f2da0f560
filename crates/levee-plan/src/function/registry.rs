//! The list of all functions. One that is not here is refused, whatever the libraries may have under its name.
//!
//! In the files of `list/`, an entry is its names, the systems that have it, a description, and its signatures:
//!
//! ```text
//! lower, lcase [postgres, databricks]: The text in lower case.
//!     (string) string
//! ```

use std::collections::HashMap;
use std::sync::LazyLock;

use levee_error::{Result, error, suggestion};

use super::signature::Signature;

/// Where in a query a function is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// It gives a value for each row.
    Scalar,
    /// It gives a value for each group, or with OVER for each row.
    Aggregate,
    /// It needs OVER.
    Window,
    /// It gives a row for each element of its result.
    Generator,
}

/// An entry of the registry.
#[derive(Debug)]
pub struct Function {
    /// All in lower case. The first is the usual one.
    pub names: Vec<&'static str>,
    /// The systems that have a function of this name, and whose meaning it has.
    pub dialects: &'static str,
    /// One sentence, or two.
    pub description: &'static str,
    /// The heading that the manual lists it under.
    pub topic: &'static str,
    /// Where it is evaluated.
    pub kind: FunctionKind,
    pub(super) overloads: Vec<Signature>,
}

const FILES: [(&str, FunctionKind, &str); 11] = [
    ("Conditions and types", FunctionKind::Scalar, include_str!("list/general.txt")),
    ("Numbers", FunctionKind::Scalar, include_str!("list/numbers.txt")),
    ("Text", FunctionKind::Scalar, include_str!("list/text.txt")),
    ("Bytes and hashes", FunctionKind::Scalar, include_str!("list/bytes.txt")),
    ("Dates and times", FunctionKind::Scalar, include_str!("list/time.txt")),
    ("Arrays, maps, structs and JSON", FunctionKind::Scalar, include_str!("list/nested.txt")),
    ("VARIANT", FunctionKind::Scalar, include_str!("list/variant.txt")),
    ("Aggregates", FunctionKind::Aggregate, include_str!("list/aggregates.txt")),
    ("Window functions", FunctionKind::Window, include_str!("list/windows.txt")),
    ("Functions that give rows", FunctionKind::Generator, include_str!("list/generators.txt")),
    ("The connection and the catalog", FunctionKind::Scalar, include_str!("list/system.txt")),
];

const DATABRICKS: &str = include_str!("list/databricks.txt");

impl Function {
    /// Whether in FROM it gives a column for each field of its rows.
    pub(crate) fn gives_columns(&self) -> bool {
        self.kind == FunctionKind::Generator && self.overloads.iter().all(Signature::names_fields)
    }

    fn read(text: &'static str, topic: &'static str, kind: FunctionKind) -> Option<Self> {
        let mut lines = text.lines().map(str::trim);
        let (names, rest) = lines.next()?.split_once(" [")?;
        let (dialects, description) = rest.split_once("]: ")?;
        let names: Vec<_> = names.split(", ").collect();
        let overloads = lines.map(|line| Signature::read(line, names[0])).collect::<Option<_>>()?;
        Some(Self { names, dialects, description, topic, kind, overloads })
    }

    /// What it takes and gives, such as `(string, bigint) → string`.
    pub fn signatures(&self) -> Vec<String> {
        self.overloads.iter().map(Signature::to_string).collect()
    }
}

/// A file's entries. Each starts at a line that is not indented.
fn entries(file: &'static str) -> impl Iterator<Item = &'static str> {
    let ends = file.match_indices('\n').map(|(at, _)| at + 1).filter(|next| !file[*next..].starts_with(' '));
    ends.scan(0, |start, end| Some(&file[std::mem::replace(start, end)..end]))
}

/// Every function, in the order of the manual.
pub fn functions() -> &'static [Function] {
    static ALL: LazyLock<Vec<Function>> = LazyLock::new(|| {
        let read = |(topic, kind, file)| entries(file).filter_map(move |entry| Function::read(entry, topic, kind));
        FILES.into_iter().flat_map(read).collect()
    });
    &ALL
}

/// The function of a name that is in lower case.
pub(crate) fn find_function(name: &str) -> Result<&'static Function> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
        functions().iter().flat_map(|function| function.names.iter().map(move |name| (*name, function))).collect()
    });
    BY_NAME.get(name).copied().ok_or_else(|| {
        let names = functions().iter().flat_map(|function| function.names.iter().copied());
        error!(UnresolvedRoutine, "There is no function `{name}`.{}", suggestion(name, names))
            .with_hint("SHOW FUNCTIONS lists them all.")
    })
}

/// Databricks's function of a name, where that is not the one of [`find_function`].
pub(crate) fn find_databricks_function(name: &str) -> Option<&'static Function> {
    static OWN: LazyLock<Vec<Function>> = LazyLock::new(|| {
        entries(DATABRICKS).filter_map(|entry| Function::read(entry, "", FunctionKind::Scalar)).collect()
    });
    OWN.iter().find(|function| function.names.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_read_and_no_name_has_two() {
        for (topic, kind, file) in FILES.into_iter().chain([("", FunctionKind::Scalar, DATABRICKS)]) {
            for entry in entries(file) {
                assert!(Function::read(entry, topic, kind).is_some_and(|read| !read.overloads.is_empty()), "{entry}");
            }
        }
        assert_eq!(
            levee_schema::repeated(functions().iter().flat_map(|function| function.names.iter().copied())),
            None
        );
    }
}
