//! Gives the columns of `JOIN ... USING` their standard meaning, by editing a statement before it is planned.
//!
//! DataFusion takes such a column for ambiguous in `WHERE`, and after two joins. Elsewhere it reads the left table's,
//! and for `*` that of the table whose name sorts first. After an outer join, either may be NULL where the row has a
//! key. So an outer join whose keys cannot be resolved here is refused.

use super::parameters::visit;
use anyhow::{Result, ensure};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, OrderByKind, Query, ReplaceSelectElement, ReplaceSelectItem, Select,
    SelectItem, SetExpr, TableAlias, TableFactor, TableWithJoins, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

pub fn resolve(statement: &mut Statement) -> Result<()> {
    visit(statement, &mut Resolver).break_value().map_or(Ok(()), Err)
}

/// The kind of the last outer join on a key.
#[derive(Clone, Copy, PartialEq)]
enum Outer {
    Left,
    RightOrFull,
}

/// A column of one or more `USING`s.
struct Key {
    name: Ident,
    /// Its value in the joined rows.
    value: Expr,
    outer: Option<Outer>,
}

type Keys = BTreeMap<String, Key>;

fn normalised(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

fn outer_constraints(from: &TableWithJoins) -> impl Iterator<Item = &JoinConstraint> {
    from.joins.iter().filter_map(|join| match &join.join_operator {
        JoinOperator::Left(constraint)
        | JoinOperator::LeftOuter(constraint)
        | JoinOperator::Right(constraint)
        | JoinOperator::RightOuter(constraint)
        | JoinOperator::FullOuter(constraint) => Some(constraint),
        _ => None,
    })
}

/// Refuses the outer joins that merge columns, in a list of joins that is only a part of its `FROM`.
fn check_partial(from: &TableWithJoins) -> Result<()> {
    ensure!(
        !outer_constraints(from)
            .any(|constraint| matches!(constraint, JoinConstraint::Using(_) | JoinConstraint::Natural)),
        "an outer join in parentheses, or beside a comma in FROM, needs ON"
    );
    Ok(())
}

/// The keys of a `SELECT` that has one list of joins.
fn keys(select: &mut Select) -> Result<Keys> {
    let mut keys = Keys::new();
    let [from] = &mut select.from[..] else { return select.from.iter().try_for_each(check_partial).map(|()| keys) };
    ensure!(
        !outer_constraints(from).any(|constraint| matches!(constraint, JoinConstraint::Natural)),
        "an outer join cannot be NATURAL: name its columns with USING"
    );
    for position in 1..=from.joins.len() {
        let operator = from.joins[position - 1].join_operator.clone();
        let (JoinOperator::Join(JoinConstraint::Using(names))
        | JoinOperator::Inner(JoinConstraint::Using(names))
        | JoinOperator::Left(JoinConstraint::Using(names))
        | JoinOperator::LeftOuter(JoinConstraint::Using(names))
        | JoinOperator::Right(JoinConstraint::Using(names))
        | JoinOperator::RightOuter(JoinConstraint::Using(names))
        | JoinOperator::FullOuter(JoinConstraint::Using(names))) = &operator
        else {
            continue;
        };
        for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
            let earlier = keys.remove(&normalised(name));
            let earlier_outer = earlier.as_ref().and_then(|key| key.outer);
            ensure!(
                earlier_outer != Some(Outer::RightOrFull),
                "after a RIGHT or FULL JOIN with USING ({name}), a further join on {name} needs ON"
            );
            let right = column_of(from, position, name);
            // Which of several tables has the column is not known here. DataFusion finds it by its bare name.
            let only_table = (position == 1).then(|| column_of(from, 0, name));
            let left = earlier.map(|key| key.value).or(only_table);
            let bare = || Expr::Identifier(name.clone());
            let (value, outer) = match operator {
                JoinOperator::Join(_) | JoinOperator::Inner(_) => (right, earlier_outer),
                JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => (left.unwrap_or_else(bare), Some(Outer::Left)),
                JoinOperator::FullOuter(_) => {
                    let either = format!("coalesce({}, {right})", left.unwrap_or_else(bare));
                    (Parser::new(&GenericDialect).try_with_sql(&either)?.parse_expr()?, Some(Outer::RightOrFull))
                }
                _ => (right, Some(Outer::RightOrFull)),
            };
            keys.insert(normalised(name), Key { name: name.clone(), value, outer });
        }
    }
    Ok(keys)
}

