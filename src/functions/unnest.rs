//! Makes `unnest` of a NULL struct give NULL fields. DataFusion's own returns whatever the fields' arrays hold in that
//! row.

use arrow::array::{AsArray, StructArray};
use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Projection, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Unnest,
    Volatility,
};
use datafusion::optimizer::AnalyzerRule;
use framelake_lake::cells::with_nulls_in_fields;
use std::sync::{Arc, LazyLock};

/// The function that is put between a struct and `unnest`, and the rule that puts it there.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NullFields;

impl AnalyzerRule for NullFields {
    fn name(&self) -> &str {
        "framelake_unnest"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut has_changed = false;
        let guard = |node| match node {
            LogicalPlan::Unnest(unnest) if !unnest.struct_type_columns.is_empty() => {
                has_changed = true;
                with_null_fields(unnest).map(LogicalPlan::Unnest).map(Transformed::yes)
            }
            // The node's columns may now be NULL.
            other if has_changed => other.recompute_schema().map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        };
        Ok(plan.transform_up_with_subqueries(guard)?.data)
    }
}

/// Puts a projection below the node that passes each of its struct columns through `NullFields`.
fn with_null_fields(Unnest { input, exec_columns, struct_type_columns, options, .. }: Unnest) -> Result<Unnest> {
    let columns = input.schema().columns().into_iter().enumerate().map(|(i, column)| {
        let value = Expr::Column(column.clone());
        match struct_type_columns.contains(&i) {
            true => ScalarUDF::from(NullFields).call(vec![value]).alias_qualified(column.relation, column.name),
            false => value,
        }
    });
    let input = LogicalPlan::Projection(Projection::try_new(columns.collect(), input)?);
    Unnest::try_new(Arc::new(input), exec_columns, options)
}

fn nullable(fields: &Fields) -> Fields {
    fields.iter().map(|field: &FieldRef| field.as_ref().clone().with_nullable(true)).collect()
}

impl ScalarUDFImpl for NullFields {
    fn name(&self) -> &str {
        "framelake_null_fields"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(if let DataType::Struct(fields) = &given[0] { DataType::Struct(nullable(fields)) } else { given[0].clone() })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let array = with_nulls_in_fields(&call.args[0].to_array(call.number_rows)?)?;
        let Some((fields, columns, nulls)) = array.as_struct_opt().cloned().map(StructArray::into_parts) else {
            return Ok(ColumnarValue::Array(array));
        };
        Ok(ColumnarValue::Array(Arc::new(StructArray::try_new_with_length(
            nullable(&fields),
            columns,
            nulls,
            array.len(),
        )?)))
    }
}
