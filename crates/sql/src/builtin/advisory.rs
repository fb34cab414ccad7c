//! Advisory locks, whose meaning is the application's. They are ordinary entries of the lock table.

use tarn_catalog::IntoSql;
use tarn_mvcc::LockMode::{Exclusive, Share};
use tarn_mvcc::LockScope::{Session, Transaction};
use tarn_mvcc::{LockMode, LockScope, LockTag, Wait};
use tarn_types::{Result, Type as T, Value, err};

use super::{Registry, void};
use crate::exec::Execution;

#[rustfmt::skip]
pub(super) fn register(r: &mut Registry) {
    for key in [&[T::INT8][..], &[T::INT4, T::INT4]] {
        r.volatile("pg_advisory_lock", key, T::VOID, |ex, key| lock(ex, key, Exclusive, Session));
        r.volatile("pg_advisory_lock_shared", key, T::VOID, |ex, key| lock(ex, key, Share, Session));
        r.volatile("pg_advisory_xact_lock", key, T::VOID, |ex, key| lock(ex, key, Exclusive, Transaction));
        r.volatile("pg_advisory_xact_lock_shared", key, T::VOID, |ex, key| lock(ex, key, Share, Transaction));
        r.volatile("pg_try_advisory_lock", key, T::BOOL, |ex, key| try_lock(ex, key, Exclusive, Session));
        r.volatile("pg_try_advisory_lock_shared", key, T::BOOL, |ex, key| try_lock(ex, key, Share, Session));
        r.volatile("pg_try_advisory_xact_lock", key, T::BOOL, |ex, key| try_lock(ex, key, Exclusive, Transaction));
        r.volatile("pg_try_advisory_xact_lock_shared", key, T::BOOL, |ex, key| try_lock(ex, key, Share, Transaction));
        r.volatile("pg_advisory_unlock", key, T::BOOL, |ex, key| unlock(ex, key, Exclusive));
        r.volatile("pg_advisory_unlock_shared", key, T::BOOL, |ex, key| unlock(ex, key, Share));
    }
    r.volatile("pg_advisory_unlock_all", &[], T::VOID, unlock_all);
}

fn tag(ex: &Execution, key: &[Value]) -> Result<LockTag> {
    let database = ex.context.connection.database().oid.0;
    let first = key[0].as_int()? as u64;
    Ok(match key.get(1) {
        None => LockTag::Advisory { database, key: first, is_pair: false },
        Some(second) => {
            let key = first << 32 | u64::from(second.as_int()? as u32);
            LockTag::Advisory { database, key, is_pair: true }
        }
    })
}

fn acquire(
    ex: &Execution,
    key: &[Value],
    mode: LockMode,
    scope: LockScope,
    wait: Wait,
) -> Result<bool> {
    let tag = tag(ex, key)?;
    match scope {
        Session => ex.context.connection.lock_for_session(tag, mode, wait),
        Transaction => ex.context.transaction.lock(tag, mode, wait).sql(),
    }
}

fn lock(ex: &Execution, key: &[Value], mode: LockMode, scope: LockScope) -> Result<Value> {
    acquire(ex, key, mode, scope, Wait::Block).map(|_| void())
}

fn try_lock(ex: &Execution, key: &[Value], mode: LockMode, scope: LockScope) -> Result<Value> {
    acquire(ex, key, mode, scope, Wait::GiveUp).map(Value::from)
}

fn unlock(ex: &Execution, key: &[Value], mode: LockMode) -> Result<Value> {
    let connection = &ex.context.connection;
    let was_held = connection.unlock_for_session(tag(ex, key)?, mode);
    if !was_held {
        connection.warn(err!(WARNING, "you don't own a lock of type {mode}"));
    }
    Ok(was_held.into())
}

fn unlock_all(ex: &mut Execution, _: &[Value]) -> Result<Value> {
    ex.context.connection.unlock_all_for_session();
    Ok(void())
}
