//! What a transaction has read of a table.
//!
//! A read is recorded as its condition and not as a list of files, since it also has to be checked against files that
//! did not exist yet. After `DELETE … WHERE day = 3`, a concurrent commit conflicts only if one of its files may hold a
//! row of day 3.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use levee_error::Result;
use levee_schema::Field;
use levee_values::Zone;
use parking_lot::Mutex;

use crate::DataFile;

/// A condition, as far as it can be judged from the log alone.
pub trait FileFilter: std::fmt::Debug + Send + Sync {
    /// The files that may hold a row which the condition selects.
    fn select(&self, files: Vec<Arc<DataFile>>) -> Vec<Arc<DataFile>>;

    /// The condition on single rows. Without one, every row of those files counts.
    fn on_rows(&self) -> Option<&dyn RowFilter> {
        None
    }
}

/// Batches of rows, each with a number that tells where it is from.
pub type NumberedBatches<'a> = BoxStream<'a, Result<(usize, RecordBatch)>>;

/// A condition on rows, for a table whose writers conflict by those. It errs only towards selecting.
pub trait RowFilter: Send + Sync {
    /// The columns that it looks at, and the zone of their timestamps.
    fn columns(&self) -> (&[Field], &Zone);

    /// The number of a batch that has a row which it may select, if one has. The batches have those columns, and this
    /// fails only if they do.
    fn find<'a>(&'a self, batches: NumberedBatches<'a>) -> BoxFuture<'a, Result<Option<usize>>>;
}

/// The conditions under which a transaction has read a table. Shared, since plans record them as they are made.
#[derive(Clone, Debug, Default)]
pub struct Reads(Arc<Mutex<Vec<Arc<dyn FileFilter>>>>);

impl Reads {
    /// Notes that the transaction depends on every row that the filter may select.
    pub fn record(&self, filter: Arc<dyn FileFilter>) {
        self.0.lock().push(filter);
    }

    /// Notes that the transaction depends on the whole table.
    pub fn record_everything(&self) {
        #[derive(Debug)]
        struct Everything;
        impl FileFilter for Everything {
            fn select(&self, files: Vec<Arc<DataFile>>) -> Vec<Arc<DataFile>> {
                files
            }
        }
        self.record(Arc::new(Everything));
    }

    /// Whether nothing was read, so that a write which removes nothing is a blind append.
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Each condition so far.
    pub fn filters(&self) -> Vec<Arc<dyn FileFilter>> {
        self.0.lock().clone()
    }

    pub(crate) fn matches_any(&self, files: &[Arc<DataFile>]) -> bool {
        !files.is_empty() && self.0.lock().iter().any(|filter| !filter.select(files.to_vec()).is_empty())
    }
}
