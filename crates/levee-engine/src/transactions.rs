//! A session's transactions: beginning, committing and rolling back, with what each does to settings and cursors.

use std::sync::Arc;

use levee_error::Result;
use levee_sql::Modes;
use levee_txn::{LockScope, Transaction, TransactionScope};

use crate::authorize::{discreet, reads_unseen};
use crate::block::Block;
use crate::rules::Rules;
use crate::session::Session;
use crate::settings::{Assignment, Settings};

impl Session {
    pub(crate) fn begin(&self, scope: TransactionScope) -> Transaction {
        Transaction::new(self.engine.warehouse.clone(), self.settings.user.clone(), scope, self.temporary.clone())
    }

    pub(crate) fn open_block(&mut self) -> &mut Block {
        let block = self.block.take().unwrap_or_else(|| Block {
            transaction: self.begin(TransactionScope::Block),
            explicit: false,
            failed: false,
            savepoints: Vec::new(),
            settings: self.settings.clone(),
            locals: Vec::new(),
        });
        self.block.insert(block)
    }

    pub(crate) fn assign(&mut self, Assignment { name, value, local }: Assignment) -> Result<()> {
        let before = local.then(|| (name.clone(), self.settings.clone()));
        let locals = &mut self.open_block().locals;
        locals.retain(|(earlier, _)| local || !earlier.eq_ignore_ascii_case(&name));
        locals.extend(before);
        match value {
            Some(value) => self.settings.set(&name, &value),
            None => self.settings.restore(&name, &self.initial),
        }
    }

    pub(crate) fn roll_back_block(&mut self) {
        if let Some(block) = self.block.take() {
            self.undo(block.settings);
        }
    }

    fn undo(&mut self, settings: Settings) {
        self.settings = settings;
        self.cursors.roll_back();
        self.holdings.locks.give_up(LockScope::Transaction);
    }

    pub(crate) async fn commit_block(&mut self) -> Result<()> {
        let Some(block) = self.block.take() else { return Ok(()) };
        let committed = match self.cursors.hold(self.interrupt()).await {
            Ok(()) => self.commit(block.transaction).await,
            failed => failed,
        };
        if let Err(lost) = committed {
            self.undo(block.settings);
            return Err(lost);
        }
        for (name, before) in block.locals.iter().rev() {
            self.settings.restore(name, before).ok();
        }
        self.settings.modes = Modes::default();
        self.cursors.commit();
        self.holdings.locks.give_up(LockScope::Transaction);
        Ok(())
    }

    pub(crate) async fn commit(&mut self, mut transaction: Transaction) -> Result<()> {
        self.holdings.locks.check()?;
        transaction.raise_isolation(self.settings.isolation());
        let temporary = transaction.temporary.clone();
        let rules =
            Rules { engine: self.engine.clone(), settings: self.settings.clone(), holdings: self.holdings.clone() };
        let are_hidden = reads_unseen(&transaction);
        let committed = transaction.commit(Arc::new(rules)).await.map_err(|cause| discreet(cause, are_hidden))?;
        committed.into_iter().for_each(|table| self.engine.compactor.consider(table));
        self.temporary = temporary.committed();
        Ok(())
    }
}
