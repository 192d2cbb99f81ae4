//! Compiles and evaluates the SQL expression of a label, which computes a column for each frame.
//!
//! An expression is evaluated on one segment (a file of consecutive frames of one video) at a time. The resulting
//! `SidecarValues` hold a value or an error for each frame.

use crate::functions::failure::fails_the_task;
use crate::functions::{self, Inference, ModelCall};
use crate::tables::slice;
use anyhow::{Result, bail, ensure};
use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility, col};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use framelake_lake::cells::{image, type_name};
use framelake_lake::sidecar::SidecarValues;
use framelake_lake::{Definition, hash_of};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A label's expression, ready to evaluate.
#[derive(Debug)]
pub struct Expression {
    /// The expression's text, models and inputs, with the hash that identifies them.
    pub definition: Definition,
    /// The columns of `frames` that the expression reads.
    pub inputs: SchemaRef,
    pub data_type: DataType,
    /// Model calls that occur more than once. Each becomes one more input column.
    shared_calls: Vec<Arc<dyn PhysicalExpr>>,
    /// The expression with the shared calls replaced by their columns.
    body: Arc<dyn PhysicalExpr>,
}

impl Expression {
    /// Parses and checks `text` against the schema of the table `frames`.
    pub fn compile(text: &str, frames: &Schema, inference: &Inference) -> Result<Self> {
        let mut context = SessionContext::new_with_config(super::configure(SessionConfig::new()));
        functions::register_all(&mut context, Some(inference))?;
        super::sql_limits::parse_expression(text)?;
        let parsed = context.parse_sql_expr(text, &DFSchema::try_from(frames.clone())?)?;
        let parsed = with_backgrounds(parsed)?;
        let definition = define(text, &parsed, frames)?;

        let inputs = slice::project(frames, definition.inputs.iter().map(String::as_str))?;
        let borrows_image = only_our_functions_read(slice::IMAGE, &parsed)?;
        let borrows_background = only_our_functions_read(slice::BACKGROUND, &parsed)?;
        let schema = Arc::new(DFSchema::try_from(inputs.clone())?);
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
        let coerced = simplifier.coerce(parsed, &schema)?;
        let simplified = simplifier.simplify(coerced)?;
        let body = context.create_physical_expr(simplified, &schema)?;
        let data_type = body.data_type(&inputs)?;
        ensure!(!data_type.is_null(), "the expression is always NULL, so the column would have no type");
        let (shared_calls, body) = share_calls(body, inputs.fields().len())?;
        let borrowed = |field: &FieldRef| {
            let name = field.name().as_str();
            let borrows = (name == slice::IMAGE && borrows_image) || (name == slice::BACKGROUND && borrows_background);
            if borrows {
                Arc::new(field.as_ref().clone().with_data_type(image::borrowed_type()))
            } else {
                field.clone()
            }
        };
        let inputs = Arc::new(Schema::new(inputs.fields().iter().map(borrowed).collect_vec()));
        Ok(Self { definition, inputs, data_type, shared_calls, body })
    }

    /// Evaluates each row. A frame that fails gets NULL and its reason; an `Err` is not any one frame's fault.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<SidecarValues> {
        match self.values(batch) {
            Ok(values) => Ok(SidecarValues::without_errors(values)),
            Err(error) if fails_the_task(&error) => Err(error.into()),
            Err(error) if batch.num_rows() == 1 => Ok(self.all_failed(1, &error.find_root().message())),
            Err(_) => {
                let rows: Vec<SidecarValues> =
                    (0..batch.num_rows()).map(|row| self.evaluate(&batch.slice(row, 1))).try_collect()?;
                let values = concat(&rows.iter().map(|row| row.values.as_ref()).collect_vec())?;
                Ok(SidecarValues { values, errors: rows.iter().flat_map(|row| &row.errors).collect(), checked: None })
            }
        }
    }

    /// Values for `rows` frames that have all failed for one reason.
    pub fn all_failed(&self, rows: usize, reason: &str) -> SidecarValues {
        let values = new_null_array(&self.data_type, rows);
        SidecarValues { values, errors: StringArray::new_repeated(reason, rows), checked: None }
    }

    /// Evaluates the whole batch at once, and fails if any row does.
    fn values(&self, batch: &RecordBatch) -> datafusion::error::Result<ArrayRef> {
        let mut batch = batch.clone();
        let rows = batch.num_rows();
        for call in &self.shared_calls {
            let fields =
                batch.schema().fields().iter().cloned().chain([call.return_field(&batch.schema())?]).collect_vec();
            let result = call.evaluate(&batch)?.into_array(rows)?;
            let columns = [batch.columns(), &[result]].concat();
            batch = RecordBatch::try_new_with_options(
                Arc::new(Schema::new(fields)),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )?;
        }
        let values = self.body.evaluate(&batch)?.into_array(rows)?;
        if values.data_type() == &self.data_type {
            Ok(values)
        } else {
            Ok(arrow::compute::cast(&values, &self.data_type)?)
        }
    }
}

