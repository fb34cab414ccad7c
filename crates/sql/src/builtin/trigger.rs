//! The functions that triggers call, and those that tell of triggers.

use tarn_types::{Type as T, bail};

use super::Registry;
use crate::table::integrity::trigger_depth;
use crate::table::trigger::BUILT_IN_TRIGGERS;

pub(super) fn register(r: &mut Registry) {
    r.stable("pg_trigger_depth", &[], T::INT4, |ex, _| {
        Ok((trigger_depth(&ex.context) as i32).into())
    });
    for (name, _) in BUILT_IN_TRIGGERS {
        r.volatile(name, &[], T::TRIGGER, |_, _| {
            bail!(TRIGGER_PROTOCOL_VIOLATED, "trigger functions can only be called as triggers")
        });
    }
}
