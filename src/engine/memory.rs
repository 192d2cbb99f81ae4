//! The pool from which a session's sorts, joins and aggregates take their memory. Past it they spill to disk, or fail.

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use indicatif::HumanBytes;
use std::sync::Arc;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// A memory pool and its size. Clones share the pool.
#[derive(Debug, Clone)]
pub struct QueryMemory {
    limit: u64,
    pool: Arc<dyn MemoryPool>,
}

impl QueryMemory {
    /// Makes a pool of `limit` bytes. The default is half of the machine's or the container's memory, since scans,
    /// models and tracking are not counted.
    pub fn new(limit: Option<u64>) -> Self {
        let limit = limit.unwrap_or_else(|| total_memory() / 2);
        Self { limit, pool: Arc::new(FairSpillPool::new(limit as usize)) }
    }

    /// A new DataFusion runtime that draws on the pool.
    pub fn runtime(&self) -> Result<Arc<RuntimeEnv>> {
        RuntimeEnvBuilder::new().with_memory_pool(self.pool.clone()).build_arc()
    }

    /// Rewords the error of an exhausted pool in the user's terms, and leaves any other as it is.
    pub(super) fn explain(&self, error: DataFusionError) -> DataFusionError {
        if !matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) {
            return error;
        }
        let limit = HumanBytes(self.limit);
        let advice = "select fewer rows or columns before a join or a sort, or raise --memory-mib";
        let cause = error.find_root().message();
        DataFusionError::ResourcesExhausted(format!("the query needs more than {limit}: {advice}. {cause}"))
    }
}

fn total_memory() -> u64 {
    let only_ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(only_ram);
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}
