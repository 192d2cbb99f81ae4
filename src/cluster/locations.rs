//! Fixes the list of result locations of a finished Ballista job.
//!
//! When an executor is lost, Ballista runs its tasks again, but keeps their first results in the
//! list beside the new ones. A client would wait for a dead host, or get the rows twice from one
//! that was only slow.

use ballista_core::serde::protobuf::task_status::Status as TaskState;
use ballista_core::serde::protobuf::{PartitionLocation, SuccessfulJob};
use ballista_scheduler::cluster::JobState;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use std::collections::HashSet;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// A task's number, its executor's id, and one of the partitions that it wrote.
type TaskOutput = (u64, String, u64);

fn task_output(location: &PartitionLocation) -> Option<TaskOutput> {
    let executor = location.executor_meta.as_ref()?;
    let partition = location.partition_id.as_ref()?;
    Some((location.map_partition_id.into(), executor.id.clone(), partition.partition_id.into()))
}

/// Keeps one location for each output of the last stage's successful tasks, and fails if an output has none.
pub(super) async fn drop_stale(jobs: &dyn JobState, id: &str, job: &mut SuccessfulJob) -> anyhow::Result<()> {
    // The graph is stored just after the job's end is reported.
    let stored = async {
        loop {
            match jobs.get_execution_graph(&id.to_string().into()).await? {
                Some(graph) => return anyhow::Ok(graph),
                None => sleep(Duration::from_millis(1)).await,
            }
        }
    };
    let graph = timeout(Duration::from_secs(30), stored).await??;
    let mut current = HashSet::<TaskOutput>::new();
    for stage in graph.stages().values() {
        let ExecutionStage::Successful(stage) = stage else { continue };
        for task in stage.task_infos.iter().filter(|_| stage.output_links.is_empty()) {
            if let TaskState::Successful(done) = &task.task_status {
                let outputs = done.partitions.iter().map(|written| written.partition_id);
                current.extend(outputs.map(|partition| (task.task_id as u64, done.executor_id.clone(), partition)));
            }
        }
    }
    // Tasks are numbered anew when a whole stage runs again, and then the later one stands.
    job.partition_location.reverse();
    job.partition_location.retain(|location| task_output(location).is_some_and(|output| current.remove(&output)));
    job.partition_location.reverse();
    anyhow::ensure!(current.is_empty(), "the scheduler has lost some of its results");
    Ok(())
}
