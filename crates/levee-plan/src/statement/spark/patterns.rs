//! Regular expressions, which Spark reads as Java does.

use levee_error::Result;
use levee_sql::tree::Expr as Sql;

use super::template::{as_text, filled, no_spelling, text};

/// Postgres's classes of characters, as they stand within brackets in any regular expression.
const CLASSES: [(&str, &str); 12] = [
    ("[:alnum:]", r"\p{L}0-9"),
    ("[:alpha:]", r"\p{L}"),
    ("[:ascii:]", r"\x00-\x7F"),
    ("[:blank:]", r" \t"),
    ("[:cntrl:]", r"\p{Cc}"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", r"\p{Ll}"),
    ("[:print:]", r"\P{Cc}"),
    ("[:punct:]", r"!-/:-@\[-`{-~"),
    ("[:space:]", r"\s"),
    ("[:upper:]", r"\p{Lu}"),
    ("[:xdigit:]", "0-9a-fA-F"),
];

/// A regular expression of Postgres's as one of Java's.
pub(super) fn pattern_spelling(pattern: &Sql, ignores_case: bool) -> Result<Sql> {
    let flags = if ignores_case { "(?iu)" } else { "" };
    let Some(written) = as_text(pattern) else {
        return if ignores_case { filled("($1 || $2)", &[&text(flags), pattern]) } else { Ok(pattern.clone()) };
    };
    let plain = CLASSES.iter().fold(written, |plain, (class, members)| plain.replace(class, members));
    let unescaped = plain.replace("\\\\", "");
    if let Some(own) =
        ["[[:", "[[.", "[[=", ":]]", "\\m", "\\M", "\\y", "\\Y"].into_iter().find(|own| unescaped.contains(own))
    {
        return Err(no_spelling(&format_args!("`{own}` in a regular expression")));
    }
    Ok(text(&format!("{flags}{plain}")))
}