/// Passes the column `background` to each model that takes one and is called on the frame's own image.
fn with_backgrounds(expression: Expr) -> Result<Expr> {
    let reads_image = |argument: &Expr| argument.column_refs().iter().any(|column| column.name == slice::IMAGE);
    let complete = |node: Expr| match node {
        Expr::ScalarFunction(mut call) if ModelCall::image_without_background(&call)?.is_some_and(reads_image) => {
            call.args.push(col(slice::BACKGROUND));
            Ok(Transformed::yes(Expr::ScalarFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(expression.transform_up(complete)?.data)
}

/// Whether a column of images is only ever a direct argument of our own functions. Those accept images that borrow
/// their bytes, and none passes one on.
fn only_our_functions_read(name: &str, expression: &Expr) -> Result<bool> {
    let is_image = |node: &Expr| node.try_as_col().is_some_and(|column| column.name == name);
    let mut reads = 0;
    let mut ours = 0;
    expression.apply(|node| {
        match node {
            Expr::ScalarFunction(call) if functions::revision(call.name()).is_some() => {
                ours += call.args.iter().filter(|argument| is_image(argument)).count()
            }
            _ => reads += usize::from(is_image(node)),
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(reads == ours)
}

/// Refuses what is not a function of one row, and hashes all that the result depends on.
fn define(text: &str, parsed: &Expr, frames: &Schema) -> Result<Definition> {
    let mut nodes = Vec::new();
    parsed.apply(|node| {
        nodes.push(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut models = BTreeMap::new();
    let mut revisions = BTreeMap::new();
    for node in nodes {
        match node {
            Expr::ScalarFunction(call) => {
                revisions.extend(functions::revision(call.name()).map(|revision| (call.name(), revision)));
                if let Some(function) = call.func.inner().downcast_ref::<ModelCall>() {
                    let model = function.model(call.args.first().and_then(Expr::as_literal))?;
                    let names = call
                        .args
                        .iter()
                        .skip(1)
                        .map(|argument| argument.try_as_col().map(|column| column.name.as_str()));
                    let schema = DFSchema::try_from(frames.clone())?;
                    let names_a_video = call.args.len() == 3 && call.args[1].get_type(&schema)?.is_string();
                    ensure!(
                        !names_a_video || names.eq(slice::KEY_COLUMNS.map(Some)),
                        "in a label, a stack is that of the row's own frame: call {}('{}', video, frame)",
                        call.name(),
                        model.name
                    );
                    models.insert(model.name.clone(), model.hash.clone());
                } else {
                    ensure!(
                        call.func.signature().volatility == Volatility::Immutable,
                        "a label must give the same value every time, and {}() does not",
                        call.name()
                    );
                }
            }
            Expr::AggregateFunction(_)
            | Expr::WindowFunction(_)
            | Expr::Unnest(_)
            | Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::SetComparison(_) => {
                bail!(
                    "a label is computed from one frame at a time, so it cannot hold an aggregate, a window, unnest or a subquery"
                )
            }
            _ => {}
        }
    }
    let inputs: BTreeSet<String> = parsed.column_refs().iter().map(|column| column.name.clone()).collect();
    // The same text means something else once a column that it reads has another type.
    let types: Vec<String> = inputs
        .iter()
        .map(|name| frames.field_with_name(name).map(|field| type_name(field.data_type())))
        .try_collect()?;
    let hash = hash_of(&(canonical_tokens(text)?, revisions, &models, types));
    Ok(Definition { expression: text.into(), hash, models, inputs })
}

/// The tokens without spaces and comments, and with bare words in lower case. How DataFusion
/// prints an expression changes between releases, and must not change a key.
fn canonical_tokens(text: &str) -> Result<Vec<String>> {
    let tokens = Tokenizer::new(&GenericDialect, text).with_unescape(false).tokenize()?;
    let spell = |token| match token {
        Token::Whitespace(_) => None,
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_lowercase()),
        other => Some(other.to_string()),
    };
    Ok(tokens.into_iter().filter_map(spell).collect())
}

type PhysicalExprRef = Arc<dyn PhysicalExpr>;

/// Takes repeated model calls out of `body`. Users repeat them, and so do `coalesce` and `BETWEEN`
/// when they are planned. A lone call stays where it is, so a `CASE` around it still spares frames.
fn share_calls(body: PhysicalExprRef, first_column: usize) -> Result<(Vec<PhysicalExprRef>, PhysicalExprRef)> {
    let mut calls = Vec::new();
    body.apply(|node| {
        calls.extend(ScalarFunctionExpr::try_downcast_func::<ModelCall>(node.as_ref()).map(|_| node.clone()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let shared = calls.into_iter().duplicates().collect_vec();
    let body = body.transform_down(|node| {
        Ok(match shared.iter().position(|call| **call == *node) {
            Some(i) => Transformed::yes(Arc::new(Column::new("model_call", first_column + i)) as PhysicalExprRef),
            None => Transformed::no(node),
        })
    })?;
    Ok((shared, body.data))
}
