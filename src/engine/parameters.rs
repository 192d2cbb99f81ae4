//! Binds a statement's parameters, by editing its syntax tree before it is planned.

use anyhow::{Result, bail, ensure};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{Array, Expr, Value, VisitMut, VisitorMut};
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// The values of a query's parameters, by their names without the `$`.
pub type Parameters = BTreeMap<String, Json>;

/// Visits the query of a statement, also within `EXPLAIN` and `COPY`.
pub(super) fn visit<V: VisitorMut>(statement: &mut Statement, visitor: &mut V) -> ControlFlow<V::Break> {
    match statement {
        Statement::Statement(statement) => statement.visit(visitor),
        Statement::Explain(explain) => visit(&mut explain.statement, visitor),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => query.visit(visitor),
        _ => ControlFlow::Continue(()),
    }
}

/// Puts a literal in the place of each `$name`. A value never becomes SQL text, so it cannot change the query.
pub fn bind(statement: &mut Statement, parameters: &Parameters) -> Result<()> {
    visit(statement, &mut Binder(parameters)).break_value().map_or(Ok(()), Err)
}

struct Binder<'a>(&'a Parameters);

impl Binder<'_> {
    /// The value that an expression stands for, if it is a parameter.
    fn value(&self, expression: &Expr) -> Result<Option<&Json>> {
        let Expr::Value(value) = expression else { return Ok(None) };
        let Value::Placeholder(name) = &value.value else { return Ok(None) };
        let found = self.0.get(name.trim_start_matches('$'));
        ensure!(found.is_some(), "the parameter {name} has no value");
        Ok(found)
    }

    fn replace(&self, expression: &mut Expr) -> Result<()> {
        if let Expr::InList { list, negated, .. } = expression
            && let [only] = &list[..]
            && let Some(Json::Array(items)) = self.value(only)?
        {
            *list = items.iter().map(literal).collect::<Result<_>>()?;
            if list.is_empty() {
                *expression = Expr::value(Value::Boolean(*negated));
            }
        } else if let Some(value) = self.value(expression)? {
            *expression = literal(value)?;
        }
        Ok(())
    }
}

impl VisitorMut for Binder<'_> {
    type Break = anyhow::Error;

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        self.replace(expression).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

fn literal(value: &Json) -> Result<Expr> {
    Ok(Expr::value(match value {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Boolean(*value),
        Json::Number(number) => Value::Number(number.to_string(), false),
        Json::String(text) => Value::SingleQuotedString(text.clone()),
        Json::Array(items) => {
            return Ok(Expr::Array(Array { elem: items.iter().map(literal).collect::<Result<_>>()?, named: false }));
        }
        Json::Object(_) => bail!("a parameter is a number, text, a boolean, NULL or a list of those"),
    }))
}
