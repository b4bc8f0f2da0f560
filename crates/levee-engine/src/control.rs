//! Statements about the connection itself: transaction control and settings.

use levee_catalog::SchemaName;
use levee_schema::{DataType, Field, Notice, Result, error, refuse};
use levee_sql::{Control, Level, Modes, Name};

use crate::outcome::{cell, columns_of};
use crate::session::Block;
use crate::settings::SEARCH_PATH;
use crate::{Outcome, Rows, Session};

const ALL_SETTINGS: [(&str, DataType); 2] = [("name", DataType::String), ("setting", DataType::String)];

impl Session {
    pub(crate) fn control_columns(&self, control: &Control) -> Result<Option<Vec<Field>>> {
        Ok(match control {
            Control::Show(Some(name)) => Some(vec![Field::new(name, DataType::String)]),
            Control::Show(None) => Some(columns_of(&ALL_SETTINGS)),
            Control::Fetch { cursor, .. } => Some(self.cursor_columns(cursor)?),
            _ => None,
        })
    }

    pub(crate) async fn control(&mut self, control: &Control) -> Result<Outcome> {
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
            Control::Commit | Control::Rollback => self.end(matches!(control, Control::Commit)).await?,
            Control::Savepoint(name) => {
                let block = self.explicit_block()?;
                block.savepoints.push((name.clone(), block.transaction.clone()));
                "SAVEPOINT"
            }
            Control::Release(name) => {
                let (block, index) = self.savepoint(name)?;
                block.savepoints.truncate(index);
                "RELEASE"
            }
            Control::RollbackTo(name) => {
                let (block, index) = self.savepoint(name)?;
                block.savepoints.truncate(index + 1);
                block.transaction.roll_back_to(&block.savepoints[index].1);
                block.failed = false;
                "ROLLBACK"
            }
            Control::Set { name, value, local } => {
                if *local {
                    let before = self.settings.clone();
                    self.open_block().locals.push((name.clone(), before));
                }
                match value {
                    Some(value) => self.settings.set(name, value)?,
                    None => self.settings.restore(name, &self.initial)?,
                }
                "SET"
            }
            Control::Reset(Some(name)) => self.settings.restore(name, &self.initial).map(|()| "RESET")?,
            Control::Reset(None) | Control::DiscardAll => {
                self.settings = self.initial.clone();
                if matches!(control, Control::DiscardAll) { "DISCARD ALL" } else { "RESET" }
            }
            Control::Show(name) => return self.show(name.as_deref()),
            Control::Fetch { cursor, rows } => return self.fetch(cursor, *rows),
            Control::Close(cursor) => self.close(cursor.as_deref()).map(|()| "CLOSE CURSOR")?,
            Control::Use { level, name } => self.use_name(*level, name).await.map(|()| "USE")?,
            // The protocol's prepared statements belong to the wire, which has dropped them.
            Control::Deallocate(name) => name.as_ref().map_or("DEALLOCATE ALL", |_| "DEALLOCATE"),
        };
        Ok(Outcome::Done(tag.to_owned()))
    }

    async fn end(&mut self, commit: bool) -> Result<&'static str> {
        if self.explicit_block().is_err() {
            self.notices.push(Notice::warning("No transaction is open.", None));
        }
        if commit && self.block.as_ref().is_none_or(|block| !block.failed) {
            return self.commit_block().await.map(|()| "COMMIT");
        }
        self.end_block();
        Ok("ROLLBACK")
    }

    fn set_modes(&mut self, modes: &Modes) {
        let block = self.open_block();
        block.read_only = modes.read_only.unwrap_or(block.read_only);
        block.transaction.raise_isolation(modes.isolation.unwrap_or_default());
    }

    fn explicit_block(&mut self) -> Result<&mut Block> {
        let block = self.block.as_mut().filter(|block| block.explicit);
        block.ok_or_else(|| error!(NoActiveTransaction, "Savepoints exist only after BEGIN."))
    }

    fn savepoint(&mut self, name: &str) -> Result<(&mut Block, usize)> {
        let block = self.explicit_block()?;
        let Some(index) = block.savepoints.iter().rposition(|(saved, _)| saved == name) else {
            refuse!(UnknownSavepoint, "There is no savepoint `{name}`.")
        };
        Ok((block, index))
    }

    fn show(&self, name: Option<&str>) -> Result<Outcome> {
        let Some(name) = name else {
            let rows = self.settings.all().into_iter().map(|(name, value)| vec![cell(name), cell(value)]).collect();
            return Ok(Rows::of(&ALL_SETTINGS, rows, &self.zone())?.tagged("SHOW"));
        };
        let rows = Rows::of(&ALL_SETTINGS[1..], vec![vec![cell(self.settings.get(name)?)]], &self.zone())?;
        Ok(Rows { columns: vec![Field::new(name, DataType::String)], ..rows }.tagged("SHOW"))
    }

    async fn use_name(&mut self, level: Level, name: &Name) -> Result<()> {
        let names = self.names().await?;
        let schema = match (level, &name.0[..]) {
            (Level::Catalog, [catalog]) => {
                SchemaName { catalog: names.catalog(catalog)?.clone(), ..SchemaName::initial() }
            }
            _ => names.schema(&crate::context::schema_name(&self.settings, name)?)?.clone(),
        };
        self.settings.catalog = schema.catalog;
        self.settings.set(SEARCH_PATH, &format!("\"{}\"", schema.name))
    }
}
