//! The pass over a tree before DataFusion sees it. It folds names, types literals, takes out time travel, and refuses
//! each clause that DataFusion would drop in silence.

use std::collections::HashSet;
use std::ops::ControlFlow;

use levee_error::{Error, Result, error, refuse};
use levee_query::HIDDEN;
use levee_query::functions::OnFailure;
use levee_schema::fold;
use levee_sql::tree::*;
use levee_sql::{Name, cast_type, position};

use super::Binder;
use super::intrinsic::Intrinsic;
use super::literal::{as_text, keep_as_written, number};
use super::tables::{Form, View, Wanted};
use crate::settings::Settings;

pub(super) struct Rewriter<'a> {
    pub binder: &'a mut Binder,
    pub settings: &'a Settings,
    /// When the statement began, in microseconds.
    pub now: i64,
    pub wanted: Vec<Wanted>,
    /// The names of the functions that are called.
    pub called: HashSet<String>,
    /// For each query around this place, the names of its WITH queries and how many of them are in force yet.
    scopes: Vec<(Vec<String>, usize)>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(binder: &'a mut Binder, settings: &'a Settings, now: i64) -> Self {
        Self { binder, settings, now, wanted: Vec::new(), called: HashSet::new(), scopes: Vec::new() }
    }
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub(super) fn fold_name(name: &mut Ident) {
    name.value = fold(&name.value);
}

pub(super) fn fold_object(name: &mut ObjectName) {
    for part in &mut name.0 {
        if let ObjectNamePart::Identifier(part) = part {
            fold_name(part);
        }
    }
}

pub(super) fn null() -> Expr {
    Expr::value(Value::Null)
}

