//! What a statement would do to the views above its tables, for EXPLAIN IMPACT and for the warning of an ALTER.
//!
//! Nothing here reasons about what a view uses. Each is bound, in a copy of the transaction in which the table has its
//! new definition. So the answer is the one that a query would get.

use std::sync::Arc;

use levee_catalog::{Actor, Oid, SchemaName, TableEntry, TableName};
use levee_delta::Continuity;
use levee_error::{Class, Notice, Result};
use levee_schema::Definition;
use levee_sql::When;

use crate::binder::Binder;
use crate::bound::{Action, CatalogChange, Dropped, Fate, Impact, Prospect};
use crate::connection::Environment;
use crate::parameters::Parameters;
use crate::writes::{Effect, Redefinition, Replaced, Work, Write};

/// A table's next definition, and what that does to its columns.
type Next = (Arc<Definition>, Continuity);

impl Binder<'_> {
    pub(super) fn impact(&mut self, action: &Action) -> Result<Impact> {
        let mut impact = Impact::default();
        match action {
            Action::Write(write, _) if write.creates.is_none() => {
                let (entry, prospect) = (self.transaction.entry(&write.target.table)?.clone(), prospect(write));
                if let Prospect::Written { definition: Some(next), .. } = &prospect {
                    impact.views = self.view_fates(&entry, Some(next))?.into_iter().map(told).collect();
                }
                impact.tables.push((entry, prospect));
            }
            Action::Writes(writes) => {
                for write in writes {
                    impact.tables.push((self.transaction.entry(&write.target.table)?.clone(), prospect(write)));
                }
            }
            Action::Catalog(CatalogChange::Rename { from, if_exists, .. })
                if !if_exists || self.transaction.exists(from) =>
            {
                let entry = self.transaction.entry(from)?.clone();
                impact.views = self.view_fates(&entry, None)?.into_iter().map(told).collect();
                impact.tables.push((entry, Prospect::Renamed));
            }
            Action::Catalog(CatalogChange::Drop { objects, if_exists, cascade }) => {
                let names = objects
                    .iter()
                    .filter_map(|object| if let Dropped::Relation(name) = object { Some(name) } else { None });
                for name in names.filter(|name| !if_exists || self.transaction.exists(name)) {
                    let entry = self.transaction.entry(name)?.clone();
                    let fate = if *cascade { "CASCADE drops it too" } else { "without CASCADE, the DROP is refused" };
                    let broken = |view: TableEntry| (view.name, Fate::Stops(format!("It reads {name}; {fate}.")));
                    impact.views.extend(self.views_above(entry.oid).into_iter().map(broken));
                    impact.tables.push((entry, Prospect::Dropped));
                }
            }
            _ => {}
        }
        Ok(impact)
    }

    pub(super) fn warn_of_broken_views(&mut self, target: &Redefinition, continuity: Continuity) -> Result<()> {
        if self.is_dry || (target.old.columns == target.new.columns && continuity == Continuity::Kept) {
            return Ok(());
        }
        let entry = self.transaction.entry(&target.table)?.clone();
        for (view, [before, after]) in self.view_fates(&entry, Some(&(target.new.clone(), continuity)))? {
            let message = match after {
                _ if after == before || matches!(before, Fate::Stops(_)) => continue,
                Fate::Stops(why) => format!("This breaks the view {view}. {why}"),
                Fate::Continues(Some(caveat)) if continuity == Continuity::Broken => {
                    format!("This may break the view {view}. {caveat}")
                }
                Fate::Continues(_) => continue,
            };
            let hint = "CREATE OR REPLACE VIEW mends it. EXPLAIN IMPACT tells of this beforehand.";
            self.notices.push(Notice::warning(message, Some(hint.to_owned())));
        }
        Ok(())
    }

    /// The views that read a table or a view, also through others.
    fn views_above(&self, oid: Oid) -> Vec<TableEntry> {
        let (mut found, mut unvisited) = (Vec::<TableEntry>::new(), vec![oid]);
        while let Some(read) = unvisited.pop() {
            let both = [self.transaction.names(), self.transaction.names_of(&SchemaName::temporary())];
            for view in both.into_iter().flat_map(|names| names.dependent_views(read)) {
                if found.iter().all(|known| known.oid != view.oid) {
                    unvisited.push(view.oid);
                    found.push(view.clone());
                }
            }
        }
        found
    }

    /// Each view above a table, with how it fares now, and how it would if the table had its `next` definition.
    fn view_fates(&mut self, table: &TableEntry, next: Option<&Next>) -> Result<Vec<(TableName, [Fate; 2])>> {
        let views = self.views_above(table.oid);
        if views.is_empty() {
            return Ok(Vec::new());
        }
        let Self { connection, warehouse, executor, .. } = *self;
        let (transaction, notices) = (&mut self.transaction.clone(), &mut Vec::new());
        let environment = Environment { connection, warehouse, transaction, executor, notices };
        let mut trial = Binder::new(environment, Parameters::Types(Vec::new()));
        (trial.schema_as_of, trial.actor) = (None, Actor::System);
        let before = views.iter().map(|view| trial.fate_of(view)).collect::<Result<Vec<_>>>()?;
        if let Some((definition, continuity)) = next {
            trial.participant(&table.name)?.suppose(definition.clone(), *continuity)?;
        }
        views
            .into_iter()
            .zip(before)
            .map(|(view, before)| Ok((view.name.clone(), [before, trial.fate_of(&view)?])))
            .collect()
    }

    fn fate_of(&mut self, entry: &TableEntry) -> Result<Fate> {
        let fault = entry.view().and_then(|view| self.view_rows(entry, view).err());
        match (fault, self.recast.take()) {
            (Some(cause), _) if matches!(cause.class, Class::Cancelled | Class::Storage) => Err(cause),
            (Some(cause), _) => Ok(Fate::Stops(cause.message.clone())),
            (None, caveat) => Ok(Fate::Continues(caveat)),
        }
    }
}

fn told((view, fates): (TableName, [Fate; 2])) -> (TableName, Fate) {
    match fates {
        [Fate::Stops(_), Fate::Stops(why)] => (view, Fate::Stops(format!("It is broken already. {why}"))),
        [_, after] => (view, after),
    }
}

fn prospect(write: &Write) -> Prospect {
    let definition = match &write.work {
        Work::Restore(old) => Some((old.definition.clone(), Continuity::Interrupted)),
        _ => write.sets_definition.then(|| (write.target.new.clone(), write.continuity)),
    };
    let (removes_rows, adds_files) = match &write.work {
        Work::Change(change) => {
            let mut rules = change.rules.iter().filter(|rule| rule.when != When::NotMatched);
            (rules.any(|rule| !matches!(rule.effect, Effect::Nothing)), !change.deletes_whole_files)
        }
        Work::Restore(_) | Work::Convert(..) | Work::Clone(..) => (true, true),
        _ if write.on_conflict.as_ref().is_some_and(|on_conflict| on_conflict.update.is_some()) => (true, true),
        work => (!matches!(write.replaced, Replaced::Nothing), matches!(work, Work::Load(_))),
    };
    Prospect::Written { definition, removes_rows, adds_files }
}
