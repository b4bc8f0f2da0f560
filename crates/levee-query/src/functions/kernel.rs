//! A scalar function from two closures: one for its type, and one for its values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use levee_error::Result;

use crate::external;

type Typing = dyn Fn(&[DataType]) -> Result<DataType> + Send + Sync;
type Body = dyn Fn(&[ArrayRef], &DataType) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
pub(super) struct Kernel {
    name: String,
    signature: Signature,
    typing: Arc<Typing>,
    body: Arc<Body>,
    pub recipe: Option<super::Recipe>,
}

/// `typing` also refuses wrong arguments, so that `body` can rely on them. Two kernels of one name are one function.
pub fn kernel(
    name: impl Into<String>,
    typing: impl Fn(&[DataType]) -> Result<DataType> + Send + Sync + 'static,
    body: impl Fn(&[ArrayRef], &DataType) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    Kernel::build(name.into(), Volatility::Immutable, Box::new(typing), Box::new(body))
}

/// A kernel that does something, and so is called only where the query reaches it.
pub fn effect(
    name: impl Into<String>,
    typing: impl Fn(&[DataType]) -> Result<DataType> + Send + Sync + 'static,
    body: impl Fn(&[ArrayRef], &DataType) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    Kernel::build(name.into(), Volatility::Volatile, Box::new(typing), Box::new(body))
}

impl Kernel {
    fn build(name: String, volatility: Volatility, typing: Box<Typing>, body: Box<Body>) -> ScalarUDF {
        let signature = Signature::one_of(vec![TypeSignature::VariadicAny, TypeSignature::Nullary], volatility);
        Self { name, signature, typing: typing.into(), body: body.into(), recipe: None }.into()
    }

    pub(super) fn with_recipe(&self, recipe: super::Recipe) -> Self {
        Self { recipe: Some(recipe), ..self.clone() }
    }
}

/// Runs a body on arrays, also where DataFusion passes constants.
pub(super) fn on_arrays(
    call: ScalarFunctionArgs,
    body: impl Fn(&[ArrayRef], &DataType) -> Result<ArrayRef>,
) -> datafusion::common::Result<ColumnarValue> {
    let result = body(&ColumnarValue::values_to_arrays(&call.args)?, call.return_type()).map_err(external)?;
    match call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
        false => Ok(ColumnarValue::Array(result)),
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> datafusion::common::Result<DataType> {
        (self.typing)(arguments).map_err(external)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        on_arrays(call, &*self.body)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
