//! Liquid clustering: up to four columns by which OPTIMIZE lays a table's rows out.
//!
//! The log knows them by their physical names, so a rename leaves them as they are.

use levee_error::{Result, error, refuse};

use crate::{ColumnPath, DataType, Definition, Field, fold, no_column, same_name};

const MAX_COLUMNS: usize = 4;

impl Definition {
    /// The paths of the clustering columns, by their names in SQL.
    pub fn clustering_paths(&self) -> Vec<ColumnPath> {
        self.clustering.iter().filter_map(|physical| self.logical_path(physical)).collect()
    }

    /// The path that these physical names lead along, through structs alone.
    pub fn logical_path(&self, physical: &[String]) -> Option<ColumnPath> {
        let mut fields = &self.columns[..];
        let step = |name: &String| {
            let field = fields.iter().find(|field| same_name(field.physical_name(), name))?;
            fields = if field.data_type.is_struct() { field.data_type.parts() } else { &[] };
            Some(field.name.clone())
        };
        physical.iter().map(step).collect::<Option<_>>().map(ColumnPath)
    }

    /// Clusters by these columns or fields, and with none no longer. If the table `has_files`, they must have had
    /// statistics for them.
    pub fn cluster_by(&mut self, written: &[ColumnPath], has_files: bool, table: &str) -> Result<()> {
        if written.len() > MAX_COLUMNS {
            refuse!(TooManyClusteringColumns, "A table is clustered by at most {MAX_COLUMNS} columns.");
        }
        let (measured, mut clustering) = (self.measured_paths(), Vec::new());
        for path in written.iter().map(|path| Field::real_path(&self.columns, path).0) {
            let along = (1..=path.0.len()).map(|depth| Field::at(&self.columns, &path.0[..depth]));
            let physical: Option<Vec<_>> = along.map(|field| Some(field?.physical_name().to_owned())).collect();
            let physical = physical.filter(|physical| self.logical_path(physical).is_some());
            let physical = physical.ok_or_else(|| no_column(&path.0.join("."), &self.columns, table))?;
            if clustering.contains(&physical) {
                refuse!(DuplicateColumns, "The clustering column {path} is listed twice.");
            }
            clustering.push(physical);
        }
        self.clustering = clustering;
        self.validate_clustering()?;
        match self.clustering_paths().into_iter().find(|path| has_files && !measured.contains(path)) {
            Some(path) => {
                Err(error!(ClusteringWithoutStatistics, "The files of {table} have no statistics for {path}.")
                    .with_hint("Name it in the property delta.dataSkippingStatsColumns first."))
            }
            None => Ok(()),
        }
    }

    /// The columns and fields that get statistics: those that the properties ask for, and the clustering columns.
    pub fn measured_paths(&self) -> Vec<ColumnPath> {
        fn leaves(fields: &[Field], parent: &ColumnPath, found: &mut Vec<ColumnPath>) {
            for field in fields.iter().filter(|field| !field.is_hidden() && field.data_type != DataType::Void) {
                match &field.data_type {
                    DataType::Struct(parts) => leaves(parts, &parent.child(&field.name), found),
                    _ => found.push(parent.child(&field.name)),
                }
            }
        }
        let (listed, clustering, mut paths) =
            (self.properties.statistics_columns(), self.clustering_paths(), Vec::new());
        leaves(&self.columns, &ColumnPath::default(), &mut paths);
        paths.retain(|path| !self.is_partition_column(&path.0[0]));
        let count = self.properties.indexed_columns();
        let is_asked_for = |position: usize, path: &ColumnPath| match &listed {
            Some(listed) => (1..=path.0.len()).any(|depth| listed.contains(&fold(&path.0[..depth].join(".")))),
            None => position < count,
        };
        let measured = paths.into_iter().enumerate();
        measured
            .filter(|(at, path)| is_asked_for(*at, path) || clustering.contains(path))
            .map(|(_, path)| path)
            .collect()
    }

    pub(crate) fn validate_clustering(&self) -> Result<()> {
        if !self.clustering.is_empty() && !self.partition_columns.is_empty() {
            refuse!(ClusteredAndPartitioned, "A table is either clustered or partitioned.");
        }
        for physical in &self.clustering {
            let path = self.logical_path(physical).unwrap_or_default();
            let Some(Field { data_type, .. }) = Field::at(&self.columns, &path.0) else {
                return Err(error!(DropClusteringColumn, "A clustering column cannot be dropped.")
                    .with_hint("First cluster by other columns, or write ALTER TABLE … CLUSTER BY NONE."));
            };
            if !(data_type.is_number()
                || data_type.is_temporal()
                || data_type.is_text()
                || *data_type == DataType::Uuid)
            {
                refuse!(
                    ClusteringType,
                    "{path} is {data_type}, and a clustering column is a number, a time or a string."
                );
            }
        }
        Ok(())
    }
}
