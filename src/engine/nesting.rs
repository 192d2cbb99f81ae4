//! Parses users' SQL, and refuses what would take minutes or overflow the stack to plan, or would be ignored.
//!
//! The parser limits brackets itself, but reads a chain of operators, unions or CTEs in a loop.

use anyhow::{Result, anyhow};
use datafusion::error::DataFusionError;
use datafusion::sql::parser::{CopyToSource, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{Expr, ExprWithAlias, Query, SetExpr, TableFactor, Visit, Visitor};
use std::collections::HashMap;
use std::ops::ControlFlow;

const DEEPEST: usize = 500;
/// A CTE is planned again wherever it is named, so those that each name the last twice double the plan.
const MAX_TABLES: usize = 1000;

type Verdict = ControlFlow<String>;

#[derive(Default)]
struct Size {
    depth: usize,
    /// For each query that is open, the tables that it reads so far.
    open: Vec<usize>,
    names: HashMap<*const Query, String>,
    /// Likewise for each CTE.
    ctes: HashMap<String, usize>,
}

impl Size {
    fn count(&mut self, tables: usize) -> Verdict {
        let Some(total) = self.open.last_mut() else { return Verdict::Continue(()) };
        *total += tables;
        refuse(*total > MAX_TABLES, || {
            format!(
                "with its CTEs written out, the SQL reads more than {MAX_TABLES} tables, which is the limit: keep a step with CREATE TABLE"
            )
        })
    }
}

impl Visitor for Size {
    type Break = String;

    fn pre_visit_expr(&mut self, _: &Expr) -> Verdict {
        self.depth += 1;
        within(self.depth)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> Verdict {
        self.depth -= 1;
        Verdict::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> Verdict {
        let chain = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        let ctes = query.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        self.names.extend(ctes.iter().map(|cte| (&raw const *cte.query, cte.alias.name.value.to_lowercase())));
        self.open.push(0);
        within(chain.count().max(ctes.len()))
    }

    fn post_visit_query(&mut self, query: &Query) -> Verdict {
        let tables = self.open.pop().unwrap_or_default();
        let Some(name) = self.names.remove(&std::ptr::from_ref(query)) else { return self.count(tables) };
        self.ctes.insert(name, tables.max(1));
        Verdict::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> Verdict {
        if let TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } = table {
            return Verdict::Break("TABLESAMPLE is not supported: use WHERE random() < 0.1, or frame % 10 = 0".into());
        }
        let TableFactor::Table { name, .. } = table else { return Verdict::Continue(()) };
        let cte = name.0.last().and_then(|part| self.ctes.get(&part.as_ident()?.value.to_lowercase()));
        self.count(cte.copied().unwrap_or(1))
    }
}

fn refuse(is_due: bool, reason: impl FnOnce() -> String) -> Verdict {
    if is_due { Verdict::Break(reason()) } else { Verdict::Continue(()) }
}

fn within(depth: usize) -> Verdict {
    refuse(depth > DEEPEST, || {
        format!(
            "the SQL chains more than {DEEPEST} operators, unions or CTEs, which is the limit: use IN (...) or VALUES"
        )
    })
}

fn visit(statement: &Statement) -> Verdict {
    match statement {
        Statement::Statement(statement) => statement.visit(&mut Size::default()),
        Statement::Explain(explain) => visit(&explain.statement),
        Statement::CopyTo(copy) if let CopyToSource::Query(query) = &copy.source => query.visit(&mut Size::default()),
        _ => Verdict::Continue(()),
    }
}

fn checked<T>(parsed: T, verdict: Verdict) -> Result<T> {
    let Verdict::Break(reason) = verdict else { return Ok(parsed) };
    // Even to drop it would recurse through all of it.
    std::mem::forget(parsed);
    Err(anyhow!(reason))
}

/// DataFusion would print the parser's error in its debugging form.
fn plain(error: DataFusionError) -> anyhow::Error {
    match error.find_root() {
        DataFusionError::SQL(cause, _) => anyhow!("{cause}"),
        _ => error.into(),
    }
}

pub fn statements(script: &str) -> Result<Vec<Statement>> {
    let statements = Vec::from(DFParser::parse_sql(script.trim_start_matches('\u{feff}')).map_err(plain)?);
    let verdict = statements.iter().try_for_each(visit);
    checked(statements, verdict)
}

pub fn expression(text: &str) -> Result<ExprWithAlias> {
    let expression = DFParser::parse_sql_into_expr(text).map_err(plain)?;
    let verdict = expression.visit(&mut Size::default());
    checked(expression, verdict)
}
