//! These statements say who may do what.

use levee_schema::Privilege;

use super::{Level, Name};

/// A password or a token, which no debugging output shows.
#[derive(Clone)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret")
    }
}

/// A user or a role as a statement names it.
#[derive(Clone, Debug)]
pub enum Grantee {
    /// `PUBLIC`
    Public,
    /// `CURRENT_USER` and its like.
    Current,
    /// Any other.
    Named(String),
}

/// What follows ON.
#[derive(Clone, Debug)]
pub enum GrantTarget {
    /// `[CATALOG | SCHEMA | TABLE | VIEW | SEQUENCE] name, …`. TABLE stands for a view or a sequence too.
    Objects(Level, Vec<Name>),
    /// `ALL {TABLES | SEQUENCES} IN SCHEMA name, …`, for those that are there now.
    AllIn(Level, Vec<Name>),
    /// `LOCATION 'prefix'`
    Location(String),
}

/// Whether a statement gives or takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named for its statement")]
pub enum Giving {
    Grant,
    Revoke,
}

/// A statement about users, roles, grants or tokens.
#[derive(Clone, Debug)]
pub enum AccessControl {
    /// `CREATE USER name PASSWORD '…'` or `CREATE ROLE name`, with `[IF NOT EXISTS]` and `[IN ROLE role, …]`.
    Create {
        /// The new name.
        name: String,
        /// A user has one.
        password: Option<Secret>,
        /// The roles that it starts with.
        roles: Vec<Grantee>,
        /// Whether a taken name is no error.
        if_not_exists: bool,
    },
    /// `ALTER USER name PASSWORD '…'`
    SetPassword(Grantee, Secret),
    /// `DROP {USER | ROLE} [IF EXISTS] name, …`. As in Postgres, either word drops both.
    Drop {
        /// There is at least one.
        names: Vec<String>,
        /// Whether a missing one is no error.
        if_exists: bool,
    },
    /// `GRANT role, … TO member, …` or `REVOKE … FROM …`
    Membership(Giving, Vec<Grantee>, Vec<Grantee>),
    /// `GRANT privilege, … ON target TO grantee, …` or `REVOKE … FROM …`. An empty list of privileges means ALL.
    Privileges(Giving, Vec<Privilege>, GrantTarget, Vec<Grantee>),
    /// `CREATE TOKEN [FOR user]`
    CreateToken(Grantee),
    /// `DROP TOKEN 'token or id'`
    DropToken(Secret),
    /// `DROP TOKEN [FOR user]`, for all of a user's.
    DropTokens(Grantee),
}
