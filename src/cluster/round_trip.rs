//! Refuses a plan that its serialisation would change. DataFusion leaves some settings out in silence.

use super::codec::Codec;
use crate::engine::rules::PhysicalPlan;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion_proto::logical_plan::AsLogicalPlan;
use datafusion_proto::physical_plan::{AsExecutionPlan, PhysicalExtensionCodec};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use itertools::Itertools;
use prost::Message;
use std::sync::Arc;

/// The stack of the thread that checks a logical plan. Encoding and decoding recurse over the plan, with large frames
/// in a development build.
const STACK_BYTES: usize = 512 << 20;

/// A node's name, and all that decides what it computes.
type NodeSummary = (String, String);

/// Compares a plan's nodes before and after serialisation, and fails with the name of the first that differs.
fn compare(sent: &[NodeSummary], received: &[NodeSummary]) -> Result<()> {
    let Some(pair) = sent.iter().zip_longest(received).find(|pair| pair.clone().both().is_none_or(|(a, b)| a != b))
    else {
        return Ok(());
    };
    tracing::debug!("serialisation changes a plan: {pair:?}");
    let (name, _) = pair.into_left();
    plan_err!(
        "a cluster would change this query's {name} step, as it does for FILTER or IGNORE NULLS on a window function: run this without --cluster"
    )
}

fn logical_summaries(plan: &LogicalPlan) -> Result<Vec<NodeSummary>> {
    let mut summaries = Vec::new();
    plan.apply_with_subqueries(|node| {
        let hidden = match node {
            // A union of many arrives as unions of two.
            LogicalPlan::Union(_) => return Ok(TreeNodeRecursion::Continue),
            LogicalPlan::Join(join) => format!("{:?} {}", join.null_equality, join.null_aware),
            LogicalPlan::Unnest(unnest) => format!("{:?}", unnest.options),
            _ => String::new(),
        };
        let shown = match node {
            // A scan's limit is only a hint, beside the node that enforces it.
            LogicalPlan::TableScan(scan) => {
                LogicalPlan::TableScan(TableScan { fetch: None, ..scan.clone() }).display().to_string()
            }
            // An absent limit arrives as the largest number.
            LogicalPlan::Limit(_) => node.display().to_string().replace(&i64::MAX.to_string(), "None"),
            _ => node.display().to_string(),
        };
        let types = node.schema().fields().iter().map(|field| field.data_type()).join(", ");
        summaries.push((shown.split(':').next().unwrap_or_default().into(), format!("{shown} {hidden} [{types}]")));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(summaries)
}

/// Checks the plan that a client sends to the scheduler. One that cannot be serialised at all is left to Ballista.
pub(super) fn check_logical(plan: &LogicalPlan, codec: &Codec, context: &TaskContext) -> Result<()> {
    let check = || {
        let Ok(message) = LogicalPlanNode::try_from_logical_plan(plan, codec) else { return Ok(()) };
        let Ok(message) = LogicalPlanNode::decode(&message.encode_to_vec()[..]) else {
            return plan_err!(
                "this query has too many steps within each other for a cluster: run this without --cluster"
            );
        };
        let sent = logical_summaries(plan)?;
        let received = message.try_into_logical_plan(context, codec)?;
        compare(&sent, &logical_summaries(&received)?)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, check)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Describes an aggregate call without its input schema, which decoding does not give back alike.
fn describe_aggregate(call: &AggregateFunctionExpr) -> String {
    let settings = (call.is_distinct(), call.ignore_nulls(), call.is_reversed());
    format!("{}{:?} {:?} {settings:?}", call.fun().name(), call.expressions(), call.order_bys())
}

/// Describes a window call, with any aggregate in it as `describe_aggregate` gives it.
fn describe_window(call: &Arc<dyn WindowExpr>) -> String {
    let plain = call.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let sliding = call.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
    let whole = format!("{call:?}");
    plain.or(sliding).map(|inner| whole.replace(&format!("{inner:?}"), &describe_aggregate(inner))).unwrap_or(whole)
}

/// Whether the node is a projection that only passes its columns on. Decoding puts such projections below a union, to
/// make its columns nullable.
fn changes_no_value(node: &PhysicalPlan) -> bool {
    let Some(projection) = node.downcast_ref::<ProjectionExec>() else { return false };
    let input = projection.input().schema();
    let is_kept = |(position, output): (usize, &ProjectionExpr)| {
        let inner = output.expr.downcast_ref::<CastExpr>().map_or(&output.expr, CastExpr::expr);
        inner.downcast_ref::<Column>().is_some_and(|column| column.index() == position)
            && input.field(position).data_type() == node.schema().field(position).data_type()
    };
    projection.expr().len() == input.fields().len() && projection.expr().iter().enumerate().all(is_kept)
}

fn physical_summary(node: &PhysicalPlan) -> NodeSummary {
    let windows = node.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr);
    let windows = windows.or(node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr));
    let windows = windows.into_iter().flatten().map(describe_window).collect_vec();
    let aggregates = node.downcast_ref::<AggregateExec>();
    let aggregates = aggregates
        .map(|node| (node.aggr_expr().iter().map(|call| describe_aggregate(call)).collect_vec(), node.filter_expr()));
    // Leaves are not displayed, since a scan in memory shows the sizes of its buffers.
    let shown = (!node.children().is_empty()).then(|| displayable(node.as_ref()).one_line().to_string());
    (node.name().into(), format!("{shown:?} {:?} {windows:?} {aggregates:?}", node.fetch()))
}

fn physical_summaries(plan: &PhysicalPlan) -> Result<Vec<NodeSummary>> {
    let mut summaries = Vec::new();
    plan.apply(|node| {
        summaries.extend((!changes_no_value(node)).then(|| physical_summary(node)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(summaries)
}

/// Checks the plan that the scheduler sends to executors. It must be the last physical rule.
#[derive(Debug)]
pub(super) struct CheckPhysical {
    pub codec: Arc<dyn PhysicalExtensionCodec>,
    /// A context with the functions that executors have.
    pub context: Arc<TaskContext>,
}

impl PhysicalOptimizerRule for CheckPhysical {
    fn optimize(&self, plan: PhysicalPlan, _: &ConfigOptions) -> Result<PhysicalPlan> {
        let message = PhysicalPlanNode::try_from_physical_plan(plan.clone(), self.codec.as_ref())?;
        let received = message.try_into_physical_plan(&self.context, self.codec.as_ref())?;
        compare(&physical_summaries(&plan)?, &physical_summaries(&received)?).map(|()| plan)
    }

    fn name(&self) -> &str {
        "framelake_round_trip"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
