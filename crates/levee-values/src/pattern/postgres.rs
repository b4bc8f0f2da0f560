//! The parts of Postgres's date patterns. Whatever is no field stands for itself.

/// The fields, the longer of two that start alike first. Each may also be written in lower case.
const FIELDS: &str = "A.D. A.M. AD AM B.C. BC CC DAY Day DDD DD DY Dy D FF1 FF2 FF3 FF4 FF5 FF6 FX HH24 HH12 HH IDDD ID \
                      IW IYYY IYY IY I J MI MM MONTH Month MON Mon MS OF P.M. PM Q RM SSSSS SSSS SS TZH TZM TZ US WW W \
                      Y,YYY YYYY YYY YY Y";

#[derive(Clone, Debug)]
pub(super) enum Part {
    Field(Field),
    /// A character, and whether it stood in quotes.
    Text(char, bool),
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    /// In upper case.
    pub name: String,
    pub case: Case,
    /// Whether `FM` before it turns its padding off.
    pub is_tight: bool,
    /// The case of a `TH` after it, which asks for `1st` and `2nd`.
    pub ordinal: Option<Case>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Case {
    Upper,
    Capital,
    Lower,
}

impl Case {
    pub(super) fn of(word: &str) -> Self {
        match word.as_bytes() {
            [b'a'..=b'z', ..] => Self::Lower,
            [_, b'a'..=b'z', ..] => Self::Capital,
            _ => Self::Upper,
        }
    }

    /// A word that is given with a capital.
    pub(super) fn spell(self, word: &str) -> String {
        match self {
            Self::Upper => word.to_uppercase(),
            Self::Capital => word.to_owned(),
            Self::Lower => word.to_lowercase(),
        }
    }
}

impl Part {
    /// The letter, if it is one that belongs to no field and has no quotes.
    pub(super) fn stray_letter(&self) -> Option<char> {
        if let Self::Text(letter, false) = self { Some(*letter).filter(char::is_ascii_alphabetic) } else { None }
    }
}

/// Takes the first of these words off a text, as it is listed or in lower case, and gives it as it was written.
pub(super) fn take_word<'t>(text: &mut &'t str, words: &str) -> Option<&'t str> {
    let is_next = |word: &&str| text.starts_with(word) || text.starts_with(&word.to_ascii_lowercase());
    let (word, rest) = text.split_at(words.split_whitespace().find(is_next)?.len());
    *text = rest;
    Some(word)
}

/// Takes a character that stands for itself, or several in quotes. Gives them, and whether they had quotes.
pub(super) fn take_text(pattern: &mut &str) -> (String, bool) {
    let mut signs = pattern.chars();
    let text = match signs.next() {
        Some('"') => {
            let mut inside = || match signs.next()? {
                '"' => None,
                '\\' => signs.next().or(Some('\\')),
                other => Some(other),
            };
            (std::iter::from_fn(&mut inside).collect(), true)
        }
        Some('\\') if signs.as_str().starts_with('"') => (signs.next().into_iter().collect(), false),
        other => (other.into_iter().collect(), false),
    };
    *pattern = signs.as_str();
    text
}

pub(super) fn parts(mut pattern: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    while !pattern.is_empty() {
        // TM asks for the server's language, which is English.
        let is_tight = take_word(&mut pattern, "FM TM").is_some();
        if let Some(word) = take_word(&mut pattern, FIELDS) {
            let ordinal = take_word(&mut pattern, "TH").map(Case::of);
            parts.push(Part::Field(Field { name: word.to_uppercase(), case: Case::of(word), is_tight, ordinal }));
        } else {
            let (text, is_quoted) = take_text(&mut pattern);
            parts.extend(text.chars().map(|sign| Part::Text(sign, is_quoted)));
        }
    }
    parts
}
