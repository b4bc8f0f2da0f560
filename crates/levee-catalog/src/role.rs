//! The roles of the configuration file.

use std::fmt;

use serde::Deserialize;

/// What a user may do in the whole warehouse, whatever is granted. Each role allows all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Nothing. It is the role of every user that SQL has made.
    None,
    /// May query tables.
    Read,
    /// May also change their rows.
    Write,
    /// Administers, and so may do everything.
    Schema,
}

impl Role {
    /// From the least to the greatest.
    pub const ALL: [Self; 4] = [Self::None, Self::Read, Self::Write, Self::Schema];
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "read", "write", "schema"][*self as usize])
    }
}
