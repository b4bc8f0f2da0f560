//! Statements about the connection itself: transaction control and settings.

use levee_catalog::{Role, SchemaName};
use levee_error::{Notice, Result, error, refuse};
use levee_plan::{cell, schema_name};
use levee_schema::{DataType, Field, Isolation};
use levee_sql::{Control, Level, Modes, Name};
use levee_txn::LockScope;

use crate::authorize::{authorize, discreet, reads_unseen};
use crate::block::{Block, Savepoint};
use crate::settings::{Assignment, DEFAULT_ISOLATION, DEFAULT_READ_ONLY, SEARCH_PATH};
use crate::{Outcome, Rows, Session};

/// The columns of `SHOW name`, or of `SHOW ALL`.
fn shown_columns(name: Option<&str>) -> Vec<Field> {
    name.map_or(vec!["name", "setting"], |name| vec![name])
        .into_iter()
        .map(|name| Field::new(name, DataType::String))
        .collect()
}

impl Session {
    pub(crate) fn control_columns(&self, control: &Control) -> Result<Option<Vec<Field>>> {
        Ok(match control {
            Control::Show(name) => Some(shown_columns(name.as_deref())),
            Control::Fetch { cursor, .. } => Some(self.cursor_columns(cursor)?),
            _ => None,
        })
    }

    pub(crate) async fn control(&mut self, control: &Control) -> Result<Outcome> {
        if let Control::Fetch { cursor, .. } | Control::Move { cursor, .. } = control {
            self.authorize_cursor(cursor).await?;
        }
        let tag = match control {
            Control::Begin(modes) => {
                if std::mem::replace(&mut self.open_block().explicit, true) {
                    self.notices.push(Notice::warning("A transaction is already open.", None));
                }
                self.set_modes(modes);
                "BEGIN"
            }
            Control::SetTransaction(modes) => {
                self.set_modes(modes);
                "SET"
            }
            Control::SetDefaultModes(Modes { isolation, read_only }) => {
                let level = isolation
                    .map(|level| if level == Isolation::Serializable { "serializable" } else { "repeatable read" });
                for (name, value) in [
                    (DEFAULT_ISOLATION, level.map(str::to_owned)),
                    (DEFAULT_READ_ONLY, read_only.map(|on| on.to_string())),
                ] {
                    value.map_or(Ok(()), |value| {
                        self.assign(Assignment { name: name.to_owned(), value: Some(value), local: false })
                    })?;
                }
                "SET"
            }
            Control::SetConstraints { names, is_deferred } => {
                self.set_constraints(names, *is_deferred).await.map(|()| "SET CONSTRAINTS")?
            }
            Control::Commit | Control::Rollback => self.end(matches!(control, Control::Commit)).await?,
            Control::Savepoint(name) => {
                let (settings, block) = (self.settings.clone(), self.explicit_block()?);
                block.savepoints.push(Savepoint {
                    name: name.clone(),
                    transaction: block.transaction.clone(),
                    settings,
                });
                "SAVEPOINT"
            }
            Control::Release(name) => {
                let (block, index) = self.savepoint(name)?;
                block.savepoints.truncate(index);
                self.cursors.release(index);
                "RELEASE"
            }
            Control::RollbackTo(name) => {
                let (block, index) = self.savepoint(name)?;
                block.savepoints.truncate(index + 1);
                block.transaction.roll_back_to(&block.savepoints[index].transaction);
                block.failed = false;
                self.settings = block.savepoints[index].settings.clone();
                self.cursors.roll_back_to(index);
                "ROLLBACK"
            }
            Control::Set { name, value, local } => {
                self.assign(Assignment { name: name.clone(), value: value.clone(), local: *local }).map(|()| "SET")?
            }
            Control::Reset(Some(name)) => {
                self.assign(Assignment { name: name.clone(), value: None, local: false }).map(|()| "RESET")?
            }
            Control::Reset(None) => {
                self.open_block();
                self.settings.modes = std::mem::replace(&mut self.settings, self.initial.clone()).modes;
                "RESET"
            }
            Control::DiscardAll if self.explicit_block().is_ok() => {
                refuse!(ActiveTransaction, "DISCARD ALL cannot run inside a transaction.")
            }
            Control::DiscardAll => {
                self.open_block().transaction.temporary = Default::default();
                (self.settings, self.cursors) = (self.initial.clone(), Default::default());
                *self.holdings.numbers.lock() = Default::default();
                self.holdings.locks.give_up(LockScope::Connection);
                "DISCARD ALL"
            }
            Control::DiscardTemporary => {
                self.open_block().transaction.temporary = Default::default();
                "DISCARD TEMP"
            }
            Control::DiscardSequences => {
                *self.holdings.numbers.lock() = Default::default();
                "DISCARD SEQUENCES"
            }
            Control::Undo(tag) => tag,
            Control::Show(name) => return self.show(name.as_deref()),
            Control::Fetch { cursor, rows } => return self.cursors.fetch(cursor, *rows).map(Outcome::Rows),
            Control::Move { cursor, rows } => return self.cursors.skip(cursor, *rows, self.interrupt()).await,
            Control::Close(cursor) => self.cursors.close(cursor.as_deref()).map(|()| "CLOSE CURSOR")?,
            Control::Use { level, name } => self.use_name(*level, name).await.map(|()| "USE")?,
            // The protocol's prepared statements belong to the wire, which has dropped them.
            Control::Deallocate(name) => name.as_ref().map_or("DEALLOCATE ALL", |_| "DEALLOCATE"),
        };
        Ok(Outcome::Done(tag.to_owned()))
    }

