//! From a name in FROM, with what follows it, to the scan that it means.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlanBuilder, TableSource};
use levee_catalog::{TableEntry, TableName};
use levee_error::{Result, refuse};
use levee_pgtypes::types::Label;
use levee_query::{DeltaTable, Extra, Planned, buffered, folded_schema};
use levee_schema::{Definition, Field, Privilege, fold};
use levee_sql::tree::{Expr as Sql, FunctionArg, ObjectName, ObjectNamePart, TableVersion};
use levee_sql::{Moment, Name, schema_as_of};
use levee_txn::Participant;

use crate::binder::Binder;
use crate::function::plain_arguments;
use crate::report::{batch_of_cells, cell};
use crate::typed::{Column, ColumnId, Relation};

/// The functions in FROM that stand for a table.
const TABLE_FUNCTIONS: [&str; 5] = ["table_changes", "read_files", "stream", "pg_get_keywords", "pg_show_all_settings"];

/// A name in FROM, and what follows it.
pub(crate) struct Reference<'a> {
    pub name: &'a ObjectName,
    pub arguments: Option<&'a [FunctionArg]>,
    /// `WITH (key = value, …)`
    pub options: &'a [Sql],
    pub version: Option<&'a TableVersion>,
}

impl Reference<'_> {
    fn written_name(&self) -> Name {
        Name::of(self.name.0.iter().filter_map(ObjectNamePart::as_ident))
    }

    /// Its arguments, if it is a call of one of the registry's functions.
    pub(crate) fn function_arguments(&self) -> Option<&[FunctionArg]> {
        let is_plain = self.options.is_empty() && self.version.is_none();
        self.arguments.filter(|_| is_plain && !TABLE_FUNCTIONS.contains(&self.written_name().last()))
    }
}

/// A table's full name, as expressions may spell it.
pub(crate) fn qualifier(name: &TableName) -> Vec<String> {
    vec![name.schema.catalog.clone(), name.schema.name.clone(), name.name.clone()]
}

