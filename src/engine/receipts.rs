//! Presents a label (the computing of a column) as a table, so that DataFusion or Ballista can run it.
//!
//! Each unit labels one segment of a video and stores the values itself. Its row in the table is a receipt, which only
//! describes what was stored. A task of the plan is one unit, or several small ones.

use super::work::{LabelTask, Receipt, Unit};
use crate::functions::failure::to_datafusion;
use crate::tables::units::{UnitExec, UnitTask};
use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use framelake_lake::{rows, segment};
use futures::future::try_join_all;
use std::sync::Arc;

/// Small units share a task only as far as a job keeps this many tasks, so that every executor has work.
const MIN_TASKS: usize = 64;

#[async_trait]
impl UnitTask for LabelTask {
    fn name(&self) -> &'static str {
        "LabelExec"
    }

    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(rows::fields::<Receipt>()))
    }

    fn read_ahead(&self) -> usize {
        1
    }

    async fn run(self: Arc<Self>, units: String) -> Result<RecordBatch> {
        let units: Vec<Unit> = serde_json::from_str(&units)?;
        let receipts = try_join_all(units.into_iter().map(|unit| self.label(unit))).await?;
        self.resources.pacer.finish_task();
        rows::to_batch(&receipts)
    }
}

/// A table with one receipt for each unit. Scanning the table does the work.
#[derive(Debug)]
pub struct LabelTable {
    pub task: Arc<LabelTask>,
    pub units: Vec<Unit>,
}

impl LabelTable {
    /// The units of each task. A cluster takes milliseconds to send a task, so small units go together, up to the
    /// pixels of one full segment.
    fn tasks(&self) -> Vec<Vec<&Unit>> {
        let mut tasks: Vec<Vec<&Unit>> = Vec::new();
        for unit in &self.units {
            let has_room = |task: &&mut Vec<&Unit>| {
                let bytes = task.iter().map(|other| other.decoded_bytes).sum::<usize>() + unit.decoded_bytes;
                task.len() < self.units.len() / MIN_TASKS && bytes <= segment::MAX_BYTES
            };
            match tasks.last_mut().filter(has_room) {
                Some(task) => task.push(unit),
                None => tasks.push(vec![unit]),
            }
        }
        tasks
    }
}

#[async_trait]
impl TableProvider for LabelTable {
    fn schema(&self) -> SchemaRef {
        self.task.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The table is only ever read whole, so projections, filters and limits are ignored.
    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let tasks = self.tasks();
        UnitExec::over(self.task.clone(), &tasks, tasks.len()).map_err(to_datafusion)
    }
}
