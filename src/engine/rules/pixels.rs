//! Computes a function of an image below the joins, windows and sorts of a query, which would otherwise hold every
//! image.

use super::editing::{column_named, columns_of, replace_calls, with_input};
use super::image_types::{has_pixels, holds_pixels};
use crate::functions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, SubqueryAlias};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;
use std::sync::Arc;

/// The optimizer rule that pushes each `Reduction` down the plan, so that the image column can be dropped early.
#[derive(Debug)]
pub struct ReducePixels;

/// A call that turns images into something smaller.
struct Reduction {
    call: Expr,
    /// The name of the column that is to hold the call's result.
    name: String,
}

/// Whether `expr` is only columns, constants and our own functions, which give NULL for NULL. So on the padded side of
/// an outer join, it has the same value before the join as after it.
fn is_strict(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_) | Expr::Literal(..) => true,
        Expr::Cast(cast) => is_strict(&cast.expr),
        Expr::ScalarFunction(call) => {
            (call.name() == "get_field" || functions::revision(call.name()).is_some())
                && call.args.iter().all(is_strict)
        }
        _ => false,
    }
}

/// Whether `schema` has every column that `expr` reads.
fn has_columns_of(schema: &DFSchema, expr: &Expr) -> bool {
    expr.column_refs().iter().all(|column| schema.has_column(column))
}

/// Whether `expr` is a strict call on the columns of `schema` that takes an image and returns none.
fn is_reduction(expr: &Expr, schema: &DFSchema) -> bool {
    let is_image =
        |column: &&Column| schema.field_from_column(column).is_ok_and(|field| holds_pixels(field.data_type()));
    matches!(expr, Expr::ScalarFunction(_))
        && is_strict(expr)
        && has_columns_of(schema, expr)
        && expr.column_refs().iter().any(is_image)
        && expr.get_type(schema).is_ok_and(|result| !holds_pixels(&result))
}

/// Whether the node keeps its input's rows in memory, or on disk.
fn holds_rows(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Sort(sort) => sort.fetch.is_none(),
        other => matches!(other, LogicalPlan::Join(_) | LogicalPlan::Window(_)),
    }
}

/// The position of the input of `node` in which `call` can be computed instead, and the call rewritten for that input's
/// columns.
///
/// A model call stays above a filter or a join, since it is too costly to run on rows that they would drop.
fn step_down(node: &LogicalPlan, call: &Expr) -> Option<(usize, Expr)> {
    let renamed = |rename: &dyn Fn(usize) -> Option<Column>| {
        let mut is_whole = true;
        let column = |expr: Expr| {
            let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
            let below = rename(node.schema().index_of_column(column)?);
            is_whole &= below.is_some();
            Ok(Transformed::yes(below.map_or(expr, Expr::Column)))
        };
        let call = call.clone().transform_up(column).ok()?.data;
        is_whole.then_some((0, call))
    };
    match node {
        LogicalPlan::Projection(projection) => renamed(&|i| projection.expr[i].clone().unalias().try_as_col().cloned()),
        LogicalPlan::SubqueryAlias(alias) => renamed(&|i| Some(alias.input.schema().qualified_field(i).into())),
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) if call.is_volatile() => None,
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::Window(_) | LogicalPlan::Sort(_)
            if holds_rows(node) || matches!(node, LogicalPlan::Filter(_)) =>
        {
            Some((node.inputs().iter().position(|input| has_columns_of(input.schema(), call))?, call.clone()))
        }
        _ => None,
    }
}

/// Whether moving `call` down from above `node` takes it past a node that holds rows.
fn gains_below(node: &LogicalPlan, call: &Expr) -> bool {
    step_down(node, call).is_some_and(|(input, call)| holds_rows(node) || gains_below(node.inputs()[input], &call))
}

/// `node` with one more column, which is computed as far down as that helps.
fn with_column(node: LogicalPlan, Reduction { call, name }: &Reduction) -> Result<LogicalPlan> {
    let Some((position, call)) = step_down(&node, call).filter(|_| gains_below(&node, call)) else {
        let columns = columns_of(&node).into_iter().chain([call.clone().alias(name)]).collect();
        return Projection::try_new(columns, Arc::new(node)).map(LogicalPlan::Projection);
    };
    let below = Reduction { call, name: name.clone() };
    match with_input(node, position, |input| with_column(input, &below))? {
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            expr.push(column_named(&input, name)?);
            Projection::try_new(expr, input).map(LogicalPlan::Projection)
        }
        LogicalPlan::SubqueryAlias(SubqueryAlias { input, alias, .. }) => {
            SubqueryAlias::try_new(input, alias).map(LogicalPlan::SubqueryAlias)
        }
        other => other.recompute_schema(),
    }
}

/// The outermost reductions in the node's expressions that are worth moving, each with the position of its input.
fn movable_reductions(node: &LogicalPlan) -> Result<Vec<(usize, Expr)>> {
    let mut found = Vec::new();
    node.apply_expressions(|root| {
        root.apply(|expr| {
            // A condition may be there to spare frames a model.
            if expr.short_circuits() && expr.is_volatile() {
                return Ok(TreeNodeRecursion::Jump);
            }
            let gains = |input: &&LogicalPlan| {
                is_reduction(expr, input.schema())
                    && (step_down(node, expr).is_some() && holds_rows(node) || gains_below(input, expr))
            };
            let Some(position) = node.inputs().iter().position(gains) else { return Ok(TreeNodeRecursion::Continue) };
            found.push((position, expr.clone()));
            Ok(TreeNodeRecursion::Jump)
        })
    })?;
    Ok(found.into_iter().unique().collect())
}

impl OptimizerRule for ReducePixels {
    fn name(&self) -> &str {
        "framelake_reduce_pixels"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, mut node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let evaluates = holds_rows(&node)
            || matches!(
                node,
                LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Sort(_)
            );
        let reads_pixels = node.inputs().iter().any(|input| has_pixels(input.schema().fields()));
        let calls = if evaluates && reads_pixels { movable_reductions(&node)? } else { vec![] };
        if calls.is_empty() {
            return Ok(Transformed::no(node));
        }
        let columns = columns_of(&node);
        let mut results = Vec::new();
        for (position, call) in calls {
            let reduction = Reduction { call, name: config.alias_generator().next("__reduced") };
            node = with_input(node, position, |input| with_column(input, &reduction))?;
            results.push((reduction.call, column_named(node.inputs()[position], &reduction.name)?));
        }
        replace_calls(node, &results, columns).map(Transformed::yes)
    }
}
