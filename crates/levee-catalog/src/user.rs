//! Who can log in: the users of the configuration file, and those that SQL has made.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Names, Oid, Role, Verifier};

/// A user of the configuration file.
#[derive(Clone, Debug)]
pub struct Account {
    /// What checks the user's password.
    pub verifier: Verifier,
    /// What the user may do once logged in.
    pub role: Role,
}

/// The configuration file's users by name, in which case matters. If there is none, every name is trusted.
pub type Accounts = Arc<BTreeMap<String, Account>>;

/// Someone who has logged in.
#[derive(Clone, Debug)]
pub struct User {
    /// The name that commits record.
    pub name: String,
    /// What the user may do without a grant.
    pub role: Role,
    /// That of a user whom SQL has made. A later user of the same name has another.
    pub oid: Option<Oid>,
    /// The users of the server's configuration.
    pub accounts: Accounts,
}

impl User {
    /// A user of a server that has no accounts.
    pub fn trusted(name: &str) -> Self {
        Self { name: name.to_owned(), role: Role::Schema, oid: None, accounts: Accounts::default() }
    }

    /// The user of this name, and what checks the password. The configuration goes before the catalog.
    pub fn find(name: &str, accounts: &Accounts, names: &Names) -> Option<(Self, Verifier)> {
        let user = |role, oid| Self { name: name.to_owned(), role, oid, accounts: accounts.clone() };
        if let Some(Account { verifier, role }) = accounts.get(name) {
            return Some((user(*role, None), verifier.clone()));
        }
        let made = names.rights().principal(name)?;
        Some((user(Role::None, Some(made.oid)), made.password.clone()?))
    }
}