fn refuse_if<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => refuse!(Unsupported, "Levee does not support {clause}."),
        None => Ok(()),
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(self.enter_query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.scopes.pop();
        // A query's WITH queries are the first to be visited inside it, in their order.
        self.scopes.last_mut().into_iter().for_each(|(_, in_force)| *in_force += 1);
        flow(super::relations::set_aside(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(self.enter_select(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        // After the subqueries', so that the outermost spelling wins.
        self.binder.fold_aliases(select);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(self.enter_factor(factor))
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        flow(self.enter_expression(expression))
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        flow(self.leave_expression(expression))
    }

    fn pre_visit_statement(&mut self, _: &mut Statement) -> ControlFlow<Error> {
        ControlFlow::Break(error!(
            Unsupported,
            "WITH cannot lead a write; put it inside the write's query or subquery."
        ))
    }
}

impl Rewriter<'_> {
    fn enter_query(&mut self, query: &mut Query) -> Result<()> {
        let fetch = query.fetch.take();
        refuse_if([
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE: nothing is locked, and conflicts show at COMMIT"),
            (query.for_clause.is_some() || query.settings.is_some() || query.format_clause.is_some(), "that clause"),
            (fetch.as_ref().is_some_and(|fetch| fetch.with_ties || fetch.percent), "FETCH with TIES or PERCENT"),
        ])?;
        if let Some(fetch) = fetch {
            let offset = match query.limit_clause.take() {
                None => None,
                Some(LimitClause::LimitOffset { limit: None, offset, .. }) => offset,
                Some(_) => refuse!(Syntax, "A query takes LIMIT or FETCH, and not both."),
            };
            let limit = fetch.quantity.or(Some(Expr::value(Value::Number("1".to_owned(), true))));
            query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
        }
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &query.limit_clause {
            let counts = limit.iter().chain(offset.iter().map(|offset| &offset.value));
            counts.for_each(|count| self.binder.intrinsics.infer_written(count, &levee_schema::DataType::Long));
        }
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            keys.iter_mut().for_each(|key| keep_as_written(&mut key.expr));
        }
        query.with.iter_mut().flat_map(|with| &mut with.cte_tables).for_each(|cte| self.fold_alias(&mut cte.alias));
        let names: Vec<_> =
            query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.clone()).collect();
        let in_force = if query.with.as_ref().is_some_and(|with| with.recursive) { names.len() } else { 0 };
        self.scopes.push((names, in_force));
        Ok(())
    }

    fn enter_select(&mut self, select: &mut Select) -> Result<()> {
        refuse_if([
            (select.into.is_some(), "INTO here; use CREATE TABLE … AS"),
            (
                select.prewhere.is_some() || !select.connect_by.is_empty() || !select.distribute_by.is_empty(),
                "that clause",
            ),
            (matches!(&select.group_by, GroupByExpr::Expressions(_, with) if !with.is_empty()), "GROUP BY … WITH"),
        ])?;
        self.binder.name_columns(select);
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            keys.iter_mut().for_each(keep_as_written);
        }
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            keys.iter_mut().for_each(keep_as_written);
        }
        for NamedWindowDefinition(_, window) in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = window {
                super::literal::keep_frame(window);
            }
        }
        select.from.iter_mut().try_for_each(enter_joins)
    }

    fn fold_alias(&mut self, alias: &mut TableAlias) {
        fold_name(&mut alias.name);
        alias.columns.iter_mut().for_each(|column| self.binder.fold_alias(&mut column.name));
    }

    fn enter_factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        super::generators::in_from(factor)?;
        let alias = match factor {
            TableFactor::Table {
                name, alias, args, version, sample, with_ordinality, with_hints, partitions, ..
            } => {
                refuse_if([
                    (sample.is_some(), "TABLESAMPLE"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION on a table in FROM"),
                ])?;
                let form = Form {
                    arguments: args.take().map(|call| call.args),
                    options: std::mem::take(with_hints),
                    version: version.take(),
                };
                self.enter_table(name, alias, form)?;
                alias
            }
            TableFactor::Derived { alias, sample, .. } => {
                refuse_if([(sample.is_some(), "TABLESAMPLE")]).map(|()| alias)?
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                enter_joins(table_with_joins)?;
                alias
            }
            TableFactor::Function { alias, args, .. } => {
                for argument in args.iter().filter_map(|argument| super::calls::unnamed(argument).ok()) {
                    self.binder.intrinsics.infer_written(&argument, &levee_schema::DataType::Long);
                }
                alias
            }
            _ => return Ok(()),
        };
        alias.iter_mut().for_each(|alias| self.fold_alias(alias));
        Ok(())
    }

    /// Asks for a table to be loaded. All but its present rows get a name of their own.
    fn enter_table(&mut self, object: &mut ObjectName, alias: &mut Option<TableAlias>, form: Form) -> Result<()> {
        let position = position(object.span());
        let (name, view) = form.meaning(Name::of(object.0.iter().filter_map(ObjectNamePart::as_ident)))?;
        fold_object(object);
        let is_with_query = |(names, in_force): &(Vec<String>, usize)| {
            names.iter().take(*in_force).any(|own| name.folded() == [own.as_str()])
        };
        if matches!(view, View::Current) && self.scopes.iter().any(is_with_query) {
            return Ok(());
        }
        let mut key = name.folded();
        if !matches!(view, View::Current) {
            key = vec![format!("{HIDDEN}{}", self.binder.relations.len() + self.wanted.len())];
            *object = ObjectName::from(vec![Ident::new(&key[0])]);
            alias.get_or_insert(TableAlias {
                explicit: true,
                name: Ident::new(name.last()),
                columns: Vec::new(),
                at: None,
            });
        }
        self.wanted.push(Wanted { key, name, view, position });
        Ok(())
    }

    fn enter_expression(&mut self, expression: &mut Expr) -> Result<()> {
        super::postgres::respell(expression)?;
        if let Expr::Identifier(word) = expression
            && let Some(name) = super::calls::bare_function(word)
        {
            *expression = super::calls::call(name, Vec::new());
        }
        if let Some(replacement) = self.constant_call(expression)? {
            *expression = replacement;
        } else if let Some(value) = number(expression)? {
            *expression = self.binder.intrinsics.node(Intrinsic::Literal(value), null());
        }
        match expression {
            Expr::Identifier(name) => self.fold_column(name),
            Expr::CompoundIdentifier(names) => names.iter_mut().for_each(|name| self.fold_column(name)),
            Expr::CompoundFieldAccess { root, access_chain } => spell_members(root, access_chain),
            Expr::Cast { expr, data_type: DataType::Bytea, .. } => read_hex(expr),
            // DataFusion would drop the fraction.
            Expr::Extract { field: field @ DateTimeField::Second, .. } => {
                *field = DateTimeField::Microsecond;
                let (left, right) =
                    (expression.clone().into(), Expr::value(Value::Number("0.000001".to_owned(), false)).into());
                *expression = Expr::BinaryOp { left, op: BinaryOperator::Multiply, right };
            }
            Expr::Interval(interval) => as_text(&mut interval.value),
            Expr::SimilarTo { .. } => refuse!(Unsupported, "Levee does not support SIMILAR TO; use LIKE or ~."),

            Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => {
                *expression = self.binder.intrinsics.parameter(name)?;
            }
            _ => self.enter_call(expression)?,
        }
        Ok(())
    }

    fn fold_column(&mut self, name: &mut Ident) {
        fold_name(name);
        self.binder.positions.entry(name.value.clone()).or_insert(position(name.span));
    }

    fn leave_expression(&mut self, expression: &mut Expr) -> Result<()> {
        let (intrinsic, operand) = match expression {
            Expr::Cast { format: Some(_), .. } => refuse!(Unsupported, "Levee does not support FORMAT in a cast."),
            Expr::Cast { kind, expr, data_type, array, .. } => {
                let Some(to) = cast_type(data_type)? else { return Ok(()) };
                let to = if *array { levee_schema::DataType::array(to) } else { to };
                let tries = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                (
                    Intrinsic::Cast(to, if tries { OnFailure::Null } else { OnFailure::Refuse }),
                    std::mem::replace(&mut **expr, null()),
                )
            }
            Expr::TypedString(TypedString { data_type, value, .. }) => {
                let Some(to) = cast_type(data_type)? else { return Ok(()) };
                (Intrinsic::Cast(to, OnFailure::Refuse), Expr::Value(value.clone()))
            }
            Expr::AtTimeZone { timestamp, time_zone } => {
                let name = if let Expr::Value(name) = &**time_zone { name.value.clone().into_string() } else { None };
                let Some(name) = name else { refuse!(Unsupported, "AT TIME ZONE takes a string literal.") };
                (Intrinsic::AtTimeZone(levee_values::Zone::parse(&name)?), std::mem::replace(&mut **timestamp, null()))
            }
            // DataFusion reads a minus before a number as part of it.
            Expr::UnaryOp { expr, .. } if matches!(**expr, Expr::Value(_)) => return Ok(()),
            Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => {
                if !matches!(**right, Expr::Subquery(_)) {
                    **left = self.binder.intrinsics.node(Intrinsic::Comparable, (**left).clone());
                    **right =
                        self.binder.intrinsics.node_of_two(Intrinsic::ArrayLike, (**right).clone(), (**left).clone());
                }
                return Ok(());
            }
            Expr::Function(Function { args: FunctionArguments::Subquery(query), .. }) => {
                (Intrinsic::ArrayOfRows, Expr::Subquery(query.clone()))
            }
            Expr::InList { .. }
            | Expr::InSubquery { .. }
            | Expr::Between { .. }
            | Expr::Case { .. }
            | Expr::Extract { .. }
            | Expr::Function(_)
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::UnaryOp { op: UnaryOperator::Minus, .. } => {
                (Intrinsic::Refine, std::mem::replace(expression, null()))
            }
            _ => return Ok(()),
        };
        *expression = self.binder.intrinsics.node(intrinsic, operand);
        Ok(())
    }
}

