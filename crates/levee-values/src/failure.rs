//! Arrow's errors as Levee's.

use arrow::error::ArrowError;
use levee_error::{Result, error};

/// Turns a failure of an Arrow kernel whose inputs Levee has already checked into an internal error.
pub trait Arrow<T> {
    /// The value, or that error.
    fn or_internal(self) -> Result<T>;
}

impl<T> Arrow<T> for Result<T, ArrowError> {
    fn or_internal(self) -> Result<T> {
        self.map_err(|cause| error!(Internal, "{cause}"))
    }
}
