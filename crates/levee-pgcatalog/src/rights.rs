//! Users, owners and grants in Postgres's terms: OIDs, lists such as `ada=arw/levee`, and `has_table_privilege`.

use std::collections::{BTreeMap, BTreeSet};

use levee_catalog::{Authority, Need, Object, Oid, PUBLIC, Role};
use levee_error::{Result, error, refuse};
use levee_schema::{Privilege, quote_identifier, same_name};

use crate::Catalog;
use crate::catalog::{Relation, VIEWER};

/// The OIDs of the configuration's users start here.
const FIRST_ACCOUNT: Oid = 14_000;
/// Postgres has no letter for EVOLVE SCHEMA, and its programs pass over one that they do not know.
const TABLE_LETTERS: [(Privilege, char); 5] = [
    (Privilege::Insert, 'a'),
    (Privilege::Select, 'r'),
    (Privilege::Update, 'w'),
    (Privilege::Delete, 'd'),
    (Privilege::EvolveSchema, 'e'),
];

const SEQUENCE_LETTERS: [(Privilege, char); 3] =
    [(Privilege::Select, 'r'), (Privilege::Update, 'w'), (Privilege::Usage, 'U')];

/// A row of `pg_roles`.
pub(crate) struct Principal<'a> {
    pub name: &'a str,
    pub oid: Oid,
    pub logs_in: bool,
    pub role: Role,
}

impl Catalog {
    /// The users of the configuration, the viewer, and all that SQL has made.
    pub(crate) fn principals(&self) -> Vec<Principal<'_>> {
        let (user, first) = (&self.viewer.user, self.authority().shown_owner(0));
        let made = self.snapshot.names.rights().principals().map(|made| Principal {
            name: &made.name,
            oid: made.oid,
            logs_in: made.password.is_some(),
            role: Role::None,
        });
        let roles = user.accounts.iter().map(|(name, account)| (name, account.role));
        let configured = roles.chain(user.accounts.is_empty().then_some((&user.name, user.role))).zip(FIRST_ACCOUNT..);
        let configured = configured.map(|((name, role), oid)| Principal { name, oid, logs_in: true, role });
        let by_name: BTreeMap<_, _> = made.chain(configured).map(|principal| (principal.name, principal)).collect();
        by_name
            .into_values()
            .map(|own| if own.name == first { Principal { oid: VIEWER, ..own } } else { own })
            .collect()
    }

    /// The user or role that a name or an OID in digits means.
    pub(crate) fn principal(&self, written: &str) -> Option<Principal<'_>> {
        let mut all = self.principals();
        let exact = all.iter().position(|own| own.name == written || written.parse() == Ok(own.oid));
        exact.or_else(|| all.iter().position(|own| same_name(own.name, written))).map(|at| all.swap_remove(at))
    }

    pub(crate) fn owner_name(&self, object: Oid) -> &str {
        // A table's indexes and sequences have its owner.
        let entry = self.snapshot.by_oid(object - object % levee_catalog::OID_STRIDE);
        match entry {
            Some(entry) if entry.name.schema.is_temporary() => &self.viewer.user.name,
            _ => self.authority().shown_owner(entry.map_or(object, |entry| entry.owner().unwrap_or(entry.oid))),
        }
    }

    pub(crate) fn owner_oid(&self, object: Oid) -> Oid {
        match self.owner_name(object) {
            first if first == self.authority().shown_owner(0) => VIEWER,
            name if let Some(made) = self.snapshot.names.rights().principal(name) => made.oid,
            name => self.principal(name).map_or(0, |principal| principal.oid),
        }
    }

    /// What each grantee holds on an object, also by grants on what holds it. Only an owner is shown that of others.
    pub(crate) fn grants(&self, object: &Object) -> BTreeMap<&str, BTreeSet<Privilege>> {
        let (authority, rights, mut all) = (self.authority(), self.snapshot.names.rights(), BTreeMap::new());
        if !rights.are_in_use() {
            return all;
        }
        let sees_all = authority.holds(object, Need::Ownership);
        for (depth, level) in authority.levels(object).iter().enumerate() {
            let grants = rights.grants_on(level).into_iter().flatten();
            for (to, held) in grants.filter(|(to, _)| sees_all || authority.acts_as(to)) {
                let counts = held.iter().filter(|privilege| depth == 0 || **privilege != Privilege::Usage);
                all.entry(to.as_str()).or_insert_with(BTreeSet::new).extend(counts);
            }
        }
        all
    }

    /// Nothing if there is no grant to show, which to Postgres means that only the owner has rights.
    fn access_list(
        &self,
        object: &Object,
        oid: Oid,
        owners: &str,
        letters: &[(Privilege, char)],
    ) -> Option<Vec<String>> {
        let owner = self.owner_name(oid);
        let item = |(to, held): (&str, BTreeSet<Privilege>)| {
            let own: String =
                letters.iter().filter(|(privilege, _)| held.contains(privilege)).map(|(_, sign)| sign).collect();
            (!own.is_empty() && to != owner).then(|| access_item(to, &own, owner))
        };
        let others: Vec<_> = self.grants(object).into_iter().filter_map(item).collect();
        (!others.is_empty()).then(|| [vec![access_item(owner, owners, owner)], others].concat())
    }

    /// A relation's `relacl`.
    pub(crate) fn relation_list(&self, relation: &Relation) -> Option<Vec<String>> {
        let entry = relation.entry().filter(|_| self.snapshot.names.rights().are_in_use())?;
        match entry.sequence() {
            Some(_) => self.access_list(&entry.into(), entry.oid, "rwU", &SEQUENCE_LETTERS),
            None => self.access_list(&entry.into(), entry.oid, "arwdDxt", &TABLE_LETTERS),
        }
    }

    /// A schema's `nspacl`. It leaves out USAGE, since pg_dump would write `UC` as ALL, which here means far more.
    pub(crate) fn schema_list(&self, name: &str, oid: Oid) -> Option<Vec<String>> {
        let own = self.access_list(&Object::Schema(self.schema_name(name)), oid, "UC", &[(Privilege::Create, 'C')]);
        if name != "public" {
            return own;
        }
        // Everyone may use any schema. pg_dump expects to be told so of `public`, and would else revoke that.
        let owner = self.owner_name(oid);
        let mut items = own.unwrap_or_else(|| vec![access_item(owner, "UC", owner)]);
        items.extend(items.iter().all(|item| !item.starts_with('=')).then(|| access_item(PUBLIC, "U", owner)));
        Some(items)
    }

    /// Whether a user, or else the viewer, has one of a list of Postgres's privileges. Without an object, they are
    /// those that everyone has, such as to call a function.
    pub(crate) fn has_privilege(&self, user: Option<&str>, object: Option<&Object>, listed: &str) -> Result<bool> {
        let (viewers, name) = (self.authority(), user.map(|user| self.grantee(user)).transpose()?);
        let authority = viewers.of(name.unwrap_or(&self.viewer.user.name));
        let each = listed.split(',').map(|written| holds(&authority, object, written.trim().to_uppercase().as_str()));
        Ok(each.collect::<Result<Vec<_>>>()?.contains(&true))
    }

    /// Whether a user, or else the viewer, has a role's rights.
    pub(crate) fn has_role(&self, user: Option<&str>, role: &str) -> Result<bool> {
        let (viewers, name) = (self.authority(), user.map(|user| self.grantee(user)).transpose()?);
        let authority = viewers.of(name.unwrap_or(&self.viewer.user.name));
        Ok(authority.administers() || authority.acts_as(self.grantee(role)?))
    }

    fn grantee(&self, written: &str) -> Result<&str> {
        match self.principal(written) {
            Some(principal) => Ok(principal.name),
            None if same_name(written, "public") => Ok(PUBLIC),
            // Where there are no users, every name is trusted.
            None if self.viewer.user.accounts.is_empty() => Ok(&self.viewer.user.name),
            None => Err(error!(UndefinedObject, "There is no user or role `{written}`.")),
        }
    }
}

