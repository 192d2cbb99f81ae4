//! The plans that a job may still use, and what follows when one fails.

use crate::Plan;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub struct FallbackChain {
    /// They have not been dropped.
    plans: Vec<Plan>,
    /// Predictions of these plans have been given out.
    pub released: BTreeSet<Plan>,
    /// These plans have given wrong results, or share the arithmetic of one that has.
    pub mismatched: BTreeSet<Plan>,
    /// The job cannot go on.
    pub stop: Option<Stop>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The plan does not run.
    RunFailed,
    /// The plan runs, and its results are wrong.
    WrongResults,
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

impl FallbackChain {
    pub fn new(plans: Vec<Plan>) -> Self {
        Self { plans, released: BTreeSet::new(), mismatched: BTreeSet::new(), stop: None }
    }

    pub fn plans(&self) -> &[Plan] {
        if self.stop.is_some() { &[] } else { &self.plans }
    }

    /// Whether predictions may be given out. They may not if their plan was dropped while they were made.
    pub fn release(&mut self, plan: Plan) -> bool {
        let is_allowed = self.plans().contains(&plan);
        self.released.extend(is_allowed.then_some(plan));
        is_allowed
    }

    /// Gives false if this fault was known. TensorRT's plans are no fallback unless the job `needs_tensorrt`.
    pub fn drop_plan(&mut self, plan: Plan, fault: Fault, cause: &str, needs_tensorrt: bool) -> bool {
        // A plan that has failed to run may yet be found to have been wrong before that.
        let is_known =
            if fault == Fault::WrongResults { self.mismatched.contains(&plan) } else { !self.plans.contains(&plan) };
        if is_known || self.stop.as_ref().is_some_and(|stop| stop.retraction.is_some()) {
            return false;
        }
        // A sample stands for all the frames that it was drawn from, so none of them is proven any more.
        let shares_fault = |other: &Plan| *other == plan || plan == Plan::Plain || (other.uses_fp16() && *other < plan);
        let retracts = fault == Fault::WrongResults && self.released.iter().any(shares_fault);
        // A new start would not know the frame that has failed, so it must not try fp16 again.
        let is_dropped = |other: &Plan| shares_fault(other) || (retracts && other.uses_fp16());
        if fault == Fault::WrongResults {
            self.mismatched.extend(self.plans.iter().copied().filter(shares_fault).chain([plan]));
        }
        self.plans.retain(|other| !is_dropped(other));
        let is_last = !self.plans.iter().any(|other| needs_tensorrt || !other.uses_tensorrt());
        if is_last {
            self.plans.clear();
        }
        if is_last || retracts {
            let retraction = (fault == Fault::WrongResults).then(|| Retraction { plans_left: self.plans.clone() });
            self.stop = Some(Stop { plan, cause: cause.into(), is_last, retraction });
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Plan::*;

    fn fallback(released: &[Plan]) -> FallbackChain {
        let mut fallback = FallbackChain::new(vec![TensorrtFp16, Fp16Fused, Fp16, Tensorrt, Plain]);
        assert!(released.iter().all(|&plan| fallback.release(plan)));
        fallback
    }

    fn plans_left(fallback: &FallbackChain) -> Option<&[Plan]> {
        Some(&fallback.stop.as_ref()?.retraction.as_ref()?.plans_left)
    }

    #[test]
    fn an_early_fault_leaves_the_slower_plans() {
        let mut fallback = fallback(&[Plain]);
        assert!(fallback.drop_plan(Fp16Fused, Fault::WrongResults, "", false));
        assert!(!fallback.drop_plan(Fp16Fused, Fault::WrongResults, "", false));
        assert_eq!(fallback.plans(), [Fp16, Tensorrt, Plain]);
        assert!(!fallback.release(Fp16Fused) && fallback.release(Fp16));
    }

    #[test]
    fn a_wrong_result_after_a_release_retracts_and_leaves_only_float32() {
        let mut fallback = fallback(&[Fp16Fused]);
        fallback.drop_plan(Fp16Fused, Fault::RunFailed, "", false);
        assert_eq!((fallback.plans(), plans_left(&fallback)), (&[Fp16, Tensorrt, Plain][..], None));
        fallback.drop_plan(Fp16Fused, Fault::WrongResults, "", false);
        assert_eq!(plans_left(&fallback), Some(&[Tensorrt, Plain][..]));
        assert!(!fallback.release(Plain));
    }

    #[test]
    fn the_plain_plan_is_the_last_and_only_its_wrong_results_retract() {
        for (fault, left) in [(Fault::WrongResults, Some(&[][..])), (Fault::RunFailed, None)] {
            let mut fallback = fallback(&[Fp16]);
            fallback.drop_plan(Plain, fault, "", false);
            assert!(fallback.plans().is_empty() && fallback.stop.as_ref().unwrap().is_last);
            assert_eq!(plans_left(&fallback), left);
        }
    }
}
