//! This file parses the statements about users, roles, grants and tokens.

use levee_error::{Result, error};
use levee_schema::Privilege;
use sqlparser::tokenizer::Token;

use super::Cursor;
use crate::{AccessControl, Giving, GrantTarget, Grantee, Inspect, Level, Name, Secret, Statement};

/// Other words for privileges.
const SYNONYMS: [(&str, &[Privilege]); 3] =
    [("MODIFY", &Privilege::MODIFY), ("CREATE TABLE", &[Privilege::Create]), ("CREATE SCHEMA", &[Privilege::Create])];
/// What a role may say of itself in Postgres, and is true of each of Levee's.
const DEFAULT_ATTRIBUTES: [&str; 7] =
    ["WITH", "INHERIT", "NOSUPERUSER", "NOCREATEDB", "NOCREATEROLE", "NOREPLICATION", "NOBYPASSRLS"];

impl Cursor {
    /// Nothing if the statement is of another kind.
    pub(super) fn access_control(&mut self) -> Result<Option<AccessControl>> {
        self.refuse_any(&["ALTER DEFAULT PRIVILEGES"])
            .map_err(|refusal| refusal.with_hint("A grant on a schema covers the tables to come."))?;
        self.refuse_any(&["DENY", "REASSIGN OWNED", "DROP OWNED", "REVOKE GRANT OPTION", "REVOKE ADMIN OPTION"])?;
        Ok(Some(if self.eat("GRANT") {
            self.grant(Giving::Grant, "TO")?
        } else if self.eat("REVOKE") {
            self.grant(Giving::Revoke, "FROM")?
        } else if let Some(words) = ["CREATE USER", "CREATE ROLE"].into_iter().find(|words| self.eat(words)) {
            self.create_principal(words == "CREATE USER")?
        } else if self.eat_any(&["ALTER USER", "ALTER ROLE"]) {
            let user = self.grantee()?;
            self.eat("WITH");
            let other = self.here(error!(Unsupported, "ALTER USER changes only the PASSWORD."));
            AccessControl::SetPassword(user, self.password()?.ok_or(other)?)
        } else if self.eat_any(&["DROP USER", "DROP ROLE"]) {
            let if_exists = self.eat("IF EXISTS");
            AccessControl::Drop { names: self.separated(",", Self::principal_name)?, if_exists }
        } else if self.eat("CREATE TOKEN") {
            AccessControl::CreateToken(self.token_user()?)
        } else if self.eat_any(&["DROP TOKEN", "DROP TOKENS"]) {
            match self.at_end() || self.sees("FOR") {
                true => AccessControl::DropTokens(self.token_user()?),
                false => AccessControl::DropToken(self.secret("a token or its id")?),
            }
        } else {
            return Ok(None);
        }))
    }

    fn principal_name(&mut self) -> Result<String> {
        Ok(Name::of([&self.identifier()?]).last().to_owned())
    }

    pub(super) fn grantee(&mut self) -> Result<Grantee> {
        Ok(if self.eat("PUBLIC") {
            Grantee::Public
        } else if self.eat_any(&["CURRENT_USER", "SESSION_USER", "CURRENT_ROLE"]) {
            Grantee::Current
        } else {
            Grantee::Named(self.principal_name()?)
        })
    }

    fn token_user(&mut self) -> Result<Grantee> {
        Ok(self.after("FOR", Self::grantee)?.unwrap_or(Grantee::Current))
    }

    /// The error does not repeat what it has found.
    fn secret(&mut self, what: &str) -> Result<Secret> {
        let other = self.here(error!(Syntax, "Expected {what} in single quotes."));
        self.string().map(Secret).map_err(|_| other)
    }

    fn password(&mut self) -> Result<Option<Secret>> {
        self.eat_any(&["PASSWORD", "ENCRYPTED PASSWORD"]).then(|| self.secret("a password")).transpose()
    }