pub(crate) fn access_item(grantee: &str, letters: &str, grantor: &str) -> String {
    let grantee = if grantee == PUBLIC { String::new() } else { quote_identifier(grantee) };
    format!("{grantee}={letters}/{}", quote_identifier(grantor))
}

fn holds(authority: &Authority<'_>, object: Option<&Object>, written: &str) -> Result<bool> {
    let (privilege, asks_to_grant) =
        written.strip_suffix(" WITH GRANT OPTION").map_or((written, false), |own| (own, true));
    let is_of_sequence = object.is_some_and(|object| object.keyword() == "SEQUENCE");
    let needs: Vec<Need> = match privilege {
        _ if asks_to_grant => vec![Need::Ownership],
        "USAGE" | "USE CATALOG" | "USE SCHEMA" if !is_of_sequence => return Ok(true),
        "CONNECT" | "EXECUTE" | "TEMP" | "TEMPORARY" => return Ok(true),
        "TRUNCATE" => vec![Privilege::Delete.into()],
        "REFERENCES" => vec![Privilege::Select.into()],
        "TRIGGER" => vec![Need::Ownership],
        "MODIFY" => Privilege::MODIFY.map(Need::from).into(),
        _ if let Some((_, own)) = Privilege::NAMED.iter().find(|(words, _)| *words == privilege) => vec![(*own).into()],
        _ => refuse!(InvalidValue, "There is no privilege {written}."),
    };
    let only_reads = needs == [Privilege::Select.into()];
    Ok(match object {
        Some(object) if only_reads || object.keyword() != "VIEW" => {
            needs.iter().all(|need| authority.holds(object, *need))
        }
        // Nobody writes to a view or to a system table.
        other => only_reads && other.is_none(),
    })
}
