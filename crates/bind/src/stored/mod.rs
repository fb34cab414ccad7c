//! Stored SQL: defaults, checks, index expressions, views and function bodies.
mod body;
mod partition;
mod row_expr;
mod show;
mod table_exprs;
mod triggers;

pub use self::body::record_body;
pub use self::partition::bind_bounds;
pub(crate) use self::partition::bind_partition_key;
pub(crate) use self::row_expr::record_parameter_default;
pub use self::row_expr::{
    ExprPurpose, default_expr, pin_literals, record_expr, row_expr, row_program,
};
pub use self::show::{
    Style, constraint_text, index_text, key_expression, key_text, show_body, show_default,
    show_expr, show_parameter_default, show_policy, show_view,
};
pub use self::show::{bound_text, partition_constraint_text, partition_key_text};
pub use self::show::{show_condition, trigger_call_text, trigger_text};
pub use self::table_exprs::bind_table_exprs;
pub use self::triggers::bind_triggers;
