//! This file fills the tables and views that list users, roles and grants.

use levee_catalog::{Need, PUBLIC, Role};
use levee_schema::Privilege;
use serde_json::{Value, json};

use super::rows::{Contents, merged};
use crate::Catalog;
use crate::catalog::{Relation, VIEWER};
use crate::rights::Principal;

pub(super) fn contents(table: &str) -> Option<Contents> {
    Some(Contents::listing(match table {
        "pg_roles" | "pg_authid" => |catalog| catalog.principals().iter().map(|own| role(catalog, own)).collect(),
        "pg_user" => {
            |catalog| catalog.principals().iter().filter(|own| own.logs_in).map(|own| role(catalog, own)).collect()
        }
        "pg_auth_members" => members,
        "table_privileges" | "role_table_grants" => {
            |catalog| catalog.relations().iter().flat_map(|table| privileges(catalog, table)).collect()
        }
        _ => return None,
    }))
}

/// With the columns of all three tables that list roles. Where there are no users, nobody stands above another.
fn role(catalog: &Catalog, Principal { name, oid, logs_in, role }: &Principal<'_>) -> Value {
    let creates = *role == Role::Schema;
    let is_super = creates && !catalog.viewer.user.accounts.is_empty();
    json!({
        "oid": oid, "rolname": name, "rolsuper": is_super, "rolinherit": true, "rolcreaterole": is_super,
        "rolcreatedb": creates, "rolcanlogin": logs_in, "rolreplication": false, "rolconnlimit": -1, "rolbypassrls": false,
        "usesysid": oid, "usename": name, "usesuper": is_super, "usecreatedb": creates, "userepl": false, "usebypassrls": false,
    })
}

fn members(catalog: &Catalog) -> Vec<Value> {
    let oids: std::collections::HashMap<_, _> =
        catalog.principals().into_iter().map(|own| (own.name, own.oid)).collect();
    let row = |(member, role): (&String, &String)| {
        Some(json!({"roleid": oids.get(role.as_str())?, "member": oids.get(member.as_str())?, "grantor": VIEWER}))
    };
    catalog.snapshot.names.rights().memberships().filter_map(row).collect()
}

/// The grants that the viewer is shown, and what the viewer may do without one.
fn privileges(catalog: &Catalog, table: &Relation) -> Vec<Value> {
    let (authority, user, object) =
        (catalog.authority(), catalog.viewer.user.name.as_str(), table.entry().map(Into::into));
    let grants = object.as_ref().map(|object| catalog.grants(object)).unwrap_or_default();
    let owns = object.as_ref().is_some_and(|object| authority.holds(object, Need::Ownership));
    let own = ["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE"].into_iter().filter(|privilege| {
        (owns || !authority.is_restricted()) && catalog.has_privilege(None, object.as_ref(), privilege) == Ok(true)
    });
    let granted = grants.iter().flat_map(|(to, held)| {
        held.iter().filter(|held| Privilege::OF_TABLES.contains(held)).map(|held| (*to, held.to_string()))
    });
    let all: std::collections::BTreeSet<_> = own.map(|privilege| (user, privilege.to_owned())).chain(granted).collect();
    let place = json!({"table_catalog": catalog.viewer.catalog, "table_schema": table.schema, "table_name": table.name,
        "grantor": catalog.owner_name(table.oid), "is_grantable": "NO", "with_hierarchy": "NO"});
    let row =
        |(to, privilege)| json!({"grantee": if to == PUBLIC { "PUBLIC" } else { to }, "privilege_type": privilege});
    all.into_iter().filter(|_| table.has_rows()).map(|grant| merged(row(grant), &place)).collect()
}
