//! GRANT, REVOKE, SHOW GRANTS and OWNER TO.

use levee_catalog::{Edit, Need, Object, PUBLIC, RightsEdit, SchemaName, Securable};
use levee_error::{Notice, Result, error, refuse};
use levee_schema::{Field, Privilege};
use levee_sql::{Giving, GrantTarget, Grantee, Level, Name};

use super::naming::catalog_name;
use crate::binder::Binder;
use crate::bound::Action;
use crate::report::{Cell, cell};

/// What can be granted on an object, and what ALL stands for there.
fn grantable(object: &Object) -> (Vec<Privilege>, Vec<Privilege>) {
    use Privilege::*;
    let (all, recorded): (&[_], &[_]) = match object {
        Object::Location(_) => return (vec![ReadFiles, WriteFiles], vec![ReadFiles, WriteFiles]),
        Object::Relation { keyword: "SEQUENCE", .. } => {
            return (vec![Select, Update, Usage], vec![Select, Update, Usage]);
        }
        Object::Relation { .. } => (&[], &[Usage]),
        Object::Schema(_) => (&[Create], &[Usage, UseSchema]),
        Object::Catalog(_) | Object::Warehouse => (&[Create], &[Usage, UseCatalog, UseSchema]),
    };
    let all = [&Privilege::OF_TABLES, all].concat();
    ([&all, recorded].concat(), all)
}

fn shown(grantee: &str) -> &str {
    if grantee == PUBLIC { "PUBLIC" } else { grantee }
}

