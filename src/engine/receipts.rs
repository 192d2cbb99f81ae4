//! Presents a label (the computing of a column) as a table, so that DataFusion or Ballista can run it.
//!
//! Each unit labels one segment of a video and stores the values itself. Its row in the table is a receipt, which only
//! describes what was stored.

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
use framelake_lake::rows;
use std::sync::Arc;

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

    async fn run(self: Arc<Self>, unit: String) -> Result<RecordBatch> {
        rows::to_batch(&[self.label(serde_json::from_str(&unit)?).await?])
    }
}

/// A table with one receipt for each unit. Scanning the table does the work.
#[derive(Debug)]
pub struct LabelTable {
    pub task: Arc<LabelTask>,
    pub units: Vec<Unit>,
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
        UnitExec::over(self.task.clone(), &self.units, self.units.len()).map_err(to_datafusion)
    }
}
