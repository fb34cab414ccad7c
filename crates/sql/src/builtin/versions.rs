//! `tarn.versions`: every stored version of a table's rows, and why the caller sees it or not.

use crate::table::wide::{Annex, read_any_version};
use std::sync::Arc;

use tarn_catalog::{IntoSql, Oid, Privileges, Relation, Requirement, Storage};
use tarn_mvcc::{CommitSeq, Fate, LockMode, SeenStamp, StoredVersion, View, Wait};
use tarn_types::{Field, Record, Result, Type, Value, bail, err};

use crate::system::xid_value;
use crate::table;
use crate::table::RowId;
use crate::transaction::{Context, commit_value};

pub(crate) const VERSION_COLUMNS: &[(&str, Type)] = &[
    ("row_id", Type::INT8),
    ("xmin", Type::XID8),
    ("xmax", Type::XID8),
    ("begin_commit", Type::INT8),
    ("end_commit", Type::INT8),
    ("visible", Type::BOOL),
    ("reason", Type::TEXT),
    ("data", Type::TEXT),
];

pub(crate) fn versions(
    context: Arc<Context>,
    view: &View,
    oid: Oid,
) -> Result<impl Iterator<Item = Result<Vec<Value>>> + use<>> {
    context.catalog().lock_oid(oid, LockMode::AccessShare, Wait::Block)?;
    let table = context.catalog().table(oid)?.filter(|table| table.has_rows() && !table.is_lake());
    let table =
        table.ok_or_else(|| err!(WRONG_OBJECT_TYPE, "relation {oid} is not a row table"))?;
    if table.is_partitioned() {
        let error = err!(WRONG_OBJECT_TYPE, "\"{}\" is a partitioned table", table.name);
        return Err(error.with_hint("Name one of its partitions."));
    }
    if context.catalog().is_of_another_session(&table)? {
        bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
    }
    context.auth().require(&table, Requirement::AnyOf(Privileges::SELECT))?;
    context.auth().require_all_rows(&table, "tarn.versions")?;
    context.auth().require_past_of(&table, context.auth().role())?;
    let is_superuser = context.auth().authority()?.is_superuser;
    let memory = context.transaction.reserve("the versions of one row");
    let rows = Storage::seen_by(view, &table, context.catalog())?.rows;
    let mut stored = view.versions(rows, memory).sql()?;
    let snapshot = view.snapshot().commit();
    let view = view.clone();
    let versions = std::iter::from_fn(move || stored.advance().sql().transpose());
    Ok(versions.map(move |version| {
        let version @ StoredVersion { begin, end, .. } = &version?;
        let is_shown = is_superuser || is_committed_or_own(*begin, *end);
        let annex = Annex { view: &view, rows };
        let data = is_shown.then(|| data(&context, &table, annex, &version.value));
        Ok(vec![
            Value::Int(RowId::from_end(&version.key)?.0 as i64),
            xid_value(begin.xid),
            end.map(|end| xid_value(end.xid)).into(),
            commit_of(*begin).into(),
            end.and_then(commit_of).into(),
            (begin.is_seen && !end.is_some_and(|end| end.is_seen)).into(),
            reason(*begin, *end, snapshot).into(),
            data.transpose()?.flatten().into(),
        ])
    }))
}

/// A version that its own commit replaced was never part of a committed state.
fn is_committed_or_own(begin: SeenStamp, end: Option<SeenStamp>) -> bool {
    match (begin.fate, end.map(|end| end.fate)) {
        (Fate::Committed(written), Some(Fate::Committed(ended))) => written != ended,
        (Fate::Committed(_) | Fate::Own, _) => true,
        (Fate::Running | Fate::RolledBack, _) => false,
    }
}

fn commit_of(mark: SeenStamp) -> Option<Value> {
    match mark.fate {
        Fate::Committed(commit) => Some(commit_value(commit)),
        Fate::Own | Fate::Running | Fate::RolledBack => None,
    }
}

fn reason(begin: SeenStamp, end: Option<SeenStamp>, snapshot: CommitSeq) -> String {
    let by = |SeenStamp { xid, fate, is_seen, .. }| match (fate, is_seen) {
        (Fate::Committed(commit), true) => {
            format!("by commit {commit}, which the snapshot includes")
        }
        (Fate::Committed(commit), false) => {
            format!("by commit {commit}, after the snapshot at commit {snapshot}")
        }
        (Fate::Own, true) => "by an earlier command of this transaction".to_owned(),
        (Fate::Own, false) => "by this transaction, after this command began".to_owned(),
        (Fate::Running, _) => format!("by transaction {xid}, which is still running"),
        (Fate::RolledBack, _) => format!("by transaction {xid}, which rolled back"),
    };
    match end {
        Some(end) if end.is_seen => format!("replaced or deleted {}", by(end)),
        _ if !begin.is_seen => format!("written {}", by(begin)),
        Some(end) => format!("written {}; replaced or deleted {}", by(begin), by(end)),
        None => format!("written {}, and not changed since", by(begin)),
    }
}

/// Returns the row as a record's text, unless clean-up has erased one of its wide values.
fn data(
    context: &Context,
    table: &Relation,
    annex: Annex,
    stored: &[u8],
) -> Result<Option<String>> {
    let mut values = vec![Value::Null; table.columns.len()];
    let mut is_whole = true;
    table::decode(table, stored, &table::all_columns(table), &mut values, |body: &[u8]| {
        let value = read_any_version(annex, body, context.transaction.reserve("a wide value"))?;
        is_whole &= value.is_some();
        Ok(value.unwrap_or_default())
    })?;
    if !is_whole {
        return Ok(None);
    }
    let fields = table.live_columns().map(|(_, column)| Field::new(&column.name, column.ty));
    let values = table.live_columns().map(|(position, _)| values[position].clone());
    Type::RECORD
        .to_text(&Record::new(fields.collect(), values.collect())?.into(), context)
        .map(Some)
}
