//! The two metadata domains that Levee understands: the clustering columns, and the highest row id.

use serde_json::{Value, json};

use crate::{Domain, Snapshot};

const CLUSTERING: &str = "delta.clustering";
const ROW_TRACKING: &str = "delta.rowTracking";

impl Domain {
    fn of(domain: &str, configuration: &Value) -> Self {
        Self { domain: domain.to_owned(), configuration: configuration.to_string(), removed: false }
    }

    /// The action that makes these the clustering columns, each given by the physical names that lead to it.
    pub fn of_clustering(columns: &[Vec<String>]) -> Self {
        Self::of(CLUSTERING, &json!({"clusteringColumns": columns, "domainName": CLUSTERING}))
    }

    pub(crate) fn is_clustering(&self) -> bool {
        self.domain == CLUSTERING
    }

    pub(crate) fn of_last_row_id(id: i64) -> Self {
        Self::of(ROW_TRACKING, &json!({"rowIdHighWaterMark": id}))
    }
}

impl Snapshot {
    fn configuration(&self, domain: &str) -> Option<Value> {
        serde_json::from_str(&self.domains.get(domain).filter(|domain| !domain.removed)?.configuration).ok()
    }

    /// Spark writes each column as a list of names, and the protocol shows it as one name.
    pub(crate) fn clustering(&self) -> Vec<Vec<String>> {
        let path = |column: &Value| {
            serde_json::from_value(column.clone())
                .unwrap_or_else(|_| column.as_str().into_iter().map(str::to_owned).collect())
        };
        let configuration = self.configuration(CLUSTERING).unwrap_or_default();
        configuration["clusteringColumns"].as_array().into_iter().flatten().map(path).collect()
    }

    /// The highest row id that was ever given out.
    pub(crate) fn last_row_id(&self) -> Option<i64> {
        self.configuration(ROW_TRACKING)?["rowIdHighWaterMark"].as_i64()
    }
}
