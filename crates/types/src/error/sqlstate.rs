//! The five-character codes by which clients tell errors apart.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

/// An error code, named as in PostgreSQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SqlState(&'static str);

impl std::fmt::Display for SqlState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

/// The codes that have been made at run time.
static KNOWN: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
const KNOWN_MAX: usize = 100_000;

impl SqlState {
    pub fn of_file_error(cause: &std::io::Error) -> SqlState {
        use std::io::ErrorKind;
        match cause.kind() {
            ErrorKind::NotFound => SqlState::UNDEFINED_FILE,
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                SqlState::INSUFFICIENT_PRIVILEGE
            }
            ErrorKind::IsADirectory | ErrorKind::NotADirectory => SqlState::WRONG_OBJECT_TYPE,
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
            _ => SqlState::IO_ERROR,
        }
    }

    /// For a code that another process has reported. Each distinct one is kept for good.
    pub fn reported(code: &str) -> SqlState {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = known.get(code).copied().unwrap_or_else(|| code.to_owned().leak());
        known.insert(kept);
        SqlState(kept)
    }

    /// For a code that a user has made up. Returns `None` if there is no room for another.
    pub fn invented(code: &str) -> Option<SqlState> {
        let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = known.len() < KNOWN_MAX || known.contains(code);
        drop(known);
        has_room.then(|| SqlState::reported(code))
    }

    pub fn code(self) -> &'static str {
        self.0
    }

    pub const SUCCESSFUL_COMPLETION: Self = Self("00000");

    pub const WARNING: Self = Self("01000");
    pub const WARNING_DYNAMIC_RESULT_SETS_RETURNED: Self = Self("0100C");
    pub const WARNING_IMPLICIT_ZERO_BIT_PADDING: Self = Self("01008");
    pub const WARNING_NULL_VALUE_ELIMINATED_IN_SET_FUNCTION: Self = Self("01003");
    pub const WARNING_PRIVILEGE_NOT_GRANTED: Self = Self("01007");
    pub const WARNING_PRIVILEGE_NOT_REVOKED: Self = Self("01006");
    pub const WARNING_STRING_DATA_RIGHT_TRUNCATION: Self = Self("01004");
    pub const WARNING_DEPRECATED_FEATURE: Self = Self("01P01");

    pub const CONNECTION_EXCEPTION: Self = Self("08000");
    pub const CONNECTION_DOES_NOT_EXIST: Self = Self("08003");
    pub const CONNECTION_FAILURE: Self = Self("08006");
    pub const SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION: Self = Self("08001");
    pub const SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION: Self = Self("08004");
    pub const TRANSACTION_RESOLUTION_UNKNOWN: Self = Self("08007");
    pub const PROTOCOL_VIOLATION: Self = Self("08P01");

    pub const FEATURE_NOT_SUPPORTED: Self = Self("0A000");

    pub const INVALID_TRANSACTION_INITIATION: Self = Self("0B000");

    pub const INVALID_GRANTOR: Self = Self("0L000");
    pub const INVALID_GRANT_OPERATION: Self = Self("0LP01");

    pub const CARDINALITY_VIOLATION: Self = Self("21000");

    pub const DATA_EXCEPTION: Self = Self("22000");
    pub const ARRAY_ELEMENT_ERROR: Self = Self("2202E");
    pub const ARRAY_SUBSCRIPT_ERROR: Self = Self("2202E");
    pub const CHARACTER_NOT_IN_REPERTOIRE: Self = Self("22021");
    pub const DATETIME_FIELD_OVERFLOW: Self = Self("22008");
    pub const DATETIME_VALUE_OUT_OF_RANGE: Self = Self("22008");
    pub const DIVISION_BY_ZERO: Self = Self("22012");
    pub const ERROR_IN_ASSIGNMENT: Self = Self("22005");
    pub const ESCAPE_CHARACTER_CONFLICT: Self = Self("2200B");
    pub const INDICATOR_OVERFLOW: Self = Self("22022");
    pub const INTERVAL_FIELD_OVERFLOW: Self = Self("22015");
    pub const INVALID_ARGUMENT_FOR_LOG: Self = Self("2201E");
    pub const INVALID_ARGUMENT_FOR_NTILE: Self = Self("22014");
    pub const INVALID_ARGUMENT_FOR_NTH_VALUE: Self = Self("22016");
    pub const INVALID_ARGUMENT_FOR_POWER_FUNCTION: Self = Self("2201F");
    pub const INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION: Self = Self("2201G");
    pub const INVALID_CHARACTER_VALUE_FOR_CAST: Self = Self("22018");
    pub const INVALID_DATETIME_FORMAT: Self = Self("22007");
    pub const INVALID_ESCAPE_CHARACTER: Self = Self("22019");
    pub const INVALID_ESCAPE_OCTET: Self = Self("2200D");
    pub const INVALID_ESCAPE_SEQUENCE: Self = Self("22025");
    pub const NONSTANDARD_USE_OF_ESCAPE_CHARACTER: Self = Self("22P06");
    pub const INVALID_INDICATOR_PARAMETER_VALUE: Self = Self("22010");
    pub const INVALID_PARAMETER_VALUE: Self = Self("22023");
    pub const INVALID_PRECEDING_OR_FOLLOWING_SIZE: Self = Self("22013");
    pub const INVALID_REGULAR_EXPRESSION: Self = Self("2201B");
    pub const INVALID_ROW_COUNT_IN_LIMIT_CLAUSE: Self = Self("2201W");
    pub const INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE: Self = Self("2201X");
    pub const INVALID_TABLESAMPLE_ARGUMENT: Self = Self("2202H");
    pub const INVALID_TABLESAMPLE_REPEAT: Self = Self("2202G");
    pub const INVALID_TIME_ZONE_DISPLACEMENT_VALUE: Self = Self("22009");
    pub const INVALID_USE_OF_ESCAPE_CHARACTER: Self = Self("2200C");
    pub const MOST_SPECIFIC_TYPE_MISMATCH: Self = Self("2200G");
    pub const NULL_VALUE_NOT_ALLOWED: Self = Self("22004");
    pub const NULL_VALUE_NO_INDICATOR_PARAMETER: Self = Self("22002");
    pub const NUMERIC_VALUE_OUT_OF_RANGE: Self = Self("22003");
    pub const SEQUENCE_GENERATOR_LIMIT_EXCEEDED: Self = Self("2200H");
    pub const STRING_DATA_LENGTH_MISMATCH: Self = Self("22026");
    pub const STRING_DATA_RIGHT_TRUNCATION: Self = Self("22001");
    pub const SUBSTRING_ERROR: Self = Self("22011");
    pub const TRIM_ERROR: Self = Self("22027");
    pub const UNTERMINATED_C_STRING: Self = Self("22024");
    pub const ZERO_LENGTH_CHARACTER_STRING: Self = Self("2200F");
    pub const FLOATING_POINT_EXCEPTION: Self = Self("22P01");
    pub const INVALID_TEXT_REPRESENTATION: Self = Self("22P02");
    pub const INVALID_BINARY_REPRESENTATION: Self = Self("22P03");
    pub const BAD_COPY_FILE_FORMAT: Self = Self("22P04");
    pub const UNTRANSLATABLE_CHARACTER: Self = Self("22P05");
    pub const DUPLICATE_JSON_OBJECT_KEY_VALUE: Self = Self("22030");
    pub const INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION: Self = Self("22031");
    pub const INVALID_JSON_TEXT: Self = Self("22032");
    pub const INVALID_SQL_JSON_SUBSCRIPT: Self = Self("22033");
    pub const MORE_THAN_ONE_SQL_JSON_ITEM: Self = Self("22034");
    pub const NO_SQL_JSON_ITEM: Self = Self("22035");
    pub const NON_NUMERIC_SQL_JSON_ITEM: Self = Self("22036");
    pub const NON_UNIQUE_KEYS_IN_A_JSON_OBJECT: Self = Self("22037");
    pub const SINGLETON_SQL_JSON_ITEM_REQUIRED: Self = Self("22038");
    pub const SQL_JSON_ARRAY_NOT_FOUND: Self = Self("22039");
    pub const SQL_JSON_MEMBER_NOT_FOUND: Self = Self("2203A");
    pub const SQL_JSON_NUMBER_NOT_FOUND: Self = Self("2203B");
    pub const SQL_JSON_OBJECT_NOT_FOUND: Self = Self("2203C");
    pub const TOO_MANY_JSON_ARRAY_ELEMENTS: Self = Self("2203D");
    pub const TOO_MANY_JSON_OBJECT_MEMBERS: Self = Self("2203E");
    pub const SQL_JSON_SCALAR_REQUIRED: Self = Self("2203F");

    pub const INTEGRITY_CONSTRAINT_VIOLATION: Self = Self("23000");
    pub const RESTRICT_VIOLATION: Self = Self("23001");
    pub const NOT_NULL_VIOLATION: Self = Self("23502");
    pub const FOREIGN_KEY_VIOLATION: Self = Self("23503");
    pub const UNIQUE_VIOLATION: Self = Self("23505");
    pub const CHECK_VIOLATION: Self = Self("23514");
    pub const EXCLUSION_VIOLATION: Self = Self("23P01");

    pub const INVALID_CURSOR_STATE: Self = Self("24000");

    pub const INVALID_TRANSACTION_STATE: Self = Self("25000");
    pub const ACTIVE_SQL_TRANSACTION: Self = Self("25001");
    pub const BRANCH_TRANSACTION_ALREADY_ACTIVE: Self = Self("25002");
    pub const HELD_CURSOR_REQUIRES_SAME_ISOLATION_LEVEL: Self = Self("25008");
    pub const INAPPROPRIATE_ACCESS_MODE_FOR_BRANCH_TRANSACTION: Self = Self("25003");
    pub const INAPPROPRIATE_ISOLATION_LEVEL_FOR_BRANCH_TRANSACTION: Self = Self("25004");
    pub const NO_ACTIVE_SQL_TRANSACTION_FOR_BRANCH_TRANSACTION: Self = Self("25005");
    pub const READ_ONLY_SQL_TRANSACTION: Self = Self("25006");
    pub const SCHEMA_AND_DATA_STATEMENT_MIXING_NOT_SUPPORTED: Self = Self("25007");
    pub const NO_ACTIVE_SQL_TRANSACTION: Self = Self("25P01");
    pub const IN_FAILED_SQL_TRANSACTION: Self = Self("25P02");
    pub const IDLE_IN_TRANSACTION_SESSION_TIMEOUT: Self = Self("25P03");
    pub const TRANSACTION_TIMEOUT: Self = Self("25P04");

    pub const INVALID_SQL_STATEMENT_NAME: Self = Self("26000");

    pub const TRIGGERED_DATA_CHANGE_VIOLATION: Self = Self("27000");
    pub const INVALID_AUTHORIZATION_SPECIFICATION: Self = Self("28000");
    pub const INVALID_PASSWORD: Self = Self("28P01");

    pub const DEPENDENT_PRIVILEGE_DESCRIPTORS_STILL_EXIST: Self = Self("2B000");
    pub const DEPENDENT_OBJECTS_STILL_EXIST: Self = Self("2BP01");

    pub const INVALID_TRANSACTION_TERMINATION: Self = Self("2D000");

    pub const INVALID_CURSOR_NAME: Self = Self("34000");

    pub const EXTERNAL_ROUTINE_INVOCATION_EXCEPTION: Self = Self("39000");
    pub const TRIGGER_PROTOCOL_VIOLATED: Self = Self("39P01");
    pub const SAVEPOINT_EXCEPTION: Self = Self("3B000");
    pub const S_E_INVALID_SPECIFICATION: Self = Self("3B001");

    pub const INVALID_CATALOG_NAME: Self = Self("3D000");

    pub const INVALID_SCHEMA_NAME: Self = Self("3F000");

    pub const TRANSACTION_ROLLBACK: Self = Self("40000");
    pub const TRANSACTION_INTEGRITY_CONSTRAINT_VIOLATION: Self = Self("40002");
    pub const SERIALIZATION_FAILURE: Self = Self("40001");
    pub const STATEMENT_COMPLETION_UNKNOWN: Self = Self("40003");
    pub const DEADLOCK_DETECTED: Self = Self("40P01");

    pub const SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION: Self = Self("42000");
    pub const SYNTAX_ERROR: Self = Self("42601");
    pub const INSUFFICIENT_PRIVILEGE: Self = Self("42501");
    pub const CANNOT_COERCE: Self = Self("42846");
    pub const GROUPING_ERROR: Self = Self("42803");
    pub const WINDOWING_ERROR: Self = Self("42P20");
    pub const INVALID_RECURSION: Self = Self("42P19");
    pub const INVALID_FOREIGN_KEY: Self = Self("42830");
    pub const WITH_CHECK_OPTION_VIOLATION: Self = Self("44000");
    pub const INVALID_NAME: Self = Self("42602");
    pub const NAME_TOO_LONG: Self = Self("42622");
    pub const RESERVED_NAME: Self = Self("42939");
    pub const DATATYPE_MISMATCH: Self = Self("42804");
    pub const INDETERMINATE_DATATYPE: Self = Self("42P18");
    pub const COLLATION_MISMATCH: Self = Self("42P21");
    pub const INDETERMINATE_COLLATION: Self = Self("42P22");
    pub const WRONG_OBJECT_TYPE: Self = Self("42809");
    pub const GENERATED_ALWAYS: Self = Self("428C9");
    pub const UNDEFINED_COLUMN: Self = Self("42703");

    pub const UNDEFINED_CURSOR: Self = Self("34000");

    pub const UNDEFINED_DATABASE: Self = Self("3D000");

    pub const UNDEFINED_FUNCTION: Self = Self("42883");

    pub const UNDEFINED_PSTATEMENT: Self = Self("26000");

    pub const UNDEFINED_SCHEMA: Self = Self("3F000");

    pub const UNDEFINED_TABLE: Self = Self("42P01");
    pub const UNDEFINED_PARAMETER: Self = Self("42P02");
    pub const UNDEFINED_OBJECT: Self = Self("42704");
    pub const DUPLICATE_COLUMN: Self = Self("42701");
    pub const DUPLICATE_CURSOR: Self = Self("42P03");
    pub const DUPLICATE_DATABASE: Self = Self("42P04");
    pub const DUPLICATE_FUNCTION: Self = Self("42723");
    pub const DUPLICATE_PSTATEMENT: Self = Self("42P05");
    pub const DUPLICATE_SCHEMA: Self = Self("42P06");
    pub const DUPLICATE_TABLE: Self = Self("42P07");
    pub const DUPLICATE_ALIAS: Self = Self("42712");
    pub const DUPLICATE_OBJECT: Self = Self("42710");
    pub const AMBIGUOUS_COLUMN: Self = Self("42702");
    pub const AMBIGUOUS_FUNCTION: Self = Self("42725");
    pub const AMBIGUOUS_PARAMETER: Self = Self("42P08");
    pub const AMBIGUOUS_ALIAS: Self = Self("42P09");
    pub const INVALID_COLUMN_REFERENCE: Self = Self("42P10");
    pub const INVALID_COLUMN_DEFINITION: Self = Self("42611");
    pub const INVALID_CURSOR_DEFINITION: Self = Self("42P11");
    pub const INVALID_DATABASE_DEFINITION: Self = Self("42P12");
    pub const INVALID_FUNCTION_DEFINITION: Self = Self("42P13");
    pub const INVALID_PSTATEMENT_DEFINITION: Self = Self("42P14");
    pub const INVALID_SCHEMA_DEFINITION: Self = Self("42P15");
    pub const INVALID_TABLE_DEFINITION: Self = Self("42P16");
    pub const INVALID_OBJECT_DEFINITION: Self = Self("42P17");

    pub const INSUFFICIENT_RESOURCES: Self = Self("53000");
    pub const DISK_FULL: Self = Self("53100");
    pub const OUT_OF_MEMORY: Self = Self("53200");
    pub const TOO_MANY_CONNECTIONS: Self = Self("53300");
    pub const CONFIGURATION_LIMIT_EXCEEDED: Self = Self("53400");

    pub const PROGRAM_LIMIT_EXCEEDED: Self = Self("54000");
    pub const STATEMENT_TOO_COMPLEX: Self = Self("54001");
    pub const TOO_MANY_COLUMNS: Self = Self("54011");
    pub const TOO_MANY_ARGUMENTS: Self = Self("54023");

    pub const OBJECT_NOT_IN_PREREQUISITE_STATE: Self = Self("55000");
    pub const OBJECT_IN_USE: Self = Self("55006");
    pub const CANT_CHANGE_RUNTIME_PARAM: Self = Self("55P02");
    pub const LOCK_NOT_AVAILABLE: Self = Self("55P03");
    pub const UNSAFE_NEW_ENUM_VALUE_USAGE: Self = Self("55P04");

    pub const OPERATOR_INTERVENTION: Self = Self("57000");
    pub const QUERY_CANCELED: Self = Self("57014");
    pub const ADMIN_SHUTDOWN: Self = Self("57P01");
    pub const CRASH_SHUTDOWN: Self = Self("57P02");
    pub const CANNOT_CONNECT_NOW: Self = Self("57P03");
    pub const DATABASE_DROPPED: Self = Self("57P04");
    pub const IDLE_SESSION_TIMEOUT: Self = Self("57P05");

    pub const SYSTEM_ERROR: Self = Self("58000");
    pub const IO_ERROR: Self = Self("58030");
    pub const CONFIG_FILE_ERROR: Self = Self("F0000");
    pub const UNDEFINED_FILE: Self = Self("58P01");
    pub const DUPLICATE_FILE: Self = Self("58P02");
    pub const FILE_NAME_TOO_LONG: Self = Self("58P03");

    pub const RAISE_EXCEPTION: Self = Self("P0001");
    pub const NO_DATA_FOUND: Self = Self("P0002");
    pub const TOO_MANY_ROWS: Self = Self("P0003");
    pub const ASSERT_FAILURE: Self = Self("P0004");
    pub const CASE_NOT_FOUND: Self = Self("20000");
    pub const FUNCTION_EXECUTED_NO_RETURN_STATEMENT: Self = Self("2F005");
    pub const STACKED_DIAGNOSTICS_ACCESSED_WITHOUT_ACTIVE_HANDLER: Self = Self("0Z002");

    pub const INTERNAL_ERROR: Self = Self("XX000");
    pub const DATA_CORRUPTED: Self = Self("XX001");
    pub const INDEX_CORRUPTED: Self = Self("XX002");

    pub const SNAPSHOT_TOO_OLD: Self = Self("72000");
}
