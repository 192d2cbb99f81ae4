//! Parses users' SQL, and refuses what is nested so deeply that planning it would take minutes or overflow the stack.
//!
//! The parser limits brackets itself, but reads a chain of operators, unions or CTEs in a loop.

use anyhow::{Result, bail};
use datafusion::sql::parser::{CopyToSource, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{Expr, ExprWithAlias, Query, SetExpr, Visit, Visitor};
use std::ops::ControlFlow;

const DEEPEST: usize = 500;

#[derive(Default)]
struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        within(self.0)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let chain = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        within(chain.count().max(query.with.as_ref().map_or(0, |with| with.cte_tables.len())))
    }
}

fn within(depth: usize) -> ControlFlow<()> {
    if depth > DEEPEST { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

fn visit(statement: &Statement) -> ControlFlow<()> {
    match statement {
        Statement::Statement(statement) => statement.visit(&mut Depth::default()),
        Statement::Explain(explain) => visit(&explain.statement),
        Statement::CopyTo(copy) if let CopyToSource::Query(query) = &copy.source => query.visit(&mut Depth::default()),
        _ => ControlFlow::Continue(()),
    }
}

fn checked<T>(parsed: T, outcome: ControlFlow<()>) -> Result<T> {
    if outcome.is_break() {
        // Even to drop it would recurse through all of it.
        std::mem::forget(parsed);
        bail!(
            "the SQL chains more than {DEEPEST} operators, unions or CTEs, which is the limit: use IN (...) or VALUES"
        );
    }
    Ok(parsed)
}

pub fn statements(script: &str) -> Result<Vec<Statement>> {
    let statements = Vec::from(DFParser::parse_sql(script.trim_start_matches('\u{feff}'))?);
    let outcome = statements.iter().try_for_each(visit);
    checked(statements, outcome)
}

pub fn expression(text: &str) -> Result<ExprWithAlias> {
    let expression = DFParser::parse_sql_into_expr(text)?;
    let outcome = expression.visit(&mut Depth::default());
    checked(expression, outcome)
}
