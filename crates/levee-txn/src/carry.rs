//! Bringing a draft up to date with an online table, so that it can commit after changes that it has not seen.
//!
//! `levee_schema`'s [`Carry`] decides what is possible. Mostly the draft then only takes the new definition. The rest
//! is work on rows:
//!
//! | Meanwhile | The draft |
//! |---|---|
//! | a constraint was added | checks its own rows |
//! | a column was added with a default | writes its inserted rows again, with that |
//! | a column that it adds was added too, or its id was taken | writes its files again |
//! | rows arrived, and it adds a constraint or converts a column | checks or converts those |

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::TryStreamExt;
use imbl::Vector;
use levee_data::{ChangeWriter, FileReader, FileWriter, change_type_field, holds_value};
use levee_delta::{DataFile, Snapshot};
use levee_error::{Class, Error, Result, error};
use levee_memory::Share;
use levee_schema::{Carry, Definition, Field};
use levee_sql::stored_paths;
use levee_store::now_millis;
use levee_values::{Projection, Zone};

use crate::{Arrivals, Conversion, Draft, RowStep, RuleBinder, Swap, Table};

type Files = Vec<Arc<DataFile>>;

/// One draft's way to a later version of its table.
pub(crate) struct CatchUp<'a> {
    pub table: &'a Arc<Table>,
    /// The draft has been judged against every commit up to this.
    pub latest: &'a Arc<Snapshot>,
    /// The files that those commits have added.
    pub arrived: Files,
    /// Nothing if there is no time for work on rows.
    pub rules: Option<&'a dyn RuleBinder>,
}

fn conflict(what: &str) -> Error {
    error!(MetadataChanged, "A concurrent commit {what}.").with_hint("Run the transaction again.")
}

fn stored(definition: &Definition, now: i64) -> Definition {
    definition.with_hidden(now).unwrap_or_else(|| definition.clone())
}

