//! Parses users' SQL, and refuses what would take minutes or overflow the stack to plan, or would be ignored.
//!
//! The parser limits brackets itself, but reads a chain of operators, unions or CTEs in a loop.

use anyhow::{Result, anyhow};
use datafusion::error::DataFusionError;
use datafusion::sql::parser::{CopyToSource, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{Expr, ExprWithAlias, Query, SetExpr, TableFactor, Visit, Visitor};
use std::collections::HashMap;
use std::ops::ControlFlow;

/// The longest chain of operators, unions or CTEs.
const MAX_DEPTH: usize = 500;
/// The most tables that a query may read. A CTE is planned again wherever it is named, so each CTE that names the
/// previous one twice doubles the plan.
const MAX_TABLES: usize = 1000;

/// `Break` holds the reason for refusing the SQL.
type LimitCheck = ControlFlow<String>;

/// Walks a statement, and stops at the first limit that it exceeds.
#[derive(Default)]
struct SizeVisitor {
    /// The depth of the expression being visited.
    depth: usize,
    /// For each query that is being visited, the number of tables that it reads so far.
    open_queries: Vec<usize>,
    /// The name of each CTE that is yet to be counted, by the address of its query.
    cte_names: HashMap<*const Query, String>,
    /// The number of tables that each counted CTE reads.
    cte_tables: HashMap<String, usize>,
}

impl SizeVisitor {
    /// Counts more tables for the innermost open query.
    fn add_tables(&mut self, tables: usize) -> LimitCheck {
        let Some(total) = self.open_queries.last_mut() else { return LimitCheck::Continue(()) };
        *total += tables;
        refuse_if(*total > MAX_TABLES, || {
            format!(
                "with its CTEs written out, the SQL reads more than {MAX_TABLES} tables, which is the limit: keep a step with CREATE TABLE"
            )
        })
    }
}

impl Visitor for SizeVisitor {
    type Break = String;

    fn pre_visit_expr(&mut self, _: &Expr) -> LimitCheck {
        self.depth += 1;
        check_depth(self.depth)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> LimitCheck {
        self.depth -= 1;
        LimitCheck::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> LimitCheck {
        let chain = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        let ctes = query.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        self.cte_names.extend(ctes.iter().map(|cte| (&raw const *cte.query, cte.alias.name.value.to_lowercase())));
        self.open_queries.push(0);
        check_depth(chain.count().max(ctes.len()))
    }

    fn post_visit_query(&mut self, query: &Query) -> LimitCheck {
        let tables = self.open_queries.pop().unwrap_or_default();
        let Some(name) = self.cte_names.remove(&std::ptr::from_ref(query)) else { return self.add_tables(tables) };
        self.cte_tables.insert(name, tables.max(1));
        LimitCheck::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> LimitCheck {
        if let TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } = table {
            return LimitCheck::Break(
                "TABLESAMPLE is not supported: use WHERE random() < 0.1, or frame % 10 = 0".into(),
            );
        }
        let TableFactor::Table { name, .. } = table else { return LimitCheck::Continue(()) };
        let cte = name.0.last().and_then(|part| self.cte_tables.get(&part.as_ident()?.value.to_lowercase()));
        self.add_tables(cte.copied().unwrap_or(1))
    }
}

fn refuse_if(is_over_limit: bool, reason: impl FnOnce() -> String) -> LimitCheck {
    if is_over_limit { LimitCheck::Break(reason()) } else { LimitCheck::Continue(()) }
}

fn check_depth(depth: usize) -> LimitCheck {
    refuse_if(depth > MAX_DEPTH, || {
        format!(
            "the SQL chains more than {MAX_DEPTH} operators, unions or CTEs, which is the limit: use IN (...) or VALUES"
        )
    })
}

fn check_statement(statement: &Statement) -> LimitCheck {
    match statement {
        Statement::Statement(statement) => statement.visit(&mut SizeVisitor::default()),
        Statement::Explain(explain) => check_statement(&explain.statement),
        Statement::CopyTo(copy) if let CopyToSource::Query(query) = &copy.source => {
            query.visit(&mut SizeVisitor::default())
        }
        _ => LimitCheck::Continue(()),
    }
}

/// Returns the parsed SQL, or the check's reason for refusing it as an error.
fn unless_refused<T>(parsed: T, check: LimitCheck) -> Result<T> {
    let LimitCheck::Break(reason) = check else { return Ok(parsed) };
    // Even dropping the syntax tree would recurse through all of it.
    std::mem::forget(parsed);
    Err(anyhow!(reason))
}

/// Unwraps the parser's error, which DataFusion would print in its debugging form.
fn readable_error(error: DataFusionError) -> anyhow::Error {
    match error.find_root() {
        DataFusionError::SQL(cause, _) => anyhow!("{cause}"),
        _ => error.into(),
    }
}

pub fn parse_statements(script: &str) -> Result<Vec<Statement>> {
    let statements = Vec::from(DFParser::parse_sql(script.trim_start_matches('\u{feff}')).map_err(readable_error)?);
    let check = statements.iter().try_for_each(check_statement);
    unless_refused(statements, check)
}

pub fn parse_expression(text: &str) -> Result<ExprWithAlias> {
    let expression = DFParser::parse_sql_into_expr(text).map_err(readable_error)?;
    let check = expression.visit(&mut SizeVisitor::default());
    unless_refused(expression, check)
}
