//! Users, roles and tokens.

use levee_catalog::{Edit, Need, Object, PUBLIC, Principal, RightsEdit, Role, Token, Verifier};
use levee_error::{Error, Result, error, refuse, suggestion};
use levee_schema::same_name;
use levee_sql::{Giving, Grantee, Secret};

use crate::binder::Binder;
use crate::bound::Action;
use crate::report::{Cell, cell, moment_text};

fn editing(edits: impl IntoIterator<Item = RightsEdit>) -> Action {
    Action::Rights(edits.into_iter().map(Edit::Rights).collect(), None)
}

fn verifier(Secret(password): &Secret) -> Result<Verifier> {
    if password.is_empty() {
        refuse!(InvalidValue, "A password cannot be empty.");
    }
    Ok(Verifier::of_either(password))
}

fn configured(name: &str) -> Error {
    error!(WrongState, "`{name}` is a user of the server's configuration, which SQL does not change.")
}

impl Binder<'_> {
    /// The users of the configuration, the connection's own, and all that SQL has made.
    fn principal_names(&self) -> impl Iterator<Item = &String> + Clone {
        let (user, rights) = (self.transaction.user(), self.transaction.names().rights());
        let made: Vec<_> = rights.principals().map(|principal| &principal.name).collect();
        user.accounts.keys().chain([&user.name]).chain(made)
    }

    /// The name that a grantee's grants are kept under. Case matters only between two that differ in nothing else.
    pub(super) fn grantee(&self, written: &Grantee) -> Result<String> {
        let name = match written {
            Grantee::Public => return Ok(PUBLIC.to_owned()),
            Grantee::Current => return Ok(self.connection.user().to_owned()),
            Grantee::Named(name) if self.transaction.names().rights().principal(name).is_some() => {
                return Ok(name.clone());
            }
            Grantee::Named(name) => name,
        };
        let mut known = self.principal_names();
        let found = known.clone().find(|own| *own == name).or_else(|| known.find(|own| same_name(own, name)));
        found.cloned().ok_or_else(|| {
            error!(UndefinedObject, "There is no user or role `{name}`.{}", suggestion(name, self.principal_names()))
        })
    }

    /// The same for a REVOKE, which may be from a user who has left the configuration.
    pub(super) fn former_grantee(&self, written: &Grantee) -> Result<String> {
        let rights = self.transaction.names().rights();
        let has_something = |name: &String| {
            rights.with_roles(name).len() > 1
                || rights.all_grants().any(|(_, grants)| grants.contains_key(name))
                || rights.tokens().any(|token| token.user == *name)
        };
        self.grantee(written).or_else(|missing| match written {
            Grantee::Named(name) if has_something(name) => Ok(name.clone()),
            _ => Err(missing),
        })
    }

    /// The same for one user or role.
    pub(super) fn one_grantee(&self, written: &Grantee) -> Result<String> {
        if matches!(written, Grantee::Public) {
            refuse!(InvalidGrant, "PUBLIC stands for everyone, and this takes one user or role.");
        }
        self.grantee(written)
    }

    /// The edit that fails the commit if a principal has been dropped meanwhile.
    pub(super) fn expecting(&self, name: &str) -> Option<RightsEdit> {
        self.transaction.names().rights().principal(name).map(|made| RightsEdit::Expect(name.to_owned(), made.oid))
    }

    fn check_has_users(&self) -> Result<()> {
        if self.transaction.user().accounts.is_empty() {
            return Err(error!(WrongState, "This server has no users, and so trusts everyone.")
                .with_hint("Start it with LEVEE_PASSWORD, or with [users] in --config."));
        }
        Ok(())
    }

    pub(super) fn create_principal(
        &mut self,
        (name, password): (&str, Option<&Secret>),
        roles: &[Grantee],
        if_not_exists: bool,
    ) -> Result<Action> {
        self.require(Object::Warehouse, Need::Ownership)?;
        password.map_or(Ok(()), |_| self.check_has_users())?;
        let is_reserved = Role::ALL.iter().any(|role| same_name(&role.to_string(), name));
        if name.is_empty() || same_name(name, "public") || is_reserved {
            refuse!(InvalidGrant, "The name `{name}` is reserved.");
        } else if let Ok(taken) = self.grantee(&Grantee::Named(name.to_owned())) {
            return self.skip_if(if_not_exists, error!(PrincipalExists, "The user or role `{taken}` already exists."));
        }
        let (oid, password) = (self.transaction.names().free_oid(), password.map(verifier).transpose()?);
        let mut edits = vec![RightsEdit::Create(Principal { name: name.to_owned(), oid, password })];
        for role in roles.iter().map(|role| self.role(role)).collect::<Result<Vec<_>>>()? {
            edits.extend(self.expecting(&role).into_iter().chain([RightsEdit::Join(name.to_owned(), role)]));
        }
        Ok(editing(edits))
    }

    pub(super) fn set_password(&mut self, user: &Grantee, password: &Secret) -> Result<Action> {
        self.check_has_users()?;
        let name = self.own_or_administered(user)?;
        if self.transaction.user().accounts.contains_key(&name) {
            return Err(configured(&name));
        }
        Ok(editing(self.expecting(&name).into_iter().chain([RightsEdit::SetPassword(name, verifier(password)?)])))
    }

    /// A user, who is the connection's own unless that administers.
    fn own_or_administered(&mut self, user: &Grantee) -> Result<String> {
        let name = self.one_grantee(user);
        if name.as_ref().is_ok_and(|name| name == self.connection.user()) {
            return name;
        }
        self.require(Object::Warehouse, Need::Ownership)?;
        let (name, rights) = (name?, self.transaction.names().rights());
        if rights.principal(&name).is_some_and(|made| made.password.is_none()) {
            refuse!(WrongObjectType, "`{name}` is a role, and so does not log in.");
        }
        Ok(name)
    }

    pub(super) fn drop_principals(&mut self, names: &[String], if_exists: bool) -> Result<Action> {
        self.require(Object::Warehouse, Need::Ownership)?;
        let mut edits = Vec::new();
        for written in names {
            match self.former_grantee(&Grantee::Named(written.clone())) {
                Ok(name) if self.transaction.user().accounts.contains_key(&name) => return Err(configured(&name)),
                Ok(name) => edits.push(RightsEdit::Drop(name)),
                Err(missing) => drop(self.skip_if(if_exists, missing)?),
            }
        }
        Ok(editing(edits))
    }

    fn role(&self, written: &Grantee) -> Result<String> {
        let name = self.one_grantee(written).map_err(|missing| match written {
            Grantee::Named(name) if Role::ALL.iter().any(|role| role.to_string() == *name) => {
                missing.with_hint("The roles read, write and schema are for the users of the configuration file.")
            }
            _ => missing,
        })?;
        match self.transaction.names().rights().principal(&name) {
            Some(Principal { password: None, .. }) => Ok(name),
            _ => refuse!(InvalidGrant, "`{name}` is a user, and only a role has members."),
        }
    }

    pub(super) fn grant_roles(&mut self, giving: Giving, roles: &[Grantee], members: &[Grantee]) -> Result<Action> {
        self.require(Object::Warehouse, Need::Ownership)?;
        let mut edits = Vec::new();
        for (role, member) in roles.iter().flat_map(|role| members.iter().map(move |member| (role, member))) {
            let role = self.role(role)?;
            if giving == Giving::Revoke {
                edits.push(RightsEdit::Leave(self.former_grantee(member)?, role));
            } else {
                let member = self.one_grantee(member)?;
                edits.extend([self.expecting(&role), self.expecting(&member)].into_iter().flatten());
                edits.push(RightsEdit::Join(member, role));
            }
        }
        Ok(editing(edits))
    }

    pub(super) fn create_token(&mut self, user: &Grantee) -> Result<Action> {
        self.check_has_users()?;
        let name = self.own_or_administered(user)?;
        let (secret, token) = Token::issue(&name);
        let row = vec![cell(secret), cell(token.id())];
        let edits = self.expecting(&name).into_iter().chain([RightsEdit::IssueToken(token)]);
        Ok(Action::Rights(edits.map(Edit::Rights).collect(), Some(row)))
    }

    /// The user's own, or for an administrator all.
    fn tokens(&self) -> impl Iterator<Item = &Token> {
        let administers = self.transaction.authority().administers();
        let all = self.transaction.names().rights().tokens();
        all.filter(move |token| administers || token.user == self.connection.user())
    }

    pub(super) fn drop_token(&self, Secret(given): &Secret) -> Result<Action> {
        let hash = Token::hash_of(given);
        let Some(token) = self.tokens().find(|token| token.hash == hash || token.id() == given) else {
            return Err(error!(UndefinedObject, "There is no such token.").with_hint("SHOW TOKENS lists their ids."));
        };
        Ok(editing([RightsEdit::DropToken(token.clone())]))
    }

    pub(super) fn drop_tokens(&mut self, user: &Grantee) -> Result<Action> {
        let name = self.own_or_administered(user)?;
        Ok(editing(self.tokens().filter(|token| token.user == name).cloned().map(RightsEdit::DropToken)))
    }

    pub(super) fn token_rows(&self) -> Vec<Vec<Cell>> {
        let mut tokens: Vec<_> = self.tokens().collect();
        tokens.sort_by_key(|token| (&token.user, token.created));
        tokens.into_iter().map(|token| vec![cell(token.id()), cell(&token.user), moment_text(token.created)]).collect()
    }
}