    /// No REVOKE takes away the reading that a role of the configuration allows.
    async fn authorize_cursor(&mut self, cursor: &str) -> Result<()> {
        if self.settings.user.role > Role::None {
            return Ok(());
        }
        let accesses = self.cursors.accesses(cursor)?;
        self.names().await?;
        authorize(&self.open_block().transaction, &accesses)
    }

    async fn end(&mut self, commit: bool) -> Result<&'static str> {
        if self.explicit_block().is_err() {
            self.notices.push(Notice::warning("No transaction is open.", None));
        }
        if commit && self.block.as_ref().is_none_or(|block| !block.failed) {
            return self.commit_block().await.map(|()| "COMMIT");
        }
        self.roll_back_block();
        Ok("ROLLBACK")
    }

    /// A name may be that of a key of any table on the search path.
    async fn set_constraints(&mut self, names: &[String], is_deferred: bool) -> Result<()> {
        let path: Vec<_> = self
            .settings
            .search_path()
            .into_iter()
            .map(|name| SchemaName { catalog: self.settings.catalog.clone(), name })
            .collect();
        let (interrupt, transaction) = (self.interrupt(), &mut self.open_block().transaction);
        let work = async {
            transaction.refresh_names(&[]).await?;
            for name in names {
                transaction.check_deferrable(name, &path).await?;
            }
            let checked = transaction.defer_keys(names, is_deferred).await;
            checked.map_err(|cause| discreet(cause, reads_unseen(transaction)))
        };
        interrupt.guard(Box::pin(work)).await
    }

    fn set_modes(&mut self, modes: &Modes) {
        self.open_block();
        let present = &mut self.settings.modes;
        *present = Modes {
            isolation: modes.isolation.or(present.isolation),
            read_only: modes.read_only.or(present.read_only),
        };
    }

    fn explicit_block(&mut self) -> Result<&mut Block> {
        let block = self.block.as_mut().filter(|block| block.explicit);
        block.ok_or_else(|| error!(NoActiveTransaction, "Savepoints exist only after BEGIN."))
    }

    fn savepoint(&mut self, name: &str) -> Result<(&mut Block, usize)> {
        let block = self.explicit_block()?;
        let Some(index) = block.savepoints.iter().rposition(|saved| saved.name == name) else {
            refuse!(UnknownSavepoint, "There is no savepoint `{name}`.")
        };
        Ok((block, index))
    }

    fn show(&self, name: Option<&str>) -> Result<Outcome> {
        let rows = match name {
            Some(name) => vec![vec![cell(self.settings.get(name)?)]],
            None => self.settings.all().into_iter().map(|(name, value)| vec![cell(name), cell(value)]).collect(),
        };
        Ok(Rows::of_cells(shown_columns(name), &rows, &self.zone())?.tagged("SHOW"))
    }

    async fn use_name(&mut self, level: Level, name: &Name) -> Result<()> {
        let names = self.names().await?;
        let schema = match (level, &name.0[..]) {
            (Level::Catalog, [catalog]) => SchemaName {
                catalog: names.catalog(catalog)?.clone(),
                name: self.settings.dialect().home_schema.to_owned(),
            },
            _ => names.schema(&schema_name(&self.settings.catalog, name)?)?.clone(),
        };
        self.settings.catalog = schema.catalog;
        self.settings.set(SEARCH_PATH, &format!("\"{}\"", schema.name))
    }
}
