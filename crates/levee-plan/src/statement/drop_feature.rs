//! `ALTER TABLE … DROP FEATURE`: making a table do without a feature, so that older programs can open it again.

use std::sync::Arc;

use levee_delta::{Continuity, DataFile, Marks, Operation};
use levee_error::{Notice, Result, error, refuse, suggestion};
use levee_query::{DeltaTable, Extra};
use levee_schema::{Properties, Shape, same_name};

use super::place::Places;
use crate::binder::Binder;
use crate::bound::{Action, Report};
use crate::rows::{RowRecipe, Supply};
use crate::writes::{Redefinition, Work, Write};

impl Binder<'_> {
    pub(super) fn drop_feature(&mut self, mut target: Redefinition, written: &str) -> Result<Action> {
        let interrupt = self.executor.interrupt.clone();
        let draft = &mut self.participant(&target.table)?.draft;
        // A file that comes meanwhile might use it.
        draft.reads.record_everything();
        let snapshot = interrupt.wait_for(draft.snapshot())?;
        let (features, marks) = (snapshot.protocol.features(), snapshot.metadata.marks());
        let mut names = features.iter().map(|name| name.trim_end_matches("-preview"));
        let Some(feature) = names.find(|name| same_name(name, written.trim_end_matches("-preview"))) else {
            refuse!(FeatureNotPresent, "{} has no feature `{written}`.{}", target.table, suggestion(written, &features))
        };
        let (mut new, mut table) = ((*target.old).clone(), self.current(&target.table, Extra::None)?);
        let stays: fn(&DataFile) -> bool = match feature {
            "deletionVectors" => {
                new.properties.unset("delta.enableDeletionVectors")?;
                |file| !file.has_deletion_vector()
            }
            "typeWidening" => {
                new.properties.unset("delta.enableTypeWidening")?;
                // A dropped column that can return may have been widened too.
                if new.forget_widenings() || new.properties.is_online() { |_| false } else { |_| true }
            }
            "checkConstraints" => {
                for (name, _) in target.old.properties.checks() {
                    self.notices.push(Notice::new(format!("The constraint `{name}` is dropped.")));
                    new.properties.0.remove(&Properties::check_key(name));
                }
                |_| true
            }
            "columnMapping" => return self.drop_mapping(target, table, &marks),
            _ => {
                return Err(error!(FeatureNotRemovable, "Levee cannot drop the feature `{feature}`.")
                    .with_hint("It drops deletionVectors, typeWidening, columnMapping and checkConstraints."));
            }
        };
        target.new = Arc::new(new);
        table.files = table.files.iter().filter(|file| !stays(file)).cloned().collect();
        table.definition = Places::rewriting(&target, self.now).stored;
        Ok(Action::Write(dropping(feature, target, Work::Rewrite(table)).into(), Report::Nothing))
    }

    /// Writes every row again, with each column under its own name.
    fn drop_mapping(&mut self, mut target: Redefinition, table: DeltaTable, marks: &Marks) -> Result<Action> {
        let is_referred_to =
            !self.executor.interrupt.clone().wait_for(self.transaction.referrers(&target.table))?.is_empty();
        let oid = self.transaction.entry(&target.table)?.oid;
        if is_referred_to || self.transaction.names().sequences_of(oid).next().is_some() {
            return Err(error!(
                FeatureNotRemovable,
                "A sequence or a foreign key knows columns of {} by their mapping.", target.table
            )
            .with_hint("Drop that first, and add it again afterwards."));
        }
        target.new = Arc::new(target.old.without_mapping(&target.table.to_string())?);
        let (from, to) = (Arc::new(target.old.with_tracking()), Arc::new(target.new.with_tracking()));
        let same = |(at, column)| self.assignment(vec![at], column, Supply::Input(at), Shape::Cast);
        let assignments = to.columns.iter().enumerate().map(same).collect();
        let mut rules = self.row_rules(&to)?;
        rules.generated.clear();
        let renamed = |(column, mark): (&String, &i64)| Some((target.old.physical_column(column)?.name.clone(), *mark));
        let marks = marks.iter().filter_map(renamed).collect();
        let work = Work::Convert(DeltaTable { definition: from, ..table }, RowRecipe { assignments, rules }.into());
        let write = Write { marks, continuity: Continuity::Broken, ..dropping("columnMapping", target, work) };
        Ok(Action::Write(write.into(), Report::Nothing))
    }
}

fn dropping(feature: &str, target: Redefinition, work: Work) -> Write {
    let write = Write::new(target, work, Operation::new("DROP FEATURE").with_parameter("featureName", feature), &[]);
    Write {
        sets_definition: true,
        continuity: Continuity::Interrupted,
        dropped_feature: Some(feature.to_owned()),
        ..write
    }
}
