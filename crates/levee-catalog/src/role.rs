//! What a user may do.

use levee_error::{Result, error};
use serde::Deserialize;

/// Each allows all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Write,
    Schema,
}

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub role: Role,
}

impl User {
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
