//! Matching text against a pattern, or against any or all of several: LIKE, SIMILAR TO and regular expressions.

use datafusion::logical_expr::{Expr, Like, lit};
use levee_error::{Result, refuse};
use levee_query::functions::{Comparison, Quantifier};
use levee_schema::{DataType, fold};
use levee_sql::tree::{BinaryOperator, Expr as Sql, Function, FunctionArguments};

use crate::binder::Binder;
use crate::function::plain_arguments;
use crate::typed::Typed;

/// How text is matched against a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Matching {
    Like,
    LikeAnyCase,
    Regex,
    RegexAnyCase,
    RLike,
    Similar,
}

/// A way of matching, and whether NOT stands before it.
pub(super) type Test = (Matching, bool);

impl Matching {
    pub(super) fn of(operator: &BinaryOperator) -> Option<Test> {
        use BinaryOperator::*;
        Some(match operator {
            PGLikeMatch | PGNotLikeMatch => (Self::Like, *operator == PGNotLikeMatch),
            PGILikeMatch | PGNotILikeMatch => (Self::LikeAnyCase, *operator == PGNotILikeMatch),
            PGRegexMatch | PGRegexNotMatch => (Self::Regex, *operator == PGRegexNotMatch),
            PGRegexIMatch | PGRegexNotIMatch => (Self::RegexAnyCase, *operator == PGRegexNotIMatch),
            _ => return None,
        })
    }
}

impl Binder<'_> {
    /// The parser takes `ALL (…)` and `SOME (…)` after LIKE for calls.
    pub(super) fn matches(&mut self, text: &Sql, test: Test, pattern: &Sql, escape: Option<Typed>) -> Result<Typed> {
        if let Sql::Function(Function { name, args: FunctionArguments::List(list), .. }) = pattern
            && let word @ ("all" | "some") = &fold(&name.to_string())[..]
        {
            let quantifier = if word == "all" { Quantifier::All } else { Quantifier::Any };
            return self.matches_several(text, test, quantifier, plain_arguments(&list.args)?);
        }
        let (text, pattern) = (self.expression(text)?, self.expression(pattern)?);
        self.matches_value(text, test, pattern, escape)
    }

    /// The patterns are a list, or one array.
    pub(super) fn matches_several(
        &mut self,
        text: &Sql,
        test: Test,
        quantifier: Quantifier,
        patterns: Vec<&Sql>,
    ) -> Result<Typed> {
        let (text, mut patterns) = (self.expression(text)?, self.expressions(patterns)?);
        let is_array = |only: &mut Typed| {
            only.data_type.is_nested() || only.is_untyped() && !self.lexical.dialect.has_spark_strings
        };
        let array = match patterns.len() {
            1 if let Some(only) = patterns.pop_if(is_array) => only,
            _ => self.call("array", patterns)?,
        };
        let array = self.cast(array, &DataType::array(DataType::String))?;
        let outcomes = self.once(vec![text], |binder, text| {
            binder.each(vec![array], |binder, each| binder.matches_value(text[0].clone(), test, each[0].clone(), None))
        })?;
        let is_any = quantifier == Quantifier::Any;
        let decided = self.any_element(Typed::boolean(lit(is_any)), Comparison::Equal, outcomes)?;
        Ok(self.negated(decided, !is_any))
    }

    fn matches_value(
        &mut self,
        text: Typed,
        (matching, negated): Test,
        pattern: Typed,
        escape: Option<Typed>,
    ) -> Result<Typed> {
        let are_bytes = text.data_type == DataType::Binary && matching == Matching::Like;
        let mut as_text = |value: Typed| match &value.data_type {
            nested if nested.is_nested() => refuse!(TypeMismatch, "A pattern matches text, not {nested}."),
            _ if are_bytes => self.call("_characters", vec![value]),
            _ => self.cast(value, &DataType::String),
        };
        // As in Postgres, a pattern sees a CHAR's padding.
        let (text, mut pattern) = (if text.data_type.is_text() { text } else { as_text(text)? }, as_text(pattern)?);
        if let Some(escape) = escape.or((matching == Matching::Similar).then(|| Typed::text("\\"))) {
            let name = if matching == Matching::Similar { "similar_to_escape" } else { "like_escape" };
            pattern = self.call(name, vec![pattern, escape])?;
        }
        let holds = match matching {
            Matching::RLike => self.apply_named("rlike", [text, pattern], DataType::Boolean)?,
            Matching::Regex | Matching::Similar => {
                self.apply_named("regexp_like", [text, pattern], DataType::Boolean)?
            }
            Matching::RegexAnyCase => {
                self.apply_named("regexp_like", [text, pattern, Typed::text("i")], DataType::Boolean)?
            }
            Matching::Like | Matching::LikeAnyCase => {
                let like =
                    Like::new(false, text.expr.into(), pattern.expr.into(), None, matching == Matching::LikeAnyCase);
                Typed::boolean(self.executor.fold(Expr::Like(like)))
            }
        };
        Ok(self.negated(holds, negated))
    }
}
