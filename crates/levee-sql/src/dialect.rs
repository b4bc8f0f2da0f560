//! The points at which one text has different meanings.
//!
//! The parser and the binder ask their [`Dialect`] at each of them, and nowhere else test which SQL they read.

/// One meaning for each such point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// The value of `levee.dialect` that asks for it.
    pub name: &'static str,

    /// Whether `"x"` is a string, and a backslash in a string escapes.
    pub has_spark_strings: bool,
    /// Whether a name without quotes is put in lower case. Otherwise a column keeps the case that it was given.
    pub folds_names: bool,
    /// Whether DATABASE means a schema. Otherwise it means a catalog.
    pub database_is_schema: bool,
    /// The search path at the start. Unless it is `default`, that schema is created when it is first written to.
    pub home_schema: &'static str,

    /// Whether FLOAT alone has 8 bytes.
    pub float_is_double: bool,
    /// Whether TIMESTAMP alone is a wall clock. Otherwise it is an instant.
    pub timestamp_is_wall_clock: bool,
    /// The precision and scale of DECIMAL alone.
    pub decimal: (u8, u8),
    /// And of NUMERIC alone.
    pub numeric: (u8, u8),
    /// Whether a NOTICE says that FLOAT or DECIMAL alone has fewer digits than in Postgres.
    pub warns_of_digits: bool,
    /// Whether `json`, `jsonb` and `uuid` are types of columns. Otherwise they stand for STRING there.
    pub has_postgres_types: bool,
    /// Whether DESCRIBE spells types, and a select list names its casts and constants, as Postgres does.
    pub has_postgres_names: bool,

    /// The subscript of an array's first element.
    pub first_subscript: i64,
    /// Whether a subscript outside its array is an error. Otherwise it gives NULL.
    pub checks_subscripts: bool,
    /// Whether a negative subscript counts from the end, and a slice may have a step.
    pub counts_backwards: bool,
    /// Whether NULL sorts as less than any value, unless ORDER BY says where it goes.
    pub null_is_least: bool,
    /// Whether a CHAR keeps its padding when it is used as a string, as in Spark. Postgres takes it off.
    pub keeps_padding: bool,
    /// Whether a subquery's second `id` is `id:1`, and one without an alias answers to the names of its tables.
    pub has_loose_names: bool,
    /// Whether `7 / 2` is 3.5.
    pub divides_exactly: bool,
    /// Whether a cast or an assignment to an integer rounds, a cast to VARCHAR(n) cuts, and one to text spells a value
    /// as a client gets it. Otherwise the fraction is dropped, and the length is checked when the text is written.
    pub casts_as_postgres: bool,
    /// Whether a function that both systems have is Databricks's.
    pub has_databricks_functions: bool,
    /// Whether dates, zones and their patterns are read in all of Postgres's ways, and its functions keep every habit.
    pub has_postgres_functions: bool,

    /// Whether a key that says neither ENFORCED nor NOT ENFORCED is enforced.
    pub enforces_keys: bool,
    /// Whether an INSERT without a list of columns may give values for only the first ones.
    pub pads_inserts: bool,
    /// Whether a CHECK lets a row pass for which it is NULL.
    pub null_passes_check: bool,
    /// Whether ALTER TABLE goes as far as Postgres's: it rewrites the rows for a new type, adds a NOT NULL column to an
    /// empty table, and takes a CHECK along with its column.
    pub alters_freely: bool,
    /// Whether VACUUM gives a row for each file that it deletes.
    pub vacuum_lists_files: bool,
    /// The properties that a new table starts with.
    pub table_properties: &'static [(&'static str, &'static str)],
}

impl Dialect {
    /// What clients speak by default: Postgres's meaning for a query, and Databricks's for a table.
    pub const MIXED: Self = Self {
        name: "mixed",
        has_spark_strings: false,
        folds_names: false,
        database_is_schema: false,
        home_schema: "default",
        float_is_double: false,
        timestamp_is_wall_clock: false,
        decimal: (10, 0),
        numeric: (38, 18),
        warns_of_digits: true,
        has_postgres_types: false,
        has_postgres_names: false,
        first_subscript: 1,
        checks_subscripts: false,
        counts_backwards: false,
        null_is_least: false,
        keeps_padding: false,
        has_loose_names: false,
        divides_exactly: false,
        casts_as_postgres: false,
        has_databricks_functions: false,
        has_postgres_functions: false,
        enforces_keys: false,
        pads_inserts: false,
        null_passes_check: false,
        alters_freely: false,
        vacuum_lists_files: true,
        table_properties: &[],
    };

    /// Postgres's meaning throughout.
    pub const POSTGRES: Self = Self {
        name: "postgres",
        folds_names: true,
        home_schema: "public",
        float_is_double: true,
        timestamp_is_wall_clock: true,
        decimal: (38, 18),
        warns_of_digits: false,
        has_postgres_types: true,
        has_postgres_names: true,
        casts_as_postgres: true,
        has_postgres_functions: true,
        enforces_keys: true,
        pads_inserts: true,
        null_passes_check: true,
        alters_freely: true,
        vacuum_lists_files: false,
        table_properties: &[
            ("delta.columnMapping.mode", "name"),
            ("delta.enableTypeWidening", "true"),
            ("delta.enableDeletionVectors", "true"),
        ],
        ..Self::MIXED
    };

    /// Databricks's throughout, in its ANSI mode.
    pub const DATABRICKS: Self = Self {
        name: "databricks",
        has_spark_strings: true,
        database_is_schema: true,
        numeric: (10, 0),
        checks_subscripts: true,
        ..Self::SPARK
    };

    /// Those that a connection may ask for.
    pub const OFFERED: [Self; 3] = [Self::MIXED, Self::POSTGRES, Self::DATABRICKS];

    /// A view that names no dialect.
    pub const LENIENT: Self = Self { counts_backwards: true, has_loose_names: true, ..Self::MIXED };

    /// A CHECK or a default that Levee has put in a table's log.
    pub const STORED: Self =
        Self { keeps_padding: true, counts_backwards: true, warns_of_digits: false, ..Self::MIXED };

    /// One that another program has.
    pub const SPARK: Self = Self {
        first_subscript: 0,
        null_is_least: true,
        keeps_padding: true,
        divides_exactly: true,
        has_databricks_functions: true,
        warns_of_digits: false,
        ..Self::MIXED
    };

    /// The offered dialect of a name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::OFFERED.into_iter().find(|dialect| dialect.name.eq_ignore_ascii_case(name))
    }

    /// What the SQL that defines a function means, where the function is called in this dialect.
    pub fn of_definitions(self) -> Self {
        Self { keeps_padding: self.keeps_padding, warns_of_digits: false, ..Self::MIXED }
    }
}