/// In `items[1].sku` DataFusion wants `sku` as a string. In `t.items[1]` it wants `items` as a name.
fn spell_members(root: &Expr, chain: &mut [AccessExpr]) {
    let named = matches!(root, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    for step in chain.iter_mut().skip_while(|step| named && matches!(step, AccessExpr::Dot(_))) {
        if let AccessExpr::Dot(Expr::Identifier(member)) = step {
            *step = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(member.value.clone())));
        }
    }
}

/// Under Postgres's name for the type, `'\x00ff'::bytea` is two bytes.
fn read_hex(operand: &mut Expr) {
    if let Expr::Value(literal) = operand
        && let Some(digits) = literal.value.clone().into_string().as_deref().and_then(|text| text.strip_prefix("\\x"))
    {
        literal.value = Value::HexStringLiteral(digits.to_owned());
    }
}

fn enter_joins(tables: &mut TableWithJoins) -> Result<()> {
    use JoinOperator::*;
    for join in &mut tables.joins {
        // DataFusion would give the left side's key, NULL or not.
        if let Right(on) | RightOuter(on) | FullOuter(on) = &join.join_operator
            && matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
        {
            return Err(error!(Unsupported, "Levee does not support USING or NATURAL in a RIGHT or FULL JOIN.")
                .with_hint("Write ON a.key = b.key, and select coalesce(a.key, b.key)."));
        }
        if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) | Semi(on)
        | LeftSemi(on) | RightSemi(on) | Anti(on) | LeftAnti(on) | RightAnti(on) = &mut join.join_operator
            && let JoinConstraint::Using(columns) = on
        {
            columns.iter_mut().for_each(fold_object);
        }
    }
    Ok(())
}
