//! From a table to the CREATE TABLE that would make it, for SHOW CREATE TABLE, LIKE and CLONE.

use levee_catalog::{Actor, Kind, Sequence, TableEntry, TableName};
use levee_delta::Snapshot;
use levee_error::{Notice, Result};
use levee_schema::{DataType, Definition, Field, Key, KeyKind, Properties};
use levee_sql::{Counting, CreateTable, Dialect, Lifetime, Name, Printer, SPARKS, SequenceOptions, parse_stored};

use crate::binder::{Binder, Lexical};
use crate::names::full_name;

fn name_of(table: &TableName) -> Name {
    if table.schema.is_temporary() { Name(vec![table.name.clone()]) } else { full_name(table) }
}

/// Those of a sequence's options that a new one of its type would not have.
fn options_of(sequence: &Sequence) -> SequenceOptions {
    let most = match sequence.data_type {
        DataType::Short => i16::MAX.into(),
        DataType::Int => i32::MAX.into(),
        _ => i64::MAX,
    };
    let (min, max) = if sequence.increment > 0 { (1, most) } else { (-most - 1, -1) };
    SequenceOptions {
        start: Some(sequence.start),
        increment: Some(sequence.increment),
        min: (sequence.min != min).then_some(Some(sequence.min)),
        max: (sequence.max != max).then_some(Some(sequence.max)),
        cache: (sequence.cache != 1).then_some(sequence.cache),
        cycles: sequence.cycles.then_some(true),
        ..SequenceOptions::default()
    }
}

