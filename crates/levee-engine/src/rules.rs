//! Binding a table's constraints and defaults at the commit, for a write that is carried across a change of them.

use std::sync::Arc;

use levee_error::Result;
use levee_plan::{Environment, bind_rules};
use levee_query::Interrupt;
use levee_schema::Definition;
use levee_txn::{Authorship, RowStep, RuleBinder, TemporaryTables, Transaction, TransactionScope};

use crate::connection::Client;
use crate::engine::Engine;
use crate::holdings::Holdings;
use crate::settings::Settings;

/// Binds them as the connection's next statement would.
#[derive(Debug)]
pub(crate) struct Rules {
    pub engine: Arc<Engine>,
    pub settings: Settings,
    pub holdings: Arc<Holdings>,
}

impl RuleBinder for Rules {
    fn bind(
        &self,
        definition: &Arc<Definition>,
        defaults: &[usize],
        authorship: Option<Authorship>,
    ) -> Result<RowStep> {
        let Self { engine, settings, holdings } = self;
        let (warehouse, user) = (&engine.warehouse, settings.user.clone());
        let environment = Environment {
            connection: &Client::new(engine, settings, holdings, settings.dialect()),
            warehouse,
            transaction: &mut Transaction::new(
                warehouse.clone(),
                user,
                TransactionScope::Statement,
                TemporaryTables::default(),
            ),
            // No cancel stops a commit.
            executor: &engine.runtime.executor(settings.zone(), Interrupt::default()),
            notices: &mut Vec::new(),
        };
        let recipe = tokio::task::block_in_place(|| bind_rules(environment, definition, defaults, authorship))?;
        Ok(levee_write::checking_step(recipe, settings.zone()))
    }
}
