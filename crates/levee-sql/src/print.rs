//! This file writes the statements that create a table or a view, such that they parse to the same again.

use std::fmt::Write;

use levee_schema::{ColumnPath, DataType, Field, Identity, IndexPart, Key, Reaction, Timing, quote_identifier};

use crate::stored::declared_expression;
use crate::{Counting, CreateTable, Dialect, Lifetime, Name, SequenceOptions};

/// Spells names, strings, types and statements for one dialect.
#[derive(Clone, Copy)]
pub struct Printer<'a>(pub &'a Dialect);

fn joined(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// A space and some words, if they apply.
fn if_so(applies: bool, words: &str) -> String {
    if applies { format!(" {words}") } else { String::new() }
}

impl Printer<'_> {
    /// One part of a name. All dialects take backticks.
    pub fn word(self, word: &str) -> String {
        let has_capitals = levee_schema::fold(word) != word;
        let is_bare = !quote_identifier(&levee_schema::fold(word)).starts_with('"');
        let is_keyword = ["constraint", "like", "default"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword));
        match (is_bare && !is_keyword && !(has_capitals && self.0.folds_names), self.0.has_postgres_names) {
            (true, _) => word.to_owned(),
            (false, true) => format!("\"{}\"", word.replace('"', "\"\"")),
            (false, false) => format!("`{}`", word.replace('`', "``")),
        }
    }

    /// A dotted name or path.
    pub fn dotted(self, words: &[String]) -> String {
        words.iter().map(|word| self.word(word)).collect::<Vec<_>>().join(".")
    }

    fn words(self, words: &[String]) -> String {
        joined(words.iter().map(|word| self.word(word)))
    }

    /// A string literal.
    pub fn string(self, text: &str) -> String {
        match self.0.has_spark_strings {
            true => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
            false => format!("'{}'", text.replace('\'', "''")),
        }
    }

    /// ` COMMENT 'text'`, if there is one.
    pub fn comment(self, comment: Option<&str>) -> String {
        comment.map(|comment| format!(" COMMENT {}", self.string(comment))).unwrap_or_default()
    }

    /// A type, with the NOT NULLs and comments of its fields.
    pub fn data_type(self, data_type: &DataType) -> String {
        let part = |field: &Field| self.data_type(&field.data_type);
        let member = |field: &Field| {
            let required = if_so(!field.nullable, "NOT NULL");
            format!("{}: {}{required}{}", self.word(&field.name), part(field), self.comment(field.comment()))
        };
        match data_type {
            DataType::Struct(fields) => format!("STRUCT<{}>", joined(fields.iter().map(member))),
            DataType::Array(element) => format!("ARRAY<{}>", part(element)),
            DataType::Map(parts) => format!("MAP<{}>", joined(parts.iter().map(part))),
            DataType::Float if self.0.float_is_double => "REAL".to_owned(),
            DataType::Timestamp if self.0.timestamp_is_wall_clock => "TIMESTAMPTZ".to_owned(),
            scalar => scalar.to_string().to_uppercase(),
        }
    }

    fn column(self, column: &Field, counting: Option<&Counting>) -> String {
        let identity = |identity: Identity, options: &SequenceOptions| {
            let when = if identity == Identity::Always { "ALWAYS" } else { "BY DEFAULT" };
            format!(
                "{} GENERATED {when} AS IDENTITY ({})",
                self.data_type(&column.data_type),
                sequence_options(options)
            )
        };
        let mut text = match (counting, &column.data_type) {
            (Some(Counting::Add(Some(kind), options)), _) => identity(*kind, options),
            (Some(_), DataType::Short) => "SMALLSERIAL".to_owned(),
            (Some(_), DataType::Int) => "SERIAL".to_owned(),
            (Some(_), _) => "BIGSERIAL".to_owned(),
            (None, _) if let Some((kind, own)) = column.identity().zip(column.delta_identity()) => {
                let (start, increment) = (Some(own.start), Some(own.step));
                let (min, max) = ((own.start < 1).then_some(Some(i64::MIN)), (own.step < 0).then_some(Some(i64::MAX)));
                identity(kind, &SequenceOptions { start, increment, min, max, ..SequenceOptions::default() })
            }
            (None, data_type) => self.data_type(data_type) + &if_so(!column.nullable, "NOT NULL"),
        };
        if let Some(value) = column.generation() {
            write!(text, " GENERATED ALWAYS AS ({})", declared_expression(value, self.0, false)).ok();
        } else if let Some(value) = column.default() {
            write!(text, " DEFAULT {}", declared_expression(value, self.0, false)).ok();
        }
        format!("{} {text}{}", self.word(&column.name), self.comment(column.comment()))
    }

    /// What follows a key's name in its declaration.
    pub fn key(self, key: &Key) -> String {
        let mut text = format!("{} ({})", key.kind.keywords(), self.words(&key.columns));
        if let Some(to) = key.reference() {
            write!(text, " REFERENCES {} ({})", self.dotted(&to.table), self.words(&to.columns)).ok();
            for (event, reaction) in [("DELETE", to.on_delete), ("UPDATE", to.on_update)] {
                text += &if_so(reaction != Reaction::NoAction, &format!("ON {event} {}", reaction.keywords()));
            }
        }
        text + &if_so(key.timing != Timing::Immediate, "DEFERRABLE")
            + &if_so(key.timing == Timing::Deferred, "INITIALLY DEFERRED")
            + &if_so(key.not_valid, "NOT VALID")
            + if key.enforced { " ENFORCED" } else { " NOT ENFORCED" }
    }

    fn index(self, key: &Key, table: &Name) -> Option<String> {
        let (form, mut columns) = (key.index.as_ref()?, key.columns.iter());
        let expression = |text: &String| crate::shown_expression(text, self.0);
        let part = |IndexPart { expression: own, class, descending, nulls_first }: &IndexPart| {
            let value = own.as_ref().map(|text| format!("({})", expression(text)));
            value.or_else(|| Some(self.word(columns.next()?))).unwrap_or_default()
                + &class.as_ref().map(|class| format!(" {class}")).unwrap_or_default()
                + &if_so(*descending, "DESC")
                + &if_so(descending != nulls_first, if *nulls_first { "NULLS FIRST" } else { "NULLS LAST" })
        };
        let (unique, parts) = (if_so(key.is_unique(), "UNIQUE"), joined(form.parts.iter().map(part)));
        let predicate = form.predicate.as_ref().map(|text| format!(" WHERE {}", expression(text))).unwrap_or_default();
        let (name, table) = (self.word(&key.name), self.dotted(&table.0));
        Some(format!("CREATE{unique} INDEX {name} ON {table} USING {} ({parts}){predicate}", form.method))
    }

    fn options(self, options: &[(String, String)]) -> String {
        let pairs = options.iter().map(|(key, value)| format!("\n  {} = {}", self.string(key), self.string(value)));
        format!("({})", pairs.collect::<Vec<_>>().join(","))
    }

    /// The CREATE TABLE, and after it a statement for each index and each alias, and for a serial column's options.
    pub fn table(self, create: &CreateTable) -> String {
        let counting = |column: &Field| create.numbered.iter().find(|(name, _)| *name == column.name);
        let columns = create.columns.iter().map(|column| self.column(column, counting(column).map(|(_, how)| how)));
        let checks = create
            .checks
            .iter()
            .map(|(name, text)| (name, format!("CHECK ({})", declared_expression(text, self.0, true))));
        let keys = create.keys.iter().filter(|key| key.index.is_none()).map(|key| (&key.name, self.key(key)));
        let constraints = checks.chain(keys).map(|(name, text)| format!("CONSTRAINT {} {text}", self.word(name)));
        let elements = columns.chain(constraints).map(|element| format!("\n  {element}")).collect::<Vec<_>>().join(",");
        let (name, temporary) =
            (self.dotted(&create.table.0), if_so(create.lifetime != Lifetime::Lasting, "TEMPORARY"));
        let clustering = joined(create.clustering.iter().map(|ColumnPath(path)| self.dotted(path)));
        let lines = [
            Some(format!("CREATE{temporary} TABLE {name}{}", if_so(!elements.is_empty(), &format!("({elements})")))),
            Some(format!("USING {}", create.format.as_deref().unwrap_or("delta"))),
            (!create.format_options.is_empty()).then(|| format!("OPTIONS {}", self.options(&create.format_options))),
            (!create.partition_columns.is_empty())
                .then(|| format!("PARTITIONED BY ({})", self.words(&create.partition_columns))),
            (!clustering.is_empty()).then(|| format!("CLUSTER BY ({clustering})")),
            create.comment.as_ref().map(|comment| format!("COMMENT {}", self.string(comment))),
            create.location.as_ref().map(|location| format!("LOCATION {}", self.string(location))),
            (!create.properties.is_empty()).then(|| format!("TBLPROPERTIES {}", self.options(&create.properties))),
        ];
        let mut statements = vec![lines.into_iter().flatten().collect::<Vec<_>>().join("\n")];
        statements.extend(create.keys.iter().filter_map(|key| self.index(key, &create.table)));
        for (ColumnPath(path), field) in Field::walk(&create.columns) {
            let add = |alias| format!("ALTER TABLE {name} ADD ALIAS {} FOR {}", self.word(alias), self.dotted(&path));
            statements.extend(field.aliases().map(add));
        }
        for (_, counting) in &create.numbered {
            if let Counting::Add(None, options @ SequenceOptions { name: Some(Name(sequence)), .. }) = counting {
                statements.push(format!(
                    "ALTER SEQUENCE {} {} RESTART",
                    self.dotted(sequence),
                    sequence_options(options)
                ));
            }
        }
        statements.join(";\n")
    }
}

fn sequence_options(options: &SequenceOptions) -> String {
    let numbers = [
        ("START WITH", options.start),
        ("INCREMENT BY", options.increment),
        ("MINVALUE", options.min.flatten()),
        ("MAXVALUE", options.max.flatten()),
        ("CACHE", options.cache),
    ];
    let numbers = numbers.into_iter().filter_map(|(words, number)| Some(format!("{words} {}", number?)));
    numbers.collect::<Vec<_>>().join(" ") + &if_so(options.cycles == Some(true), "CYCLE")
}
