//! `COPY … TO 'location'`: a query's rows as one file.

use futures::TryStreamExt;
use levee_catalog::Kind;
use levee_error::{Result, error, refuse};
use levee_import::{Format, Purpose, ReadOptions};
use levee_schema::{Field, OptionList, Privilege, repeated};
use levee_sql::Options;
use levee_sql::tree::Query;
use levee_store::Folder;

use crate::binder::Binder;
use crate::bound::Action;
use crate::writes::Export;

const LOG_FOLDER: &str = "_delta_log";
const OPTIONS: [&str; 5] = ["format", "overwrite", "header", "delimiter", "null"];

impl Binder<'_> {
    pub(super) fn export(&mut self, query: &Query, location: &str, options: &Options) -> Result<Action> {
        let given = OptionList::new(options, &OPTIONS, "COPY TO a file")?;
        if location.ends_with('/') {
            refuse!(InvalidValue, "COPY TO writes one file, and '{location}' names a folder.");
        }
        let format = given
            .text("format")
            .map_or(Format::of_file(location), Format::named)
            .filter(|format| *format != Format::Avro);
        let Some(format) = format else { refuse!(IllegalOption, "COPY TO a file needs FORMAT parquet, csv or json.") };
        let spelling = [("header", "header"), ("delimiter", "delimiter"), ("null", "nullValue")];
        let spelling =
            spelling.into_iter().filter_map(|(key, own)| Some((own.to_owned(), given.text(key)?.to_owned())));
        let options =
            ReadOptions::new(format, &Vec::from_iter(spelling), Purpose::CopyInto, self.executor.zone.clone())?;
        let file = self.location(location, Privilege::WriteFiles)?;
        self.check_outside_tables(&file)?;

        let relation = self.query(query)?;
        let (plan, columns) = self.stored_result(relation, &[])?;
        if let Some(name) = repeated(Field::names(&columns)) {
            refuse!(DuplicateColumns, "The query has `{name}` twice, and a file names each column once.");
        }
        Ok(Action::Export(
            Export { plan, columns, file, options, overwrites: given.flag("overwrite")? == Some(true) }.into(),
        ))
    }

    /// A VACUUM would delete the file from a Delta table's folder, and a table of files would take it for its own.
    fn check_outside_tables(&self, file: &Folder) -> Result<()> {
        let inside = |table: &dyn std::fmt::Display| {
            error!(InsufficientPermissions, "{} lies in the folder of {table}, and no export may.", file.location())
        };
        for entry in self.transaction.names().all_tables() {
            let url = match &entry.kind {
                Kind::External(url) => url,
                Kind::Files(files) => &files.url,
                _ => continue,
            };
            if file.url().as_str().starts_with(url) {
                return Err(inside(&format_args!("the table {}", entry.name)));
            }
        }
        for folder in file.ancestors() {
            let log = folder.child(LOG_FOLDER)?;
            if file.url().as_str().starts_with(log.url().as_str())
                || self.wait(log.scan_after(&log.file("0")).try_next())?.is_some()
            {
                return Err(inside(&format_args!("the Delta table at {}", folder.location())));
            }
        }
        Ok(())
    }
}
