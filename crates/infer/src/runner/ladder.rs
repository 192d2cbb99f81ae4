//! The plans that a job may still use, and what follows when one fails.

use crate::Plan;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub struct Ladder {
    /// They have not been dropped.
    plans: Vec<Plan>,
    /// Predictions of these plans have been given out.
    pub released: BTreeSet<Plan>,
    /// These plans have given wrong results, or share the arithmetic of one that has.
    pub refuted: BTreeSet<Plan>,
    /// The job cannot go on.
    pub stop: Option<Stop>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The plan does not run.
    Broken,
    /// The plan runs, and its results are wrong.
    Wrong,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stop {
    pub plan: Plan,
    pub cause: String,
    pub is_last: bool,
    pub retraction: Option<Retraction>,
}

/// Says that a plan has given wrong results, so that nothing which the job has been given may be kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retraction {
    /// The plans with which the job may start again.
    pub plans_left: Vec<Plan>,
}

impl Ladder {
    pub fn new(plans: Vec<Plan>) -> Self {
        Self { plans, released: BTreeSet::new(), refuted: BTreeSet::new(), stop: None }
    }

    pub fn plans(&self) -> &[Plan] {
        if self.stop.is_some() { &[] } else { &self.plans }
    }

    /// Whether predictions may be given out. They may not if their plan was dropped while they were made.
    pub fn release(&mut self, plan: Plan) -> bool {
        let stands = self.plans().contains(&plan);
        self.released.extend(stands.then_some(plan));
        stands
    }

    /// Gives false if this fault was known. TensorRT's plans are no fallback unless the job `needs_tensorrt`.
    pub fn drop_plan(&mut self, plan: Plan, fault: Fault, cause: &str, needs_tensorrt: bool) -> bool {
        // A plan that has failed to run may yet be found to have been wrong before that.
        let is_known = if fault == Fault::Wrong { self.refuted.contains(&plan) } else { !self.plans.contains(&plan) };
        if is_known || self.stop.as_ref().is_some_and(|stop| stop.retraction.is_some()) {
            return false;
        }
        // A sample stands for all the frames that it was drawn from, so none of them is proven any more.
        let shares_fault = |other: &Plan| *other == plan || plan == Plan::Plain || (other.uses_fp16() && *other < plan);
        let retracts = fault == Fault::Wrong && self.released.iter().any(shares_fault);
        // A new start would not know the frame that has failed, so it must not try fp16 again.
        let is_dropped = |other: &Plan| shares_fault(other) || (retracts && other.uses_fp16());
        if fault == Fault::Wrong {
            self.refuted.extend(self.plans.iter().copied().filter(shares_fault).chain([plan]));
        }
        self.plans.retain(|other| !is_dropped(other));
        let is_last = !self.plans.iter().any(|other| needs_tensorrt || !other.uses_tensorrt());
        if is_last {
            self.plans.clear();
        }
        if is_last || retracts {
            let retraction = (fault == Fault::Wrong).then(|| Retraction { plans_left: self.plans.clone() });
            self.stop = Some(Stop { plan, cause: cause.into(), is_last, retraction });
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Plan::*;

    fn ladder(released: &[Plan]) -> Ladder {
        let mut ladder = Ladder::new(vec![TensorrtFp16, Fp16Fused, Fp16, Tensorrt, Plain]);
        assert!(released.iter().all(|&plan| ladder.release(plan)));
        ladder
    }

    fn plans_left(ladder: &Ladder) -> Option<&[Plan]> {
        Some(&ladder.stop.as_ref()?.retraction.as_ref()?.plans_left)
    }

    #[test]
    fn an_early_fault_leaves_the_slower_plans() {
        let mut ladder = ladder(&[Plain]);
        assert!(ladder.drop_plan(Fp16Fused, Fault::Wrong, "", false));
        assert!(!ladder.drop_plan(Fp16Fused, Fault::Wrong, "", false));
        assert_eq!(ladder.plans(), [Fp16, Tensorrt, Plain]);
        assert!(!ladder.release(Fp16Fused) && ladder.release(Fp16));
    }

    #[test]
    fn a_wrong_result_after_a_release_retracts_and_leaves_only_float32() {
        let mut ladder = ladder(&[Fp16Fused]);
        ladder.drop_plan(Fp16Fused, Fault::Broken, "", false);
        assert_eq!((ladder.plans(), plans_left(&ladder)), (&[Fp16, Tensorrt, Plain][..], None));
        ladder.drop_plan(Fp16Fused, Fault::Wrong, "", false);
        assert_eq!(plans_left(&ladder), Some(&[Tensorrt, Plain][..]));
        assert!(!ladder.release(Plain));
    }

    #[test]
    fn the_plain_plan_is_the_last_and_only_its_wrong_results_retract() {
        for (fault, left) in [(Fault::Wrong, Some(&[][..])), (Fault::Broken, None)] {
            let mut ladder = ladder(&[Fp16]);
            ladder.drop_plan(Plain, fault, "", false);
            assert!(ladder.plans().is_empty() && ladder.stop.as_ref().unwrap().is_last);
            assert_eq!(plans_left(&ladder), left);
        }
    }
}
