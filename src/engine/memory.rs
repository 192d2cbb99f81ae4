//! The pool from which a process's sorts, joins and aggregates take their memory. Past it they spill to disk, or fail.

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use indicatif::HumanBytes;
use std::sync::{Arc, LazyLock, OnceLock};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

static GIVEN: OnceLock<u64> = OnceLock::new();

/// Sets the pool's size, before any query.
pub fn limit_to(bytes: u64) {
    GIVEN.get_or_init(|| bytes);
}

/// By default half of what the machine or the container has, since scans, models and tracking are not counted.
fn limit() -> u64 {
    *GIVEN.get_or_init(|| {
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) / 2
    })
}

/// Each session has a runtime of its own, and all share the pool.
pub fn runtime() -> Result<Arc<RuntimeEnv>> {
    static POOL: LazyLock<Arc<dyn MemoryPool>> = LazyLock::new(|| Arc::new(FairSpillPool::new(limit() as usize)));
    RuntimeEnvBuilder::new().with_memory_pool(POOL.clone()).build_arc()
}

/// Says in the user's terms that the pool has run out.
pub(super) fn explain(error: DataFusionError) -> DataFusionError {
    if !matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) {
        return error;
    }
    let advice = "select fewer rows or columns before a join or a sort, or raise --memory-mib";
    let cause = error.find_root().message();
    DataFusionError::ResourcesExhausted(format!("the query needs more than {}: {advice}. {cause}", HumanBytes(limit())))
}
