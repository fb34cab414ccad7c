//! Calling the built-in functions that need a session.

use tarn_catalog::{Oid, SessionFunction};
use tarn_types::{Error, Result, Value, bail};

use super::Execution;
use crate::lake::{Host, Procedure, Returns, Rows};

pub(crate) type ValueBody = fn(&mut Execution, &[Value]) -> Result<Value>;
pub(crate) type TableBody = fn(&mut Execution, &[Value]) -> Result<Rows>;

/// The implementation of a [`SessionFunction`].
pub(crate) enum SessionBody {
    Value(ValueBody),
    Table(TableBody),
    Procedure(&'static Procedure),
}

impl SessionBody {
    pub fn of(function: &SessionFunction) -> Result<&'static SessionBody> {
        function.implementation.downcast_ref().ok_or_else(|| cannot_run(function.name))
    }
}

impl Execution {
    pub(super) fn call_session(
        &mut self,
        function: &SessionFunction,
        args: &[Value],
    ) -> Result<Value> {
        match SessionBody::of(function)? {
            SessionBody::Value(body) => body(self, args),
            SessionBody::Procedure(
                procedure @ Procedure { returns: Returns::Value(_, body), .. },
            ) => {
                // A null is an error, because a strict procedure would silently do nothing.
                let mut named = procedure.parameters.iter().zip(args);
                if let Some((parameter, _)) = named.find(|(_, arg)| arg.is_null()) {
                    let name = procedure.name;
                    bail!(
                        NULL_VALUE_NOT_ALLOWED,
                        "argument \"{parameter}\" of {name} must not be null"
                    );
                }
                body(&self.host_for(procedure)?, args)
            }
            _ => Err(Error::unsupported("calling this function outside FROM")),
        }
    }

    pub(super) fn session_rows(
        &mut self,
        function: &SessionFunction,
        args: &[Value],
    ) -> Result<Rows> {
        match SessionBody::of(function)? {
            SessionBody::Table(body) => body(self, args),
            SessionBody::Procedure(
                procedure @ Procedure { returns: Returns::Table(_, body), .. },
            ) => Ok(Box::new(body(&self.host_for(procedure)?)?.into_iter().map(Ok))),
            _ => Err(cannot_run(function.name)),
        }
    }

    fn host_for(&self, procedure: &Procedure) -> Result<Host> {
        if !procedure.is_public {
            let action = format!("call {}()", procedure.name);
            self.context.auth().require_role(Oid::METASTORE_ADMIN, &action)?;
        }
        self.context.host(&self.view)
    }
}

pub(super) fn cannot_run(name: &str) -> Error {
    Error::internal(format!("{name} has no implementation of this kind"))
}
