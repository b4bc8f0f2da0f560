//! The part of the catalog that says who may do what: users and roles, owners, grants and tokens.
//!
//! A grant is kept under its object's OID, so it follows a rename. It is kept for a name, since that may be a user of
//! the configuration file, of whom the catalog knows nothing else.
//!
//! Invariants:
//! - No role is a member of itself, through any number of others.
//! - What is dropped, be it an object or a principal, leaves no grant behind.

use std::collections::BTreeSet;

use imbl::{OrdMap, OrdSet};
use levee_error::{Result, error, refuse};
use levee_schema::Privilege;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Oid, Token, Verifier};

/// The grantee that stands for everyone. No user has this name.
pub const PUBLIC: &str = "";

/// A user or a role that SQL has made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    /// Its name, in which case matters.
    pub name: String,
    /// Tells it from an earlier one of that name.
    pub oid: Oid,
    /// A user has one, and a role has none.
    pub password: Option<Verifier>,
}

/// What a privilege is granted on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Securable {
    /// A catalog, a schema, a table, a view or a sequence.
    Object(Oid),
    /// All files under a URL, which ends in `/`.
    Location(String),
}

/// One change of the rights. These are stored in the catalog's log, so the names are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RightsEdit {
    /// Adds a user or a role.
    Create(Principal),
    /// Gives a user another password.
    SetPassword(String, Verifier),
    /// Removes a user or a role that owns nothing, with its grants, memberships and tokens.
    Drop(String),
    /// Changes nothing, but fails unless the principal of this name still has this OID.
    Expect(String, Oid),
    /// Makes the first a member of the second, which is a role.
    Join(String, String),
    /// The first is no longer a member of the second.
    Leave(String, String),
    /// Gives privileges to a grantee.
    Grant(Securable, String, Vec<Privilege>),
    /// Takes them back.
    Revoke(Securable, String, Vec<Privilege>),
    /// Gives an object an owner.
    Own(Oid, String),
    /// Adds a token.
    IssueToken(Token),
    /// Removes one.
    DropToken(Token),
}

impl RightsEdit {
    /// The object that has to exist.
    pub(crate) fn object(&self) -> Option<Oid> {
        match self {
            Self::Grant(Securable::Object(oid), ..) | Self::Own(oid, _) => Some(*oid),
            _ => None,
        }
    }
}

/// Each grantee's privileges on one object.
pub type Grants = OrdMap<String, BTreeSet<Privilege>>;

/// The rights at one moment. [`Authority`](crate::Authority) says what follows from them for one user.
#[derive(Clone, Debug, Default)]
pub struct Rights {
    principals: OrdMap<String, Principal>,
    /// The roles of each member.
    memberships: OrdMap<String, OrdSet<String>>,
    grants: OrdMap<Securable, Grants>,
    /// An object without an owner belongs to the administrators.
    owners: OrdMap<Oid, String>,
    /// Those of the dropped tables that may come back, by id.
    former_owners: OrdMap<Uuid, String>,
    /// By hash.
    tokens: OrdMap<String, Token>,
}

impl Rights {
    /// Whether anything has been made or granted.
    pub fn are_in_use(&self) -> bool {
        !self.principals.is_empty() || !self.grants.is_empty()
    }

    /// The user or the role of this name.
    pub fn principal(&self, name: &str) -> Option<&Principal> {
        self.principals.get(name)
    }

    /// All users and roles, in order of name.
    pub fn principals(&self) -> impl Iterator<Item = &Principal> {
        self.principals.values()
    }

    /// Each member, with a role that was granted to it.
    pub fn memberships(&self) -> impl Iterator<Item = (&String, &String)> {
        self.memberships.iter().flat_map(|(member, roles)| roles.iter().map(move |role| (member, role)))
    }