    fn create_principal(&mut self, mut logs_in: bool) -> Result<AccessControl> {
        let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.principal_name()?);
        let (mut password, mut roles) = (None, Vec::new());
        while !self.at_end() {
            if let Some(word) = ["LOGIN", "NOLOGIN"].into_iter().find(|word| self.eat(word)) {
                logs_in = word == "LOGIN";
            } else if self.eat("IN ROLE") {
                roles.extend(self.separated(",", Self::grantee)?);
            } else if let Some(given) = self.password()? {
                password = Some(given);
            } else if !self.eat_any(&DEFAULT_ATTRIBUTES) {
                let refusal = error!(Unsupported, "A user or a role takes only PASSWORD, LOGIN and IN ROLE.");
                return Err(self.here(refusal.with_hint("An administrator is a user of the configuration file.")));
            }
        }
        if logs_in != password.is_some() {
            return Err(self.here(error!(Syntax, "A user needs a PASSWORD, and a role without LOGIN takes none.")));
        }
        Ok(AccessControl::Create { name, password, roles, if_not_exists })
    }

    fn grant(&mut self, giving: Giving, preposition: &str) -> Result<AccessControl> {
        let ahead = (0..).map(|ahead| &self.parser.peek_nth_token_ref(ahead).token);
        let mut words = ahead.take_while(|token| **token != Token::EOF).map(|token| token.to_string().to_uppercase());
        let is_of_roles = words.find(|word| word == "ON" || word == preposition).is_none_or(|word| word != "ON");
        let grantees = |cursor: &mut Self| {
            cursor.expect(preposition)?;
            let grantees = cursor.separated(",", Self::grantee)?;
            cursor.refuse_any(&["WITH GRANT OPTION", "WITH ADMIN OPTION", "GRANTED BY"])?;
            // Only owners grant, so no grant depends on another.
            cursor.eat_any(if giving == Giving::Revoke { &["CASCADE", "RESTRICT"] } else { &[] });
            Result::Ok(grantees)
        };
        if is_of_roles {
            return Ok(AccessControl::Membership(giving, self.separated(",", Self::grantee)?, grantees(self)?));
        }
        let all = self.eat_any(&["ALL PRIVILEGES", "ALL"]);
        let privileges = if all { Vec::new() } else { self.separated(",", Self::privileges)?.concat() };
        if self.sees("(") {
            let refusal = error!(Unsupported, "Levee grants nothing on single columns.");
            return Err(self.here(refusal.with_hint("Create a view of those columns, and grant that.")));
        }
        self.expect("ON")?;
        Ok(AccessControl::Privileges(giving, privileges, self.grant_target()?, grantees(self)?))
    }

    fn privileges(&mut self) -> Result<Vec<Privilege>> {
        if let Some((_, meant)) = SYNONYMS.iter().find(|(words, _)| self.eat(words)) {
            return Ok(meant.to_vec());
        } else if let Some((_, named)) = Privilege::NAMED.iter().find(|(words, _)| self.eat(words)) {
            return Ok(vec![*named]);
        }
        let hint = match () {
            () if self.sees("EXECUTE") => {
                "Anyone may call a function. It reads tables with its caller's rights.".into()
            }
            () if self.sees("TRUNCATE") => "TRUNCATE needs DELETE.".into(),
            () if self.sees("REFERENCES") => "A foreign key needs SELECT on the table that it refers to.".into(),
            () if self.sees("CONNECT") => "Every user may connect to every catalog.".into(),
            () => format!("There are {}, MODIFY and ALL.", Privilege::NAMED.map(|(words, _)| words).join(", ")),
        };
        Err(self.here(error!(Unsupported, "Levee has no privilege {}.", self.peek()).with_hint(hint)))
    }

    fn grant_target(&mut self) -> Result<GrantTarget> {
        self.refuse_any(&["ALL FUNCTIONS", "ALL ROUTINES", "EXTERNAL LOCATION"])?;
        let whole = [("ALL TABLES IN SCHEMA", Level::Table), ("ALL SEQUENCES IN SCHEMA", Level::Sequence)];
        if let Some((_, level)) = whole.into_iter().find(|(words, _)| self.eat(words)) {
            return Ok(GrantTarget::AllIn(level, self.separated(",", Self::name)?));
        }
        // A table may be called `location` or `schema`.
        let second = &self.parser.peek_nth_token_ref(1).token;
        let is_bare = matches!(second, Token::EOF | Token::SemiColon | Token::Period | Token::Comma)
            || ["TO", "FROM"].iter().any(|word| second.to_string().eq_ignore_ascii_case(word));
        if !is_bare && self.eat("LOCATION") {
            return Ok(GrantTarget::Location(self.string()?));
        }
        let level = if is_bare { Level::Table } else { self.level()? };
        if matches!(level, Level::Function | Level::Index) {
            return Err(self.here(error!(Unsupported, "Levee grants nothing on a function or an index.")));
        }
        Ok(GrantTarget::Objects(level, self.separated(",", Self::name)?))
    }

    /// What follows SHOW GRANTS.
    pub(super) fn show_grants(&mut self) -> Result<Statement> {
        let is_named = !self.at_end() && !self.sees("ON");
        self.eat_any(&["TO", "FOR"]);
        let grantee = is_named.then(|| self.grantee()).transpose()?;
        Ok(Statement::Inspect(Inspect::Grants(grantee, self.after("ON", Self::grant_target)?)))
    }
}
