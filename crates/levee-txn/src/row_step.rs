//! Work on rows that a commit may need, and that only the binder can prepare.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use levee_data::{FileReader, FileWriter, Scratch};
use levee_delta::DataFile;
use levee_error::Result;
use levee_memory::{CORES, Share};
use levee_schema::Definition;
use levee_values::Zone;

use crate::Authorship;

/// Files below this size are converted together, up to eight times as much at once.
const SMALL_FILE: u64 = 4 << 20;

type Files = Vec<Arc<DataFile>>;

/// Turns some rows into as many others, or refuses them.
#[derive(Clone)]
pub struct RowStep {
    /// The zone in which it takes and gives timestamps.
    pub zone: Zone,
    /// The step itself.
    #[expect(clippy::type_complexity, reason = "it is named here")]
    pub apply: Arc<dyn Fn(&RecordBatch) -> Result<RecordBatch> + Send + Sync>,
}

impl fmt::Debug for RowStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowStep").finish_non_exhaustive()
    }
}

impl RowStep {
    /// Puts a file's live rows through the step, and those that it gives in `writer`, if there is one.
    pub(crate) async fn run(
        &self,
        reader: &FileReader,
        file: &Arc<DataFile>,
        mut writer: Option<&mut FileWriter>,
    ) -> Result<()> {
        let mut batches = reader.read(file).await?;
        while let Some(rows) = batches.try_next().await? {
            let rows = (self.apply)(&rows.batch)?;
            if let Some(writer) = &mut writer {
                writer.write(&rows).await?;
            }
        }
        Ok(())
    }
}

/// Prepares a table's constraints and defaults for a commit, under the settings of its connection.
pub trait RuleBinder: fmt::Debug + Send + Sync {
    /// A step that takes rows of `definition`, gives the columns at the positions in `defaults` their defaults, and
    /// holds the rows to the constraints. The definition may be one [with hidden columns](Definition::with_hidden).
    fn bind(&self, definition: &Arc<Definition>, defaults: &[usize], authorship: Option<Authorship>)
    -> Result<RowStep>;
}

/// How `TYPE … USING` rewrites a table.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// The definition that the files are read under.
    pub from: Arc<Definition>,
    /// The one that they are written under.
    pub to: Arc<Definition>,
    /// Makes the new rows from the old.
    pub step: RowStep,
}

impl Conversion {
    /// Converts files in groups, and gives each group with its new files. If another writer rewrites a file meanwhile,
    /// only its group has to be converted again.
    pub async fn convert(&self, files: Files, scratch: &Scratch, memory: &Share) -> Result<Vec<(Files, Files)>> {
        let reader = FileReader::of_all_columns(scratch.table().clone(), self.from.clone(), self.step.zone.clone());
        let convert = |group: Files| {
            let (reader, step) = (reader.clone().with_memory(memory), self.step.clone());
            let mut writer = FileWriter::new(scratch.clone(), self.to.clone(), memory);
            async move {
                for file in &group {
                    step.run(&reader, file, Some(&mut writer)).await?;
                }
                Ok((group, writer.finish().await?))
            }
        };
        let conversions: Vec<_> = grouped(files).into_iter().map(convert).collect();
        stream::iter(conversions).buffered(*CORES).try_collect().await
    }
}

fn grouped(files: Files) -> Vec<Files> {
    let (mut small, large): (Files, Files) = files.into_iter().partition(|file| file.size() < SMALL_FILE);
    let mut groups: Vec<_> = large.into_iter().map(|file| vec![file]).collect();
    small.sort_by(|a, b| a.add.partition_values.cmp(&b.add.partition_values));
    let mut room = 0;
    for file in small {
        if file.size() >= room {
            groups.push(Vec::new());
            room = 8 * SMALL_FILE;
        }
        room -= file.size();
        groups.last_mut().into_iter().for_each(|group| group.push(file.clone()));
    }
    groups
}
