//! Regular expressions with Postgres's or Java's meaning, on Rust's engines.
//!
//! They differ in some escapes, in their flags, and in which match wins. Of those that start first, Postgres takes the
//! longest, or the shortest if the pattern's first quantifier is lazy. Java and Rust take the first alternative that
//! fits. A pattern with a back reference or a look-around needs an engine that backtracks, and fails if that takes too
//! many steps.

use std::ops::Range;

use levee_error::{Error, Result, error, refuse};
use regex_automata::meta::{self, Config};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind};

use super::regex_preference::Preference;

/// Where the whole match lies, and then each group.
pub(super) type Groups = Vec<Option<Range<usize>>>;

pub(super) enum Regex {
    Linear {
        first: meta::Regex,
        /// Finds the longest match from a given start.
        longest: Option<meta::Regex>,
        /// Finds where the shortest one ends, which only this engine is sure to.
        shortest: Option<Box<PikeVM>>,
    },
    Backtracking(fancy_regex::Regex),
}

/// Which of the matches that start first is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Winner {
    FirstAlternative,
    Longest,
    Shortest,
}

fn too_hard(cause: fancy_regex::Error) -> Error {
    error!(LimitExceeded, "The regular expression is too hard for this text: {cause}.")
}

impl Regex {
    fn build(pattern: &str, syntax: syntax::Config, winner: Winner) -> Result<Self> {
        let linear =
            |kind| meta::Regex::builder().syntax(syntax).configure(Config::new().match_kind(kind)).build(pattern).ok();
        if let Some(first) = linear(MatchKind::LeftmostFirst) {
            let longest = (winner != Winner::FirstAlternative).then(|| linear(MatchKind::All)).flatten();
            let stepping = || PikeVM::builder().syntax(syntax).build(pattern).ok().map(Box::new);
            return Ok(Self::Linear {
                first,
                longest,
                shortest: (winner == Winner::Shortest).then(stepping).flatten(),
            });
        }
        let mut builder = fancy_regex::RegexBuilder::new(pattern);
        builder.case_insensitive(syntax.get_case_insensitive()).ignore_whitespace(syntax.get_ignore_whitespace());
        builder.multi_line(syntax.get_multi_line()).dot_matches_new_line(syntax.get_dot_matches_new_line());
        let built = builder.leftmost_longest(winner == Winner::Longest).build();
        built
            .map(Self::Backtracking)
            .map_err(|cause| error!(InvalidValue, "Levee cannot read this regular expression: {cause}."))
    }

