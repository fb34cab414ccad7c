//! Recording the atomic body of a function.

use crate::parse::{Statement, parse_counted};
use std::sync::Arc;

use tarn_catalog::{Function, StoredSql};
use tarn_types::Result;

use crate::binder::{Binder, Signature};
use crate::env::BinderEnv;

/// Checks the statements of a function with an atomic body, and returns it as it is to be stored.
pub fn record_body(env: &dyn BinderEnv, function: &Function) -> Result<StoredSql> {
    let statements = parse_counted(&function.body.sql, env.memory())?;
    let mut signature = Signature::of_function(Arc::new(function.clone()), false);
    let mut binder = Binder::new(env, &function.body.sql, &mut signature, None);
    let bind = |binder: &mut Binder| binder.atomic_body(&statements);
    let (mut source, ()) = binder.recording(&function.body.sql, bind)?;
    source.depends_on.extend(&function.body.depends_on);
    Ok(source)
}

impl Binder<'_> {
    /// Binds all the statements of the function whose signature this is, to record or to show them.
    pub fn atomic_body(&mut self, statements: &[Statement]) -> Result<()> {
        for (position, statement) in statements.iter().enumerate() {
            if let Some((_, gives_result)) = &mut self.signature.function {
                *gives_result = position + 1 == statements.len();
            }
            self.function_statement(&statement.tree)?;
        }
        Ok(())
    }
}
