//! Questions about a logical plan, whose answers decide where and how the engine runs a query.

use crate::functions::ModelCall;
use crate::tables::{LakeTable, slice};
use anyhow::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};

/// Whether `test` holds for any node of the plan or of its subqueries.
pub fn any_node(plan: &LogicalPlan, test: fn(&LogicalPlan) -> bool) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|node| {
        Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
}

/// Whether the node is a scan that returns images.
pub fn reads_images(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::TableScan(scan) if [slice::IMAGE, slice::BACKGROUND].iter().any(|name| scan.projected_schema.has_column_with_unqualified_name(name)))
}

/// Whether a cluster cannot run the node: a recursive query, or a scan of a table that is not the lake's.
pub fn is_local_only(node: &LogicalPlan) -> bool {
    match node {
        // Ballista's client answers queries on the catalogue itself.
        LogicalPlan::TableScan(scan) if scan.table_name.schema() == Some("information_schema") => false,
        LogicalPlan::TableScan(scan) => !source_as_provider(&scan.source).is_ok_and(|table| table.is::<LakeTable>()),
        other => matches!(other, LogicalPlan::RecursiveQuery(_)),
    }
}

/// Whether the node calls a function such as `random` or `now`. Model calls are deterministic, though declared
/// volatile.
pub fn has_nondeterministic_call(node: &LogicalPlan) -> bool {
    let changes = |expr: &Expr| {
        Ok(matches!(expr, Expr::ScalarFunction(call)
            if call.func.signature().volatility != Volatility::Immutable && !call.func.inner().is::<ModelCall>()))
    };
    node.expressions().iter().any(|expr| expr.exists(changes).unwrap_or(true))
}
