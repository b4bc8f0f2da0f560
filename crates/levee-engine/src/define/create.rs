//! CREATE [OR REPLACE] TABLE [AS], managed or external.

use std::sync::Arc;

use levee_catalog::{Edit, Role, TableEntry};
use levee_delta::{Log, Operation};
use levee_error::{Class, Notice, Result, error, refuse};
use levee_schema::{Alteration, Definition, Field, KeyKind, same_name};
use levee_sql::{CreateTable, IfExists, Lifetime};
use levee_store::Folder;

use crate::context::{Context, Redefinition};
use crate::write::{Input, Load};

pub(crate) struct Creation {
    pub change: Redefinition,
    kind: Kind,
    input: Option<Input<'static>>,
}

enum Kind {
    New(TableEntry),
    /// Gives a name to the Delta table that is there.
    Register(TableEntry),
    /// A table without a log.
    Files(TableEntry),
    Replace,
}

impl Context<'_> {
    /// Returns the command tag.
    pub(crate) async fn create_table(&mut self, create: &CreateTable) -> Result<String> {
        let Some(Creation { change, kind, input }) = self.plan_create(create).await? else {
            self.notices.push(Notice::new(format!(
                "The table {} already exists. Skipped.",
                self.new_name(&create.table, create.lifetime)?
            )));
            return Ok("CREATE TABLE".to_owned());
        };
        let draft = match &kind {
            Kind::Register(entry) => {
                return self.transaction.create_table(entry.clone()).await.map(|_| "CREATE TABLE".to_owned());
            }
            Kind::Files(entry) => {
                return self.transaction.edit(Edit::Create(entry.clone())).map(|()| "CREATE TABLE".to_owned());
            }
            Kind::New(entry) => {
                self.transaction
                    .temporary
                    .on_commit_drop
                    .extend((create.lifetime == Lifetime::Transaction).then_some(entry.oid));
                &mut self.transaction.create_table(entry.clone()).await?.draft
            }
            Kind::Replace => self.draft(&change.table).await?,
        };
        if matches!(kind, Kind::Replace) {
            draft.replace_all(Vec::new()).await?;
        } else if draft.base().is_some() {
            refuse!(ProtocolChanged, "Another writer created a table at that location first.");
        }
        draft.set_definition((*change.new).clone()).await?;
        let operation = Operation::new(match (&kind, &input) {
            (Kind::Replace, None) => "CREATE OR REPLACE TABLE",
            (Kind::Replace, Some(_)) => "CREATE OR REPLACE TABLE AS SELECT",
            (_, None) => "CREATE TABLE",
            (_, Some(_)) => "CREATE TABLE AS SELECT",
        });
        let operation = operation.with_parameter("partitionBy", serde_json::json!(change.new.partition_columns));
        let Some(input) = input else {
            draft.record_operation(operation);
            return Ok("CREATE TABLE".to_owned());
        };
        let count = self.append_input(&Load::as_it_comes(change.clone()), input).await?;
        self.draft(&change.table).await?.record_operation(operation.with_metric("numOutputRows", count));
        Ok(format!("SELECT {count}"))
    }

    /// Nothing if the table exists and may stay.
    pub(crate) async fn plan_create(&mut self, create: &CreateTable) -> Result<Option<Creation>> {
        let table = self.new_name(&create.table, create.lifetime)?;
        self.require(Role::Schema, &table)?;
        let folder =
            create.location.as_deref().map(|location| self.engine.warehouse.external_folder(location)).transpose()?;
        let storage = match &folder {
            Some(_) if table.schema.is_temporary() => refuse!(Unsupported, "A temporary table has no LOCATION."),
            Some(folder) => levee_catalog::Kind::External(folder.url().to_string()),
            None if table.schema.is_temporary() => levee_catalog::Kind::Temporary,
            None => levee_catalog::Kind::Managed,
        };
        let entry = TableEntry::new(self.transaction.names().free_oid(), table.clone(), storage);
        let oid = self.transaction.find(&table).unwrap_or(&entry).oid;
        let (kind, old) = match (self.transaction.exists(&table), create.if_exists) {
            (true, IfExists::Skip) => return Ok(None),
            (true, IfExists::Refuse) => refuse!(TableExists, "The table {table} already exists."),
            _ if let Some(format) = &create.format => {
                let files = self.plan_file_table(create, format, folder.map(|folder| folder.url().to_string())).await?;
                let entry = TableEntry { kind: levee_catalog::Kind::Files(Arc::new(files)), ..entry };
                let change =
                    Redefinition { table, old: Arc::default(), new: entry.declared_definition().unwrap_or_default() };
                return Ok(Some(Creation { change, kind: Kind::Files(entry), input: None }));
            }
            (true, IfExists::Replace) => {
                let present = &self.transaction.table(&table).await?.table.log.table;
                if folder.is_some_and(|folder| folder.url() != present.url()) {
                    refuse!(Unsupported, "OR REPLACE cannot move {table} from {}.", present.location());
                }
                let draft = self.draft(&table).await?;
                draft.check_writable()?;
                (Kind::Replace, draft.definition())
            }
            (false, _) => match folder {
                Some(folder) if let Some(found) = Log::new(folder.clone())?.load().await? => {
                    return register(create, entry, &folder, found.definition).map(Some);
                }
                Some(folder) if create.columns.is_empty() && create.query.is_none() => {
                    return Err(error!(NoLog, "There is no Delta table at {}.", folder.location())
                        .with_hint("To create one there, give its columns."));
                }
                _ => (Kind::New(entry), Arc::default()),
            },
        };
        let (mut definition, mut input) = (self.declared(create)?, None);
        if let Some(query) = &create.query {
            let (columns, rows) = self.query_input(query).await?;
            (definition.columns, input) = (columns.iter().map(Field::plain).collect(), Some(rows));
        }
        let name = table.to_string();
        let mut new = old.replaced_by(definition, &name)?;
        for (constraint, expression) in create.checks.iter().cloned() {
            new = new.altered(&Alteration::AddCheck { name: constraint, expression }, &[], &name, self.notices)?;
        }
        // A foreign key may refer to this table's own primary key.
        let (foreign, unique): (Vec<_>, Vec<_>) =
            create.keys.iter().partition(|key| matches!(key.kind, KeyKind::Foreign(_)));
        for key in unique.into_iter().chain(foreign) {
            let key = self.resolved(key, (&table, oid), &new).await?;
            new = new.altered(&Alteration::AddKey(key), &[], &name, self.notices)?;
        }
        let new = Arc::new(new);
        self.validate_expressions(&new).await?;
        Ok(Some(Creation { change: Redefinition { table, old, new }, kind, input }))
    }

    /// The definition as the statement gives it, over the server's and then the connection's default properties.
    fn declared(&self, create: &CreateTable) -> Result<Definition> {
        let mut properties = self.engine.table_defaults.clone();
        self.settings.table_defaults().try_for_each(|(key, value)| properties.set(&key, value))?;
        create.properties.iter().try_for_each(|(key, value)| properties.set(key, value))?;
        let CreateTable { columns, partition_columns, comment, .. } = create.clone();
        Ok(Definition { columns, partition_columns, properties, comment })
    }
}

