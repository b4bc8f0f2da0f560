//! Numbering an identity column that Databricks has made, which has no sequence in the catalog.
//!
//! Such a column has only a high-water mark, in the schema. Servers that all went on from there would give the same
//! numbers, so they count in the table's own folder, and take the mark as the least that the count has come to.

use std::sync::Arc;

use levee_catalog::{Kind, Sequence, TableEntry};
use levee_delta::Marks;
use levee_error::{Result, error};
use levee_schema::{DataType, Definition, Field};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::marks::Taken;
use crate::{Counter, Participant};

/// The numbers of one such column, for one transaction.
#[derive(Clone, Debug)]
pub struct IdentityNumbers {
    counter: Arc<Counter>,
    /// The table's entry, as if it were the sequence.
    entry: TableEntry,
    definition: Arc<Definition>,
    /// The column's physical name.
    column: String,
    mark: Option<i64>,
    taken: Taken,
}

impl IdentityNumbers {
    /// Tells it from any other.
    pub fn id(&self) -> String {
        format!("{}_{}", self.entry.oid, self.column)
    }

    /// The next numbers. The transaction's commit moves the mark past them.
    pub async fn take(&self, count: usize) -> Result<Vec<i64>> {
        if let Some(mark) = self.mark {
            self.counter.pass(&self.entry, mark).await?;
        }
        let values = self.counter.take(&self.entry, count).await?;
        self.taken.note(Marks::from_iter(values.last().map(|last| (self.column.clone(), *last))), &self.definition);
        Ok(values)
    }
}

impl Participant {
    /// The numbers of one of its columns. Fails unless that is an identity column as Databricks makes them.
    pub fn identity_numbers(&self, column: &Field) -> Result<IdentityNumbers> {
        let identity = column.delta_identity().ok_or_else(|| error!(Internal, "`{}` does not count.", column.name))?;
        let (definition, physical) = (self.draft.definition(), column.physical_name());
        let digest = Sha256::digest(format!("{} {} {physical}", identity.start, identity.step));
        let id = Uuid::from_slice(&digest[..16]).map_err(|cause| error!(Internal, "{cause}"))?;
        let folder = self.table.log.table.child(&format!("_levee/identity/{id}"))?;
        let new = || Arc::new(Counter::new(folder, self.table.journal.clone()));
        let counter = self.table.counters.lock().entry(id).or_insert_with(new).clone();
        let sequence = Sequence {
            data_type: DataType::Long,
            start: identity.start,
            increment: identity.step,
            min: i64::MIN,
            max: i64::MAX,
            cycles: false,
            cache: 1,
            counter: id,
            first: identity.start,
            owner: None,
        };
        let known = self.draft.taken.joined(&Taken::default(), &definition);
        known.note(self.draft.base().map(|base| base.metadata.marks()).unwrap_or_default(), &definition);
        Ok(IdentityNumbers {
            counter,
            entry: TableEntry { kind: Kind::Sequence(sequence.into()), ..self.entry.clone() },
            column: physical.to_owned(),
            mark: known.marks().get(physical).copied(),
            taken: self.draft.taken.clone(),
            definition,
        })
    }
}
