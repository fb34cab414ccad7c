//! The system tables that list what a session has open.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tarn_types::Value::Null;
use tarn_types::{Result, Type, Value};

use crate::cluster::{Connection, CursorEntry, StatementEntry};
use crate::exec::Request;

system_table!(PG_CURSORS: View pg_cursors 12077, for cursor in cursors {
    name: TEXT = cursor.name.as_str(),
    statement: TEXT = &*cursor.text,
    is_holdable: BOOL = cursor.is_holdable,
    is_binary: BOOL = false,
    is_scrollable: BOOL = cursor.is_scrollable,
    creation_time: TIMESTAMPTZ = Value::timestamp(cursor.created),
});

fn cursors(request: &Request) -> Result<Vec<Arc<CursorEntry>>> {
    Ok(request.context.connection.cursors.all())
}

system_table!(PG_PREPARED_STATEMENTS: View pg_prepared_statements 12095, for statement in statements {
    name: TEXT = statement.name.as_str(),
    statement: TEXT = &*statement.text,
    prepare_time: TIMESTAMPTZ = Value::timestamp(statement.created),
    parameter_types: REGTYPE_ARRAY = type_list(&statement.parameter_types),
    result_types: REGTYPE_ARRAY = statement.result_types.as_deref().map(type_list),
    from_sql: BOOL = statement.is_from_sql,
    generic_plans: INT8 = statement.runs.load(Relaxed) as i64,
    custom_plans: INT8 = 0,
});

fn statements(request: &Request) -> Result<Vec<Arc<StatementEntry>>> {
    Ok(request.context.connection.statements.all())
}

fn type_list(types: &[Type]) -> Value {
    Value::array(types.iter().map(|ty| ty.oid().into()).collect())
}

system_table!(PG_STAT_SSL: View pg_stat_ssl 12253, for connection in connections {
    pid: INT4 = connection.backend.pid().0,
    ssl: BOOL = connection.activity.lock().is_encrypted,
    version: TEXT = Null,
    cipher: TEXT = Null,
    bits: INT4 = Null,
    client_dn: TEXT = Null,
    client_serial: NUMERIC = Null,
    issuer_dn: TEXT = Null,
});

fn connections(request: &Request) -> Result<Vec<Arc<Connection>>> {
    Ok(request.context.connection.cluster.connections())
}
