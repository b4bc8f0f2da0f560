//! Every error class, declared once with its SQLSTATE. The names are Databricks's wherever it has one.

macro_rules! classes {
    ($($variant:ident $state:literal $name:literal,)*) => {
        /// The kind of an error: what a program may match on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Class {
            $(#[doc = concat!("`", $name, "`, with SQLSTATE ", $state, ".")] $variant,)*
        }

        impl Class {
            /// The name that starts the error's message, such as `TABLE_OR_VIEW_NOT_FOUND`. No two classes share one.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The class that has this [name](Self::name).
            pub fn named(name: &str) -> Option<Self> {
                [$(Self::$variant,)*].into_iter().find(|class| class.name() == name)
            }

            /// The five-character code that drivers match on. Several classes may share one.
            pub fn sqlstate(self) -> &'static str {
                match self { $(Self::$variant => $state,)* }
            }
        }
    };
}

classes! {
    // Statements and names
    Syntax "42601" "PARSE_SYNTAX_ERROR",
    Unsupported "0A000" "UNSUPPORTED_FEATURE",
    UnsupportedType "0A000" "UNSUPPORTED_DATATYPE",
    InvalidQuery "42000" "INVALID_QUERY",
    MissingAggregation "42803" "MISSING_AGGREGATION",
    MisplacedAggregate "42803" "LEVEE_MISPLACED_AGGREGATE",
    UnresolvedColumn "42703" "UNRESOLVED_COLUMN.WITH_SUGGESTION",
    UnresolvedRoutine "42883" "UNRESOLVED_ROUTINE",
    AmbiguousReference "42704" "AMBIGUOUS_REFERENCE",
    FieldNotFound "42704" "FIELD_NOT_FOUND",
    TableNotFound "42P01" "TABLE_OR_VIEW_NOT_FOUND",
    TableExists "42P07" "TABLE_OR_VIEW_ALREADY_EXISTS",
    WrongObjectType "42809" "WRONG_COMMAND_FOR_OBJECT_TYPE",
    DependentViews "2BP01" "LEVEE_DEPENDENT_VIEWS",
    RecursiveView "42K0H" "RECURSIVE_VIEW",
    TemporaryReference "42K0F" "INVALID_TEMP_OBJ_REFERENCE",
    DependentObjects "2BP01" "LEVEE_DEPENDENT_OBJECTS",
    InvalidForeignKey "42830" "LEVEE_INVALID_FOREIGN_KEY",
    UndefinedObject "42704" "LEVEE_UNDEFINED_OBJECT",
    SchemaNotFound "42704" "SCHEMA_NOT_FOUND",
    SchemaExists "42P06" "SCHEMA_ALREADY_EXISTS",
    SchemaNotEmpty "2BP01" "SCHEMA_NOT_EMPTY",
    CatalogNotFound "3D000" "CATALOG_NOT_FOUND",
    CatalogExists "42P04" "CATALOG_ALREADY_EXISTS",
    InsufficientPermissions "42501" "INSUFFICIENT_PERMISSIONS",
    PrincipalExists "42710" "LEVEE_PRINCIPAL_ALREADY_EXISTS",
    InvalidGrant "0LP01" "LEVEE_INVALID_GRANT",
    UnknownSetting "42704" "SQL_CONF_NOT_FOUND",
    InvalidSetting "22023" "INVALID_CONF_VALUE",
    UnboundParameter "42P02" "UNBOUND_SQL_PARAMETER",
    LimitExceeded "54000" "LEVEE_LIMIT_EXCEEDED",

    // Values
    NoCast "42K09" "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
    TypeMismatch "42K09" "DATATYPE_MISMATCH",
    CastInvalidInput "22018" "CAST_INVALID_INPUT",
    CastOverflow "22003" "CAST_OVERFLOW",
    CastOverflowInInsert "22003" "CAST_OVERFLOW_IN_TABLE_INSERT",
    CastOverflowInWrite "22003" "DELTA_CAST_OVERFLOW_IN_TABLE_WRITE",
    ArithmeticOverflow "22003" "ARITHMETIC_OVERFLOW",
    DivideByZero "22012" "DIVIDE_BY_ZERO",
    InvalidArrayIndex "22003" "INVALID_ARRAY_INDEX",
    NullMapKey "2200E" "NULL_MAP_KEY",
    DuplicateMapKey "23505" "DUPLICATED_MAP_KEY",
    SubqueryTooManyRows "21000" "SCALAR_SUBQUERY_TOO_MANY_ROWS",
    InvalidValue "22000" "INVALID_PARAMETER_VALUE",
    RaisedByUser "P0001" "USER_RAISED_EXCEPTION",
    InvalidEncoding "22021" "MALFORMED_CHARACTER_CODING",
    BadCopyData "22P04" "MALFORMED_RECORD_IN_PARSING",
    BadBinaryValue "22P03" "LEVEE_INVALID_BINARY_VALUE",
    MalformedJson "22023" "MALFORMED_RECORD_IN_PARSING",
    InvalidVariantCast "22023" "INVALID_VARIANT_CAST",
    InvalidVariantPath "22023" "INVALID_VARIANT_GET_PATH",

    // INSERT and overwrite
    MetadataMismatch "42KDG" "DELTA_METADATA_MISMATCH",
    InsertArity "42802" "DELTA_INSERT_COLUMN_ARITY_MISMATCH",
    InsertColumnMissing "42802" "DELTA_INSERT_COLUMN_MISMATCH",
    TooManyColumns "21S01" "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS",
    NotEnoughColumns "21S01" "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS",
    ColumnExists "42711" "COLUMN_ALREADY_EXISTS",
    DuplicateColumns "42711" "DELTA_DUPLICATE_COLUMNS_FOUND",
    IllegalOption "42616" "DELTA_ILLEGAL_OPTION",
    VoidInCollection "22005" "DELTA_COMPLEX_TYPE_COLUMN_CONTAINS_NULL_TYPE",
    EvolutionOff "42501" "LEVEE_SCHEMA_EVOLUTION_OFF",
    OverwriteSchemaDynamic "42613" "DELTA_OVERWRITE_SCHEMA_WITH_DYNAMIC_PARTITION_OVERWRITE",
    ReplaceWhereDynamic "42613" "DELTA_REPLACE_WHERE_WITH_DYNAMIC_PARTITION_OVERWRITE",
    ReplaceWhereMismatch "44000" "DELTA_REPLACE_WHERE_MISMATCH",
    PartitionColumnNotFound "42703" "DELTA_PARTITION_COLUMN_NOT_FOUND",
    AllColumnsPartitioned "428FT" "DELTA_CANNOT_USE_ALL_COLUMNS_FOR_PARTITION",
    InvalidPartitionType "42996" "DELTA_INVALID_PARTITION_COLUMN_TYPE",
    AppendOnly "42809" "DELTA_CANNOT_MODIFY_APPEND_ONLY",

    // Constraints
    NotNullViolated "23502" "DELTA_NOT_NULL_CONSTRAINT_VIOLATED",
    TooLong "22001" "DELTA_EXCEED_CHAR_VARCHAR_LIMIT",
    CheckViolated "23001" "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES",
    NewCheckViolated "23512" "DELTA_NEW_CHECK_CONSTRAINT_VIOLATION",
    NewNotNullViolated "23512" "DELTA_NEW_NOT_NULL_VIOLATION",
    ConstraintExists "42710" "DELTA_CONSTRAINT_ALREADY_EXISTS",
    ConstraintNotFound "42704" "DELTA_CONSTRAINT_DOES_NOT_EXIST",
    NonBooleanCheck "42621" "DELTA_NON_BOOLEAN_CHECK_CONSTRAINT",
    InvalidCheck "42621" "DELTA_UNSUPPORTED_EXPRESSION_CHECK_CONSTRAINT",
    NestedNotNull "0AKDC" "DELTA_NESTED_NOT_NULL_CONSTRAINT",
    ConstraintDependsOnColumn "42K09" "DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE",
    ConstraintTypeMismatch "42K09" "DELTA_CONSTRAINT_DATA_TYPE_MISMATCH",
    InvalidDefault "42623" "INVALID_DEFAULT_VALUE",
    InvalidGeneration "42621" "DELTA_UNSUPPORTED_EXPRESSION_GENERATED_COLUMN",
    GenerationDependsOnColumn "42K09" "DELTA_GENERATED_COLUMNS_DEPENDENT_COLUMN_CHANGE",

    // Keys, sequences and locks
    UniqueViolated "23505" "LEVEE_UNIQUE_VIOLATION",
    ForeignKeyViolated "23503" "LEVEE_FOREIGN_KEY_VIOLATION",
    ForeignKeyTypes "42804" "LEVEE_FOREIGN_KEY_TYPE_MISMATCH",
    NoConflictKey "42P10" "LEVEE_NO_KEY_FOR_ON_CONFLICT",
    RowAffectedTwice "21000" "LEVEE_ROW_AFFECTED_TWICE",
    GeneratedAlways "428C9" "DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED",
    InvalidSequence "22023" "LEVEE_INVALID_SEQUENCE",
    SequenceExhausted "2200H" "LEVEE_SEQUENCE_EXHAUSTED",
    SequenceOutOfRange "22003" "LEVEE_SEQUENCE_VALUE_OUT_OF_RANGE",
    WrongState "55000" "LEVEE_OBJECT_NOT_IN_PREREQUISITE_STATE",
    LockNotAvailable "55P03" "LEVEE_LOCK_NOT_AVAILABLE",

    // ALTER TABLE
    FieldExists "42710" "FIELD_ALREADY_EXISTS",
    InvalidFieldName "42000" "INVALID_FIELD_NAME",
    OperationNotAllowed "0AKDC" "DELTA_OPERATION_NOT_ALLOWED",
    CommentOnCollectionPart "0AKDC" "DELTA_UNSUPPORTED_COMMENT_MAP_ARRAY",
    RenameNeedsMapping "0AKDC" "DELTA_UNSUPPORTED_RENAME_COLUMN",
    DropNeedsMapping "0AKDC" "DELTA_UNSUPPORTED_DROP_COLUMN",
    UnsupportedReplace "0AKDC" "DELTA_UNSUPPORTED_ALTER_TABLE_REPLACE_COL_OP",
    DropPartitionColumn "0AKDC" "DELTA_UNSUPPORTED_DROP_PARTITION_COLUMN",
    DropLastField "0AKDC" "DELTA_DROP_COLUMN_ON_SINGLE_FIELD_SCHEMA",
    DropCollectionPart "0AKDC" "DELTA_UNSUPPORTED_DROP_NESTED_COLUMN_FROM_NON_STRUCT_TYPE",
    UnknownProperty "F0000" "DELTA_UNKNOWN_CONFIGURATION",
    InvalidProperty "22023" "DELTA_INVALID_TABLE_PROPERTY_VALUE",
    ConstraintAsProperty "0A000" "DELTA_ADD_CONSTRAINTS",
    InvalidIsolation "25000" "DELTA_INVALID_ISOLATION_LEVEL",
    MappingModeChange "0AKDC" "DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE",
    InvalidCharacters "42K05" "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES",
    WideningOff "0AKDC" "DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP",
    UnsupportedTypeChange "0A000" "NOT_SUPPORTED_CHANGE_COLUMN",
    RetypeToStruct "0A000" "CANNOT_UPDATE_FIELD.STRUCT_TYPE",
    RetypeToArray "0A000" "CANNOT_UPDATE_FIELD.ARRAY_TYPE",
    RetypeToMap "0A000" "CANNOT_UPDATE_FIELD.MAP_TYPE",

    // Clustering and table features
    ClusteredAndPartitioned "42613" "DELTA_CLUSTER_BY_WITH_PARTITIONED_BY",
    ClusteredAndZOrdered "42613" "DELTA_CLUSTERING_WITH_ZORDER_BY",
    TooManyClusteringColumns "54000" "DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS",
    ClusteringType "0A000" "DELTA_CLUSTERING_COLUMNS_DATATYPE_NOT_SUPPORTED",
    ClusteringWithoutStatistics "22000" "DELTA_CLUSTERING_COLUMN_MISSING_STATS",
    DropClusteringColumn "0AKDC" "DELTA_UNSUPPORTED_DROP_CLUSTERING_COLUMN",
    NotClustered "0A000" "DELTA_OPTIMIZE_FULL_NOT_SUPPORTED",
    NotPartitioned "42809" "DELTA_SHOW_PARTITION_IN_NON_PARTITIONED_TABLE",
    FeatureNotPresent "0AKDE" "DELTA_FEATURE_DROP_FEATURE_NOT_PRESENT",
    FeatureNotRemovable "0AKDC" "DELTA_FEATURE_DROP_NONREMOVABLE_FEATURE",

    // Aliases, earlier shapes and undo
    AliasConflict "42701" "LEVEE_ALIAS_CONFLICT",
    ColumnDropped "42703" "LEVEE_COLUMN_DROPPED",
    OldShape "55000" "LEVEE_CHANGE_THROUGH_OLD_SCHEMA",
    ShapeReplaced "55000" "LEVEE_SCHEMA_REPLACED",
    RestoreLosesData "55000" "LEVEE_RESTORE_LOSES_DATA",

    // MERGE, UPDATE and DELETE
    MergeUnresolved "42601" "DELTA_MERGE_UNRESOLVED_EXPRESSION",
    MultipleSourceRows "21506" "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
    MergeMissingWhen "42601" "DELTA_MERGE_MISSING_WHEN",
    NonLastMatched "42601" "DELTA_NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION",
    NonLastNotMatched "42601" "DELTA_NON_LAST_NOT_MATCHED_CLAUSE_OMIT_CONDITION",
    NonLastNotMatchedBySource "42601" "DELTA_NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION",
    DuplicateInsertColumns "42701" "DELTA_DUPLICATE_COLUMNS_ON_INSERT",
    NestedInsertColumn "0AKDC" "DELTA_UNSUPPORTED_NESTED_FIELD_IN_OPERATION",
    UnsupportedSubquery "0AKDC" "DELTA_UNSUPPORTED_SUBQUERY",
    NonDeterministic "0AKDC" "DELTA_NON_DETERMINISTIC_FUNCTION_NOT_SUPPORTED",
    UnsupportedAggregate "42903" "DELTA_AGGREGATION_NOT_SUPPORTED",
    UpdateSchemaMismatch "42846" "DELTA_UPDATE_SCHEMA_MISMATCH_EXPRESSION",
    ConflictingAssignments "42701" "DELTA_CONFLICT_SET_COLUMN",
    AssignmentInCollection "0A000" "DELTA_UNSUPPORTED_NESTED_FIELD_IN_UPDATE",
    FailedToMergeFields "22005" "DELTA_FAILED_TO_MERGE_FIELDS",

    // Transactions. Every lost race is 40001, which drivers know to retry.
    ProtocolChanged "40001" "DELTA_PROTOCOL_CHANGED",
    MetadataChanged "40001" "DELTA_METADATA_CHANGED",
    ConcurrentTransaction "40001" "DELTA_CONCURRENT_TRANSACTION",
    ConcurrentAppend "40001" "DELTA_CONCURRENT_APPEND",
    ConcurrentDeleteRead "40001" "DELTA_CONCURRENT_DELETE_READ",
    ConcurrentDeleteDelete "40001" "DELTA_CONCURRENT_DELETE_DELETE",
    ConcurrentKey "40001" "LEVEE_CONCURRENT_KEY",
    FailedTransaction "25P02" "IN_FAILED_SQL_TRANSACTION",
    ActiveTransaction "25001" "ACTIVE_SQL_TRANSACTION",
    NoActiveTransaction "25P01" "NO_ACTIVE_SQL_TRANSACTION",
    ReadOnlyTransaction "25006" "READ_ONLY_SQL_TRANSACTION",
    UnknownSavepoint "3B001" "INVALID_SAVEPOINT_SPECIFICATION",
    CommitUnknown "08007" "LEVEE_COMMIT_OUTCOME_UNKNOWN",

    // History and maintenance
    VersionNotFound "22003" "DELTA_VERSION_NOT_FOUND",
    TimestampTooEarly "42816" "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION",
    TimestampTooLate "42816" "DELTA_TIMESTAMP_GREATER_THAN_COMMIT",
    RestoreVersion "22003" "DELTA_CANNOT_RESTORE_TABLE_VERSION",
    RestoreTooEarly "22003" "DELTA_CANNOT_RESTORE_TIMESTAMP_EARLIER",
    RestoreTooLate "22003" "DELTA_CANNOT_RESTORE_TIMESTAMP_GREATER",
    NonPartitionColumn "42P10" "DELTA_NON_PARTITION_COLUMN_REFERENCE",
    ZOrderOnPartition "42P10" "DELTA_ZORDERING_ON_PARTITION_COLUMN",
    ZOrderColumnNotFound "42703" "DELTA_ZORDERING_COLUMN_DOES_NOT_EXIST",
    RetentionTooShort "22003" "DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT",
    RetentionNegative "22003" "DELTA_VACUUM_RETENTION_PERIOD_NEGATIVE",
    MissingChangeData "KD002" "DELTA_MISSING_CHANGE_DATA",
    InvalidChangeRange "22003" "DELTA_INVALID_CDC_RANGE",
    ChangeDataSchema "0AKDC" "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE",
    ReservedColumn "42939" "RESERVED_CDC_COLUMNS_ON_WRITE",

    // Files and streams
    CopyIntoMismatch "42KDG" "COPY_INTO_SCHEMA_MISMATCH_WITH_TARGET_TABLE",
    CopyIntoNoTable "42P01" "DELTA_MISSING_DELTA_TABLE_COPY_INTO",
    CopyIntoTargetFormat "0AKDD" "DELTA_COPY_INTO_TARGET_FORMAT",
    CopyIntoSourceFormat "0A000" "COPY_INTO_SOURCE_FILE_FORMAT_NOT_SUPPORTED",
    CopyIntoNoFiles "42KD9" "COPY_INTO_SOURCE_SCHEMA_INFERENCE_FAILED",
    NoFiles "42KD9" "UNABLE_TO_INFER_SCHEMA",
    FilesAndPattern "42613" "DELTA_FILE_LIST_AND_PATTERN_STRING_CONFLICT",
    TooManyErrors "22000" "LEVEE_TOO_MANY_ERRORS",
    DeltaOnly "0AKDD" "DELTA_TABLE_ONLY_OPERATION",
    StreamOtherTable "55019" "DIFFERENT_DELTA_TABLE_READ_BY_STREAMING_SOURCE",
    StreamIncompatible "42KD4" "DELTA_STREAMING_INCOMPATIBLE_SCHEMA_CHANGE",
    StreamSchemaChanged "KD007" "DELTA_SCHEMA_CHANGED_WITH_VERSION",
    StreamRowsChanged "0A000" "DELTA_SOURCE_TABLE_IGNORE_CHANGES",
    StreamRowsDeleted "0A000" "DELTA_SOURCE_IGNORE_DELETE",

    // Storage
    FileNotFound "42K03" "DELTA_FILE_NOT_FOUND",
    FileExists "58P02" "PATH_ALREADY_EXISTS",
    NoLog "42K03" "DELTA_CREATE_EXTERNAL_TABLE_WITHOUT_TXN_LOG",
    CreateSchemaMismatch "42KD7" "DELTA_CREATE_TABLE_SCHEME_MISMATCH",
    LocationNotEmpty "42601" "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION",
    UnreadableFeature "56038" "DELTA_UNSUPPORTED_FEATURES_FOR_READ",
    UnwritableFeature "56038" "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE",
    Corrupt "XX001" "LEVEE_CORRUPT_FILE",
    Storage "58030" "LEVEE_STORAGE_ERROR",
    DiskFull "53100" "LEVEE_DISK_FULL",

    // The connection and the server
    ProtocolViolation "08P01" "LEVEE_PROTOCOL_VIOLATION",
    InvalidPassword "28P01" "LEVEE_INVALID_PASSWORD",
    TlsRequired "28000" "LEVEE_TLS_REQUIRED",
    TooManyConnections "53300" "LEVEE_TOO_MANY_CONNECTIONS",
    ConnectionLost "08006" "LEVEE_CONNECTION_LOST",
    UnknownStatement "26000" "LEVEE_UNKNOWN_PREPARED_STATEMENT",
    StatementExists "42P05" "LEVEE_DUPLICATE_PREPARED_STATEMENT",
    UnknownPortal "34000" "LEVEE_UNKNOWN_PORTAL",
    CursorExists "42P03" "LEVEE_DUPLICATE_CURSOR",
    StalePlan "0A000" "LEVEE_RESULT_TYPE_CHANGED",
    Cancelled "57014" "QUERY_CANCELED",
    Shutdown "57P01" "LEVEE_SHUTTING_DOWN",
    WorkerLost "58000" "LEVEE_WORKER_LOST",
    OutOfMemory "53200" "UNABLE_TO_ACQUIRE_MEMORY",
    Internal "XX000" "INTERNAL_ERROR",
}

impl Class {
    /// Whether it is about the values of one row, and not about the statement or the server. Those are SQL's data
    /// exceptions and violated constraints.
    pub fn concerns_row(self) -> bool {
        matches!(&self.sqlstate()[..2], "22" | "23")
    }
}
