//! The fallback chain of GPU execution plans: the plans that a job may still use, and what follows when one fails.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider.

use crate::Plan;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The state of one job's plans.
pub struct FallbackChain {
    /// The plans that have not been dropped, the fastest first.
    plans: Vec<Plan>,
    /// The plans whose predictions have been returned to the caller.
    pub released: BTreeSet<Plan>,
    /// The plans that have given wrong results, or share the arithmetic of one that has.
    pub mismatched: BTreeSet<Plan>,
    /// Set once the job cannot go on.
    pub stop: Option<Stop>,
}

/// Why a plan is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The plan does not run.
    RunFailed,
    /// The plan runs, and its results are wrong.
    WrongResults,
}

/// Why a job cannot go on: no plan is left, or results that it has already been given were wrong.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stop {
    /// The plan whose fault has stopped the job.
    pub plan: Plan,
    pub cause: String,
    /// Whether no plan is left to fall back to.
    pub is_last: bool,
    pub retraction: Option<Retraction>,
}

/// A notice that a plan has given wrong results, so the job must discard all predictions that it has received.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retraction {
    /// The plans with which the job may start again.
    pub plans_left: Vec<Plan>,
}

impl FallbackChain {
    pub fn new(plans: Vec<Plan>) -> Self {
        Self { plans, released: BTreeSet::new(), mismatched: BTreeSet::new(), stop: None }
    }

    /// The plans that may still be used. A stopped job has none.
    pub fn plans(&self) -> &[Plan] {
        if self.stop.is_some() { &[] } else { &self.plans }
    }

    /// Records that a plan's predictions are returned to the caller. Returns false if they must be discarded, because
    /// the plan was dropped while they were made.
    pub fn release(&mut self, plan: Plan) -> bool {
        let is_allowed = self.plans().contains(&plan);
        self.released.extend(is_allowed.then_some(plan));
        is_allowed
    }

    /// Drops a plan and those that would share its fault, and stops the job if need be. Returns false if the fault was
    /// already known. TensorRT's plans are no fallback unless the job `needs_tensorrt`.
    pub fn drop_plan(&mut self, plan: Plan, fault: Fault, cause: &str, needs_tensorrt: bool) -> bool {
        // A plan that has failed to run may yet be found to have been wrong before that.
        let is_known =
            if fault == Fault::WrongResults { self.mismatched.contains(&plan) } else { !self.plans.contains(&plan) };
        if is_known || self.stop.as_ref().is_some_and(|stop| stop.retraction.is_some()) {
            return false;
        }
        // Only a sample of frames is validated, so one mismatch casts doubt on all that these plans have released.
        let shares_fault = |other: &Plan| *other == plan || plan == Plan::Plain || (other.uses_fp16() && *other < plan);
        let retracts = fault == Fault::WrongResults && self.released.iter().any(shares_fault);
        // A restarted job would not know the frame that has failed, so it must not try fp16 again.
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

    #[test]
    fn tensorrt_is_a_fallback_only_for_a_job_that_needs_it() {
        for (needs_tensorrt, left) in [(false, &[][..]), (true, &[Tensorrt][..])] {
            let mut fallback = FallbackChain::new(vec![Fp16, Tensorrt]);
            assert!(fallback.drop_plan(Fp16, Fault::RunFailed, "", needs_tensorrt));
            assert_eq!(fallback.plans(), left);
        }
    }

    #[test]
    fn a_mismatch_also_retracts_the_results_of_faster_fp16_plans() {
        let mut fallback = fallback(&[TensorrtFp16]);
        fallback.drop_plan(Fp16, Fault::WrongResults, "", false);
        assert_eq!(fallback.mismatched, [TensorrtFp16, Fp16Fused, Fp16].into());
        assert_eq!(plans_left(&fallback), Some(&[Tensorrt, Plain][..]));
    }
}
