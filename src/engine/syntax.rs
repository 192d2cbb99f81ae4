//! Edits a statement's syntax tree before it is planned: binds parameters, and resolves the columns of `USING`.

use anyhow::{Result, bail, ensure};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{
    Array, Expr, Ident, JoinConstraint, JoinOperator, Query, Select, TableAlias, TableFactor, TableWithJoins, Value,
    VisitMut, VisitorMut,
};
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// The values of a query's parameters, by their names without the `$`.
pub type Parameters = BTreeMap<String, Json>;

fn visit<V: VisitorMut>(statement: &mut Statement, visitor: &mut V) -> ControlFlow<V::Break> {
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

/// Names the table of each column of a `USING` where a `WHERE` reads it. DataFusion takes such a column for ambiguous
/// there. After a full join it is neither table's, and stays as it is.
pub fn qualify_using(statement: &mut Statement) {
    let _ = visit(statement, &mut UsingResolver);
}

struct UsingResolver;

impl VisitorMut for UsingResolver {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if let ([from], Some(selection)) = (&mut select.from[..], &mut select.selection) {
            let _ = selection.visit(&mut Qualifier { from, depth: 0 });
        }
        ControlFlow::Continue(())
    }
}

/// Qualifies the names in one `WHERE`, but not those in its subqueries, which have tables of their own.
struct Qualifier<'a> {
    from: &'a mut TableWithJoins,
    depth: usize,
}

impl VisitorMut for Qualifier<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(column) = expression
            && self.depth == 0
            && let Some(position) = owner(self.from, column)
            && let Some(table) = name_of(self.from, position)
        {
            *expression = Expr::CompoundIdentifier(vec![table, column.clone()]);
        }
        ControlFlow::Continue(())
    }
}

fn normalised(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

/// The position among the joined tables of one whose value of a `USING` column is the join's, if that is certain.
fn owner(from: &TableWithJoins, column: &Ident) -> Option<usize> {
    let is_used = |constraint: &JoinConstraint| {
        let JoinConstraint::Using(names) = constraint else { return false };
        names.iter().filter_map(|name| name.0.last()?.as_ident()).any(|name| normalised(name) == normalised(column))
    };
    let mut owner = None;
    for (position, join) in (1..).zip(&from.joins) {
        owner = match &join.join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) if is_used(on) => owner.or(Some(position)),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) if is_used(on) && position == 1 => Some(0),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) if is_used(on) => Some(position),
            JoinOperator::FullOuter(on) if is_used(on) => None,
            _ => owner,
        };
    }
    owner
}

/// The name of one of the joined tables. A table function or a subquery that has none gets one.
fn name_of(from: &mut TableWithJoins, position: usize) -> Option<Ident> {
    let table = if position == 0 { &mut from.relation } else { &mut from.joins[position - 1].relation };
    let alias = match table {
        TableFactor::Table { name, alias: None, args: None, .. } => return name.0.last()?.as_ident().cloned(),
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => alias,
        _ => return None,
    };
    let name = Ident::new(format!("joined_{position}"));
    Some(alias.get_or_insert(TableAlias { explicit: true, name, columns: vec![], at: None }).name.clone())
}