impl Binder<'_> {
    /// The statement that makes a Delta table as it is in a snapshot, under its own name and without a location.
    pub(super) fn declaration(&mut self, entry: &TableEntry, snapshot: &Snapshot) -> Result<CreateTable> {
        let table = self.in_common_spelling(entry, snapshot)?;
        let mut create = CreateTable {
            table: name_of(&entry.name),
            lifetime: if entry.kind == Kind::Temporary { Lifetime::Connection } else { Lifetime::Lasting },
            checks: table.properties.checks().map(|(name, text)| (name.to_owned(), text.to_owned())).collect(),
            partition_columns: table.partition_columns.clone(),
            clustering: table.clustering_paths(),
            comment: table.comment.clone(),
            properties: table.properties.declared(),
            ..CreateTable::default()
        };
        create.properties.extend(snapshot.idle_features()?.iter().map(|feature| Properties::requesting(feature)));
        for key in table.properties.keys() {
            create.keys.extend(self.declared_key(key, entry, &table)?);
        }
        for mut column in table.columns {
            let counting = self.declared_numbering(&mut column, entry);
            create.numbered.extend(counting.map(|counting| (column.name.clone(), counting)));
            create.columns.push(column);
        }
        Ok(create)
    }

    /// The definition, with expressions that mean the same whoever stores them.
    fn in_common_spelling(&mut self, entry: &TableEntry, snapshot: &Snapshot) -> Result<Definition> {
        let authorship = self.participant(&entry.name)?.table.authorship(snapshot.version);
        let own = std::mem::replace(&mut self.authorship, authorship);
        let marked = |text: &str| {
            let is_foreign = self.dialect_of_stored(text, &parse_stored(text)?)? == Dialect::SPARK;
            Result::Ok(text.to_owned() + if is_foreign { SPARKS } else { "" })
        };
        let mut table = (*snapshot.definition).clone();
        for (name, text) in snapshot.definition.properties.checks() {
            table.properties.0.insert(Properties::check_key(name), marked(text)?);
        }
        for column in &mut table.columns {
            column.set_default(column.default().map(marked).transpose()?.as_deref());
            column.set_generation(column.generation().map(marked).transpose()?.as_deref());
        }
        self.authorship = own;
        self.apart(Lexical::new(Dialect::MIXED, None), |binder| binder.respelled(table, &Definition::default()))
    }

    /// A key with the names that its parent has now. Nothing if that is gone.
    fn declared_key(&mut self, mut key: Key, own: &TableEntry, table: &Definition) -> Result<Option<Key>> {
        let KeyKind::Foreign(reference) = &mut key.kind else { return Ok(Some(key)) };
        let Some(parent) = self.transaction.by_oid(reference.oid).map(|parent| parent.name.clone()) else {
            return Ok(None);
        };
        let columns = match reference.oid == own.oid {
            true => table.referenced_columns(reference),
            false => self
                .acting(Actor::System, |binder| Ok(binder.participant(&parent)?.draft.definition()))?
                .referenced_columns(reference),
        };
        let Some(columns) = columns else { return Ok(None) };
        (reference.table, reference.columns) =
            (name_of(&parent).0, Field::names(&columns).map(str::to_owned).collect());
        reference.physical.clear();
        Ok(Some(key))
    }

    /// What declares a column's own sequence. Any other becomes its default.
    fn declared_numbering(&self, column: &mut Field, table: &TableEntry) -> Option<Counting> {
        let numbering = column.numbering()?;
        column.set_numbering(None);
        let entry = self.transaction.by_oid(numbering.sequence)?;
        let sequence = entry.sequence()?;
        let is_own = sequence
            .owner
            .as_ref()
            .is_some_and(|owner| owner.table == table.oid && owner.column == column.physical_name());
        if !is_own || column.nullable || column.data_type.integer_digits().is_none() {
            let name = Printer(&Dialect::POSTGRES).dotted(&name_of(&entry.name).0);
            column.set_default(Some(&format!("nextval({})", Printer(&Dialect::DATABRICKS).string(&name))));
            return None;
        }
        let options = options_of(sequence);
        let is_plain = options == SequenceOptions { start: Some(1), increment: Some(1), ..SequenceOptions::default() };
        let name = (numbering.identity.is_none() && !is_plain).then(|| name_of(&entry.name));
        Some(Counting::Add(numbering.identity, SequenceOptions { name, ..options }))
    }

    /// The text of SHOW CREATE TABLE.
    pub(super) fn creation_text(&mut self, entry: &TableEntry) -> Result<String> {
        let mut dialect = self.lexical.dialect;
        let create = match &entry.kind {
            Kind::View(view) => {
                let (printer, temporary) =
                    (Printer(&dialect), if entry.name.schema.is_temporary() { " TEMPORARY" } else { "" });
                let column =
                    |column: &Field| format!("\n  {}{}", printer.word(&column.name), printer.comment(column.comment()));
                let columns = view.columns.iter().map(column).collect::<Vec<_>>().join(",");
                let own = view.dialect.name().filter(|own| *own != dialect.name);
                let with = own.map(|own| format!(" WITH (dialect = {own})")).unwrap_or_default();
                let (name, comment) =
                    (printer.dotted(&name_of(&entry.name).0), printer.comment(view.comment.as_deref()));
                let query = self.system_catalog().view_text(view);
                return Ok(format!("CREATE{temporary} VIEW {name} ({columns}){with}{comment}\nAS {query}"));
            }
            Kind::Files(files) => CreateTable {
                table: name_of(&entry.name),
                columns: files.columns.clone(),
                format: Some(files.format.clone()),
                format_options: files.options.clone(),
                comment: files.comment.clone(),
                location: Some(self.warehouse.external_folder(&files.url)?.location()),
                ..CreateTable::default()
            },
            _ => self.shown_declaration(entry)?,
        };
        let needs_postgres =
            create.columns.iter().any(|column| column.data_type.contains(&DataType::is_formatted_text));
        if needs_postgres && !dialect.has_postgres_types {
            dialect = Dialect::POSTGRES;
            self.notices.push(Notice::warning(
                "This statement is in the postgres dialect, which alone has columns of uuid, json or jsonb.".to_owned(),
                Some("Run it after SET levee.dialect = postgres.".to_owned()),
            ));
        }
        Ok(Printer(&dialect).table(&create))
    }

    /// It switches off what a new table of this connection would have, and this one lacks.
    fn shown_declaration(&mut self, entry: &TableEntry) -> Result<CreateTable> {
        let (interrupt, table) = (self.executor.interrupt.clone(), self.participant(&entry.name)?);
        let location = matches!(entry.kind, Kind::External(_)).then(|| table.table.log.table.location());
        let snapshot = interrupt.wait_for(table.draft.snapshot())?.clone();
        let mut create = CreateTable { location, ..self.declaration(entry, &snapshot)? };
        for (key, _) in self.connection.table_defaults()?.0 {
            let off = ["false", "none"].into_iter().find(|off| Properties::default().set(&key, off).is_ok());
            let off = off.filter(|_| key.starts_with("delta.") && snapshot.definition.properties.get(&key).is_none());
            create.properties.extend(off.map(|off| (key, off.to_owned())));
        }
        create.properties.sort();
        Ok(create)
    }
}
