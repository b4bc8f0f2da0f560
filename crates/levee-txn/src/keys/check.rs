//! The three questions that keys ask of a change, and the errors that answer them.
//!
//! A change is blamed only for the keys that it has more often than the rows which it replaces. So a row that another
//! program wrote in breach of a key does not fail a statement which merely moves it to a new file.

use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::TryStreamExt;
use levee_catalog::TableName;
use levee_data::{KeyedRows, Keys, RowSet};
use levee_error::{Error, Result, Violated, error};
use levee_schema::{Field, Key, compared_type, quote_identifier};
use levee_values::{Style, render};

use super::delta::Delta;

/// A table as a change leaves it.
#[derive(Clone, Debug)]
pub(super) struct Outcome {
    pub name: TableName,
    pub rows: Arc<RowSet>,
}

impl Outcome {
    pub(super) fn keyed(&self, key: &Key) -> KeyedRows {
        self.rows.keyed(self.rows.definition.columns_of(key))
    }

    /// The keys that a child's foreign key refers to. Fails if it cannot.
    pub(super) fn referenced_by(&self, child: &Self, key: &Key) -> Result<KeyedRows> {
        let columns = self.rows.definition.parent_columns(&self.name.to_string(), &child.rows.definition, key)?;
        Ok(self.rows.keyed(columns))
    }

    /// Fails if a key that was added is there twice.
    pub(super) async fn check_unique(&self, key: &Key, delta: &Delta) -> Result<()> {
        let present = self.keyed(key);
        match Box::pin(blamed(delta, present.columns(), &present, |count| count > 1)).await? {
            Some(values) => Err(repeated(&self.name, key, &spelled(present.columns(), &values)?)),
            None => Ok(()),
        }
    }

    /// Fails if a key that was added has no parent.
    pub(super) async fn check_parents(&self, key: &Key, delta: &Delta, parent: &Self) -> Result<()> {
        let (own, parents) = (self.rows.definition.columns_of(key), parent.referenced_by(self, key)?);
        match Box::pin(blamed(delta, &own, &parents, |count| count == 0)).await? {
            Some(values) => Err(orphaned(&self.name, key, &spelled(&own, &values)?, &parent.name)),
            None => Ok(()),
        }
    }

    /// Fails if a key that is gone still has a child. Returns whether any is gone.
    pub(super) async fn check_children(&self, delta: &Delta, child: &Self, key: &Key) -> Result<bool> {
        let (present, children) = (self.referenced_by(child, key)?, child.keyed(key));
        let Some(removed) = alike(&delta.removed, present.columns()) else { return Ok(false) };
        let (mut groups, mut has_lost) = (removed.groups(), false);
        while let Some(keys) = groups.try_next().await? {
            let lost = having(&keys, &present, |count| count == 0).await?;
            has_lost |= !lost.is_empty();
            if let Some(values) = first(&removed, &having(&lost, &children, |count| count > 0).await?).await? {
                let (parent, name, spelled) = (&self.name.name, &child.name.name, spelled(present.columns(), &values)?);
                let refusal = error!(
                    ForeignKeyViolated,
                    "An update or delete on table \"{parent}\" violates foreign key constraint \"{}\" on table \"{name}\".",
                    key.name
                );
                let refusal =
                    refusal.with_detail(format_args!("Key {spelled} is still referenced from table \"{name}\"."));
                return Err(refusal.violating(violated(&child.name, key)));
            }
        }
        Ok(has_lost)
    }
}

/// Whether two sets of rows have a key in common in these columns.
pub(super) async fn meet(ours: &Arc<RowSet>, theirs: &Arc<RowSet>, columns: &[Field]) -> Result<bool> {
    let (ours, theirs) = (ours.keyed(columns.to_vec()), theirs.keyed(columns.to_vec()));
    let mut groups = ours.groups();
    while let Some(keys) = groups.try_next().await? {
        if !having(&keys, &theirs, |count| count > 0).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The keys of some rows in what these columns were under their definition, if they compared alike then.
fn alike(rows: &Arc<RowSet>, columns: &[Field]) -> Option<KeyedRows> {
    let then = |now: &Field| {
        let then = rows.definition.physical_column(now.physical_name())?;
        (compared_type(&then.data_type) == compared_type(&now.data_type)).then(|| then.clone())
    };
    columns.iter().map(then).collect::<Option<_>>().filter(|_| !rows.is_empty()).map(|columns| rows.keyed(columns))
}

/// Those of some keys whose number of rows passes a test.
async fn having(keys: &Keys, rows: &KeyedRows, test: fn(u32) -> bool) -> Result<Keys> {
    let counts = rows.count(keys).await?;
    Ok(keys.filtered(|at| test(counts[at])))
}

async fn first(rows: &KeyedRows, keys: &Keys) -> Result<Option<Vec<ArrayRef>>> {
    if keys.is_empty() { Ok(None) } else { Box::pin(rows.first_with(keys)).await }
}

/// The values of a key that a change has added in some columns, and whose number of rows in `table` is wrong.
async fn blamed(
    delta: &Delta,
    columns: &[Field],
    table: &KeyedRows,
    is_wrong: fn(u32) -> bool,
) -> Result<Option<Vec<ArrayRef>>> {
    let added = delta.added.keyed(columns.to_vec());
    let mut groups = added.groups();
    while let Some(keys) = groups.try_next().await? {
        let mut wrong = having(&keys, table, is_wrong).await?;
        if let Some(removed) = (!wrong.is_empty()).then(|| alike(&delta.removed, columns)).flatten() {
            let (now, then) = (added.count(&wrong).await?, removed.count(&wrong).await?);
            wrong = wrong.filtered(|at| now[at] > then[at]);
        }
        if let Some(values) = first(&added, &wrong).await? {
            return Ok(Some(values));
        }
    }
    Ok(None)
}

/// `(a, b)=(1, 2)`, from an array of one for each column.
pub(super) fn spelled(columns: &[Field], values: &[ArrayRef]) -> Result<String> {
    let names: Vec<_> = Field::names(columns).map(quote_identifier).collect();
    let values = values.iter().map(|value| render(value, 0, Style::Postgres)).collect::<Result<Vec<_>>>()?;
    Ok(format!("({})=({})", names.join(", "), values.join(", ")))
}

fn violated(table: &TableName, key: &Key) -> Violated {
    Violated { schema: table.schema.name.clone(), table: table.name.clone(), constraint: key.name.clone() }
}

/// Programs look for Postgres's words in this error and the next.
pub(super) fn repeated(table: &TableName, key: &Key, spelled: &str) -> Error {
    error!(UniqueViolated, "A duplicate key value violates unique constraint \"{}\" of {table}.", key.name)
        .with_detail(format_args!("Key {spelled} already exists."))
        .violating(violated(table, key))
}

pub(super) fn orphaned(table: &TableName, key: &Key, spelled: &str, parent: &TableName) -> Error {
    let (name, constraint) = (&table.name, &key.name);
    error!(
        ForeignKeyViolated,
        "An insert or update on table \"{name}\" violates foreign key constraint \"{constraint}\"."
    )
    .with_detail(format_args!("Key {spelled} is not present in table \"{}\".", parent.name))
    .violating(violated(table, key))
}
