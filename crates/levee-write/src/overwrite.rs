//! The old files of the partitions that an INSERT OVERWRITE writes to.

use std::collections::HashSet;
use std::sync::Arc;

use levee_data::{Partition, partitions};
use levee_delta::{DataFile, FileFilter};
use levee_error::Result;
use levee_schema::Definition;

/// Selects the files that share a partition with some others.
#[derive(Debug)]
pub(crate) struct SamePartitions(Arc<Definition>, HashSet<Partition>);

impl SamePartitions {
    pub(crate) fn as_those_of(files: &[Arc<DataFile>], table: &Arc<Definition>) -> Result<Self> {
        Ok(Self(table.clone(), partitions(files, table)?.into_iter().collect()))
    }

    pub(crate) fn exactly(&self, files: &[Arc<DataFile>]) -> Result<Vec<Arc<DataFile>>> {
        let located = files.iter().zip(partitions(files, &self.0)?);
        Ok(located.filter(|(_, partition)| self.1.contains(partition)).map(|(file, _)| file.clone()).collect())
    }
}

impl FileFilter for SamePartitions {
    fn select(&self, files: Vec<Arc<DataFile>>) -> Vec<Arc<DataFile>> {
        self.exactly(&files).unwrap_or(files)
    }
}
