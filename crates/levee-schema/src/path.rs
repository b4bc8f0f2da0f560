//! Names: how they compare, how they are quoted, and dotted paths of them.

use std::fmt;

/// The form in which names are compared.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { fold(a) == fold(b) }
}

/// A name as SQL must spell it.
pub fn quote_name(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// A column, or something inside one: `s.a`, `items.element.sku`, `prices.value`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ColumnPath(pub Vec<String>);

impl ColumnPath {
    pub fn of(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    pub fn child(&self, name: &str) -> Self {
        Self(self.0.iter().map(String::as_str).chain([name]).map(str::to_owned).collect())
    }

    pub fn parent(&self) -> Self {
        Self(self.0.split_last().map(|(_, parent)| parent.to_vec()).unwrap_or_default())
    }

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
