//! Keeps the optimiser from inlining a long chain of CTEs.
//!
//! To push a filter down, the optimiser puts each column's expression in the column's place. Where every step names its
//! input twice, that doubles the filter with each step.

use crate::functions::Opaque;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, ScalarUDF};
use datafusion::optimizer::AnalyzerRule;

/// The most nodes by which an expression may grow when those of its columns are written out in it.
const MAX_GROWTH: usize = 200;

/// The analyzer rule that fences off each projected expression that would grow by more than `MAX_GROWTH`.
#[derive(Debug)]
pub struct LimitInlining;

/// The number of nodes that inlining `column` of `plan` adds to an expression.
fn growth_of_column(plan: &LogicalPlan, column: &Column) -> Result<usize> {
    let Some(position) = plan.schema().maybe_index_of_column(column) else { return Ok(0) };
    let at_position = |input: &LogicalPlan| growth_of_column(input, &input.schema().qualified_field(position).into());
    match plan {
        LogicalPlan::Projection(Projection { expr, input, .. }) => match &expr[position] {
            expr if expr.is_volatile() => Ok(0),
            expr => Ok(count_operators(expr)? + growth(expr, input)?),
        },
        LogicalPlan::Aggregate(Aggregate { group_expr, input, .. }) => {
            group_expr.get(position).map_or(Ok(0), |expr| Ok(count_operators(expr)? + growth(expr, input)?))
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            plan.inputs().into_iter().map(at_position).try_fold(0, |max, own| own.map(|own| own.max(max)))
        }
        other => other.inputs().into_iter().map(|input| growth_of_column(input, column)).sum(),
    }
}

/// The number of nodes in `expr` other than columns and aliases.
fn count_operators(expr: &Expr) -> Result<usize> {
    let mut count = 0;
    expr.apply(|node| {
        count += usize::from(!matches!(node, Expr::Column(_) | Expr::Alias(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(count)
}

/// The number of nodes that `expr` gains when all its columns of `input` are inlined.
fn growth(expr: &Expr, input: &LogicalPlan) -> Result<usize> {
    expr.column_refs_counts().into_iter().map(|(column, count)| Ok(count * growth_of_column(input, column)?)).sum()
}

/// Wraps a projection's fast-growing expressions in `Opaque`, a volatile identity function that is never inlined.
fn fence(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Projection(mut projection) = node else { return Ok(Transformed::no(node)) };
    let mut has_changed = false;
    for expr in &mut projection.expr {
        let inner = expr.clone().unalias();
        if growth(&inner, &projection.input)? > MAX_GROWTH {
            let (relation, name) = expr.qualified_name();
            *expr = ScalarUDF::from(Opaque).call(vec![inner]).alias_qualified(relation, name);
            has_changed = true;
        }
    }
    Ok(Transformed::new_transformed(LogicalPlan::Projection(projection), has_changed))
}

impl AnalyzerRule for LimitInlining {
    fn name(&self) -> &str {
        "framelake_limit_inlining"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(fence)?.data)
    }
}
