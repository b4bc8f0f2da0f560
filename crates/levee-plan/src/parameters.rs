//! A statement's `$1`, `$2`, ….

use arrow::array::ArrayRef;
use levee_schema::DataType;

/// What is known of a statement's parameters.
#[derive(Clone, Debug)]
pub enum Parameters {
    /// Their values, each as an array of one. The statement is about to run.
    Values(Vec<ArrayRef>),
    /// The types that the client has declared. The statement is only described, and its place gives each other its type.
    Types(Vec<Option<DataType>>),
}

impl Parameters {
    /// Gives an untyped parameter the type that its place calls for. Its first place decides.
    pub(crate) fn infer(&mut self, index: usize, wanted: &DataType) {
        if let Self::Types(types) = self
            && let Some(unknown @ None) = types.get_mut(index).filter(|_| *wanted != DataType::Void)
        {
            *unknown = Some(sent_as(wanted));
        }
    }

    pub(crate) fn into_types(self) -> Vec<Option<DataType>> {
        if let Self::Types(types) = self { types } else { Vec::new() }
    }
}

/// What no table holds is asked for as text, which every driver can send. OIDs are the exception.
fn sent_as(wanted: &DataType) -> DataType {
    match wanted {
        DataType::Time | DataType::Interval => DataType::String,
        _ if wanted.contains(&|inner| *inner == DataType::Oid) => wanted.clone(),
        _ => wanted.plain(),
    }
}
