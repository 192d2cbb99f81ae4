//! Internal SQL functions that return their first argument. The engine's analyzer rules put them into query plans.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use std::sync::LazyLock;

/// An identity function that is declared volatile, so that the optimiser does not copy its argument.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Opaque;

/// Returns a scalar subquery's value, or fails if the second argument, the subquery's row count, is above 1.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct OnlyValue;

impl ScalarUDFImpl for Opaque {
    fn name(&self) -> &str {
        "framelake_opaque"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Volatile));
        &ANY
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(given[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.remove(0))
    }
}

impl ScalarUDFImpl for OnlyValue {
    fn name(&self) -> &str {
        "framelake_only_value"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(2, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(given[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.args[1].to_array(call.number_rows)?;
        if rows.as_primitive_opt::<Int64Type>().is_some_and(|rows| rows.iter().flatten().any(|rows| rows > 1)) {
            return exec_err!("Scalar subquery returned more than one row");
        }
        Ok(call.args.remove(0))
    }
}
