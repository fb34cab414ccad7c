//! The functions of the schema `tarn`.

use tarn_catalog::{CatalogChange, IntoSql, Oid, RoleAttributes};
use tarn_mvcc::View;
use tarn_types::{Result, Type as T, Value, bail};

use super::backup::PART_COLUMNS;
use super::versions::VERSION_COLUMNS;
use super::{Registry, backup, versions};
use crate::exec::Execution;
use crate::lake::Rows;
use crate::transaction::{Context, commit_value};

const NAME_BYTES_MAX: usize = 255;

pub(super) fn register(r: &mut Registry) {
    r.within(Oid::TARN, |r| {
        r.stable("current_commit", &[], T::INT8, |ex, _| {
            Ok(commit_value(ex.view.snapshot().commit()))
        });
        r.volatile("create_snapshot", &[T::TEXT], T::INT8, |ex, args| {
            name_snapshot(&ex.context, args[0].as_str()?, &ex.view)
        });
        r.volatile("create_snapshot", &[T::TEXT, T::TEXT], T::INT8, name_point);
        r.volatile("create_snapshot", &[T::TEXT, T::TIMESTAMPTZ], T::INT8, name_point);
        r.volatile("drop_snapshot", &[T::TEXT], T::VOID, |ex, args| {
            ex.context.auth().require_role(Oid::MAINTAIN, "drop a named snapshot")?;
            ex.context.require_writable("tarn.drop_snapshot()")?;
            ex.context.will_make_room();
            ex.context.transaction.drop_snapshot(args[0].as_str()?).sql().map(|()| super::void())
        });
        r.table("versions", &[T::REGCLASS], VERSION_COLUMNS, versions);
        r.table("backup", &[], PART_COLUMNS, backup);
    });
}

fn versions(ex: &mut Execution, args: &[Value]) -> Result<Rows> {
    Ok(Box::new(versions::versions(ex.context.clone(), &ex.view, Oid(args[0].as_int()? as u32))?))
}

fn backup(ex: &mut Execution, _: &[Value]) -> Result<Rows> {
    ex.context.auth().require_attribute(RoleAttributes::REPLICATION, "take a backup")?;
    Ok(Box::new(backup::parts(&ex.context)?))
}

fn name_point(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let view = ex.context.past_at(&args[1])?.into_view()?;
    name_snapshot(&ex.context, args[0].as_str()?, &view)
}

fn name_snapshot(context: &Context, name: &str, view: &View) -> Result<Value> {
    context.auth().require_role(Oid::MAINTAIN, "name a snapshot")?;
    context.require_writable("tarn.create_snapshot()")?;
    if name.is_empty() || name.len() > NAME_BYTES_MAX {
        bail!(INVALID_NAME, "a snapshot's name must have 1 to {NAME_BYTES_MAX} bytes");
    }
    context.transaction.name_snapshot(name, view.snapshot()).sql()?;
    context.tell_lake(CatalogChange::NamedSnapshot(view))?;
    Ok(commit_value(view.snapshot().commit()))
}
