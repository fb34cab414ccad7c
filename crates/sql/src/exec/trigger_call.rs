//! What a trigger's function is told about the event that fired it.

use std::sync::Arc;
use tarn_mvcc::View;

use tarn_catalog::Relation;
use tarn_plan::TransitionNames;
use tarn_types::Value;

pub(crate) struct TriggerCall<'a> {
    /// `TG_NAME`.
    pub name: &'a str,
    /// `TG_WHEN`: `BEFORE`, `AFTER` or `INSTEAD OF`.
    pub when: &'static str,
    /// `TG_LEVEL`: `ROW` or `STATEMENT`.
    pub level: &'static str,
    /// `TG_OP`: `INSERT`, `UPDATE`, `DELETE` or `TRUNCATE`.
    pub operation: &'static str,
    /// `TG_ARGV`.
    pub arguments: &'a [String],
    pub relation: &'a Arc<Relation>,
    /// The view of the statement that fired the trigger, unless the call was deferred.
    pub view: Option<&'a View>,
    /// The rows have a value at each of the relation's positions, those of dropped columns too.
    pub old: Option<&'a [Value]>,
    pub new: Option<&'a [Value]>,
    pub transition: Option<&'a Arc<TransitionNames>>,
}
