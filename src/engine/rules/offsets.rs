//! Keeps a sort below an `OFFSET` from being cut short.
//!
//! DataFusion hands the number of rows that are wanted above an offset to a sort directly below it, without those that are
//! skipped. So a limit with no offset goes between them.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::GlobalLimitExec;
use std::sync::Arc;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub struct ShieldOffsets;

fn shield(node: Plan) -> Result<Transformed<Plan>> {
    let Some(limit) = node.downcast_ref::<GlobalLimitExec>().filter(|limit| limit.skip() > 0) else {
        return Ok(Transformed::no(node));
    };
    let mut inner =
        GlobalLimitExec::new(limit.input().clone(), 0, limit.fetch().map(|rows| rows.saturating_add(limit.skip())));
    inner.set_required_ordering(limit.required_ordering().clone());
    Ok(Transformed::yes(Arc::new(GlobalLimitExec::new(Arc::new(inner), limit.skip(), limit.fetch()))))
}

impl PhysicalOptimizerRule for ShieldOffsets {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(plan.transform_up(shield)?.data)
    }

    fn name(&self) -> &str {
        "framelake_shield_offsets"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
