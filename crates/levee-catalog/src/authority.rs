//! The one place that decides whether a user may do something.
//!
//! ```text
//! catalog ──▶ schema ──▶ table ──▶ its own sequence          file:///in/ ──▶ file:///in/orders/
//! ```
//!
//! What is granted on something, or owning it, counts for all that lies within it. A user has what is granted to their
//! name, to their roles and to PUBLIC, and besides that what the role of the configuration file gives everywhere.
//!
//! A decision looks up each of those few names on each of those few objects, however many grants there are.

use std::cell::OnceCell;

use levee_error::{Error, Result, error};
use levee_schema::{Privilege, quote_name};

use crate::{Access, Actor, Names, Need, Object, Oid, PUBLIC, Role, SchemaName, Securable, TableEntry, User};

/// What one user may do at one moment.
pub struct Authority<'a> {
    names: &'a Names,
    /// The connection's user, even where this is another's authority.
    user: &'a User,
    name: &'a str,
    role: Role,
    /// The names whose grants count. An administrator never needs them.
    grantees: OnceCell<Vec<&'a str>>,
}

impl<'a> Authority<'a> {
    /// That of a user who has logged in.
    pub fn new(user: &'a User, names: &'a Names) -> Self {
        Self { names, user, name: &user.name, role: user.role, grantees: OnceCell::new() }
    }

    /// That of any user or role, by name.
    pub fn of<'b>(&'b self, name: &'b str) -> Authority<'b> {
        let role = match self.user.accounts.get(name) {
            _ if name == self.user.name => self.user.role,
            Some(account) => account.role,
            None => Role::None,
        };
        Authority { names: self.names, user: self.user, name, role, grantees: OnceCell::new() }
    }

    /// Whether the user may do everything.
    pub fn administers(&self) -> bool {
        self.role == Role::Schema
    }

    /// Whether some table may be hidden from the user.
    pub fn is_restricted(&self) -> bool {
        self.role == Role::None
    }

    /// Fails if the user has been dropped since logging in.
    pub fn check_exists(&self) -> Result<()> {
        let now = || self.names.rights().principal(&self.user.name).map(|user| user.oid);
        match self.user.oid {
            Some(oid) if now() != Some(oid) => {
                Err(error!(InsufficientPermissions, "The user `{}` was dropped.", self.user.name))
            }
            _ => Ok(()),
        }
    }

    /// Whether what is granted to a name counts for the user.
    pub fn acts_as(&self, grantee: &str) -> bool {
        self.grantees().contains(&grantee)
    }

    fn grantees(&self) -> &[&'a str] {
        self.grantees.get_or_init(|| [self.names.rights().with_roles(self.name), vec![PUBLIC]].concat())
    }

    /// An object and all that holds it, from the inside out.
    pub fn levels(&self, object: &Object) -> Vec<Securable> {
        let of_schema = |schema: &SchemaName| [self.names.schema_oid(schema), self.names.catalog_oid(&schema.catalog)];
        let oids: Vec<Option<Oid>> = match object {
            Object::Warehouse => Vec::new(),
            Object::Catalog(name) => vec![self.names.catalog_oid(name)],
            Object::Schema(schema) => of_schema(schema).into(),
            Object::Relation { name, oids: (own, table), .. } => {
                [[Some(*own), *table], of_schema(&name.schema)].concat()
            }
            Object::Location(url) => {
                return url.rmatch_indices('/').map(|(end, _)| Securable::Location(url[..=end].to_owned())).collect();
            }
        };
        oids.into_iter().flatten().map(Securable::Object).collect()
    }

    /// Whether the user meets a need on an object. A temporary table is its connection's own.
    pub fn holds(&self, object: &Object, need: impl Into<Need>) -> bool {
        match need.into() {
            need if self.role >= need.role() || object.schema().is_some_and(SchemaName::is_temporary) => true,
            Need::Privilege(Privilege::Usage) if let Object::Relation { oids: (own, _), .. } = object => {
                self.may_count(object, *own)
            }
            Need::Privilege(privilege) => self.owns_or_has(object, |held| held == privilege),
            Need::Ownership => self.owns_or_has(object, |_| false),
        }
    }

    /// Whoever may write to a sequence or to its table may take numbers from it. USAGE counts only on itself.
    fn may_count(&self, sequence: &Object, oid: Oid) -> bool {
        self.held_on(&Securable::Object(oid)).any(|held| held == Privilege::Usage)
            || self.owns_or_has(sequence, |held| matches!(held, Privilege::Insert | Privilege::Update))
    }

