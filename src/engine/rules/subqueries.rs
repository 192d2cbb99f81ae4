//! Makes a scalar subquery NULL if it has no row, and an error if it has several.
//!
//! On a cluster the subquery becomes a join, which would multiply rows. In one process, a column that cannot be NULL
//! would fail.

use crate::functions::OnlyValue;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ScalarUDF, Subquery, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::prelude::col;
use std::sync::Arc;

/// The analyzer rule that adds a row count to each uncorrelated scalar subquery that needs one.
#[derive(Debug)]
pub struct CheckScalarSubqueries;

/// Whether the subquery has at most one row, and its column is nullable already.
fn needs_no_check(query: &LogicalPlan) -> bool {
    query.max_rows().is_some_and(|rows| rows <= 1) && query.schema().field(0).is_nullable()
}

/// Rewrites a scalar subquery as an aggregate that fails on several rows. DataFusion itself requires a correlated
/// subquery to have one row.
fn with_row_check(expr: Expr) -> Result<Transformed<Expr>> {
    match expr {
        Expr::ScalarSubquery(query) if query.outer_ref_columns.is_empty() && !needs_no_check(&query.subquery) => {
            let column = query.subquery.schema().qualified_field(0);
            let name = column.1.name().clone();
            let summary = [first_value(Expr::from(column), vec![]).alias("value"), count(lit(1)).alias("rows")];
            let plan = LogicalPlanBuilder::from(query.subquery.clone())
                .aggregate(Vec::<Expr>::new(), summary)?
                .project([ScalarUDF::from(OnlyValue).call(vec![col("value"), col("rows")]).alias(name)])?
                .build()?;
            Ok(Transformed::yes(Expr::ScalarSubquery(Subquery { subquery: Arc::new(plan), ..query })))
        }
        other => Ok(Transformed::no(other)),
    }
}

impl AnalyzerRule for CheckScalarSubqueries {
    fn name(&self) -> &str {
        "framelake_check_scalar_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut has_changed = false;
        let in_node = |node: LogicalPlan| {
            let names = NamePreserver::new(&node);
            let node = node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(with_row_check)?.update_data(|expr| name.restore(expr)))
            })?;
            has_changed |= node.transformed;
            // The node's columns may now be NULL.
            if has_changed { node.data.recompute_schema().map(Transformed::yes) } else { Ok(node) }
        };
        Ok(plan.transform_up_with_subqueries(in_node)?.data)
    }
}
