//! Gives a model that takes a background that of its image's video, so that a query gets the masks that a label does.
//!
//! The rule follows the image column down to the scan of `frames`, and passes the column `background` up beside it.

use super::editing::{column_named, columns_of, replace_calls, with_input};
use crate::functions::ModelCall;
use crate::tables::slice::{BACKGROUND, IMAGE};
use crate::tables::{LakeTable, TableKind};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ExprSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, SubqueryAlias, Union, lit};
use datafusion::optimizer::AnalyzerRule;
use framelake_lake::cells::image;
use itertools::Itertools;
use std::sync::Arc;

#[derive(Debug)]
pub struct PassBackgrounds;

impl AnalyzerRule for PassBackgrounds {
    fn name(&self) -> &str {
        "framelake_pass_backgrounds"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut names = (0..).map(|number| format!("__background_{number}"));
        Ok(plan.transform_up_with_subqueries(|node| complete_calls(node, &mut names))?.data)
    }
}

/// Adds the background to each of the node's model calls that lacks it. `names` are for the new columns.
fn complete_calls(mut node: LogicalPlan, names: &mut impl Iterator<Item = String>) -> Result<Transformed<LogicalPlan>> {
    let mut calls = Vec::new();
    node.apply_expressions(|root| {
        root.apply(|expr| {
            if let Expr::ScalarFunction(call) = expr
                && let Some(argument) = ModelCall::image_without_background(call)?
            {
                calls.push((call.clone(), argument.clone()));
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    if calls.is_empty() {
        return Ok(Transformed::no(node));
    }
    let columns = columns_of(&node);
    let mut replacements = Vec::new();
    for ((call, argument), name) in calls.into_iter().unique().zip(names) {
        let sources = node.inputs().into_iter().positions(|input| image_read_by(&argument, input).is_some());
        let background = match sources.collect_vec()[..] {
            [position] => {
                node = with_input(node, position, |input| with_background_of(&argument, input, &name))?;
                column_named(node.inputs()[position], &name)?
            }
            _ if node.inputs().into_iter().any(reads_frames) => return refuse(),
            _ => continue,
        };
        let mut completed = call.clone();
        completed.args.push(background);
        replacements.push((Expr::ScalarFunction(call), Expr::ScalarFunction(completed)));
    }
    replace_calls(node, &replacements, columns).map(Transformed::yes)
}

/// The one column of images of `plan` that an expression reads.
fn image_read_by(expr: &Expr, plan: &LogicalPlan) -> Option<Column> {
    let is_image = |column: &&Column| {
        plan.schema().field_from_column(column).is_ok_and(|field| *field.data_type() == image::data_type())
    };
    expr.column_refs().into_iter().filter(is_image).exactly_one().ok().cloned()
}

/// `plan` with a last column `name`, which has the background of the image that `expr` reads. An image that is not from
/// `frames` has none.
fn with_background_of(expr: &Expr, plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
    let columns = columns_of(&plan);
    let project = |plan: LogicalPlan, background: Expr| {
        let all = columns.iter().cloned().chain([background.alias(name)]).collect();
        Projection::try_new(all, Arc::new(plan)).map(LogicalPlan::Projection)
    };
    let none = || ScalarValue::try_from(image::data_type()).map(lit);
    if !reads_frames(&plan) {
        return project(plan, none()?);
    }
    let Some(image) = image_read_by(expr, &plan) else { return refuse() };
    let index = plan.schema().index_of_column(&image)?;
    let at_same_index = |input: Arc<LogicalPlan>| {
        with_background_of(&columns_of(&input)[index], Arc::unwrap_or_clone(input), name).map(Arc::new)
    };
    match plan {
        LogicalPlan::TableScan(_) if image.name == IMAGE => {
            project(plan, Expr::Column(Column { name: BACKGROUND.into(), ..image }))
        }
        LogicalPlan::TableScan(_) => project(plan, none()?),
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            let input = with_background_of(&expr[index], Arc::unwrap_or_clone(input), name)?;
            expr.push(column_named(&input, name)?);
            Projection::try_new(expr, Arc::new(input)).map(LogicalPlan::Projection)
        }
        LogicalPlan::SubqueryAlias(SubqueryAlias { input, alias, .. }) => {
            SubqueryAlias::try_new(at_same_index(input)?, alias).map(LogicalPlan::SubqueryAlias)
        }
        LogicalPlan::Union(Union { inputs, .. }) => {
            let inputs = inputs.into_iter().map(at_same_index).try_collect()?;
            Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union)
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Unnest(_) => {
            let position = plan.inputs().iter().position(|input| input.schema().has_column(&image));
            let Some(position) = position else { return refuse() };
            let widened =
                with_input(plan, position, |input| with_background_of(expr, input, name))?.recompute_schema()?;
            let background = column_named(&widened, name)?;
            project(widened, background)
        }
        _ => refuse(),
    }
}

fn reads_frames(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source)
            .is_ok_and(|table| matches!(table.downcast_ref(), Some(LakeTable { kind: TableKind::Frames(_), .. }))),
        _ => plan.inputs().into_iter().any(reads_frames),
    }
}

fn refuse<T>() -> Result<T> {
    plan_err!(
        "the model takes the video's background, and the query hides which video an image is from: select `background` \
         beside `image`, and pass it as the model's third argument"
    )
}
