//! The answer to each kind of request.

use axum::http::StatusCode;
use futures::{StreamExt, stream};
use levee_catalog::{Kind, Oid, SchemaName, TableEntry, TableName};
use levee_schema::same_name;
use levee_txn::Warehouse;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::caller::Caller;
use crate::failure::{Answer, Failure};
use crate::paging::Parameters;
use crate::shapes::{self, Opened, without_nulls};

const LOGS_AT_ONCE: usize = 16;
/// The credentials are empty, and so never expire. A client asks again after this many milliseconds.
const CREDENTIALS_TIME: i64 = 60 * 60 * 1000;

/// One request, once its user is known.
pub(crate) struct Asked<'a> {
    pub warehouse: &'a Warehouse,
    pub caller: Caller,
    pub parameters: Parameters,
}

fn listing(key: &str, items: Vec<Value>, next_page_token: Option<String>) -> Answer {
    Ok(without_nulls(json!({key: items, "next_page_token": next_page_token})))
}

impl Asked<'_> {
    fn find_catalog(&self, name: &str) -> Answer<&(String, Oid)> {
        let found = self.caller.names.catalogs().find(|(own, _)| same_name(own, name));
        found.filter(|(name, _)| self.caller.sees_catalog(name)).ok_or_else(|| Failure::missing("catalog", name))
    }

    fn find_schema(&self, catalog: &str, name: &str) -> Answer<&(SchemaName, Oid)> {
        let found = self.caller.names.schemas(catalog).find(|(own, _)| same_name(&own.name, name));
        let missing = || Failure::missing("schema", &format!("{catalog}.{name}"));
        found.filter(|(schema, _)| self.caller.sees_schema(schema)).ok_or_else(missing)
    }

    pub(crate) fn catalogs(&self) -> Answer {
        let shown = self.caller.names.catalogs().filter(|(name, _)| self.caller.sees_catalog(name));
        let (page, next) = self.parameters.page(shown, |(name, _)| name)?;
        listing("catalogs", page.into_iter().map(|own| shapes::catalog(&self.caller, own)).collect(), next)
    }

    pub(crate) fn catalog(&self, name: &str) -> Answer {
        Ok(shapes::catalog(&self.caller, self.find_catalog(name)?))
    }

    pub(crate) fn schemas(&self) -> Answer {
        let (catalog, _) = self.find_catalog(self.parameters.required("catalog_name")?)?;
        let shown = self.caller.names.schemas(catalog).filter(|(schema, _)| self.caller.sees_schema(schema));
        let (page, next) = self.parameters.page(shown, |(schema, _)| &schema.name)?;
        listing("schemas", page.into_iter().map(|own| shapes::schema(&self.caller, own)).collect(), next)
    }

    pub(crate) fn schema(&self, full_name: &str) -> Answer {
        let (catalog, name) =
            full_name.split_once('.').ok_or_else(|| Failure::invalid("A schema is named catalog.schema."))?;
        Ok(shapes::schema(&self.caller, self.find_schema(catalog, name)?))
    }

    /// A table that cannot be opened is listed without its columns and location, and does not hide the others.
    pub(crate) async fn tables(&self) -> Answer {
        let [catalog, schema] = ["catalog_name", "schema_name"].map(|name| self.parameters.required(name));
        let (schema, _) = self.find_schema(catalog?, schema?)?;
        let shown = self.caller.names.tables(schema).filter(|entry| self.caller.sees(entry));
        let (page, next) = self.parameters.page(shown, |entry| &entry.name.name)?;
        let describe = async |entry| shapes::table(&self.caller, entry, &self.open(entry).await.unwrap_or_default());
        let each: Vec<_> = page.into_iter().map(describe).collect();
        listing("tables", stream::iter(each).buffered(LOGS_AT_ONCE).collect().await, next)
    }

    pub(crate) async fn table(&self, full_name: &str) -> Answer {
        let [catalog, schema, name] = full_name
            .splitn(3, '.')
            .map(str::to_owned)
            .collect::<Vec<_>>()
            .try_into()
            .map_err(|_| Failure::invalid("A table is named catalog.schema.table."))?;
        let found = self.caller.names.table(&TableName { schema: SchemaName { catalog, name: schema }, name });
        let entry =
            found.filter(|entry| self.caller.sees(entry)).ok_or_else(|| Failure::missing("table", full_name))?;
        Ok(shapes::table(&self.caller, entry, &self.open(entry).await?))
    }

    /// Levee's own keys stay with it, so this tells only where the table is.
    pub(crate) async fn credentials(&self, body: &[u8]) -> Answer {
        let asked: Value = serde_json::from_slice(body)
            .map_err(|cause| Failure::invalid(format!("The body is not JSON: {cause}.")))?;
        let id = asked["table_id"].as_str().ok_or_else(|| Failure::invalid("The body has no table_id."))?;
        let found = id.parse::<Uuid>().ok().and_then(|id| self.caller.names.all_tables().find(|entry| entry.id == id));
        let entry = found.filter(|entry| self.caller.sees(entry)).ok_or_else(|| Failure::missing("table", id))?;
        match asked["operation"].as_str() {
            Some("READ") => {}
            Some("READ_WRITE") => {
                return Err(Failure::new(
                    StatusCode::FORBIDDEN,
                    "PERMISSION_DENIED",
                    "This API is for reading; write through SQL.",
                ));
            }
            _ => return Err(Failure::invalid("The operation is READ.")),
        }
        let url = self.open(entry).await?.location.ok_or_else(|| Failure::invalid("A view has no files."))?;
        Ok(shapes::empty_credentials(&url, levee_store::now_millis() + CREDENTIALS_TIME))
    }

    /// Taking a Delta table's snapshot also publishes any transaction over several tables that has committed.
    async fn open(&self, entry: &TableEntry) -> Answer<Opened> {
        if let Some(definition) = entry.declared_definition() {
            let location = if let Kind::Files(files) = &entry.kind { Some(files.url.clone()) } else { None };
            return Ok(Opened { definition, location, ..Opened::default() });
        }
        let table = self.warehouse.table(entry)?;
        let snapshot = table.committed_snapshot().await?;
        let location = table.log.table.url().as_str().trim_end_matches('/').to_owned();
        Ok(Opened {
            definition: snapshot.definition.clone(),
            location: Some(location),
            created_at: snapshot.metadata.created_time.or(Some(snapshot.timestamp)),
            updated_at: Some(snapshot.timestamp),
        })
    }
}
