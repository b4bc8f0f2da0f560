//! Running a write and staging its change, with the writes that follow from it: those of a load's bad rows, and those
//! by which foreign keys follow their parents.

use std::collections::VecDeque;

use futures::{StreamExt, stream};
use levee_catalog::TableName;
use levee_delta::Operation;
use levee_error::{Class, Notice, Result, refuse};
use levee_plan::{Departed, Environment, NewTable, Replaced, Work, Write, bind_reaction};
use levee_query::Executor;
use levee_schema::{Field, Isolation};
use levee_txn::{Referrer, Screen, Screening, Transaction, TransactionScope};
use levee_write::{Ends, Product};
use tokio::sync::mpsc;

use crate::connection::Client;
use crate::spool::spooled;

/// Foreign keys that update each other in a ring could go on for ever.
const MAX_REACTIONS: usize = 10_000;

/// Foreign keys, each with the parents that it has yet to follow.
type Reactions = VecDeque<(Referrer, Departed)>;

pub(crate) struct Writer<'a> {
    pub transaction: &'a mut Transaction,
    pub executor: &'a Executor,
    pub connection: &'a Client<'a>,
    pub notices: &'a mut Vec<Notice>,
}

impl Writer<'_> {
    /// Does all of that. The product no longer has its change or its notices.
    pub(crate) async fn write(&mut self, mut write: Write, ends: Ends<'_>) -> Result<Product> {
        let mut reactions = VecDeque::new();
        let product = match write.quarantine.take() {
            Some(second) => Box::pin(self.with_quarantine([write, *second], ends, &mut reactions)).await,
            None => self.stage(write, ends, &mut reactions).await,
        };
        let reacted =
            if product.is_ok() && !reactions.is_empty() { Box::pin(self.react(reactions)).await } else { Ok(()) };
        if self.transaction.scope() == TransactionScope::Block {
            self.transaction.show_writes();
        }
        reacted.and(product)
    }

    /// A load's bad rows are spooled while it runs, and then written to their table as if a client had sent them.
    async fn with_quarantine(
        &mut self,
        [load, second]: [Write; 2],
        ends: Ends<'_>,
        reactions: &mut Reactions,
    ) -> Result<Product> {
        let ((sender, mut receiver), memory) = (mpsc::channel(1), &self.executor.memory);
        let rejected = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed();
        let loading = self.stage(load, Ends { rejected: Some(sender), ..ends }, reactions);
        let (product, rejected) = futures::try_join!(loading, spooled(rejected, memory))?;
        if product.counts.quarantined > 0 || second.creates.is_some() {
            self.stage(second, Ends { client: Some(rejected), ..Ends::default() }, reactions).await?;
        }
        Ok(product)
    }

    /// Runs one write and stages its change. What foreign keys have to do about it is added to `reactions`.
    async fn stage(&mut self, mut write: Write, mut ends: Ends<'_>, reactions: &mut Reactions) -> Result<Product> {
        let (name, cascade) = (write.target.table.clone(), write.cascade);
        write.operation.note = write.operation.note.take().or(self.connection.settings.commit_note());
        if let Some(new) = write.creates.take() {
            Box::pin(self.create(new)).await?;
        }
        std::mem::take(&mut write.edits).into_iter().try_for_each(|edit| self.transaction.edit(edit))?;
        if write.on_conflict.is_some() || ends.rejected.is_some() {
            ends.screen = Box::pin(self.screen(&write, ends.rejected.is_some())).await?;
        }
        let may_depart = write
            .change()
            .is_some_and(|change| change.sets_off_reactions && change.touched().may_lose_keys(&write.target.new));
        let followers =
            if may_depart { Box::pin(self.followers(&write, &mut ends.watched)).await? } else { Vec::new() };

        let mut product = levee_write::run(write, self.transaction.table(&name).await?, self.executor, ends).await?;
        self.transaction.stage(&name, std::mem::take(&mut product.change)).await?;
        self.notices.append(&mut product.notices);
        for departed in std::mem::take(&mut product.departed).into_iter().filter(|departed| !departed.rows.is_empty()) {
            reactions.extend(followers.iter().map(|follower| (follower.clone(), departed.clone())));
        }
        if cascade {
            Box::pin(self.drop_stranded_keys(&name)).await?;
        }
        Ok(product)
    }

    async fn create(&mut self, NewTable { entry, is_converted, on_commit_drop }: NewTable) -> Result<()> {
        if is_converted {
            return self.transaction.convert_table(entry).await.map(drop);
        }
        self.transaction.temporary.on_commit_drop.extend(on_commit_drop.then_some(entry.oid));
        if self.transaction.create_table(entry).await?.draft.base().is_some() {
            refuse!(ProtocolChanged, "Another writer created a table at that location first.");
        }
        Ok(())
    }

    async fn screen(&mut self, write: &Write, has_quarantine: bool) -> Result<Option<Screen>> {
        let (name, definition) = (&write.target.table, &write.target.new);
        let arbiters = write.on_conflict.as_ref().map_or(&[][..], |on_conflict| &on_conflict.arbiters);
        let keeps_rows = matches!((&write.work, &write.replaced), (Work::Load(_), Replaced::Nothing));
        let asked = Screening { definition, arbiters, has_all_keys: has_quarantine, keeps_rows };
        let screen = self.transaction.screen(name, asked, &self.executor.memory).await?;
        // Which rows it inserts depends on those that are there.
        if screen.is_some()
            && definition.properties.isolation().max(self.connection.settings.isolation()) == Isolation::Serializable
        {
            self.transaction.table(name).await?.draft.reads.record_everything();
        }
        Ok(screen)
    }

    /// The foreign keys that change their own rows when a write's table loses a key. `watched` gets their columns.
    async fn followers(&mut self, write: &Write, watched: &mut Vec<Field>) -> Result<Vec<Referrer>> {
        let mut followers = self.transaction.referrers(&write.target.table).await?;
        followers.retain(|Referrer { key, .. }| {
            key.reference().is_some_and(|to| to.on_delete.changes_rows() || to.on_update.changes_rows())
        });
        let referenced =
            followers.iter().filter_map(|follower| write.target.new.referenced_columns(follower.key.reference()?));
        let referenced: Vec<_> = referenced.flatten().collect();
        watched.extend(write.target.new.columns.iter().filter(|column| referenced.contains(column)).cloned());
        Ok(followers)
    }

    async fn react(&mut self, mut reactions: Reactions) -> Result<()> {
        for _ in 0..MAX_REACTIONS {
            let Some((referrer, departed)) = reactions.pop_front() else { return Ok(()) };
            let environment = Environment {
                connection: self.connection,
                warehouse: &self.connection.engine.warehouse,
                transaction: self.transaction,
                executor: self.executor,
                notices: self.notices,
            };
            if let Some(write) = tokio::task::block_in_place(|| bind_reaction(environment, &referrer, departed))? {
                self.stage(write, Ends::default(), &mut reactions).await?;
            }
        }
        refuse!(LimitExceeded, "The actions of foreign keys have not come to an end after {MAX_REACTIONS} steps.")
    }

    /// Drops the foreign keys to a table that no longer has the keys which they need.
    async fn drop_stranded_keys(&mut self, name: &TableName) -> Result<()> {
        for Referrer { table, key } in self.transaction.referrers(name).await? {
            let child = self.transaction.table(&table).await?.draft.definition();
            let parent = self.transaction.table(name).await?.draft.definition();
            if parent.parent_columns("", &child, &key).is_err_and(|cause| cause.class == Class::InvalidForeignKey) {
                self.notices.push(Notice::new(format!("The foreign key `{}` of {table} is dropped too.", key.name)));
                let operation = Operation::new("DROP CONSTRAINT").with_parameter("name", &key.name);
                self.transaction.amend(&table, operation, |child| _ = child.properties.remove_key(&key.name)).await?;
            }
        }
        Ok(())
    }
}