    fn held_on(&self, level: &Securable) -> impl Iterator<Item = Privilege> {
        let grants = self.names.rights().grants_on(level);
        self.grantees().iter().filter_map(move |grantee| grants?.get(*grantee)).flatten().copied()
    }

    fn owns_or_has(&self, object: &Object, is_wanted: impl Fn(Privilege) -> bool) -> bool {
        self.levels(object).iter().any(|level| {
            let owner = if let Securable::Object(oid) = level { self.names.rights().owner(*oid) } else { None };
            owner.is_some_and(|owner| self.acts_as(owner)) || self.held_on(level).any(&is_wanted)
        })
    }

    /// Fails with `InsufficientPermissions` unless a use is allowed. The hint is what would allow it.
    pub fn require(&self, Access { object, need, actor }: &Access) -> Result<()> {
        match actor {
            Actor::System => Ok(()),
            _ if self.role >= need.role() => Ok(()),
            Actor::User if self.holds(object, *need) => Ok(()),
            Actor::User => Err(self.refusal(object, *need)),
            Actor::Owner(owner) => {
                let owner = self.of(owner);
                if owner.holds(object, *need) { Ok(()) } else { Err(owner.refusal(object, *need)) }
            }
        }
    }

    fn refusal(&self, object: &Object, need: Need) -> Error {
        let (name, grantee) = (self.name, quote_name(self.name));
        let (lacked, hint) = match (need, object) {
            (Need::Privilege(privilege), _) => {
                (format!("{privilege} on {object}"), format!("GRANT {privilege} ON {object} TO {grantee}"))
            }
            (Need::Ownership, Object::Warehouse | Object::Location(_)) => {
                ("the right to administer".to_owned(), "Ask a user who has the role schema.".to_owned())
            }
            (Need::Ownership, _) => {
                (format!("the ownership of {object}"), format!("ALTER {object} OWNER TO {grantee}"))
            }
        };
        let refusal = match self.role {
            Role::None => error!(InsufficientPermissions, "`{name}` lacks {lacked}."),
            role => error!(InsufficientPermissions, "`{name}` has the role {role}, and lacks {lacked}."),
        };
        refusal.with_hint(hint)
    }

    /// Whose rights count for what a view reads, or for the files of a table.
    pub fn actor_in(&self, entry: &TableEntry) -> Actor {
        self.names.rights().owner(entry.oid).map_or(Actor::System, |owner| Actor::Owner(owner.to_owned()))
    }

    /// Whether the user holds something on a table, a view or a sequence, and so is shown it. Anyone may call a
    /// function, so that is shown to those who hold something on its schema.
    pub fn sees(&self, entry: &TableEntry) -> bool {
        let counts = |held| {
            if entry.is_function() { held != Privilege::UseCatalog } else { Privilege::OF_TABLES.contains(&held) }
        };
        !self.is_restricted()
            || entry.name.schema.is_temporary()
            || self.owns_or_has(&entry.into(), counts)
            || self.held_on(&Securable::Object(entry.oid)).next().is_some()
    }

    /// Whether the user holds something on a schema, or on something in it.
    pub fn sees_schema(&self, schema: &SchemaName) -> bool {
        !self.is_restricted()
            || self.owns_or_has(&Object::Schema(schema.clone()), |held| held != Privilege::UseCatalog)
            || self.names.tables(schema).any(|entry| self.sees(entry))
    }

    /// The same for a catalog.
    pub fn sees_catalog(&self, catalog: &str) -> bool {
        !self.is_restricted()
            || self.owns_or_has(&Object::Catalog(catalog.to_owned()), |_| true)
            || self.names.schemas(catalog).any(|(schema, _)| self.sees_schema(schema))
    }

    /// The name that an object's owner is shown under. One without an owner belongs to the administrators, for whom the
    /// user stands if they are one, and otherwise the first of them.
    pub fn shown_owner(&self, object: Oid) -> &'a str {
        let mut administrators = self.user.accounts.iter().filter(|(_, account)| account.role == Role::Schema);
        let first = administrators.next().map(|(name, _)| name).filter(|_| self.user.role != Role::Schema);
        self.names.rights().owner(object).unwrap_or(first.unwrap_or(&self.user.name))
    }
}
