//! This file parses CREATE INDEX, and the storage parameters that an index or a table has in Postgres.

use levee_error::{Notice, Result, error};
use levee_schema::{IndexForm, IndexPart, Key, KeyKind, fold};
use sqlparser::ast::Expr;

use super::Cursor;
use crate::Statement;

/// How the parameters start that only tune Postgres's own storage.
const TUNING: [&str; 6] = ["fillfactor", "autovacuum_", "toast", "parallel_workers", "deduplicate_items", "vacuum_"];

impl Cursor {
    /// What follows INDEX.
    pub(super) fn create_index(&mut self, is_unique: bool) -> Result<Statement> {
        // No index is built, so nobody ever waits for one.
        self.eat_before_name("CONCURRENTLY");
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = if self.sees("ON") && !if_not_exists { String::new() } else { self.name()?.last().to_owned() };
        self.expect("ON")?;
        self.eat_before_name("ONLY");
        let table = self.name()?;
        let unknown = self.expected("btree, hash, gist, gin, brin or spgist");
        let method = self.after("USING", Self::word)?.map_or("btree".to_owned(), |method| fold(&method));
        if IndexForm::METHODS.iter().all(|(known, _)| *known != method) {
            return Err(unknown);
        }
        let mut columns = Vec::new();
        let parts = self.list(|cursor| cursor.index_part(&mut columns))?;
        self.refuse_any(&["INCLUDE", "NULLS NOT DISTINCT"])?;
        self.eat("NULLS DISTINCT");
        self.storage_parameters()?;
        let predicate = self.after("WHERE", Self::expression)?.map(|predicate| self.stored(predicate));
        let form = IndexForm { method, parts, predicate };
        if is_unique && form.expressions().next().is_some() {
            return Err(error!(Unsupported, "Levee cannot enforce a unique index that has an expression or a WHERE.")
                .with_hint("Keep the value in a column of its own, which is NULL where it need not be unique."));
        }
        let kind = if is_unique { KeyKind::Unique } else { KeyKind::Index };
        let key = Key { name, enforced: is_unique, index: Some(form), ..Key::new(kind, columns) };
        Ok(Statement::CreateIndex { table, key: Box::new(key), if_not_exists })
    }

    fn index_part(&mut self, columns: &mut Vec<String>) -> Result<IndexPart> {
        let is_call = self.parser.peek_nth_token_ref(1).token == sqlparser::tokenizer::Token::LParen;
        let mut value =
            if self.sees("(") || is_call { self.expression()? } else { Expr::Identifier(self.identifier()?) };
        while let Expr::Nested(inner) = value {
            value = *inner;
        }
        let expression = match value {
            Expr::Identifier(column) => {
                columns.push(column.value);
                None
            }
            other => Some(self.stored(other)),
        };
        self.refuse_any(&["COLLATE"])?;
        let has_class = !["ASC", "DESC", "NULLS", ",", ")"].iter().any(|next| self.sees(next));
        let class = has_class.then(|| self.name()).transpose()?.map(|class| class.last().to_owned());
        let descending = !self.eat("ASC") && self.eat("DESC");
        let nulls_first = self.eat("NULLS FIRST") || (!self.eat("NULLS LAST") && descending);
        Ok(IndexPart { expression, class, descending, nulls_first })
    }

    /// `WITH (fillfactor = 90, …)`. Returns whether that has come.
    pub(super) fn storage_parameters(&mut self) -> Result<bool> {
        let refusal = self.here(
            error!(Unsupported, "Levee does not support this WITH.").with_hint("A table takes TBLPROPERTIES (…)."),
        );
        let Some(parameters) = self.sees("WITH (").then(|| self.after("WITH", Self::options)).transpose()?.flatten()
        else {
            return Ok(false);
        };
        for (name, _) in parameters {
            if !TUNING.iter().any(|start| fold(&name).starts_with(start)) {
                return Err(refusal.with_detail(format_args!("It has no parameter `{name}`.")));
            }
            self.notices.push(Notice::new(format!(
                "`{name}` tunes Postgres's own storage, and has no effect on a Delta table."
            )));
        }
        Ok(true)
    }
}
