//! From each kind of statement to the code that binds it.

use levee_catalog::Edit;
use levee_error::{Result, refuse};
use levee_query::Source;
use levee_schema::{Field, Privilege, diff};
use levee_sql::tree::With;
use levee_sql::{AccessControl, Giving, Name, Statement};

use super::explain::explained_write;
use crate::binder::{Binder, StreamUse};
use crate::bound::{Action, Bound, CatalogChange, Explained, Report, Tag};
use crate::connection::Environment;
use crate::parameters::Parameters;
use crate::report::{batch_of_cells, change_cells, fixed_columns};

/// Resolves a statement against the catalog and the tables' snapshots, which it pins in the transaction.
///
/// It stages nothing. It blocks while it waits for the store, and stops at a cancel or a timeout. Statements about the
/// connection, such as SET and BEGIN, are the session's own and are not bound.
pub fn bind(statement: &Statement, environment: Environment<'_>, parameters: Parameters) -> Result<Bound> {
    let mut binder = Binder::new(environment, parameters);
    let mut columns = fixed_columns(statement);
    binder.shows_plan = matches!(statement, Statement::Explain { .. } | Statement::ExplainWrite(_));
    binder.stream = streamed_into(statement)
        .map_or(StreamUse::Refused, |table| StreamUse::ForTable(table.clone(), Default::default()));
    let (action, tag) =
        binder.under_with(leading_with(statement), None, |binder| binder.statement(statement, &mut columns))?;
    binder.declare_action(&action)?;
    Ok(Bound { accesses: binder.accesses, columns, parameters: binder.parameters.into_types(), action, tag })
}

/// The table that keeps the positions of the streams which a statement may read.
fn streamed_into(statement: &Statement) -> Option<&Name> {
    match statement {
        Statement::Insert(insert) if !insert.overwrite && insert.replace_where.is_none() => Some(&insert.table),
        Statement::Merge(merge) => Some(&merge.target.table),
        Statement::Returning { write, .. }
        | Statement::ExplainWrite(write)
        | Statement::ExplainSchema(write)
        | Statement::ExplainImpact(write) => streamed_into(write),
        _ => None,
    }
}

/// The WITH clause before a write.
fn leading_with(statement: &Statement) -> Option<&With> {
    match statement {
        Statement::Insert(insert) => insert.with.as_ref(),
        Statement::Modify(modify) => modify.with.as_ref(),
        Statement::Merge(merge) => merge.with.as_ref(),
        Statement::Returning { write, .. }
        | Statement::ExplainWrite(write)
        | Statement::ExplainSchema(write)
        | Statement::ExplainImpact(write) => leading_with(write),
        _ => None,
    }
}

