//! Suggesting the name that a user probably meant.

/// " Did you mean `x`?" for the candidate nearest to a wrong name, or nothing if none is near.
pub fn suggestion<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    const NEAR: f64 = 0.5;
    let wrong = wrong.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            (strsim::normalized_damerau_levenshtein(&wrong, &candidate.as_ref().to_lowercase()), candidate)
        })
        .filter(|(likeness, _)| *likeness >= NEAR)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, name)| format!(" Did you mean `{}`?", name.as_ref()))
        .unwrap_or_default()
}