    /// A name, and all the roles that it has, directly or through others.
    pub fn with_roles<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let (mut found, mut visited) = (vec![name], 0);
        while let Some(member) = found.get(visited) {
            for role in self.memberships.get(*member).into_iter().flatten() {
                found.extend((!found.contains(&role.as_str())).then_some(role.as_str()));
            }
            visited += 1;
        }
        found
    }

    /// What is granted on this very object or location.
    pub fn grants_on(&self, securable: &Securable) -> Option<&Grants> {
        self.grants.get(securable)
    }

    /// Everything that has a grant, with its grants.
    pub fn all_grants(&self) -> impl Iterator<Item = (&Securable, &Grants)> {
        self.grants.iter()
    }

    /// An object's owner, if one is recorded.
    pub fn owner(&self, object: Oid) -> Option<&str> {
        self.owners.get(&object).map(String::as_str)
    }

    /// The same for a dropped table.
    pub fn former_owner(&self, id: Uuid) -> Option<&str> {
        self.former_owners.get(&id).map(String::as_str)
    }

    /// The token that a client has shown, if there is such a one.
    pub fn token(&self, secret: &str) -> Option<&Token> {
        self.tokens.get(&Token::hash_of(secret))
    }

    /// All tokens.
    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values()
    }

    pub(crate) fn owned_by<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Oid> + 'a {
        self.owners.iter().filter(move |(_, owner)| *owner == name).map(|(oid, _)| *oid)
    }

    pub(crate) fn apply(&mut self, edit: &RightsEdit) -> Result<()> {
        let missing = |name: &str| error!(UndefinedObject, "There is no user or role `{name}`.");
        match edit {
            RightsEdit::Create(new) => {
                if self.principals.insert(new.name.clone(), new.clone()).is_some() {
                    refuse!(PrincipalExists, "The user or role `{}` already exists.", new.name);
                }
            }
            RightsEdit::SetPassword(name, password) => {
                let user = self.principals.get_mut(name).and_then(|user| user.password.as_mut());
                user.ok_or_else(|| missing(name))?.clone_from(password);
            }
            RightsEdit::Drop(name) => self.remove_principal(name),
            RightsEdit::Expect(name, oid) if self.principal(name).is_none_or(|now| now.oid != *oid) => {
                return Err(missing(name));
            }
            RightsEdit::Expect(..) => {}
            RightsEdit::Join(member, role) if self.with_roles(role).contains(&member.as_str()) => {
                refuse!(InvalidGrant, "`{role}` would be a member of itself.")
            }
            RightsEdit::Join(member, role) => {
                drop(self.memberships.entry(member.clone()).or_default().insert(role.clone()))
            }
            RightsEdit::Leave(member, role) => drop(self.memberships.get_mut(member).map(|roles| roles.remove(role))),
            RightsEdit::Grant(on, grantee, privileges) => self.change(on, grantee, |held| held.extend(privileges)),
            RightsEdit::Revoke(on, grantee, privileges) => {
                self.change(on, grantee, |held| held.retain(|privilege| !privileges.contains(privilege)));
            }
            RightsEdit::Own(object, owner) => drop(self.owners.insert(*object, owner.clone())),
            RightsEdit::IssueToken(token) => drop(self.tokens.insert(token.hash.clone(), token.clone())),
            RightsEdit::DropToken(token) => drop(self.tokens.remove(&token.hash)),
        }
        Ok(())
    }

    fn change(&mut self, on: &Securable, grantee: &str, change: impl FnOnce(&mut BTreeSet<Privilege>)) {
        let mut grants = self.grants.remove(on).unwrap_or_default();
        let mut held = grants.remove(grantee).unwrap_or_default();
        change(&mut held);
        grants.extend((!held.is_empty()).then(|| (grantee.to_owned(), held)));
        self.grants.extend((!grants.is_empty()).then(|| (on.clone(), grants)));
    }

    fn remove_principal(&mut self, name: &str) {
        let before = self.clone();
        self.principals.remove(name);
        self.memberships.remove(name);
        for (member, _) in before.memberships().filter(|(_, role)| *role == name) {
            self.memberships.get_mut(member).map(|roles| roles.remove(name));
        }
        for (on, _) in before.all_grants().filter(|(_, grants)| grants.contains_key(name)) {
            self.change(on, name, BTreeSet::clear);
        }
        self.tokens = before.tokens.into_iter().filter(|(_, token)| token.user != name).collect();
        self.former_owners = before.former_owners.into_iter().filter(|(_, owner)| owner != name).collect();
    }

    /// Ends an object's grants. The owner of one that may come back under an id is remembered.
    pub(crate) fn remove_object(&mut self, object: Oid, returns_as: Option<Uuid>) {
        self.grants.remove(&Securable::Object(object));
        self.former_owners.extend(returns_as.zip(self.owners.remove(&object)));
    }

    /// Forgets who owned a dropped table. If that is back under an OID, it has that owner again.
    pub(crate) fn settle(&mut self, id: Uuid, is_back_as: Option<Oid>) {
        self.owners.extend(is_back_as.zip(self.former_owners.remove(&id)));
    }

    /// The edits that build these rights once the objects are there, but for the former owners.
    pub(crate) fn to_edits(&self) -> impl Iterator<Item = RightsEdit> {
        let grants = self.all_grants().flat_map(|(on, grants)| {
            grants.iter().map(|(to, held)| RightsEdit::Grant(on.clone(), to.clone(), held.iter().copied().collect()))
        });
        (self.principals().cloned().map(RightsEdit::Create))
            .chain(self.memberships().map(|(member, role)| RightsEdit::Join(member.clone(), role.clone())))
            .chain(self.owners.iter().map(|(object, owner)| RightsEdit::Own(*object, owner.clone())))
            .chain(grants)
            .chain(self.tokens().cloned().map(RightsEdit::IssueToken))
    }
}