/// Registering changes nothing in the table, so whatever the statement says of it must be so already.
fn register(create: &CreateTable, entry: TableEntry, folder: &Folder, found: Arc<Definition>) -> Result<Creation> {
    let location = folder.location();
    if create.query.is_some() || create.if_exists == IfExists::Replace {
        return Err(error!(LocationNotEmpty, "There is already a Delta table at {location}.")
            .with_hint("Register it with CREATE TABLE … LOCATION alone, and then replace it."));
    }
    let same_columns = |a: &[Field], b: &[Field]| {
        same_name(&Field::list(a), &Field::list(b)) && a.iter().zip(b).all(|(a, b)| a.nullable || !b.nullable)
    };
    let mut properties = found.properties.clone();
    create.properties.iter().try_for_each(|(key, value)| properties.set(key, value))?;
    let differences = [
        ("columns", !create.columns.is_empty() && !same_columns(&create.columns, &found.columns)),
        (
            "partition columns",
            !create.partition_columns.is_empty()
                && !same_name(&create.partition_columns.join(","), &found.partition_columns.join(",")),
        ),
        ("properties", properties != found.properties),
        (
            "constraints or defaults",
            !create.checks.is_empty()
                || !create.keys.is_empty()
                || create
                    .columns
                    .iter()
                    .zip(&found.columns)
                    .any(|(a, b)| a.default().is_some() && a.default() != b.default()),
        ),
        ("comments", create.comment.is_some() && create.comment != found.comment),
    ];
    if let Some((what, _)) = differences.iter().find(|(_, differs)| *differs) {
        return Err(levee_error::Error::new(
            Class::CreateSchemaMismatch,
            format!("The Delta table at {location} has other {what}."),
        )
        .with_detail(format!(
            "It has {}, partitioned by ({}).",
            Field::list(&found.columns),
            found.partition_columns.join(", ")
        ))
        .with_hint("Leave them out, and the table's own are used."));
    }
    Ok(Creation {
        change: Redefinition { table: entry.name.clone(), old: found.clone(), new: found },
        kind: Kind::Register(entry),
        input: None,
    })
}
