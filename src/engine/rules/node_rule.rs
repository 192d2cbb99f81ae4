//! A physical optimizer rule that is made of a name and a function.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use std::sync::Arc;

pub type PhysicalPlan = Arc<dyn ExecutionPlan>;

/// A rule that applies `rewrite` to each node of a plan, from the leaves up. The plan must keep its schema.
#[derive(Debug)]
pub struct NodeRule {
    pub name: &'static str,
    pub rewrite: fn(PhysicalPlan) -> Result<Transformed<PhysicalPlan>>,
}

impl PhysicalOptimizerRule for NodeRule {
    fn optimize(&self, plan: PhysicalPlan, _: &ConfigOptions) -> Result<PhysicalPlan> {
        Ok(plan.transform_up(self.rewrite)?.data)
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}
