//! Makes a scalar subquery NULL if it has no row, and an error if it has several.
//!
//! On a cluster it becomes a join, which would multiply rows. In one process, a column that cannot be NULL would fail.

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

#[derive(Debug)]
pub struct CheckScalarSubqueries;

fn is_safe(query: &LogicalPlan) -> bool {
    query.max_rows().is_some_and(|rows| rows <= 1) && query.schema().field(0).is_nullable()
}

/// DataFusion itself requires a correlated subquery to have one row.
fn checked(expr: Expr) -> Result<Transformed<Expr>> {
    match expr {
        Expr::ScalarSubquery(query) if query.outer_ref_columns.is_empty() && !is_safe(&query.subquery) => {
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
                Ok(expr.transform_up(checked)?.update_data(|expr| name.restore(expr)))
            })?;
            has_changed |= node.transformed;
            // Its columns may now be NULL.
            if has_changed { node.data.recompute_schema().map(Transformed::yes) } else { Ok(node) }
        };
        Ok(plan.transform_up_with_subqueries(in_node)?.data)
    }
}
