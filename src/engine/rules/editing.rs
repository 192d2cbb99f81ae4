//! Edits of logical plans, for the rules that pass one more column up to a node.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use std::sync::Arc;

pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub fn column_named(plan: &LogicalPlan, name: &str) -> Result<Expr> {
    Ok(Expr::Column(plan.schema().qualified_field_with_unqualified_name(name)?.into()))
}

/// Applies `change` to the node's input at `position`.
pub fn with_input(
    node: LogicalPlan,
    position: usize,
    change: impl Fn(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let mut positions = 0..;
    let child = |input| match positions.next() == Some(position) {
        true => change(input).map(Transformed::yes),
        false => Ok(Transformed::no(input)),
    };
    Ok(node.map_children(child)?.data)
}

/// Puts the second expression of each pair in place of the first, under its old name. The result has only `columns`,
/// which are those that the node had before its inputs got more.
pub fn replace_calls(node: LogicalPlan, replacements: &[(Expr, Expr)], columns: Vec<Expr>) -> Result<LogicalPlan> {
    let names = NamePreserver::new(&node);
    let replace = |expr: Expr| match replacements.iter().find(|(call, _)| *call == expr) {
        Some((_, replacement)) => Ok(Transformed::yes(replacement.clone())),
        None => Ok(Transformed::no(expr)),
    };
    let rewrite = |expr: Expr| {
        let name = names.save(&expr);
        Ok(expr.transform_down(replace)?.update_data(|expr| name.restore(expr)))
    };
    let node = node.map_expressions(rewrite)?.data.recompute_schema()?;
    if columns_of(&node) == columns {
        return Ok(node);
    }
    Projection::try_new(columns, Arc::new(node)).map(LogicalPlan::Projection)
}