impl CatchUp<'_> {
    /// Returns false if it would take work on rows, and has no rules for that. Then, or if it fails, the draft is
    /// spoilt.
    pub(crate) async fn bring(&self, draft: &mut Draft) -> Result<bool> {
        let Some(before) = draft.caught_up().cloned() else { return Ok(true) };
        if !Arc::ptr_eq(&before.metadata, &self.latest.metadata) && before.definition != self.latest.definition {
            let carry = draft.definition().carry(
                &before.definition,
                &self.latest.definition,
                &draft.online.filled,
                &stored_paths,
            )?;
            if !Box::pin(self.carry(draft, carry)).await? {
                return Ok(false);
            }
        }
        if draft.sets_metadata
            && before.definition.properties.is_online()
            && !Box::pin(self.see_to_arrivals(draft, &before)).await?
        {
            return Ok(false);
        }
        draft.online.caught_up = Some(self.latest.clone());
        Ok(true)
    }

    async fn carry(&self, draft: &mut Draft, mut carry: Carry) -> Result<bool> {
        if draft.online.kept.as_ref().is_some_and(|kept| carry.returned.iter().any(|id| !kept.contains(id))) {
            return Err(conflict("brought back a column that this transaction has rewritten rows without"));
        }
        let written = draft.written_files();
        if !written.iter().any(|file| draft.online.inserted.contains(&file.key()))
            && draft.buffered.is_empty()
            && !draft.online.mixes_inserted
        {
            carry.defaults.clear();
        } else if !carry.defaults.is_empty() && draft.online.mixes_inserted {
            return Err(conflict(
                "added a column with a default, and this transaction has mixed its new rows with old ones",
            ));
        }
        let has_new_values = !draft.buffered.is_empty() || written.iter().any(|file| file.add.data_change);
        let works_on_rows = (carry.rewrites_files && !written.is_empty())
            || !carry.defaults.is_empty()
            || (carry.checks_rows && has_new_values);
        let old = draft.definition();
        draft.redefine(self.latest, carry.definition.clone())?;
        draft.online.filled = std::mem::take(&mut carry.filled);
        match self.rules {
            Some(rules) if works_on_rows => self.rework(draft, &old, &carry, rules).await?,
            None if works_on_rows => return Ok(false),
            _ => {
                let projection = Projection::new(&carry.ours.columns, &carry.definition.columns, &Zone::utc());
                draft.buffered = draft.buffered.iter().map(|rows| projection.apply(rows)).collect::<Result<_>>()?;
            }
        }
        let added: Files = draft.adds.values().cloned().collect();
        draft.respell(&added).map(|()| true)
    }

    /// Checks the draft's rows against its new definition, and writes again those that change.
    async fn rework(&self, draft: &mut Draft, old: &Definition, carry: &Carry, rules: &dyn RuleBinder) -> Result<()> {
        let (now, new) = (now_millis(), draft.definition());
        let [from, paired, to] = [old, &carry.ours, &new].map(|definition| Arc::new(stored(definition, now)));
        let step = |source: &Definition, target: &Arc<Definition>, defaults: &[usize]| {
            let RowStep { zone, apply } = rules.bind(target, defaults, self.table.authorship(self.latest.version))?;
            let projection = Projection::new(&source.columns, &target.columns, &zone);
            Result::Ok(RowStep { zone, apply: Arc::new(move |rows| apply(&projection.apply(rows)?)) })
        };
        if !draft.buffered.is_empty() {
            let step = step(&carry.ours, &new, &carry.defaults)?;
            draft.buffered = draft.buffered.iter().map(|rows| (step.apply)(rows)).collect::<Result<_>>()?;
        }
        let files = draft.written_files();
        if files.is_empty() {
            return Ok(());
        }
        let (inserts, others) = (step(&paired, &to, &carry.defaults)?, step(&paired, &to, &[])?);
        let reader = FileReader::of_all_columns(self.table.log.table.clone(), from, inserts.zone.clone());
        let mut replaced = HashMap::new();
        for file in files {
            let gets_defaults = !carry.defaults.is_empty() && draft.online.inserted.contains(&file.key());
            let step = if gets_defaults { &inserts } else { &others };
            if gets_defaults || carry.rewrites_files {
                let mut writer = FileWriter::new(draft.scratch.clone(), to.clone(), &Share::unqueued());
                step.run(&reader, &file, Some(&mut writer)).await?;
                replaced.insert(file.key(), writer.finish().await?);
            } else if carry.checks_rows && file.add.data_change {
                step.run(&reader, &file, None).await?;
            }
        }
        if carry.rewrites_files {
            self.rewrite_change_data(draft, old, carry).await?;
        }
        if draft.online.kept.is_some() && !replaced.is_empty() {
            draft.online.note_rewrite(&Field::ids(&to.columns));
        }
        draft.replace_written(&replaced);
        Ok(())
    }

    /// Records the draft's changes in change data files under the new definition, if it has any such file.
    async fn rewrite_change_data(&self, draft: &mut Draft, old: &Definition, carry: &Carry) -> Result<()> {
        if !draft.records_changes() {
            return Ok(());
        }
        let with_type = |definition: &Definition| [&definition.columns[..], &[change_type_field()]].concat();
        let projection = Projection::new(&with_type(&carry.ours), &with_type(&carry.definition), &Zone::utc());
        let reader = FileReader::new(self.table.log.table.clone(), Arc::new(old.clone()), with_type(old), Zone::utc());
        let mut writer = ChangeWriter::new(draft.scratch.clone(), &carry.definition, &Share::unqueued());
        let recorded = std::mem::take(&mut draft.change_files).into_iter().map(|file| (file, None));
        // The files that it still adds are replaced anyway, and are recorded later.
        let is_added =
            |(file, _): &(Arc<DataFile>, _)| draft.adds.get(&file.key()).is_some_and(|added| added.is_same(file));
        let unrecorded: Vector<_>;
        (draft.unrecorded_changes, unrecorded) = draft.unrecorded_changes.iter().cloned().partition(is_added);
        for (file, change) in recorded.chain(unrecorded.into_iter().map(|(file, change)| (file, Some(change)))) {
            let mut batches = reader.read(&file).await?;
            while let Some(rows) = batches.try_next().await? {
                let mut rows = projection.apply(&rows.batch)?;
                match change {
                    None => writer.write_typed(&rows).await?,
                    Some(change) => {
                        rows.remove_column(carry.definition.columns.len());
                        writer.write(&rows, change).await?;
                    }
                }
            }
        }
        draft.change_files = writer.finish().await?.into();
        Ok(())
    }

    async fn see_to_arrivals(&self, draft: &mut Draft, before: &Snapshot) -> Result<bool> {
        let is_new =
            |file: &Arc<DataFile>| self.latest.file_like(file).filter(|_| before.file_like(file).is_none()).cloned();
        let arrived: Files = self.arrived.iter().filter_map(is_new).collect();
        let definition = draft.definition();
        let emptied = match draft.online.arrivals.clone() {
            // Its conditions have the new types, and cannot be judged by the statistics of old files.
            Some(Arrivals::Converted(_)) if draft.has_read() => {
                let has_changed =
                    !self.arrived.is_empty() || draft.removes.values().any(|(file, _)| !self.latest.contains(file));
                let lost =
                    conflict("changed the rows that this transaction converts").with_class(Class::ConcurrentAppend);
                return if has_changed { Err(lost) } else { Ok(true) };
            }
            Some(Arrivals::Converted(conversion)) => return self.convert(draft, &conversion).await,
            Some(Arrivals::Restored { emptied, .. }) => emptied,
            _ => Vec::new(),
        };
        let checks = !arrived.is_empty() && definition.is_stricter_than(&self.latest.definition, &stored_paths)?;
        let Some(rules) = self.rules else { return Ok(!checks && (arrived.is_empty() || emptied.is_empty())) };
        let folder = &self.table.log.table;
        for (file, path) in
            arrived.iter().flat_map(|file| emptied.iter().map(move |path| (file, path))).collect::<Vec<_>>()
        {
            if holds_value(folder, &self.latest.definition, file, path).await? {
                return Err(
                    conflict("put a value in a column that this transaction drops").with_class(Class::ConcurrentAppend)
                );
            }
        }
        if checks {
            let step = rules.bind(&definition, &[], self.table.authorship(self.latest.version))?;
            let reader = FileReader::of_all_columns(folder.clone(), definition, step.zone.clone());
            for file in &arrived {
                step.run(&reader, file, None).await.map_err(|broken| match broken.class {
                    Class::CheckViolated => {
                        broken.with_class(Class::NewCheckViolated).adding("It was committed meanwhile.")
                    }
                    Class::NotNullViolated => {
                        broken.with_class(Class::NewNotNullViolated).adding("It was committed meanwhile.")
                    }
                    _ => broken,
                })?;
            }
        }
        Ok(true)
    }

    /// Converts each of the table's files that no group of the draft's has, or whose group has lost a file.
    async fn convert(&self, draft: &mut Draft, conversion: &Conversion) -> Result<bool> {
        let is_stale = |(sources, _): &mut (Files, Files)| !sources.iter().all(|file| self.latest.contains(file));
        for (sources, made) in draft.online.converted.extract_if(.., is_stale).collect::<Vec<_>>() {
            sources.iter().for_each(|file| drop(draft.removes.remove(&file.key())));
            made.iter().for_each(|file| drop(draft.adds.remove(&file.key())));
        }
        let done: BTreeSet<_> = draft.removes.keys().collect();
        let files: Files = self.latest.files().into_iter().filter(|file| !done.contains(&file.key())).collect();
        if self.rules.is_none() {
            return Ok(files.is_empty());
        }
        for (removed, added) in conversion.convert(files, &draft.scratch, &Share::unqueued()).await? {
            draft.online.converted.push((removed.clone(), added.clone()));
            draft.swap(Swap::of_rows(removed, added))?;
        }
        Ok(true)
    }
}

