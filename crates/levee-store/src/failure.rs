//! A store's failures as Levee's errors.

use std::io::ErrorKind;

use levee_error::{Class, Error, Result, error};
use levee_metrics::METRICS;

pub(crate) fn store_error(cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { path, .. } => error!(FileNotFound, "The file {path} does not exist.")
            .with_detail("VACUUM and erasing delete the files that only old versions need."),
        other => {
            METRICS.store_failures.inc();
            disk_full(&other).unwrap_or_else(|| error!(Storage, "The store failed: {}", crate::cloud::redacted(&other)))
        }
    }
}

/// The error for a failure that comes of a full disk or an exhausted quota, if this is one.
pub fn disk_full(failure: &(dyn std::error::Error + 'static)) -> Option<Error> {
    let mut causes = std::iter::successors(Some(failure), |cause| cause.source());
    let cause = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>())?;
    matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        .then(|| error!(DiskFull, "The disk is full: {cause}.").with_hint("Make room, and run the statement again."))
}

/// The error for a failure with a temporary file.
pub fn temporary_file_error(cause: impl std::error::Error + 'static) -> Error {
    disk_full(&cause).unwrap_or_else(|| error!(Storage, "A temporary file failed: {cause}."))
}

pub(crate) fn absent_as_none<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(absent) if absent.class == Class::FileNotFound => Ok(None),
        other => other.map(Some),
    }
}
