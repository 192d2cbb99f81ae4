//! Replaces DataFusion's `get_field`, the function behind `value['field']`, so that a field of a NULL struct is NULL.
//! DataFusion's own ignores that the struct is NULL, and returns whatever the field's array holds in that row.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use framelake_lake::cells::with_nulls_in_fields;

/// Wraps DataFusion's `get_field`, and first copies a struct's NULLs into its fields.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct GetField(GetFieldFunc);

/// Swaps the wrapper in, since the planner does not look the function up by its name.
impl FunctionRewrite for GetField {
    fn name(&self) -> &str {
        "framelake_get_field"
    }

    fn rewrite(&self, expression: Expr, _: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        Ok(match expression {
            Expr::ScalarFunction(call) if call.func.inner().is::<GetFieldFunc>() => {
                Transformed::yes(ScalarUDF::from(Self::default()).call(call.args))
            }
            other => Transformed::no(other),
        })
    }
}

impl ScalarUDFImpl for GetField {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        self.0.schema_name(arguments)
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.0.return_type(given)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(call)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        call.args[0] = ColumnarValue::Array(with_nulls_in_fields(&call.args[0].to_array(call.number_rows)?)?);
        self.0.invoke_with_args(call)
    }
}
