//! The built-in functions that need a session, a transaction or the catalog. Each topic's file adds
//! its rows. The functions that need only their arguments are in `tarn_types`.

mod advisory;
pub(crate) mod assign;
mod backend;
mod backup;
mod catalog;
mod definition;
mod history;
mod monitoring;
mod notify;
mod partition;
mod privilege;
mod property;
mod routine;
mod search;
pub(crate) mod sequence;
mod session;
mod size;
mod transaction;
mod trigger;
mod versions;

use std::sync::LazyLock;

use foldhash::HashMap;
use tarn_catalog::{Oid, SessionFunction};
use tarn_types::{Signature, Type, Value, Volatility};

pub(crate) use self::assign::CHECK_DOMAIN;
pub(crate) use self::assign::{SET_ELEMENT, SET_SLICE};
pub use self::backup::Restore;
pub(crate) use self::sequence::{IS_CALLED, LAST_VALUE, NEXT_IDENTITY};
pub(crate) use self::session::CURRENT_ROW;
use crate::exec::{SessionBody, TableBody, ValueBody};
use crate::system::lake_functions;

/// Returns the overloads of a name.
pub(crate) fn session_functions(name: &str) -> impl Iterator<Item = &'static SessionFunction> {
    let of_lake = lake_functions().iter().filter(move |function| function.name == name);
    REGISTRY.0.get(name).into_iter().flatten().chain(of_lake)
}

pub(crate) fn all_session_functions() -> impl Iterator<Item = &'static SessionFunction> {
    REGISTRY.0.values().flatten().chain(lake_functions())
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let topics = [
        advisory::register,
        backend::register,
        catalog::register,
        definition::register,
        history::register,
        monitoring::register,
        partition::register,
        notify::register,
        privilege::register,
        property::register,
        size::register,
        routine::register,
        search::register,
        sequence::register,
        session::register,
        transaction::register,
        trigger::register,
    ];
    let mut registry = Registry::default();
    topics.iter().for_each(|register| register(&mut registry));
    registry
});

#[derive(Default)]
struct Registry(HashMap<&'static str, Vec<SessionFunction>>);

impl Registry {
    fn volatile(
        &mut self,
        name: &'static str,
        arguments: &'static [Type],
        returns: Type,
        body: ValueBody,
    ) -> &mut SessionFunction {
        self.add(name, arguments, returns, SessionBody::Value(body))
    }

    fn add(
        &mut self,
        name: &'static str,
        arguments: &'static [Type],
        returns: Type,
        body: SessionBody,
    ) -> &mut SessionFunction {
        let overloads = self.0.entry(name).or_default();
        let position = overloads.len();
        overloads.push(SessionFunction {
            signature: Signature { arguments, variadic: false, returns },
            strict: true,
            ..SessionFunction::new(name, returns, Volatility::Volatile, Box::leak(Box::new(body)))
        });
        &mut overloads[position]
    }

    fn table(
        &mut self,
        name: &'static str,
        arguments: &'static [Type],
        columns: &'static [(&'static str, Type)],
        body: TableBody,
    ) {
        let returns = if let [(_, only)] = columns { *only } else { Type::RECORD };
        self.add(name, arguments, returns, SessionBody::Table(body)).columns = Some(columns);
    }

    /// Puts the functions that `register` adds in another schema than `pg_catalog`.
    fn within(&mut self, schema: Oid, register: impl FnOnce(&mut Registry)) {
        let mut inner = Registry::default();
        register(&mut inner);
        for function in inner.0.into_values().flatten() {
            self.0.entry(function.name).or_default().push(SessionFunction { schema, ..function });
        }
    }

    fn stable(
        &mut self,
        name: &'static str,
        arguments: &'static [Type],
        returns: Type,
        body: ValueBody,
    ) {
        self.volatile(name, arguments, returns, body).volatility = Volatility::Stable;
    }
}

/// The one value of the type `void`.
fn void() -> Value {
    Value::text("")
}