/// A column of one of the joined tables. A table function or a subquery that has no name gets one.
fn column_of(from: &mut TableWithJoins, position: usize, column: &Ident) -> Expr {
    let table = if position == 0 { &mut from.relation } else { &mut from.joins[position - 1].relation };
    let name = match table {
        TableFactor::Table { name, alias: None, args: None, .. } => name.0.last().and_then(|part| part.as_ident()),
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => {
            let name = Ident::new(format!("joined_{position}"));
            Some(&alias.get_or_insert(TableAlias { explicit: true, name, columns: vec![], at: None }).name)
        }
        _ => None,
    };
    let qualified = |name: &Ident| Expr::CompoundIdentifier(vec![name.clone(), column.clone()]);
    name.map_or_else(|| Expr::Identifier(column.clone()), qualified)
}

struct Resolver;

impl VisitorMut for Resolver {
    type Break = anyhow::Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        resolve_order(query).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        resolve_select(select).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        let TableFactor::NestedJoin { table_with_joins, .. } = table else { return ControlFlow::Continue(()) };
        check_partial(table_with_joins).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

fn resolve_select(select: &mut Select) -> Result<()> {
    let mut keys = keys(select)?;
    substitute(&mut select.selection, &keys);
    for item in &mut select.projection {
        let SelectItem::Wildcard(options) = item else { continue };
        for key in keys.values().filter(|key| key.outer.is_some()) {
            let column_name = Ident::with_quote('"', normalised(&key.name));
            let element = ReplaceSelectElement { expr: key.value.clone(), column_name, as_keyword: true };
            options.opt_replace.get_or_insert(ReplaceSelectItem { items: vec![] }).items.push(element.into());
        }
    }
    let renamed = aliases(select);
    for item in &mut select.projection {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name))
                if let Some(Key { value: either @ Expr::Function(_), .. }) = keys.get(&normalised(name)) =>
            {
                *item = SelectItem::ExprWithAlias { expr: either.clone(), alias: name.clone() };
            }
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => substitute(expr, &keys),
            _ => {}
        }
    }
    substitute(&mut select.group_by, &keys);
    keys.retain(|name, _| !renamed.contains(name));
    substitute(&mut select.having, &keys);
    substitute(&mut select.qualify, &keys);
    substitute(&mut select.named_window, &keys);
    substitute(&mut select.distinct, &keys);
    Ok(())
}

/// The names that a `SELECT` gives with `AS`, which hide its keys in later clauses.
fn aliases(select: &Select) -> Vec<String> {
    let alias = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(normalised(alias)),
        _ => None,
    };
    select.projection.iter().filter_map(alias).collect()
}

/// In `ORDER BY`, a key that the query gives as a column is read from there, and any other from the tables.
fn resolve_order(query: &mut Query) -> Result<()> {
    let (SetExpr::Select(select), Some(order)) = (&mut *query.body, &mut query.order_by) else { return Ok(()) };
    let OrderByKind::Expressions(terms) = &mut order.kind else { return Ok(()) };
    let mut keys = keys(select)?;
    let has_wildcard = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    for term in terms.iter_mut().filter(|_| has_wildcard) {
        // The wildcard's key has no table, and DataFusion refuses it beside a column of that name that has one.
        if let Some(key) = keys.values().find(|key| key.outer.is_some() && key.value == term.expr) {
            term.expr = Expr::Identifier(key.name.clone());
        }
    }
    let renamed = aliases(select);
    let is_selected = |key: &str| {
        let is_key = |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(Expr::Identifier(name)) if normalised(name) == key);
        has_wildcard || select.projection.iter().any(is_key)
    };
    keys.retain(|name, _| !renamed.contains(name) && !is_selected(name));
    substitute(terms, &keys);
    Ok(())
}

/// Puts each key's value in the place of its bare name, but not in subqueries, which have tables of their own.
fn substitute(clause: &mut impl VisitMut, keys: &Keys) {
    let _ = clause.visit(&mut Substitution { keys, depth: 0 });
}

struct Substitution<'a> {
    keys: &'a Keys,
    depth: usize,
}

impl VisitorMut for Substitution<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(name) = expression
            && self.depth == 0
            && let Some(key) = self.keys.get(&normalised(name))
        {
            *expression = key.value.clone();
        }
        ControlFlow::Continue(())
    }
}
