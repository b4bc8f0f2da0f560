//! Functions that are made for one statement.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use levee_error::Result;

use super::call::Call;

type Body = dyn Fn(&Call<'_>) -> Result<ArrayRef> + Send + Sync;

struct Closure {
    name: String,
    signature: Signature,
    result: DataType,
    body: Box<Body>,
}

/// A function from a closure. Within a statement, two of one name must be the same function.
///
/// An `Immutable` one may be evaluated while the statement is planned. A `Stable` one is evaluated only where the
/// query reaches it, and a `Volatile` one anew for each row.
pub fn closure(
    name: impl Into<String>,
    result: DataType,
    volatility: Volatility,
    body: impl Fn(&Call<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let signature = Signature::one_of(vec![TypeSignature::VariadicAny, TypeSignature::Nullary], volatility);
    Arc::new(Closure { name: name.into(), signature, result, body: Box::new(body) }.into())
}

impl ScalarUDFImpl for Closure {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        Call::run(&call, self.signature.volatility == Volatility::Volatile, &self.body)
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Closure {}

impl Hash for Closure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
