//! Tarn's binder: from SQL text to a typed plan or a plain command. No other crate sees a parse
//! tree.
//!
//! It resolves names, takes table locks, and applies PostgreSQL's rules for types, casts and
//! column names. A clause that it does not know is an error, never ignored.
//!
//! | Module | Job |
//! |---|---|
//! | `parse` | Text to trees, within limits on memory and stack |
//! | `command` | What a bound statement asks for |
//! | `code` | Compiled PL/pgSQL |
//! | `binder` | The state of one binding: scopes, the plan being built, and the mode |
//! | `expr`, `query`, `dml`, `ddl`, `utility` | The grammar, each part as methods of the binder |
//! | `stored` | Stored SQL: binding it again, and showing it |
//! | `plpgsql` | Compiling PL/pgSQL |
//! | `statement` | The way in: [`bind`] |
//!
//! The binder reaches its session only through [`BinderEnv`].
mod binder;
pub mod code;
mod command;
mod ddl;
mod dml;
mod env;
mod expr;
mod parse;
mod plpgsql;
mod query;
mod statement;
mod stored;
mod utility;

pub use self::binder::Signature;
pub use self::command::{
    AccessDdl, Alteration, Assignment, CollationDdl, ColumnChange, ColumnSpec, ColumnValue,
    Command, Commented, ConstraintKindSpec, ConstraintSpec, Control, CopyFormat, CopyOptions,
    CopyStatement, CreateAs, Csv, Ddl, Dropping, Element, Executed, ExtensionDdl, ForeignKeySpec,
    FunctionOptions, FunctionRef, GrantSpec, Header, IdentitySpec, IndexSpec, KeySpec, Like,
    Maintenance, MembershipOptions, Motion, NewRelation, ParameterChanges, RangeSpec, Reindexed,
    Retype, RoleOptions, RoleRef, Securable, SequenceOptions, Set, Skipping, Triggers, TypeChange,
    TypeDdl, Verbosity, range_of,
};
pub use self::command::{BoundSpec, PartitionChange, Partitioning, RangeDatumSpec, TableName};

pub use self::command::{Call, NewStatistics, RoutineKind, StatisticsChange, StatisticsDdl};
pub use self::command::{NewTrigger, Transition, TriggerDdl, TriggerRef};

pub use self::command::{CastRef, OperatorDdl, OperatorOptions};
pub use self::command::{PolicyAction, PolicyDdl, PolicySpec, ViewOptions};
pub use self::ddl::{check_tuning, refuse_toast};
pub use self::env::BinderEnv;
pub use self::expr::{AggregateSteps, bind_aggregate, bind_moving_aggregate};
pub use self::expr::{assignment_cast, element_of, require_collatable};
pub use self::parse::{Splitter, Statement, parse, parse_counted, sql_keywords, without_secrets};
pub use self::plpgsql::{compile, error_code};
pub use self::query::record_policy;
pub use self::query::{
    check_returns_nothing, needs_execution, not_executed, takes_new_rows, updatable_columns,
    view_impurity,
};
pub use self::statement::{Bound, bind};
pub use self::stored::show_policy;
pub use self::stored::{
    ExprPurpose, Style, bind_table_exprs, constraint_text, default_expr, index_text,
    key_expression, key_text, pin_literals, record_body, record_expr, row_expr, row_program,
    show_body, show_default, show_expr, show_parameter_default, show_view,
};
pub use self::stored::{bind_bounds, bound_text, partition_constraint_text, partition_key_text};

pub use self::stored::{bind_triggers, show_condition, trigger_call_text, trigger_text};
pub use self::utility::{execute_arguments, join_arguments};