impl Binder<'_> {
    /// `columns` has the result's columns if they are fixed, and gets them otherwise.
    fn statement(&mut self, statement: &Statement, columns: &mut Option<Vec<Field>>) -> Result<(Action, Tag)> {
        match statement {
            Statement::Query(query) | Statement::Declare { query, .. } | Statement::CopyTo { query, .. } => {
                self.stream = StreamUse::ForClient;
                let relation = self.query(query)?;
                let (plan, fields) = self.result(relation)?;
                *columns = Some(fields);
                Ok((Action::Query(self.source_of(plan, query)?), Tag::Counted("SELECT")))
            }
            Statement::Explain { analyze, query } => {
                let relation = self.query(query)?;
                Ok((
                    Action::Explain(vec![Explained::Plan(self.result(relation)?.0.into())], *analyze),
                    Tag::plain("EXPLAIN"),
                ))
            }
            Statement::ExplainWrite(write) => {
                Ok((Action::Explain(explained_write(self.explained(write)?)?, false), Tag::plain("EXPLAIN")))
            }
            Statement::ExplainSchema(explained) => {
                self.explain_schema(explained, columns.as_deref().unwrap_or_default())
            }
            Statement::ExplainImpact(explained) => {
                let action = self.explained(explained)?;
                Ok((Action::Impact(self.impact(&action)?), Tag::plain("EXPLAIN")))
            }
            Statement::Returning { write, items } => match self.statement(write, columns)? {
                (Action::Write(bound, _), tag) => {
                    self.access(&bound.target.table, Privilege::Select)?;
                    let alias = match &**write {
                        Statement::Modify(modify) => modify.target.alias.as_deref(),
                        Statement::Insert(insert) => insert.alias.as_deref(),
                        _ => None,
                    };
                    let (returning, fields) = self.returning(alias, &bound.target, items)?;
                    *columns = Some(fields);
                    Ok((Action::Write(bound, Report::Returning(returning)), tag))
                }
                _ => refuse!(DeltaOnly, "A table of files takes only a plain INSERT INTO."),
            },
            Statement::Insert(insert) => Ok((self.insert(insert)?, Tag::Counted("INSERT 0"))),
            Statement::Modify(modify) => self.modify(modify),
            Statement::Merge(merge) => Ok((self.merge(merge)?, Tag::Counted("MERGE"))),
            Statement::CopyFrom { table, shape, columns, options } => {
                Ok((self.copy_from(table, shape.as_deref(), columns, options)?, Tag::Counted("COPY")))
            }
            Statement::CopyInto(copy) => self.copy_into(copy, columns),
            Statement::Export { query, location, options } => {
                Ok((self.export(query, location, options)?, Tag::Counted("COPY")))
            }
            Statement::CreateTable(create) => self.create_table(create),
            Statement::CreateFunction(create) => Ok((self.create_function(create)?, Tag::plain("CREATE FUNCTION"))),
            Statement::CreateView(create) => Ok((self.create_view(create)?, Tag::plain("CREATE VIEW"))),
            Statement::AlterTable(alter) => self.alter(alter),
            Statement::CreateIndex { table, key, if_not_exists } => {
                Ok((self.create_index(table, key, *if_not_exists)?, Tag::plain("CREATE INDEX")))
            }
            Statement::Sequence(sequence) => self.define_sequence(sequence),
            Statement::Truncate { tables, restarts, cascade } => {
                Ok((self.truncate(tables, *restarts, *cascade)?, Tag::plain("TRUNCATE TABLE")))
            }
            Statement::Lock { tables, excludes_writers } => {
                self.lock_tables(tables, *excludes_writers).map(|()| (Action::Nothing, Tag::plain("LOCK TABLE")))
            }
            Statement::Tidy { tables, vacuums } => self.tidy(tables, *vacuums),
            Statement::CommentOnColumn { names, comment } => self.comment_on_column(names, comment.clone()),
            Statement::Naming(naming) => self.naming(naming),
            Statement::Access(control) => self.access_control(control),
            Statement::SyncMetadata(table) => Ok((self.sync_metadata(table)?, Tag::plain("REPAIR TABLE"))),
            Statement::Convert(table, partitions) => {
                Ok((self.convert_to_delta(table, partitions.as_deref())?, Tag::plain("CONVERT")))
            }
            Statement::Partitions(table) => {
                let (action, fields) = self.partitions(table)?;
                *columns = Some(fields);
                Ok((action, Tag::Counted("SELECT")))
            }
            Statement::Inspect(inspect) => Ok((Action::Inspect(self.inspect(inspect)?), Tag::Counted("SELECT"))),
            Statement::Maintain { table, task } => self.maintain(table, task),
            Statement::Control(_) | Statement::Prepare { .. } | Statement::Execute(..) => {
                refuse!(Internal, "The session runs this statement.")
            }
        }
    }

    fn access_control(&mut self, control: &AccessControl) -> Result<(Action, Tag)> {
        let word = |giving: &Giving| if *giving == Giving::Grant { "GRANT" } else { "REVOKE" };
        let (action, tag) = match control {
            AccessControl::Create { name, password, roles, if_not_exists } => {
                (self.create_principal((name, password.as_ref()), roles, *if_not_exists)?, "CREATE ROLE")
            }
            AccessControl::SetPassword(user, password) => (self.set_password(user, password)?, "ALTER ROLE"),
            AccessControl::Drop { names, if_exists } => (self.drop_principals(names, *if_exists)?, "DROP ROLE"),
            AccessControl::Membership(giving, roles, members) => {
                return Ok((self.grant_roles(*giving, roles, members)?, Tag::Plain(format!("{} ROLE", word(giving)))));
            }
            AccessControl::Privileges(giving, privileges, target, grantees) => {
                (self.grant(*giving, privileges, target, grantees)?, word(giving))
            }
            AccessControl::CreateToken(user) => (self.create_token(user)?, "CREATE TOKEN"),
            AccessControl::DropToken(token) => (self.drop_token(token)?, "DROP TOKEN"),
            AccessControl::DropTokens(user) => (self.drop_tokens(user)?, "DROP TOKEN"),
        };
        Ok((action, Tag::plain(tag)))
    }

    /// What a statement would do, by the very binding that running it starts with.
    fn explained(&mut self, statement: &Statement) -> Result<Action> {
        let was_dry = std::mem::replace(&mut self.is_dry, true);
        let bound = self.statement(statement, &mut fixed_columns(statement));
        self.is_dry = was_dry;
        let (action, _) = bound?;
        // A write has declared its own, and trying out its change of the schema takes nothing more.
        if let Action::Catalog(_) = action {
            self.declare_action(&action)?;
        }
        Ok(action)
    }

    fn explain_schema(&mut self, explained: &Statement, columns: &[Field]) -> Result<(Action, Tag)> {
        let changes = match &self.explained(explained)? {
            Action::Write(write, _) => diff(&write.target.old.columns, &write.target.new.columns),
            Action::Catalog(CatalogChange::Edit(edit)) if let Edit::Create(entry) | Edit::Redefine(entry) = &**edit => {
                let [old, new] =
                    [self.transaction.find(&entry.name), Some(entry)].map(|entry| entry?.declared_definition());
                diff(&old.unwrap_or_default().columns, &new.unwrap_or_default().columns)
            }
            _ => Vec::new(),
        };
        let rows = batch_of_cells(columns, &changes.iter().map(change_cells).collect::<Vec<_>>(), &self.executor.zone)?;
        Ok((Action::Query(Source::Batch(rows)), Tag::plain("EXPLAIN")))
    }
}
