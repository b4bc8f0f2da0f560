//! What the CHECKs, defaults and generated columns in a table's log mean.
//!
//! Other engines evaluate them as Spark does, where `7 / 2` is 3.5 and `a[1]` is the second element. So Levee stores
//! only text that means the same to both, which `spark/` makes. Text that means two things has one of two
//! authors: another program, or a Levee that stored what its client wrote. It keeps the meaning that it had for its
//! author. A managed table's are Levee's, and for an external table the log tells. The one exception is marked with a
//! comment: text from a client of the `databricks` dialect, which is stored as it was written and has Spark's meaning.

use std::ops::ControlFlow;

use levee_error::{Result, error, refuse};
use levee_schema::{DataType, Definition, Field, Properties, fold};
use levee_sql::tree::{AccessExpr, BinaryOperator, Expr as Sql, visit_expressions};
use levee_sql::{Dialect, Printer, SPARKS, is_marked_as_sparks, parse_stored, to_stored};

use super::generated::check_generation;
use super::rules::one_row;
use crate::binder::{Binder, Lexical};
use crate::function::differs_on_databricks;
use crate::scope::{Clause, Namespace};

impl Binder<'_> {
    pub(super) fn dialect_of_stored(&self, text: &str, written: &Sql) -> Result<Dialect> {
        if is_marked_as_sparks(text) {
            return Ok(Dialect::DATABRICKS);
        }
        let Some(authorship) = &self.authorship else { return Ok(Dialect::STORED) };
        if !has_part(written, may_differ) || self.wait(authorship.levee_stored(text))? {
            return Ok(Dialect::STORED);
        } else if has_part(written, parses_otherwise) {
            refuse!(Unsupported, "Levee cannot read `^`, or unlike bit operators without parentheses, as Spark does.");
        }
        Ok(Dialect::SPARK)
    }

    /// Refuses to erase the log that alone tells what one of an external table's expressions means.
    pub(super) fn check_meanings_outlast_log(&mut self, table: &Definition) -> Result<()> {
        let Some(authorship) = self.authorship.clone() else { return Ok(()) };
        let respelled = self.respelled(table.clone(), &Definition::default()).unwrap_or_default();
        for text in table.expressions().filter(|text| respelled.expressions().all(|plain| plain != *text)) {
            if has_part(&parse_stored(text)?, may_differ)
                && !is_marked_as_sparks(text)
                && self.wait(authorship.levee_stored(text))?
            {
                return Err(error!(
                    Unsupported,
                    "Without the table's history, {text} would be read as Spark reads it."
                )
                .with_hint("Drop that constraint or default and add it again, which stores it in Spark's spelling."));
            }
        }
        Ok(())
    }

    /// A definition with each expression that `old` lacks in the spelling that all engines read alike.
    ///
    /// One that does not bind is left as it is, for the check of the whole definition to refuse.
    pub(super) fn respelled(&mut self, mut new: Definition, old: &Definition) -> Result<Definition> {
        let is_new = |text: &str| old.expressions().all(|known| known != text);
        let checks: Vec<_> = new
            .properties
            .checks()
            .filter(|(_, text)| is_new(text))
            .map(|(name, text)| (Properties::check_key(name), text.to_owned()))
            .collect();
        for (key, text) in checks {
            let text = self.respell(&text, one_row(&new), Clause::CHECK, &DataType::Boolean)?;
            new.properties.0.insert(key, text);
        }
        let row = one_row(&new);
        for at in
            (0..new.columns.len()).filter(|at| new.columns[*at].generation().is_some_and(is_new)).collect::<Vec<_>>()
        {
            let column = &new.columns[at];
            check_generation(column, &new)?;
            let text = self.respell_generation(column, row.clone())?;
            new.columns[at].set_generation(Some(&text));
        }
        for column in &mut new.columns {
            if let Some(text) = column.default().filter(|text| is_new(text)) {
                let text = self.respell(text, Namespace::default(), Clause::DEFAULT, &column.data_type)?;
                column.set_default(Some(&text));
            }
        }
        Ok(new)
    }

    /// Spark wants the expression to have the very type of its column.
    fn respell_generation(&mut self, column: &Field, row: Namespace) -> Result<String> {
        let (text, to) = (column.generation().unwrap_or_default(), column.data_type.plain());
        let text = self.respell(text, row.clone(), Clause::GENERATION, &to)?;
        if self.stored_expression(&text, row, Clause::GENERATION).is_ok_and(|value| value.data_type.plain() != to) {
            let (value, mark) = text.strip_suffix(SPARKS).map_or((&*text, ""), |value| (value, SPARKS));
            return Ok(format!("CAST({value} AS {}){mark}", Printer(&Dialect::DATABRICKS).data_type(&to)));
        }
        Ok(text)
    }

    fn respell(&mut self, text: &str, row: Namespace, clause: Clause, wanted: &DataType) -> Result<String> {
        let written = parse_stored(text)?;
        let is_sparks = is_marked_as_sparks(text) && has_part(&written, may_differ);
        let authors = Dialect {
            casts_as_postgres: self.lexical.dialect.casts_as_postgres && !is_marked_as_sparks(text),
            ..Dialect::STORED
        };
        let (dialect, mark) = if is_sparks { (Dialect::DATABRICKS, SPARKS) } else { (authors, "") };
        let respelled = self.apart(Lexical::new(dialect, None), |binder| {
            binder.in_scope(vec![row], clause, |binder| match binder.expression(&written) {
                Ok(_) => binder.spark_spelling(written.clone(), wanted, |part| {
                    is_sparks && may_differ(part) && !parses_otherwise(part)
                }),
                Err(_) => Ok(written.clone()),
            })
        });
        respelled.map(|spelling| to_stored(spelling) + mark).map_err(|cause| {
            error!(Unsupported, "{text} cannot be stored with the table: {}", cause.message)
                .with_detail("Other programs evaluate a table's constraints and defaults too, as Spark SQL.")
        })
    }
}

fn has_part(expression: &Sql, test: fn(&Sql) -> bool) -> bool {
    visit_expressions(expression, |part| if test(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

/// Whether the two dialects may give this part different meanings.
fn may_differ(part: &Sql) -> bool {
    match part {
        Sql::BinaryOp { op: BinaryOperator::Divide, .. } | Sql::Substring { .. } | Sql::Extract { .. } => true,
        Sql::CompoundFieldAccess { access_chain, .. } => {
            access_chain.iter().any(|step| matches!(step, AccessExpr::Subscript(_)))
        }
        Sql::Function(call) => differs_on_databricks(&fold(&call.name.to_string())),
        _ => parses_otherwise(part),
    }
}

/// To Spark `^` is XOR, and each bit operator has a precedence of its own.
fn parses_otherwise(part: &Sql) -> bool {
    use BinaryOperator::*;
    let of_bits = |operator: &BinaryOperator| {
        matches!(operator, BitwiseAnd | BitwiseOr | PGBitwiseShiftLeft | PGBitwiseShiftRight)
    };
    let Sql::BinaryOp { left, op, .. } = part else { return false };
    *op == PGExp || matches!(&**left, Sql::BinaryOp { op: inner, .. } if of_bits(op) && of_bits(inner) && inner != op)
}
