//! Our tables, plan node and model calls in serialised plans. They travel as JSON, with paths
//! relative to the lake, and each server joins them to its own store.

use crate::engine::Resources;
use crate::engine::receipts::LabelTable;
use crate::engine::work::{Job, LabelTask, Unit};
use crate::functions::failure::to_datafusion;
use crate::functions::{Inference, ModelCall};
use crate::tables::analysis::scan::{AnalysisRequest, AnalysisTask};
use crate::tables::frames::ScanTask;
use crate::tables::units::{Task, UnitExec};
use crate::tables::{Kind, LakeTable};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use ballista_core::serde::{BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, internal_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Extension, LogicalPlan, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use framelake_lake::{Column, Manifest, Snapshot, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::sync::Arc;

/// Begins what is ours. No protobuf message begins with a zero.
const MARK: &[u8] = b"\0FL1";

#[derive(Debug)]
pub struct Codec {
    resources: Arc<Resources>,
    store: Arc<Store>,
    logical: BallistaLogicalExtensionCodec,
    physical: BallistaPhysicalExtensionCodec,
}

#[derive(Serialize, Deserialize)]
enum Table {
    Lake(Kind, Box<Manifest>),
    Label(Box<Job>, Vec<Unit>),
}

#[derive(Serialize, Deserialize)]
enum Work {
    /// The columns travel as the type of one struct.
    Scan {
        lake_id: String,
        columns: Column,
    },
    Label(Box<Job>),
    Analysis(AnalysisRequest),
}

fn write(value: &impl Serialize, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.extend(MARK);
    serde_json::to_writer(buffer, value).map_err(|error| to_datafusion(error.into()))
}

fn read<T: DeserializeOwned>(buffer: &[u8]) -> Result<T> {
    match buffer.strip_prefix(MARK).map(serde_json::from_slice) {
        Some(Ok(value)) => Ok(value),
        _ => plan_err!("this server cannot read the plan: run the same framelake version everywhere"),
    }
}

impl Codec {
    pub fn new(resources: Arc<Resources>, store: Arc<Store>) -> Self {
        Self {
            resources,
            store,
            logical: BallistaLogicalExtensionCodec::default(),
            physical: BallistaPhysicalExtensionCodec::default(),
        }
    }

    fn encode_function(function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        let call = function.inner().downcast_ref::<ModelCall>();
        call.map_or(Ok(()), |call| write(&(call.task, &call.inference.models), buffer))
    }

    fn decode_function(&self, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
        let (task, models) = read(buffer)?;
        Ok(Arc::new(
            ModelCall { task, inference: Inference::new(self.resources.models.clone(), self.store.clone(), models) }
                .into(),
        ))
    }
}

impl LogicalExtensionCodec for Codec {
    fn try_decode(&self, buffer: &[u8], inputs: &[LogicalPlan], context: &TaskContext) -> Result<Extension> {
        self.logical.try_decode(buffer, inputs, context)
    }

    fn try_encode(&self, node: &Extension, buffer: &mut Vec<u8>) -> Result<()> {
        self.logical.try_encode(node, buffer)
    }

    fn try_decode_table_provider(
        &self,
        buffer: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let store = self.store.clone();
        Ok(match read(buffer)? {
            Table::Lake(kind, manifest) => {
                Arc::new(LakeTable::new(kind, Snapshot::new(store, *manifest)).map_err(to_datafusion)?)
            }
            Table::Label(job, units) => {
                Arc::new(LabelTable { task: LabelTask::new(self.resources.clone(), store, *job), units })
            }
        })
    }

    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        table: Arc<dyn TableProvider>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(table) = table.downcast_ref::<LakeTable>() {
            write(&Table::Lake(table.kind.clone(), Box::new(table.snapshot.manifest.clone())), buffer)
        } else if let Some(table) = table.downcast_ref::<LabelTable>() {
            write(&Table::Label(Box::new(table.task.job.clone()), table.units.clone()), buffer)
        } else {
            internal_err!("the table {name} cannot be sent to a cluster")
        }
    }

    fn try_decode_udf(&self, _: &str, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.decode_function(buffer)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        Self::encode_function(function, buffer)
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        buffer: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (true, [input]) = (buffer.starts_with(MARK), inputs) else {
            return self.physical.try_decode(buffer, inputs, context, converter);
        };
        let store = self.store.clone();
        let task: Arc<dyn Task> = match read(buffer)? {
            Work::Label(job) => LabelTask::new(self.resources.clone(), store, *job),
            Work::Analysis(request) => Arc::new(AnalysisTask { store, request }),
            Work::Scan { lake_id, columns } => match columns.data_type().map_err(to_datafusion)? {
                DataType::Struct(fields) => {
                    Arc::new(ScanTask { store, lake_id, columns: Arc::new(Schema::new(fields)) })
                }
                other => return internal_err!("a scan's columns are {other}"),
            },
        };
        Ok(UnitExec::above(task, input.clone()))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buffer: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let task = node.downcast_ref::<UnitExec>().map(|node| node.task.as_ref() as &dyn Any);
        if let Some(scan) = task.and_then(|task| task.downcast_ref::<ScanTask>()) {
            let columns = Column::new(&DataType::Struct(scan.columns.fields().clone()), None).map_err(to_datafusion)?;
            write(&Work::Scan { lake_id: scan.lake_id.clone(), columns }, buffer)
        } else if let Some(label) = task.and_then(|task| task.downcast_ref::<LabelTask>()) {
            write(&Work::Label(Box::new(label.job.clone())), buffer)
        } else if let Some(analysis) = task.and_then(|task| task.downcast_ref::<AnalysisTask>()) {
            write(&Work::Analysis(analysis.request.clone()), buffer)
        } else {
            self.physical.try_encode(node, buffer, converter)
        }
    }

    fn try_decode_udf(&self, _: &str, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.decode_function(buffer)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        Self::encode_function(function, buffer)
    }
}