impl Draft {
    /// Takes the protocol and the metadata of `latest`, and then its own definition if it has one.
    fn redefine(&mut self, latest: &Snapshot, definition: Definition) -> Result<()> {
        let own_protocol = self.sets_protocol.then(|| self.snapshot.protocol.clone());
        self.snapshot.adopt_definition(latest);
        if self.sets_metadata {
            self.snapshot.protocol = own_protocol.unwrap_or(latest.protocol.clone());
            self.snapshot.set_definition(definition)?;
            self.sets_protocol |= self.snapshot.protocol != latest.protocol;
        }
        Ok(())
    }

    /// Puts other files with the same rows in place of some that it has written, which are given by key.
    fn replace_written(&mut self, replaced: &HashMap<String, Files>) {
        for (key, files) in replaced {
            let Some(old) = self.adds.remove(key) else { continue };
            self.adds.extend(files.iter().map(|file| (file.key(), file.with_data_change(old.add.data_change))));
            if self.online.inserted.contains(key) {
                self.online.inserted.extend(files.iter().map(|file| file.key()));
            }
            let stand_ins = |(file, change): (Arc<DataFile>, _)| {
                let files = if file.is_same(&old) { files.clone() } else { vec![file] };
                files.into_iter().map(move |file| (file, change))
            };
            self.unrecorded_changes =
                std::mem::take(&mut self.unrecorded_changes).into_iter().flat_map(stand_ins).collect();
        }
    }
}
