//! Window functions that are always computed in their own order.
//!
//! To save a sort, DataFusion runs a window function backwards where rows are sorted the other way. A serialised plan
//! does not say so, and on a cluster `lag` would become `lead`. `array_agg` would list its values backwards even in one
//! process.

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::string_agg::string_agg_udaf;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, WindowFunctionDefinition};
use datafusion::logical_expr::{Documentation, LimitEffect, PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExpr;
use std::sync::Arc;

/// Wraps a window function, and passes on all but its ability to be reversed.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Unreversed(pub Arc<WindowUDF>);

impl WindowUDFImpl for Unreversed {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn expressions(&self, arguments: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.0.expressions(arguments)
    }

    fn partition_evaluator(&self, arguments: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        self.0.partition_evaluator_factory(arguments)
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(arguments)
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.0.sort_options()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(given)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn limit_effect(&self, arguments: &[Arc<dyn PhysicalExpr>]) -> LimitEffect {
        self.0.inner().limit_effect(arguments)
    }
}

/// Stands in windows for an aggregate whose value depends on the order of its rows.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct UnreversedAggregate {
    name: String,
    inner: Arc<AggregateUDF>,
}

impl UnreversedAggregate {
    /// The stand-ins for `array_agg` and `string_agg`.
    pub fn all() -> [Self; 2] {
        [array_agg_udaf(), string_agg_udaf()]
            .map(|inner| Self { name: format!("framelake_window_{}", inner.name()), inner })
    }
}

impl FunctionRewrite for UnreversedAggregate {
    fn name(&self) -> &str {
        &self.name
    }

    fn rewrite(&self, expr: Expr, _: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        match expr {
            Expr::WindowFunction(mut call) if call.fun.name() == self.inner.name() => {
                call.fun = WindowFunctionDefinition::AggregateUDF(Arc::new(self.clone().into()));
                Ok(Transformed::yes(Expr::WindowFunction(call)))
            }
            other => Ok(Transformed::no(other)),
        }
    }
}

impl AggregateUDFImpl for UnreversedAggregate {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.inner.return_type(given)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.inner.create_sliding_accumulator(arguments)
    }
}
