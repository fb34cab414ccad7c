//! The built-in functions that need a session, a transaction or the catalog. Each topic's file
//! adds its rows. Those that need only their arguments are in `tarn_types`.

mod advisory;
pub(crate) mod assign;
mod backend;
mod catalog;
mod definition;
mod history;
mod privilege;
mod routine;
pub(crate) mod sequence;
mod session;
mod transaction;

use std::sync::LazyLock;

use foldhash::HashMap;
use tarn_types::{Error, Result, Signature, Type, Value, Volatility, bail};

use crate::catalog::Oid;
use crate::exec::Execution;
use crate::lake::{self, Procedure, Returns, Rows};

type Body = fn(&mut Execution, &[Value]) -> Result<Value>;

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
    /// If it is one of the lake's, this is called instead.
    pub procedure: Option<&'static Procedure>,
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
            procedure: None,
        }
    }

    pub(crate) fn of_lake(procedure: &'static Procedure, schema: Oid) -> SessionFunction {
        let (returns, table) = match procedure.returns {
            Returns::Value(ty, _) => (ty, None),
            Returns::Table(columns, _) => {
                (Type::RECORD, Some(TableBody { columns, rows: |_, _| Err(outside_from()) }))
            }
        };
        SessionFunction {
            schema,
            signature: Signature { arguments: procedure.types, variadic: false, returns },
            table,
            procedure: Some(procedure),
            ..SessionFunction::internal(procedure.name, returns, Volatility::Volatile, |_, _| {
                Err(outside_from())
            })
        }
    }

    pub fn call(&self, ex: &mut Execution, args: &[Value]) -> Result<Value> {
        let Some(Procedure { name, parameters, returns: Returns::Value(_, call), .. }) =
            self.procedure
        else {
            return (self.body)(ex, args);
        };
        // A strict procedure would do nothing, and say nothing.
        if let Some((parameter, _)) = parameters.iter().zip(args).find(|(_, arg)| arg.is_null()) {
            bail!(NULL_VALUE_NOT_ALLOWED, "argument \"{parameter}\" of {name} must not be null");
        }
        call(&self.host(ex)?, args)
    }

    pub fn rows(&self, table: &TableBody, ex: &mut Execution, args: &[Value]) -> Result<Rows> {
        match self.procedure {
            Some(Procedure { returns: Returns::Table(_, rows), .. }) => {
                Ok(Box::new(rows(&self.host(ex)?)?.into_iter().map(Ok)))
            }
            _ => (table.rows)(ex, args),
        }
    }

    fn host(&self, ex: &Execution) -> Result<lake::Host> {
        if self.procedure.is_some_and(|procedure| !procedure.is_public) {
            ex.context.require_role(Oid::METASTORE_ADMIN, &format!("call {}()", self.name))?;
        }
        ex.context.host(&ex.view)
    }
}

fn outside_from() -> Error {
    Error::unsupported("calling this function outside FROM")
}

/// Returns the overloads of a name.
pub(crate) fn session_functions(name: &str) -> impl Iterator<Item = &'static SessionFunction> {
    let of_lake = lake::functions().iter().filter(move |function| function.name == name);
    REGISTRY.0.get(name).into_iter().flatten().chain(of_lake)
}

pub(crate) fn all_session_functions() -> impl Iterator<Item = &'static SessionFunction> {
    REGISTRY.0.values().flatten().chain(lake::functions())
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let topics = [
        advisory::register,
        backend::register,
        catalog::register,
        definition::register,
        history::register,
        privilege::register,
        routine::register,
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
            procedure: None,
        });
        &mut overloads[position]
    }

    fn table(&mut self, name: &'static str, arguments: &'static [Type], table: TableBody) {
        let returns = if let [(_, only)] = table.columns { *only } else { Type::RECORD };
        self.volatile(name, arguments, returns, |_, _| Err(outside_from())).table = Some(table);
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