    /// With Java's meaning, in which `\d`, `\w` and `\s` hold only ASCII.
    pub(super) fn databricks(pattern: &str) -> Result<Self> {
        let (mut spelled, mut rest) = (String::new(), pattern);
        while let Some(sign) = take(&mut rest) {
            match (sign == '\\').then(|| take(&mut rest)) {
                None | Some(None) => spelled.push(sign),
                Some(Some(class @ ('d' | 'D' | 'w' | 'W' | 's' | 'S'))) => {
                    let name = ["digit", "space", "word"]
                        .into_iter()
                        .find(|name| name.starts_with(class.to_ascii_lowercase()));
                    spelled +=
                        &format!("[[:{}{}:]]", if class.is_uppercase() { "^" } else { "" }, name.unwrap_or_default());
                }
                Some(Some('Q')) => {
                    let quoted;
                    (quoted, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
                    spelled.extend(quoted.chars().map(literal));
                }
                Some(Some(other)) if other.is_alphanumeric() => spelled.extend([sign, other]),
                Some(Some(other)) => spelled += &literal(other),
            }
        }
        Self::build(&spelled, syntax::Config::new(), Winner::FirstAlternative)
    }

    /// The flag `J` asks for Java's meaning after all.
    pub(super) fn postgres(pattern: &str, flags: &str) -> Result<Self> {
        if flags == "J" {
            return Self::databricks(pattern);
        }
        let (mut syntax, mut is_literal) = (syntax::Config::new().dot_matches_new_line(true), false);
        for flag in flags.chars() {
            syntax = match flag {
                'i' | 'c' => syntax.case_insensitive(flag == 'i'),
                'x' | 't' => syntax.ignore_whitespace(flag == 'x'),
                'n' | 'm' | 'p' | 's' | 'w' => {
                    syntax.dot_matches_new_line(matches!(flag, 's' | 'w')).multi_line(matches!(flag, 'n' | 'm' | 'w'))
                }
                'R' => syntax.crlf(true),
                'U' => syntax.swap_greed(true),
                'q' => {
                    is_literal = true;
                    syntax
                }
                _ => refuse!(InvalidValue, "This function takes no flag `{flag}` for its regular expression."),
            };
        }
        let (pattern, winner) = match is_literal {
            true => (pattern.chars().map(literal).collect(), Winner::Longest),
            false => translated(pattern, syntax.get_dot_matches_new_line()),
        };
        let regex =
            Self::build(&pattern, syntax, if syntax.get_swap_greed() { Winner::FirstAlternative } else { winner })?;
        // Postgres's engine has ways of its own with these.
        let refers_back = pattern.as_bytes().windows(2).any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
        if pattern.contains("){1,1}?") || refers_back && pattern.contains("()") {
            refuse!(
                Unsupported,
                "Levee takes no `{{1,1}}?` after a group, and no back reference beside an empty group."
            );
        }
        Ok(regex)
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool> {
        match self {
            Self::Linear { first, .. } => Ok(first.is_match(text)),
            Self::Backtracking(regex) => regex.is_match(text).map_err(too_hard),
        }
    }

    /// How many groups it has in brackets.
    pub(super) fn groups(&self) -> usize {
        match self {
            Self::Linear { first, .. } => first.captures_len() - 1,
            Self::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    fn find(&self, text: &str, from: usize) -> Result<Option<Groups>> {
        let (first, longest, shortest) = match self {
            Self::Linear { first, longest, shortest } => (first, longest, shortest),
            Self::Backtracking(regex) => {
                let found = regex.captures_from_pos(text, from).map_err(too_hard)?;
                return Ok(found.map(|groups| groups.iter().map(|group| Some(group?.range())).collect()));
            }
        };
        let (regex, mut input) = (longest.as_ref().unwrap_or(first), Input::new(text).range(from..));
        if longest.is_some() {
            let Some(found) = first.search(&input) else { return Ok(None) };
            input = input.range(found.start()..).anchored(Anchored::Yes);
        }
        if let Some(shortest) = shortest {
            let Some(found) = shortest.find(&mut shortest.create_cache(), input.clone().earliest(true)) else {
                return Ok(None);
            };
            input.set_end(found.end());
        }
        let mut groups = regex.create_captures();
        regex.search_captures(&input, &mut groups);
        Ok(groups.is_match().then(|| groups.iter().map(|group| Some(group?.range())).collect()))
    }

    /// At most so many matches from a byte on. One of no characters may directly follow another.
    pub(super) fn matches(&self, text: &str, from: usize, most: usize) -> Result<Vec<Groups>> {
        let (mut all, mut next) = (Vec::new(), Some(from));
        while let Some(groups) = next.filter(|_| all.len() < most).map_or(Ok(None), |from| self.find(text, from))? {
            let found = whole(&groups);
            let step = if found.is_empty() { text[found.end..].chars().next().map(char::len_utf8) } else { Some(0) };
            next = step.map(|step| found.end + step);
            all.push(groups);
        }
        Ok(all)
    }
}

/// Where a match lies.
pub(super) fn whole(groups: &Groups) -> Range<usize> {
    groups[0].clone().unwrap_or_default()
}

/// The regular expression for a pattern of SIMILAR TO. What stands between two escaped quotes is its one group.
pub(super) fn of_similar(mut pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        refuse!(InvalidValue, "ESCAPE takes one character, not '{escape}'.");
    }
    let mut parts = vec![Vec::new()];
    while let Some(sign) = take(&mut pattern) {
        let piece = match sign {
            _ if escape.starts_with(sign) && pattern.starts_with('"') => {
                parts.extend(take(&mut pattern).map(|_| Vec::new()));
                continue;
            }
            _ if escape.starts_with(sign) => take(&mut pattern).map_or(String::new(), |next| format!("\\{next}")),
            '[' if let Some(end) =
                pattern.char_indices().skip(1).find(|(at, next)| *next == ']' && !pattern[..*at].ends_with(':')) =>
            {
                let set;
                (set, pattern) = pattern.split_at(end.0 + 1);
                format!("[{set}")
            }
            '%' => ".*".into(),
            '_' => ".".into(),
            '(' => "(?:".into(),
            '\\' | '.' | '^' | '$' => format!("\\{sign}"),
            _ => sign.into(),
        };
        parts.last_mut().into_iter().for_each(|part| part.push(piece.clone()));
    }
    // The part before the group takes as little as it can.
    let lazily = |piece: &String| {
        if matches!(&piece[..], ".*" | "*" | "+" | "?" | "}") { format!("{piece}?") } else { piece.clone() }
    };
    match &parts[..] {
        [only] => Ok(format!("^(?:{})$", only.concat())),
        [before, group, after @ ..] if after.len() <= 1 => Ok(format!(
            "^(?:{})({})(?:{})$",
            before.iter().map(lazily).collect::<String>(),
            group.concat(),
            after.concat().concat()
        )),
        _ => refuse!(InvalidValue, "A pattern of SIMILAR has at most two escaped quotes."),
    }
}

fn literal(sign: char) -> String {
    format!("\\x{{{:x}}}", u32::from(sign))
}

/// A pattern of Postgres in Rust's spelling, and which match it takes. `\b` stays the edge of a word.
fn translated(pattern: &str, spans_lines: bool) -> (String, Winner) {
    let (mut spelled, mut rest, mut preference) = (String::new(), pattern, Preference::default());
    while let Some(sign) = take(&mut rest) {
        preference.note(sign, ends_in_escape(&spelled), rest);
        match sign {
            '\\' => spelled += &escape(take(&mut rest)),
            '[' => spelled += &bracket(&mut rest, spans_lines),
            '{' if !rest.starts_with(|next: char| next.is_ascii_digit()) && !ends_in_escape(&spelled) => {
                spelled += &literal(sign);
            }
            _ => spelled.push(sign),
        }
    }
    (spelled, if preference.is_lazy() { Winner::Shortest } else { Winner::Longest })
}

fn take(text: &mut &str) -> Option<char> {
    text.chars().next().inspect(|sign| *text = &text[sign.len_utf8()..])
}

/// Whether a brace would belong to an escape such as `\p{Greek}`.
fn ends_in_escape(spelled: &str) -> bool {
    ["\\p", "\\P", "\\x", "\\u", "\\b"].iter().any(|escape| spelled.ends_with(escape))
}

fn escape(sign: Option<char>) -> String {
    match sign {
        Some('m') => "\\b{start}".into(),
        Some('M') => "\\b{end}".into(),
        Some('y') => "\\b".into(),
        Some('Y') => "\\B".into(),
        Some('Z') => "\\z".into(),
        Some(sign) if sign.is_alphanumeric() => format!("\\{sign}"),
        Some(sign) => literal(sign),
        None => "\\".into(),
    }
}

/// The set whose `[` has been read. Postgres has no sets inside sets, and no operators on them.
fn bracket(rest: &mut &str, spans_lines: bool) -> String {
    let is_negated = rest.strip_prefix('^').map(|after| *rest = after).is_some();
    let mut members = String::new();
    while let Some(sign) = take(rest) {
        match sign {
            ']' if !members.is_empty() => {
                let newline = if is_negated && !spans_lines { "[\\n]" } else { "" };
                return format!("[{}[{members}]{newline}]", if is_negated { "^" } else { "" });
            }
            '[' if let Some((class, after)) = rest.strip_prefix(':').and_then(|class| class.split_once(":]")) => {
                members += &named_class(class);
                *rest = after;
            }
            '\\' => members += &escape(take(rest)),
            '-' if !members.is_empty() && !members.ends_with('-') && !rest.starts_with(']') => members.push('-'),
            '[' | ']' | '&' | '~' | '^' | '-' | ' ' | '#' => members += &literal(sign),
            _ => members.push(sign),
        }
    }
    format!("[{members}")
}

/// Rust's classes of these names hold only ASCII.
fn named_class(name: &str) -> String {
    match name {
        "alpha" | "upper" | "lower" | "space" => format!("\\p{{{name}}}"),
        "alnum" => "\\p{alpha}0-9".into(),
        "word" => "\\w".into(),
        "ascii" | "blank" | "cntrl" | "digit" | "graph" | "print" | "punct" | "xdigit" => format!("[:{name}:]"),
        _ => "\\p{unknown class}".into(),
    }
}
