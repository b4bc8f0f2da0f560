//! A statement's text as others get to see it, in `pg_stat_activity` and `levee.query_history`.

use std::sync::Arc;

/// Of a longer statement, so many bytes are kept.
const MAX_BYTES: usize = 2048;
/// A secret may follow each of these.
const BEFORE_SECRETS: [&str; 3] = ["password", "identified", "token"];

/// Texts that are not too long, and have no password.
#[derive(Clone, Debug, Default)]
pub struct Shown {
    /// The statement's own.
    pub statement: Arc<str>,
    /// That of the whole message that it came in.
    pub message: Arc<str>,
}

impl Shown {
    /// Those of a statement that came alone. If it `may_hold_secret`, they end before the first place where that could
    /// be.
    pub fn of(text: &str, may_hold_secret: bool) -> Self {
        let statement = start_of(text, may_hold_secret);
        Self { message: statement.clone(), statement }
    }
}

fn start_of(text: &str, may_hold_secret: bool) -> Arc<str> {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(MAX_BYTES)];
    match may_hold_secret.then(|| first_secret(start)).flatten() {
        Some(end) => format!("{} …", start[..end].trim_end()).into(),
        None if start.len() < text.len() => format!("{start}…").into(),
        None => start.into(),
    }
}

/// A mistyped statement about a user may have a password in any string.
fn first_secret(text: &str) -> Option<usize> {
    let folded = text.to_ascii_lowercase();
    let first_string = ["user", "role"].iter().filter_map(|word| {
        let start = folded.find(word)?;
        Some(start + folded[start..].find(['\'', '$'])?)
    });
    BEFORE_SECRETS.iter().filter_map(|word| Some(folded.find(word)? + word.len())).chain(first_string).min()
}