impl Binder<'_> {
    /// The rows, and the name by which expressions call them unless they have an alias.
    pub(crate) fn table(&mut self, reference: &Reference<'_>) -> Result<(Relation, Vec<String>)> {
        let name = reference.written_name();
        let own = vec![name.last().to_owned()];
        let moment = match (name.last(), reference.arguments, reference.version) {
            ("stream", Some(arguments), None) => {
                let table = match plain_arguments(arguments)?[..] {
                    [Sql::Identifier(name)] => Name::of([name]),
                    [Sql::CompoundIdentifier(names)] => Name::of(names),
                    _ => refuse!(Syntax, "STREAM takes a table's name."),
                };
                let entry = self.source(&table)?;
                return Ok((self.stream(&entry, reference.options)?, self.called(&table, &entry.name)));
            }
            _ if !reference.options.is_empty() => refuse!(Unsupported, "Only a STREAM takes options in FROM."),
            ("read_files", Some([path, options @ ..]), None) => return Ok((self.read_files(path, options)?, own)),
            ("table_changes", Some(arguments), None) => return Ok((self.changes(&plain_arguments(arguments)?)?, own)),
            ("pg_show_all_settings", Some([]), None) => {
                return self.present(&Name(vec!["pg_catalog".into(), "pg_settings".into()]));
            }
            ("pg_get_keywords", Some([]), None) | (_, None, None) => return self.present(&name),
            (function, Some(_), None) => refuse!(Syntax, "{function} does not take these arguments."),
            (_, None, Some(clause)) if let Some(point) = schema_as_of(clause) => {
                let table = self.source(&name)?.name;
                return Ok((self.todays_rows(&table, Some(point), None)?, self.called(&name, &table)));
            }
            (_, None, Some(TableVersion::VersionAsOf(version))) => Moment::Version(version.clone()),
            (_, None, Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time))) => {
                Moment::Timestamp(time.clone())
            }
            _ => refuse!(Unsupported, "Time travel is written t VERSION AS OF n or t TIMESTAMP AS OF time."),
        };
        let table = self.source(&name)?.name;
        let (log, snapshot) = self.snapshot_at(&table, &moment)?;
        let (evaluator, files) = ((**self.executor).clone(), snapshot.files().into());
        let then = DeltaTable {
            evaluator,
            folder: log.table,
            definition: snapshot.definition,
            files,
            reads: None,
            extra: Extra::Metadata,
        };
        Ok((self.delta_scan(&table.name, then)?, self.called(&name, &table)))
    }

    /// A WITH query, or a table or a view as it is now.
    fn present(&mut self, written: &Name) -> Result<(Relation, Vec<String>)> {
        if let [only] = &written.0[..]
            && let Some(relation) = self.with_query(only)?
        {
            return Ok((relation, vec![only.clone()]));
        }
        let name = self.table_name(written)?;
        if let Some(system) = self.system_table(&name) {
            let source = self.system_catalog().source(system);
            let mut relation = self.scan(&name.name, source, &system.query_columns())?;
            relation
                .columns
                .iter_mut()
                .skip(system.definition.columns.len())
                .for_each(|column| Rc::make_mut(column).hidden = true);
            return Ok((relation, qualifier(&name)));
        }
        let entry = self.source(written)?;
        let relation = match (entry.view(), entry.files()) {
            _ if entry.is_function() => refuse!(WrongObjectType, "{} is a function.", entry.name),
            (Some(view), _) => self.view(&entry, view)?,
            (_, Some(files)) => self.file_table(&entry, files)?,
            _ if entry.sequence().is_some() => self.sequence_row(&entry)?,
            _ => self.todays_rows(&name, None, Some(&entry))?,
        };
        Ok((relation, self.called(written, &name)))
    }

    /// The name by which expressions call a table. Those of a view keep to what it wrote, whatever the table is now.
    fn called(&self, written: &Name, table: &TableName) -> Vec<String> {
        let mut parts = qualifier(table);
        if self.lexical.view.is_some() {
            parts.iter_mut().rev().zip(written.0.iter().rev()).for_each(|(part, own)| part.clone_from(own));
        }
        parts
    }

    /// How far a sequence has counted.
    fn sequence_row(&mut self, entry: &TableEntry) -> Result<Relation> {
        let (columns, zone) = (entry.declared_definition().unwrap_or_default().columns.clone(), &self.executor.zone);
        let position = self.wait(self.warehouse.counter(entry)?.position(entry))?;
        let row = batch_of_cells(&columns, &[vec![cell(position.value), cell(0), cell(position.is_taken)]], zone)?;
        let source = buffered(folded_schema(&columns, zone), std::future::ready(Ok(vec![row])))?;
        self.scan(&entry.name.name, source, &columns)
    }

    /// Has the commit fail if what the transaction reads of a table has changed. Gives the table if it has a log.
    pub(crate) fn lock(&mut self, name: &TableName) -> Result<Option<&mut Participant>> {
        if self.transaction.entry(name)?.declared_definition().is_some() {
            return Ok(None);
        }
        let table = self.participant(name)?;
        table.lock();
        Ok(Some(table))
    }

    /// A Delta table's rows, in the shape that is asked for.
    fn todays_rows(&mut self, name: &TableName, clause: Option<&Sql>, entry: Option<&TableEntry>) -> Result<Relation> {
        let (shape, table) = (self.shape_of(name, clause)?, self.current(name, Extra::Metadata)?);
        self.shaped_scan(&name.name, table, shape.as_deref(), entry)
    }

    /// The table or view that a name means, which the statement will read.
    pub(crate) fn source(&mut self, written: &Name) -> Result<TableEntry> {
        let entry = self.transaction.entry(&self.table_name(written)?)?.clone();
        if self.lexical.view.is_none() {
            self.sources.insert(written.folded(), entry.oid);
        }
        // Anyone may call a function, whose body then reads with the caller's rights.
        if !entry.is_function() {
            self.require((&entry).into(), Privilege::Select)?;
        }
        Ok(entry)
    }

    /// A Delta table as the transaction sees it, with the rows that it has written.
    pub(crate) fn current(&mut self, name: &TableName, extra: Extra) -> Result<DeltaTable> {
        let evaluator = (**self.executor).clone();
        let Participant { table, draft, .. } = self.participant(name)?;
        let (folder, reads) = (table.log.table.clone(), Some(draft.reads.clone()));
        let snapshot = evaluator.interrupt.wait_for(draft.snapshot())?;
        Ok(DeltaTable {
            evaluator,
            folder,
            definition: snapshot.definition.clone(),
            files: snapshot.files().into(),
            reads,
            extra,
        })
    }

    pub(crate) fn delta_scan(&mut self, hint: &str, table: DeltaTable) -> Result<Relation> {
        self.shaped_scan(hint, table, None, None)
    }

    /// The same in an earlier shape, if one is given. The columns of `entry` tell a client where they are from.
    pub(crate) fn shaped_scan(
        &mut self,
        hint: &str,
        table: DeltaTable,
        shape: Option<&Definition>,
        entry: Option<&TableEntry>,
    ) -> Result<Relation> {
        let (columns, today) = (table.columns(), table.definition.clone());
        let relation = self.scan(hint, table.into_source(), &columns)?;
        Ok(finished(self.in_shape(relation, &today, shape)?, shape.unwrap_or(&today).columns.len(), entry))
    }

    /// A plan's leaf, under an id of its own. The source names these columns in lower case.
    pub(crate) fn scan(&mut self, hint: &str, source: Arc<dyn TableSource>, fields: &[Field]) -> Result<Relation> {
        let id = TableReference::bare(self.unique(hint));
        let column = |field: &Field| {
            let label = Some(Label::of(field)).filter(|label| label.table != 0);
            Rc::new(Column { label, ..Column::of_table(field, ColumnId::new(Some(id.clone()), fold(&field.name))) })
        };
        let columns = fields.iter().map(column).collect();
        Ok(Relation::unordered(
            LogicalPlanBuilder::scan(id, source, None).and_then(LogicalPlanBuilder::build).classified()?,
            columns,
        ))
    }
}

/// Labels the first `own` columns as those of `entry`, and keeps any others out of `*`.
pub(super) fn finished(mut relation: Relation, own: usize, entry: Option<&TableEntry>) -> Relation {
    for (position, column) in relation.columns.iter_mut().enumerate() {
        let column = Rc::make_mut(column);
        column.hidden = position >= own;
        column.label =
            entry.zip(i16::try_from(position + 1).ok()).filter(|_| position < own).map(|(entry, number)| Label {
                type_oid: column
                    .label
                    .map_or(levee_pgtypes::types::type_oid(&column.data_type), |label| label.type_oid),
                table: entry.oid,
                number,
            });
    }
    relation
}
