//! Names: how they compare, how they are quoted, and dotted paths of them.

use std::fmt;

/// What a function's name ends with in the catalog, so that a table may have the same one.
pub const FUNCTION_MARK: &str = "()";

/// The form in which names are compared.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

/// Whether two names are equal once they are [folded](fold).
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { fold(a) == fold(b) }
}

/// A name as SQL must spell it.
pub fn quote_name(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// A name as Postgres spells it, where a capital letter or a reserved word needs quotes too.
pub fn quote_identifier(name: &str) -> String {
    let reserved = RESERVED.split_whitespace().any(|word| word == name);
    match quote_name(name) {
        bare if bare == name && (reserved || fold(name) != name) => format!("\"{name}\""),
        spelled => spelled,
    }
}

/// The words that Postgres does not take as a name.
pub const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization binary both case cast check \
    collate collation column concurrently constraint create cross current_catalog current_date current_role \
    current_schema current_time current_timestamp current_user default deferrable desc distinct do else end except \
    false fetch for foreign freeze from full grant group having ilike in initially inner intersect into is isnull join \
    lateral leading left like limit localtime localtimestamp natural not notnull null offset on only or order outer \
    overlaps placing primary references returning right select session_user similar some symmetric table tablesample \
    then to trailing true union unique user using variadic verbose when where window with";

/// A column, or something inside one: `s.a`, `items.element.sku`, `prices.value`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ColumnPath(pub Vec<String>);

impl ColumnPath {
    /// The path of a top-level column.
    pub fn of(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    /// The path of a field or part directly inside this one.
    pub fn child(&self, name: &str) -> Self {
        Self(self.0.iter().map(String::as_str).chain([name]).map(str::to_owned).collect())
    }

    /// The path without its last name. That of a top-level column is empty.
    pub fn parent(&self) -> Self {
        Self(self.0.split_last().map(|(_, parent)| parent.to_vec()).unwrap_or_default())
    }

    /// The last name, or the empty string for the empty path.
    pub fn name(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    /// Whether the two are the same, or one lies inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| same_name(a, b))
    }
}

impl fmt::Display for ColumnPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join("."))
    }
}

/// This name, or if it is taken, the first that is not among it with 1, 2, … after it.
pub fn free_name(plain: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1_u64..).map(|number| format!("{plain}{number}"));
    [plain.to_owned()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
