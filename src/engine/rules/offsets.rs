//! Keeps a sort below an `OFFSET` from being cut short.
//!
//! DataFusion hands the number of rows that are wanted above an offset to a sort directly below it, without those that
//! are skipped. So a limit with no offset goes between them.

use super::node_rule::{NodeRule, PhysicalPlan};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_plan::limit::GlobalLimitExec;
use std::sync::Arc;

/// The physical optimizer rule that inserts that limit below each `OFFSET`.
pub const SHIELD_OFFSETS: NodeRule = NodeRule { name: "framelake_shield_offsets", rewrite: shield };

/// Puts below a limit with an offset a plain limit that counts the skipped rows too.
fn shield(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let Some(limit) = node.downcast_ref::<GlobalLimitExec>().filter(|limit| limit.skip() > 0) else {
        return Ok(Transformed::no(node));
    };
    let mut inner =
        GlobalLimitExec::new(limit.input().clone(), 0, limit.fetch().map(|rows| rows.saturating_add(limit.skip())));
    inner.set_required_ordering(limit.required_ordering().clone());
    Ok(Transformed::yes(Arc::new(GlobalLimitExec::new(Arc::new(inner), limit.skip(), limit.fetch()))))
}
