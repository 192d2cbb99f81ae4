//! Serialises our tables, plan node and model calls for Ballista. They travel as JSON, with paths relative to the lake,
//! and each server joins the paths to its own store.
//!
//! Our one plan node, `UnitExec`, runs a task (a scan, a label or an analysis) on each of a list of units of work.

use crate::engine::Resources;
use crate::engine::receipts::LabelTable;
use crate::engine::work::{LabelJob, LabelTask, Unit};
use crate::functions::failure::to_datafusion;
use crate::functions::{Inference, ModelCall};
use crate::tables::analysis::scan::{AnalysisRequest, AnalysisTask};
use crate::tables::frames::ScanTask;
use crate::tables::units::{UnitExec, UnitTask};
use crate::tables::{LakeTable, TableKind};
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
use std::sync::{Arc, Mutex};

/// The prefix that tells our JSON from Ballista's protobuf, in which no message begins with a zero.
const MAGIC: &[u8] = b"\0FL1";

/// The logical and physical extension codec. Whatever is not ours goes to Ballista's codecs.
#[derive(Debug)]
pub struct Codec {
    resources: Arc<Resources>,
    store: Arc<Store>,
    logical: BallistaLogicalExtensionCodec,
    physical: BallistaPhysicalExtensionCodec,
    /// The label that was decoded last. Its tasks share it, so that its expression is compiled once.
    last_label: Mutex<Option<Arc<LabelTask>>>,
}

/// The wire form of a table provider.
#[derive(Serialize, Deserialize)]
enum EncodedTable {
    Lake(TableKind, Box<Manifest>),
    Label(Box<LabelJob>, Vec<Unit>),
}

/// The wire form of a `UnitExec`'s task.
#[derive(Serialize, Deserialize)]
enum EncodedTask {
    /// The columns travel as the type of one struct.
    Scan {
        lake_id: String,
        columns: Column,
    },
    Label(Box<LabelJob>),
    Analysis(AnalysisRequest),
}

fn write_json(value: &impl Serialize, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.extend(MAGIC);
    serde_json::to_writer(buffer, value).map_err(|error| to_datafusion(error.into()))
}

fn read_json<T: DeserializeOwned>(buffer: &[u8]) -> Result<T> {
    match buffer.strip_prefix(MAGIC).map(serde_json::from_slice) {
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
            last_label: Mutex::default(),
        }
    }

    /// The task that runs a job's units here. A run has one job, so its id tells jobs apart.
    fn label_task(&self, job: LabelJob) -> Arc<LabelTask> {
        let mut last = self.last_label.lock().expect("nothing panics under this lock");
        let same = last.take().filter(|task| task.job.run_id == job.run_id);
        last.insert(same.unwrap_or_else(|| LabelTask::new(self.resources.clone(), self.store.clone(), job))).clone()
    }

    /// Encodes a model call with its models. Any other function is found by its name, and needs no bytes.
    fn encode_function(function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        let call = function.inner().downcast_ref::<ModelCall>();
        call.map_or(Ok(()), |call| write_json(&(call.task, &call.inference.models), buffer))
    }

    fn decode_function(&self, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
        let (task, models) = read_json(buffer)?;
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
        Ok(match read_json(buffer)? {
            EncodedTable::Lake(kind, manifest) => {
                Arc::new(LakeTable::new(kind, Snapshot::new(store, *manifest)).map_err(to_datafusion)?)
            }
            EncodedTable::Label(job, units) => {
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
            write_json(&EncodedTable::Lake(table.kind.clone(), Box::new(table.snapshot.manifest.clone())), buffer)
        } else if let Some(table) = table.downcast_ref::<LabelTable>() {
            write_json(&EncodedTable::Label(Box::new(table.task.job.clone()), table.units.clone()), buffer)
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
        let (true, [input]) = (buffer.starts_with(MAGIC), inputs) else {
            return self.physical.try_decode(buffer, inputs, context, converter);
        };
        let store = self.store.clone();
        let task: Arc<dyn UnitTask> = match read_json(buffer)? {
            EncodedTask::Label(job) => self.label_task(*job),
            EncodedTask::Analysis(request) => Arc::new(AnalysisTask { store, request }),
            EncodedTask::Scan { lake_id, columns } => match columns.data_type().map_err(to_datafusion)? {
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
            write_json(&EncodedTask::Scan { lake_id: scan.lake_id.clone(), columns }, buffer)
        } else if let Some(label) = task.and_then(|task| task.downcast_ref::<LabelTask>()) {
            write_json(&EncodedTask::Label(Box::new(label.job.clone())), buffer)
        } else if let Some(analysis) = task.and_then(|task| task.downcast_ref::<AnalysisTask>()) {
            write_json(&EncodedTask::Analysis(analysis.request.clone()), buffer)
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
