//! What a user may do.

use levee_error::{Result, error};
use serde::Deserialize;

/// What a user may do in the whole warehouse. Each role allows all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// May query tables.
    Read,
    /// May also change their rows.
    Write,
    /// May also create, alter, rename and drop.
    Schema,
}

/// Someone who has logged in.
#[derive(Clone, Debug)]
pub struct User {
    /// The name that commits record.
    pub name: String,
    /// What the user may do.
    pub role: Role,
}

impl User {
    /// Fails with `InsufficientPermissions` unless the user has at least this role. `action` names, for the message,
    /// what needs it.
    pub fn require(&self, needed: Role, action: impl std::fmt::Display) -> Result<()> {
        if self.role >= needed {
            return Ok(());
        }
        let [own, needed] = [self.role, needed].map(|role| format!("{role:?}").to_lowercase());
        Err(error!(
            InsufficientPermissions,
            "`{}` has the role {own}, and {action} needs the role {needed}.", self.name
        ))
    }
}
