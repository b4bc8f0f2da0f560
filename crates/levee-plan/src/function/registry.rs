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
use levee_sql::Dialect;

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

const FILES: [(&str, FunctionKind, &str); 13] = [
    ("Conditions and types", FunctionKind::Scalar, include_str!("list/general.txt")),
    ("Numbers", FunctionKind::Scalar, include_str!("list/numbers.txt")),
    ("Text", FunctionKind::Scalar, include_str!("list/text.txt")),
    ("Bytes and hashes", FunctionKind::Scalar, include_str!("list/bytes.txt")),
    ("Dates and times", FunctionKind::Scalar, include_str!("list/time.txt")),
    ("Arrays, maps and structs", FunctionKind::Scalar, include_str!("list/nested.txt")),
    ("Functions that take a lambda", FunctionKind::Scalar, include_str!("list/lambdas.txt")),
    ("JSON and CSV", FunctionKind::Scalar, include_str!("list/json.txt")),
    ("VARIANT", FunctionKind::Scalar, include_str!("list/variant.txt")),
    ("Aggregates", FunctionKind::Aggregate, include_str!("list/aggregates.txt")),
    ("Window functions", FunctionKind::Window, include_str!("list/windows.txt")),
    ("Functions that give rows", FunctionKind::Generator, include_str!("list/generators.txt")),
    ("The connection and the catalog", FunctionKind::Scalar, include_str!("list/system.txt")),
];

/// The functions that mean something else in a dialect, and those that only other functions' definitions call.
const OTHER_FILES: [(&str, FunctionKind, &str); 3] = [
    ("In the `databricks` dialect", FunctionKind::Scalar, include_str!("list/databricks.txt")),
    ("In the `postgres` dialect", FunctionKind::Scalar, include_str!("list/postgres.txt")),
    ("", FunctionKind::Scalar, include_str!("list/internal.txt")),
];

type Index = HashMap<&'static str, &'static Function>;

impl Function {
    fn read(text: &'static str, topic: &'static str, kind: FunctionKind) -> Option<Self> {
        let mut lines = text.lines().map(str::trim);
        let (names, rest) = lines.next()?.split_once(" [")?;
        let (dialects, description) = rest.split_once("]: ")?;
        let names: Vec<_> = names.split(", ").collect();
        let overloads: Vec<_> = lines.map(|line| Signature::read(line, names[0])).collect::<Option<_>>()?;
        let kind = if overloads.iter().any(Signature::gives_columns) { FunctionKind::Generator } else { kind };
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

fn read((topic, kind, file): (&'static str, FunctionKind, &'static str)) -> Vec<Function> {
    entries(file).filter_map(|entry| Function::read(entry, topic, kind)).collect()
}

fn index(functions: &'static [Function]) -> Index {
    functions.iter().flat_map(|function| function.names.iter().map(move |name| (*name, function))).collect()
}

/// Every function, in the order of the manual.
pub fn functions() -> &'static [Function] {
    static ALL: LazyLock<Vec<Function>> = LazyLock::new(|| FILES.into_iter().flat_map(read).collect());
    &ALL
}

static OTHERS: LazyLock<[Vec<Function>; 3]> = LazyLock::new(|| OTHER_FILES.map(read));
static OTHERS_BY_NAME: LazyLock<[Index; 3]> = LazyLock::new(|| OTHERS.each_ref().map(|functions| index(functions)));

/// Those that take the place of some of [`functions`] in one dialect.
pub fn dialect_functions() -> impl Iterator<Item = &'static Function> {
    OTHERS[..2].iter().flatten()
}

/// Whether Databricks means something else by a name.
pub(crate) fn differs_on_databricks(name: &str) -> bool {
    OTHERS_BY_NAME[0].contains_key(name)
}

/// The function of a name that is in lower case.
pub(crate) fn find_function(name: &str) -> Result<&'static Function> {
    static BY_NAME: LazyLock<Index> = LazyLock::new(|| index(functions()));
    BY_NAME.get(name).copied().ok_or_else(|| {
        let names = functions().iter().flat_map(|function| function.names.iter().copied());
        error!(UnresolvedRoutine, "There is no function `{name}`.{}", suggestion(name, names))
            .with_hint("SHOW FUNCTIONS lists them all.")
    })
}

/// The function that a name means in a dialect. The internal ones count only if `is_own` says that Levee has written it.
pub(crate) fn function_in(dialect: &Dialect, name: &str, is_own: bool) -> Result<&'static Function> {
    let in_sight = [dialect.has_databricks_functions, dialect.has_postgres_functions, is_own && name.starts_with('_')];
    let other = (0..in_sight.len()).filter(|file| in_sight[*file]).find_map(|file| OTHERS_BY_NAME[file].get(name));
    other.copied().map_or_else(|| find_function(name), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_read_and_no_name_has_two() {
        for (topic, kind, file) in FILES.into_iter().chain(OTHER_FILES) {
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
