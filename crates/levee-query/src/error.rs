//! Errors across the border with DataFusion.
//!
//! The binder has refused every fault of the statement that can be seen without rows. What DataFusion still reports
//! gets its class from its variant alone, never from its words.

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use levee_error::{Class, Error, Result, error};

use crate::names::HIDDEN;

/// Carries one of Levee's errors through DataFusion unchanged.
pub fn external(cause: Error) -> DataFusionError {
    DataFusionError::External(Box::new(Carried(cause)))
}

/// From a worker only an error's text arrives, so this one's holds all of it.
#[derive(Debug)]
struct Carried(Error);

const DETAIL: &str = "\n\u{1}DETAIL: ";
const HINT: &str = "\n\u{1}HINT: ";

impl std::fmt::Display for Carried {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0)?;
        self.0.detail.iter().try_for_each(|detail| write!(f, "{DETAIL}{detail}"))?;
        self.0.hint.iter().try_for_each(|hint| write!(f, "{HINT}{hint}"))
    }
}

impl std::error::Error for Carried {}

impl Carried {
    fn read(text: &str) -> Option<Error> {
        let (name, rest) = text.strip_prefix('[')?.split_once("] ")?;
        let (rest, hint) = rest.rsplit_once(HINT).map_or((rest, None), |(rest, hint)| (rest, Some(hint)));
        let (message, detail) = rest.split_once(DETAIL).map_or((rest, None), |(rest, detail)| (rest, Some(detail)));
        let detailed = detail.into_iter().fold(Error::new(Class::named(name)?, message), Error::with_detail);
        Some(hint.into_iter().fold(detailed, Error::with_hint))
    }
}

pub(crate) fn too_many_rows() -> Error {
    error!(SubqueryTooManyRows, "A subquery that stands for one value returned more than one row.")
}

/// Turns DataFusion's errors into Levee's.
pub trait Planned<T> {
    /// Gives a failure its class.
    fn classified(self) -> Result<T>;
}

impl<T> Planned<T> for Result<T, DataFusionError> {
    fn classified(self) -> Result<T> {
        self.map_err(|cause| classify(&cause))
    }
}

fn classify(cause: &DataFusionError) -> Error {
    use DataFusionError::*;
    let (class, text) = match cause {
        Context(_, inner) | Diagnostic(_, inner) => return classify(inner),
        Shared(inner) => return classify(inner),
        Collection(all) if !all.is_empty() => return classify(&all[0]),
        External(inner) => return foreign(inner.as_ref()),
        ArrowError(inner, _) => return from_arrow(inner),
        NotImplemented(text) => (Class::Unsupported, text.clone()),
        Plan(text) => (Class::InvalidQuery, text.clone()),
        Execution(text) => (Class::InvalidValue, text.clone()),
        ResourcesExhausted(text) => return levee_memory::out_of_memory(text),
        IoError(inner) => return spill_error(inner),
        other => (Class::Internal, other.strip_backtrace()),
    };
    let text = text.replace(HIDDEN, "#");
    match text.split_once('\n') {
        Some((message, detail)) => Error::new(class, message).with_detail(detail.trim()),
        None => Error::new(class, text),
    }
}

fn foreign(cause: &(dyn std::error::Error + 'static)) -> Error {
    match (cause.downcast_ref::<Carried>(), cause.downcast_ref::<DataFusionError>()) {
        (Some(own), _) => own.0.clone(),
        (_, Some(inner)) => classify(inner),
        _ => Carried::read(&cause.to_string()).unwrap_or_else(|| error!(InvalidValue, "{cause}")),
    }
}

fn from_arrow(cause: &ArrowError) -> Error {
    match cause {
        ArrowError::ExternalError(inner) => foreign(inner.as_ref()),
        ArrowError::IoError(_, inner) => spill_error(inner),
        ArrowError::DivideByZero => error!(DivideByZero, "Division by zero."),
        ArrowError::ArithmeticOverflow(text) => error!(ArithmeticOverflow, "{text}."),
        ArrowError::CastError(text) | ArrowError::ParseError(text) => error!(CastInvalidInput, "{text}."),
        other => error!(InvalidValue, "{other}"),
    }
}

/// Operators touch no file but those that they spill to.
fn spill_error(cause: &std::io::Error) -> Error {
    levee_store::disk_full(cause).unwrap_or_else(|| error!(Storage, "Rows could not be spilled to disk: {cause}."))
}
