//! The built-in functions that need a session, a transaction or the catalog. Each topic's file
//! adds its rows. Those that need only their arguments are in `tarn_types`.

mod advisory;
pub(crate) mod assign;
mod backend;
mod catalog;
mod definition;
mod history;
pub(crate) mod sequence;
mod session;
mod transaction;

use std::sync::LazyLock;

use foldhash::HashMap;
use tarn_types::{Error, Result, Signature, Type, Value, Volatility};

use crate::catalog::Oid;
use crate::exec::Execution;

type Body = fn(&mut Execution, &[Value]) -> Result<Value>;

pub(crate) type Rows = Box<dyn Iterator<Item = Result<Vec<Value>>> + Send>;

/// What makes a function a table: it is called in FROM, and `body` is not.
#[derive(Debug)]
pub(crate) struct TableBody {
    pub columns: &'static [(&'static str, Type)],
    pub rows: fn(&mut Execution, &[Value]) -> Result<Rows>,
}

#[derive(Debug)]
pub(crate) struct SessionFunction {
    pub name: &'static str,
    /// One of the built-in schemas.
    pub schema: Oid,
    pub signature: Signature<'static>,
    pub volatility: Volatility,
    /// If so, given a null the caller returns null without calling.
    pub strict: bool,
    pub body: Body,
    pub table: Option<TableBody>,
}

impl SessionFunction {
    /// Makes one that only the binder calls. It is given nulls too.
    pub const fn internal(
        name: &'static str,
        returns: Type,
        volatility: Volatility,
        body: Body,
    ) -> SessionFunction {
        let signature = Signature { arguments: &[], variadic: false, returns };
        SessionFunction {
            name,
            schema: Oid::PG_CATALOG,
            signature,
            volatility,
            strict: false,
            body,
            table: None,
        }
    }
}

/// Returns the overloads of a name.
pub(crate) fn session_functions(
    name: &str,
) -> impl Iterator<Item = &'static SessionFunction> + use<> {
    REGISTRY.0.get(name).into_iter().flatten()
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let topics = [
        advisory::register,
        backend::register,
        catalog::register,
        definition::register,
        history::register,
        sequence::register,
        session::register,
        transaction::register,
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
        body: Body,
    ) -> &mut SessionFunction {
        let signature = Signature { arguments, variadic: false, returns };
        let overloads = self.0.entry(name).or_default();
        let position = overloads.len();
        overloads.push(SessionFunction {
            name,
            schema: Oid::PG_CATALOG,
            signature,
            volatility: Volatility::Volatile,
            strict: true,
            body,
            table: None,
        });
        &mut overloads[position]
    }

    fn table(&mut self, name: &'static str, arguments: &'static [Type], table: TableBody) {
        let refuse: Body = |_, _| Err(Error::unsupported("calling this function outside FROM"));
        let returns = if let [(_, only)] = table.columns { *only } else { Type::RECORD };
        self.volatile(name, arguments, returns, refuse).table = Some(table);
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
        body: Body,
    ) {
        self.volatile(name, arguments, returns, body).volatility = Volatility::Stable;
    }
}

/// The one value of the type `void`.
fn void() -> Value {
    Value::text("")
}
