//! The functions of LISTEN and NOTIFY.

use tarn_types::{Result, Type as T, Value};

use super::{Registry, void};
use crate::exec::Execution;

pub(super) fn register(r: &mut Registry) {
    r.volatile("pg_notify", &[T::TEXT, T::TEXT], T::VOID, notify).strict = false;
    r.table("pg_listening_channels", &[], &[("pg_listening_channels", T::TEXT)], |ex, _| {
        let channels = ex.context.connection.listened_channels();
        Ok(Box::new(channels.into_iter().map(|channel| Ok(vec![channel.into()]))))
    });
    r.volatile("pg_notification_queue_usage", &[], T::FLOAT8, |ex, _| {
        Ok(ex.context.connection.cluster.0.channels.usage().into())
    });
}

/// A null counts as an empty text.
fn notify(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let text = |at: usize| if args[at].is_null() { Ok("") } else { args[at].as_str() };
    ex.context.notify(text(0)?, text(1)?).map(|()| void())
}
