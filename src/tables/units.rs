//! `UnitExec`, framelake's only plan node. It runs a task on each unit of work, such as a file of frames to read or a
//! video to track, and streams the resulting rows.
//!
//! The units must arrive as the rows of an in-memory scan. Ballista cuts such a scan down to each task's share, but
//! sends any other leaf whole, and every task would then run every unit.

use crate::functions::failure::to_datafusion;
use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    SendableRecordBatchStream,
};
use futures::{TryStreamExt, stream};
use serde::Serialize;
use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// The work that turns one unit into rows.
#[async_trait]
pub trait UnitTask: Any + fmt::Debug + Send + Sync {
    /// The plan node's name in `EXPLAIN`.
    fn name(&self) -> &'static str;

    fn schema(&self) -> SchemaRef;

    /// How many units of a partition are in progress at once.
    fn read_ahead(&self) -> usize;

    /// Splits a unit's rows into the batches that are handed on.
    fn split(&self, rows: RecordBatch) -> Vec<RecordBatch> {
        vec![rows]
    }

    /// Does the work of one unit, which is given as JSON.
    async fn run(self: Arc<Self>, unit: String) -> anyhow::Result<RecordBatch>;
}

/// The plan node that runs `task` on each row of its input, keeping their order.
#[derive(Debug)]
pub struct UnitExec {
    pub task: Arc<dyn UnitTask>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl UnitExec {
    /// Plans `task` over `units`, which are shared out in order among at most `partitions`.
    pub fn over(
        task: Arc<dyn UnitTask>,
        units: &[impl Serialize],
        partitions: usize,
    ) -> anyhow::Result<Arc<dyn ExecutionPlan>> {
        let partitions = partitions.min(units.len()).max(1);
        let mut batches = Vec::new();
        for i in 0..partitions {
            let share = &units[i * units.len() / partitions..(i + 1) * units.len() / partitions];
            let texts = share.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
            batches.push(vec![RecordBatch::try_from_iter([("unit", Arc::new(StringArray::from(texts)) as ArrayRef)])?]);
        }
        Ok(Self::above(task, MemorySourceConfig::try_new_exec(&batches, batches[0][0].schema(), None)?))
    }

    /// Plans `task` over an existing scan of units.
    pub fn above(task: Arc<dyn UnitTask>, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let partitioning = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(task.schema()),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { task, input, properties: Arc::new(properties) })
    }
}

impl DisplayAs for UnitExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.task.schema();
        write!(f, "{}: {:?}", self.name(), schema.fields().iter().map(|field| field.name()).collect::<Vec<_>>())
    }
}

impl ExecutionPlan for UnitExec {
    fn name(&self) -> &str {
        self.task.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::above(self.task.clone(), children[0].clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let texts = |batch: RecordBatch| {
            batch
                .column(0)
                .as_string::<i32>()
                .iter()
                .flatten()
                .map(|unit| Ok(unit.to_string()))
                .collect::<Vec<Result<_>>>()
        };
        let units =
            self.input.execute(partition, context)?.map_ok(move |batch| stream::iter(texts(batch))).try_flatten();
        let task = self.task.clone();
        // Each unit is spawned, so that the next goes on while the consumer is busy with this one.
        let start = move |unit| {
            let running = SpawnedTask::spawn(task.clone().run(unit));
            async {
                running
                    .join_unwind()
                    .await
                    .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
                    .map_err(to_datafusion)
            }
        };
        let task = self.task.clone();
        let parts = move |rows| stream::iter(task.split(rows).into_iter().map(Ok));
        let batches = units.map_ok(start).try_buffered(self.task.read_ahead()).map_ok(parts).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
