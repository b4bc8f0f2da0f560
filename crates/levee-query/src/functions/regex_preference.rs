//! Whether a regular expression of Postgres takes its longest match or its shortest.

/// Whether a pattern prefers short matches, from its signs in turn. A sequence goes by its first part that has a
/// preference, a quantifier overrules what it repeats, and alternatives prefer long ones.
#[derive(Default)]
pub(super) struct Preference {
    /// For each group around this place, what was known before it opened.
    around: Vec<Option<bool>>,
    /// Whether the innermost group is lazy, as far as its finished parts tell.
    settled: Option<bool>,
    /// The same for its last part, which a quantifier may yet follow.
    last: Option<bool>,
    /// How many more signs belong to the last quantifier or opening.
    skipped: usize,
}

impl Preference {
    /// Takes the next sign, with what follows it. One that `is_in_escape` is no quantifier.
    pub(super) fn note(&mut self, sign: char, is_in_escape: bool, rest: &str) {
        let bounds = rest
            .split_once('}')
            .filter(|_| sign == '{' && rest.starts_with(|next: char| next.is_ascii_digit()) && !is_in_escape);
        match sign {
            _ if self.skipped > 0 => self.skipped -= 1,
            '*' | '+' | '?' => (self.last, self.skipped) = (Some(rest.starts_with('?')), rest.starts_with('?').into()),
            '{' if let Some((bounds, after)) = bounds => {
                self.last = if bounds.contains(',') { Some(after.starts_with('?')) } else { self.last };
                self.skipped = bounds.len() + 1 + usize::from(after.starts_with('?'));
            }
            '(' => {
                self.around.push(self.settled.take().or(self.last.take()));
                self.skipped = rest.starts_with('?').into();
            }
            ')' => (self.last, self.settled) = (self.settled.or(self.last), self.around.pop().flatten()),
            '|' => self.settled = Some(false),
            _ => self.settled = self.settled.or(self.last.take()),
        }
    }

    pub(super) fn is_lazy(&self) -> bool {
        self.settled.or(self.last) == Some(true)
    }
}
