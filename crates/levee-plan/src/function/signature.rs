//! What a function takes and gives, and what computes it. In the registry's files a signature is one line:
//!
//! ```text
//! (string, bigint, string?) string                   the library's function of the same name
//! (binary) int by kernel byte_length                 one of Levee's own
//! (moment) int as date_part('year', $1)              an expression over the arguments
//! (any, any) any try $1 + $2                         the same, with NULL where it fails
//! ```
//!
//! `?` marks a parameter that may be left out, and `...` one that may be repeated. `days bigint = 0` is one with a name
//! and a default. A generator of `columns[]` gives a column for each field of its structs.

use std::fmt;
use std::sync::OnceLock;

use levee_error::Result;
use levee_schema::{DataType, Object};
use levee_sql::tree::Expr;

/// The types that a parameter takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    Exact(DataType),
    /// Every type. As a result, whichever the implementation gives.
    Any,
    /// `T`: the common type of all arguments in such places.
    Common,
    /// A timestamp with or without a zone, the same in all such places.
    Moment,
    /// These keep an argument's own type. As a result, each means that of the first such argument.
    Number,
    Integer,
    Decimal,
    Map,
    /// No value fits: a call with a lambda is bound before it comes to signatures.
    Lambda,
    Array(Box<Pattern>),
}

/// What computes a function.
#[derive(Debug)]
pub(super) enum Implementation {
    /// The function of this name in DataFusion or datafusion-spark.
    Library(&'static str),
    /// The named [`Operation`](levee_query::functions::Operation).
    Kernel(&'static str),
    /// The binder's code for this name.
    Binder(&'static str),
    /// `pg_catalog`'s function of the name that is called.
    Catalog,
    /// The connection's function of the name that is called.
    Session,
    /// An expression in which `$1` is the first argument.
    Sql(Template),
    /// The same, with NULL where it fails.
    Try(Template),
}

/// An expression of the registry, which is parsed when it is first needed.
#[derive(Debug)]
pub(super) struct Template(&'static str, OnceLock<Result<Box<Expr>>>);

impl Template {
    fn new(text: &'static str) -> Self {
        Self(text, OnceLock::new())
    }

    pub(super) fn parsed(&self) -> Result<&Expr> {
        let parse = || levee_sql::parse_expression(self.0, &levee_sql::Dialect::MIXED).map(Box::new);
        self.1.get_or_init(parse).as_deref().map_err(Clone::clone)
    }
}

#[derive(Debug)]
pub(super) struct Parameter {
    pub name: Option<&'static str>,
    pattern: Pattern,
    pub default: Option<Template>,
}

impl Parameter {
    fn read(text: &'static str) -> Option<Self> {
        let (text, default) =
            text.split_once(" = ").map_or((text, None), |(text, value)| (text, Some(Template::new(value))));
        let (name, pattern) = text.split_once(' ').map_or((None, text), |(name, pattern)| (Some(name), pattern));
        Some(Self { name, pattern: Pattern::read(pattern.trim_end_matches(['?', '.']))?, default })
    }
}

#[derive(Debug)]
pub(super) struct Signature {
    pub parameters: Vec<Parameter>,
    /// How many of them must be given.
    required: usize,
    /// Whether the last may be repeated.
    is_variadic: bool,
    pub result: Pattern,
    pub implementation: Implementation,
    /// The parameters and the result as they were written.
    written: (&'static str, &'static str),
}

impl Pattern {
    fn read(text: &str) -> Option<Self> {
        Some(match text {
            _ if let Some(element) = text.strip_suffix("[]") => Self::Array(Box::new(Self::read(element)?)),
            "any" | "columns" => Self::Any,
            "lambda" => Self::Lambda,
            "T" => Self::Common,
            "moment" => Self::Moment,
            "number" => Self::Number,
            "integer" => Self::Integer,
            "decimal" => Self::Decimal,
            "map" => Self::Map,
            _ if text.starts_with("struct<") => Self::Exact(levee_sql::parse_type(text).ok()?),
            _ => Self::Exact(named_type(text)?),
        })
    }
}

fn named_type(name: &str) -> Option<DataType> {
    use DataType::*;
    let scalars = [
        Boolean,
        Int,
        Long,
        Oid,
        Float,
        Double,
        String,
        Binary,
        Date,
        Timestamp,
        TimestampNtz,
        Time,
        Interval,
        Json,
        Jsonb,
        Uuid,
        Variant,
    ];
    Object::of_type(name).map(Reg).or_else(|| scalars.into_iter().find(|scalar| scalar.to_string() == name))
}

impl Signature {
    /// Whether it gives an array of structs, each field of which is a column in FROM.
    pub(super) fn gives_columns(&self) -> bool {
        self.written.1 == "columns[]" || self.written.1.starts_with("struct<") && self.written.1.ends_with("[]")
    }

    /// Reads a line of the function with this name.
    pub(super) fn read(line: &'static str, name: &'static str) -> Option<Self> {
        let (list, rest) = line.strip_prefix('(')?.split_once(") ")?;
        let (result, how) = rest.split_once(' ').unwrap_or((rest, "by library"));
        let written = || list.split(", ").filter(|parameter| !parameter.is_empty());
        let implementation = match how.split(' ').collect::<Vec<_>>()[..] {
            ["as", ..] => Implementation::Sql(Template::new(how.strip_prefix("as ")?)),
            ["try", ..] => Implementation::Try(Template::new(how.strip_prefix("try ")?)),
            ["by", "library", ref other @ ..] => Implementation::Library(other.first().unwrap_or(&name)),
            ["by", "kernel", ref other @ ..] => Implementation::Kernel(other.first().unwrap_or(&name)),
            ["by", "binder", ref other @ ..] => Implementation::Binder(other.first().unwrap_or(&name)),
            ["by", "catalog"] => Implementation::Catalog,
            ["by", "session"] => Implementation::Session,
            _ => return None,
        };
        Some(Self {
            parameters: written().map(Parameter::read).collect::<Option<_>>()?,
            required: written().filter(|text| !text.contains(['?', '='])).count(),
            is_variadic: list.ends_with("..."),
            result: Pattern::read(result)?,
            implementation,
            written: (list, result),
        })
    }

    /// The pattern of each of so many arguments, if it takes so many.
    pub(super) fn patterns(&self, count: usize) -> Option<impl Iterator<Item = &Pattern>> {
        let fits = count >= self.required && (self.is_variadic || count <= self.parameters.len());
        fits.then(|| {
            self.parameters
                .iter()
                .chain(self.parameters.last().into_iter().cycle())
                .take(count)
                .map(|parameter| &parameter.pattern)
        })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}) → {}", self.written.0, self.written.1)
    }
}
