//! A statement's text as others get to see it, in `pg_stat_activity` and `levee.query_history`.

use std::sync::Arc;

/// Of a longer statement, so many bytes are kept.
const MAX_BYTES: usize = 2048;
/// A secret may follow each of these.
const BEFORE_SECRETS: [&str; 3] = ["password", "identified", "token"];

/// The start of a text. One that `may_hold_secret` ends before the first place where that could be.
pub fn shown(text: &str, may_hold_secret: bool) -> Arc<str> {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(MAX_BYTES)];
    let folded = may_hold_secret.then(|| start.to_ascii_lowercase()).unwrap_or_default();
    match BEFORE_SECRETS.iter().filter_map(|word| Some(folded.find(word)? + word.len())).min() {
        Some(end) => format!("{} …", &start[..end]).into(),
        None if start.len() < text.len() => format!("{start}…").into(),
        None => start.into(),
    }
}
