//! Who asks, and what that user is shown.

use axum::http::StatusCode;
use levee_catalog::{Accounts, Authority, Names, Object, SchemaName, TableEntry, User};
use levee_schema::Privilege;

use crate::failure::{Answer, Failure};

/// A request's user, and the catalog as it is when the request arrives.
pub(crate) struct Caller {
    user: User,
    pub names: Names,
}

impl Caller {
    /// `authorization` is the request's header. Where there are no users, it does not matter.
    pub(crate) fn of(authorization: Option<&str>, accounts: &Accounts, names: Names) -> Answer<Self> {
        if accounts.is_empty() {
            return Ok(Self { user: User::trusted("levee"), names });
        }
        let bearer = authorization.and_then(|header| header.split_once(' '));
        let token = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")).map(|(_, token)| token.trim());
        match token.and_then(|token| User::find(&names.rights().token(token)?.user, accounts, &names)) {
            Some((user, _)) => Ok(Self { user, names }),
            None => {
                let message = "Send `Authorization: Bearer <token>`, with a token from CREATE TOKEN.";
                Err(Failure::new(StatusCode::UNAUTHORIZED, "UNAUTHENTICATED", message))
            }
        }
    }

    pub(crate) fn authority(&self) -> Authority<'_> {
        Authority::new(&self.user, &self.names)
    }

    fn may_select(&self, object: &Object) -> bool {
        self.authority().holds(object, Privilege::Select)
    }

    pub(crate) fn sees(&self, entry: &TableEntry) -> bool {
        !entry.is_function() && entry.sequence().is_none() && self.may_select(&entry.into())
    }

    pub(crate) fn sees_schema(&self, schema: &SchemaName) -> bool {
        self.may_select(&Object::Schema(schema.clone())) || self.names.tables(schema).any(|entry| self.sees(entry))
    }

    pub(crate) fn sees_catalog(&self, catalog: &str) -> bool {
        self.may_select(&Object::Catalog(catalog.to_owned()))
            || self.names.schemas(catalog).any(|(schema, _)| self.sees_schema(schema))
    }
}