impl Binder<'_> {
    /// A catalog, a schema, a table, a view or a sequence that must be there.
    fn named_object(&self, level: Level, name: &Name) -> Result<Object> {
        let names = self.transaction.names();
        Ok(match level {
            Level::Catalog => Object::Catalog(names.catalog(&catalog_name(name)?)?.clone()),
            Level::Schema => Object::Schema(self.existing_schema(name)?),
            Level::Table => self.transaction.entry(&self.table_name(name)?)?.into(),
            _ => self.transaction.entry(&self.of_level(name, level)?)?.into(),
        })
    }

    fn existing_schema(&self, name: &Name) -> Result<SchemaName> {
        match self.search_path().schema(name)? {
            implicit if self.transaction.lacks_implicit_schema(&implicit) => Ok(implicit),
            schema => self.transaction.names().schema(&schema).cloned(),
        }
    }

    fn objects_of(&self, target: &GrantTarget) -> Result<Vec<Object>> {
        match target {
            GrantTarget::Objects(level, names) => names.iter().map(|name| self.named_object(*level, name)).collect(),
            GrantTarget::Location(written) => {
                Ok(vec![Object::Location(self.warehouse.external_folder(written)?.url().to_string())])
            }
            GrantTarget::AllIn(level, schemas) => {
                let schemas = schemas.iter().map(|name| self.existing_schema(name)).collect::<Result<Vec<_>>>()?;
                let entries = schemas.iter().flat_map(|schema| self.transaction.names().tables(schema));
                let meant = entries.filter(|entry| entry.sequence().is_some() == (*level == Level::Sequence));
                Ok(meant.filter(|entry| !entry.is_function()).map(Object::from).collect())
            }
        }
    }

    /// What an owner's grants on an object are kept under. A schema that is only implicit so far is made for that.
    fn owned(&mut self, object: &Object, edits: &mut Vec<Edit>) -> Result<Securable> {
        self.require(object.clone(), Need::Ownership)?;
        match object {
            Object::Relation { name, .. } if name.schema.is_temporary() => {
                refuse!(Unsupported, "{name} is temporary, so no other connection could use it.")
            }
            Object::Schema(schema) if self.transaction.lacks_implicit_schema(schema) => {
                let oid = self.transaction.names().free_oid();
                edits.push(Edit::EnsureSchema(schema.clone(), oid));
                Ok(Securable::Object(oid))
            }
            _ => {
                let own = self.transaction.authority().levels(object).into_iter().next();
                own.ok_or_else(|| error!(Internal, "There is no {object}."))
            }
        }
    }

    /// An empty list of privileges means ALL.
    pub(super) fn grant(
        &mut self,
        giving: Giving,
        listed: &[Privilege],
        target: &GrantTarget,
        grantees: &[Grantee],
    ) -> Result<Action> {
        if let GrantTarget::AllIn(_, schemas) = target {
            self.check_holds_something_in(schemas)?;
        }
        let (objects, mut edits) = (self.objects_of(target)?, Vec::new());
        let securables = objects.iter().map(|object| self.owned(object, &mut edits)).collect::<Result<Vec<_>>>()?;
        let resolve = if giving == Giving::Grant { Self::grantee } else { Self::former_grantee };
        let grantees = grantees.iter().map(|grantee| resolve(self, grantee)).collect::<Result<Vec<_>>>()?;
        edits.extend(grantees.iter().filter_map(|grantee| self.expecting(grantee)).map(Edit::Rights));
        for (object, on) in objects.iter().zip(securables) {
            let (legal, all) = grantable(object);
            if let Some(other) = listed.iter().find(|privilege| !legal.contains(privilege)) {
                refuse!(InvalidGrant, "{other} is no privilege on {object}.");
            }
            for grantee in &grantees {
                let (on, to) = (on.clone(), grantee.clone());
                edits.push(Edit::Rights(match (giving, listed) {
                    (Giving::Grant, []) => RightsEdit::Grant(on, to, all.clone()),
                    (Giving::Grant, _) => RightsEdit::Grant(on, to, listed.to_vec()),
                    (Giving::Revoke, []) => RightsEdit::Revoke(on, to, legal.clone()),
                    (Giving::Revoke, _) => RightsEdit::Revoke(on, to, listed.to_vec()),
                }));
            }
            let is_container = matches!(object, Object::Catalog(_) | Object::Schema(_));
            if giving == Giving::Grant && listed.is_empty() && is_container && self.lexical.dialect.has_postgres_names {
                let message = format!("Unlike in Postgres, ALL on {object} covers the rows of every table in it.");
                self.notices.push(Notice::warning(message, Some("GRANT CREATE allows only new tables.".to_owned())));
            }
        }
        if giving == Giving::Revoke {
            self.warn_of_rights_kept(&edits, &objects, &grantees)?;
        }
        Ok(Action::Rights(edits, None))
    }

    /// So that a refusal does not name a table which the user is not shown.
    fn check_holds_something_in(&mut self, schemas: &[Name]) -> Result<()> {
        for schema in schemas.iter().map(|name| self.existing_schema(name)).collect::<Result<Vec<_>>>()? {
            let authority = self.transaction.authority();
            if !self.transaction.names().tables(&schema).all(|entry| authority.sees(entry)) {
                self.require(Object::Schema(schema), Need::Ownership)?;
            }
        }
        Ok(())
    }

    /// Whoever revokes expects the right to be gone. This tells of the first that is not.
    fn warn_of_rights_kept(&mut self, edits: &[Edit], objects: &[Object], grantees: &[String]) -> Result<()> {
        let mut after = self.transaction.names().clone();
        edits.iter().try_for_each(|edit| after.apply_in_place(edit))?;
        let Some(Edit::Rights(RightsEdit::Revoke(.., revoked))) = edits.last() else { return Ok(()) };
        let authority = levee_catalog::Authority::new(self.transaction.user(), &after);
        let kept = |(grantee, object): (&String, &Object)| {
            let is_needed = |privilege: &&Privilege| grantable(object).1.contains(privilege);
            let kept = revoked.iter().filter(is_needed).find(|kept| authority.of(grantee).holds(object, **kept))?;
            Some(format!("`{}` still has {kept} on {object}.", shown(grantee)))
        };
        let mut pairs = grantees.iter().flat_map(|grantee| objects.iter().map(move |object| (grantee, object)));
        let hint = "That comes with a role, with ownership, or with a grant to PUBLIC or on what holds it.";
        self.notices.extend(pairs.find_map(kept).map(|message| Notice::warning(message, Some(hint.to_owned()))));
        Ok(())
    }

    /// The grants that count on some objects, or else all. Only an owner is shown those of others.
    pub(super) fn grant_rows(&mut self, grantee: Option<&Grantee>, on: Option<&GrantTarget>) -> Result<Vec<Vec<Cell>>> {
        let wanted = grantee.map(|grantee| self.former_grantee(grantee)).transpose()?;
        let (names, authority) = (self.transaction.names(), self.transaction.authority());
        let everything = || names.rights().all_grants().filter_map(|(on, _)| names.object(on)).collect();
        let objects: Vec<_> = on.map_or_else(|| Ok(everything()), |target| self.objects_of(target))?;
        let (of_wanted, mut rows) = (wanted.as_ref().map(|name| authority.of(name)), Vec::new());
        for object in &objects {
            let sees_all = authority.holds(object, Need::Ownership);
            let is_shown = |to: &str| {
                (sees_all || authority.acts_as(to)) && of_wanted.as_ref().is_none_or(|wanted| wanted.acts_as(to))
            };
            for level in authority.levels(object).into_iter().take(if on.is_some() { usize::MAX } else { 1 }) {
                let Some((grants, holder)) = names.rights().grants_on(&level).zip(names.object(&level)) else {
                    continue;
                };
                for (to, held) in grants.iter().filter(|(to, _)| is_shown(to)) {
                    let counts = |privilege: &&Privilege| holder == *object || grantable(object).1.contains(privilege);
                    let row =
                        |privilege| vec![cell(shown(to)), cell(privilege), cell(holder.keyword()), cell(holder.key())];
                    rows.extend(held.iter().filter(counts).map(row));
                }
            }
        }
        rows.sort();
        rows.dedup();
        Ok(rows)
    }

    pub(super) fn give_owner(
        &mut self,
        (level, name, parameters): (Level, &Name, Option<&[Field]>),
        if_exists: bool,
        owner: &Grantee,
    ) -> Result<Action> {
        let found = match level {
            Level::Function => {
                self.function_taking(name, parameters).and_then(|name| Ok(self.transaction.entry(&name)?.into()))
            }
            Level::Index => refuse!(Unsupported, "An index has the owner of its table."),
            _ => self.named_object(level, name),
        };
        let object = match found {
            Ok(object) => object,
            Err(missing) => return self.skip_if(if_exists, missing),
        };
        // A dump names its owners, and is often restored where there are no users.
        if self.transaction.user().accounts.is_empty() {
            if let Grantee::Named(other) = owner
                && !levee_schema::same_name(other, self.connection.user())
            {
                let message = format!("`{other}` is not recorded as the owner, since this server has no users.");
                self.notices.push(Notice::warning(message, None));
            }
            return Ok(Action::Nothing);
        }
        let mut edits = Vec::new();
        let Securable::Object(oid) = self.owned(&object, &mut edits)? else {
            refuse!(Internal, "{object} has no OID.")
        };
        let (owner, authority) = (self.one_grantee(owner)?, self.transaction.authority());
        // These use their owner's rights, which a gift would lend to whoever has written them.
        let lends_rights =
            self.transaction.by_oid(oid).is_some_and(|entry| entry.files().is_some() || object.keyword() == "VIEW");
        if lends_rights && !authority.administers() && !authority.acts_as(&owner) {
            return Err(error!(InsufficientPermissions, "{object} would get the rights of `{owner}`.")
                .with_hint("Give it to one of your own roles, or ask a user who has the role schema."));
        }
        edits.extend(self.expecting(&owner).into_iter().chain([RightsEdit::Own(oid, owner)]).map(Edit::Rights));
        Ok(Action::Rights(edits, None))
    }
}
