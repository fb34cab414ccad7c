//! PREPARE and EXECUTE, whose statements share their names with those of the extended protocol.

use std::sync::Arc;

use tarn_types::{Error, Result, Type, bail};

use super::Session;
use super::extended::{Parsed, no_statement};
use super::perform::{Output, Tag};
use crate::Column;
use crate::bind::{self, Bound, Signature, Statement};
use crate::command::Command;
use crate::context::Context;
use crate::error::IntoSql;
use crate::exec::{Execution, Running};
use crate::prepared::Prepared;

impl Session {
    pub(super) fn prepare_named(
        &mut self,
        name: &str,
        statement: Statement,
        types: &[Type],
        context: &Context,
    ) -> Result<()> {
        let types = types.iter().map(|&ty| (ty != Type::UNKNOWN).then_some(ty));
        let (text, signature) = (statement.text.clone(), Signature::of_client(types.collect()));
        let prepared = Some(Arc::new(Prepared::new(context, statement, signature)?));
        if self.statements.contains_key(name) {
            bail!(DUPLICATE_PSTATEMENT, "prepared statement \"{name}\" already exists");
        }
        self.statements.insert(name.into(), Parsed { text, prepared, formatted: None });
        Ok(())
    }

    pub(super) fn execute_named(
        &mut self,
        name: &str,
        execute: &Statement,
        output: &mut Output,
    ) -> Result<Tag> {
        let prepared = self.parsed(name)?.prepared.clone().ok_or_else(|| no_statement(name))?;
        let (context, columns) = (output.context, prepared.columns.as_deref().unwrap_or_default());
        if prepared.last_bound().command.program().is_none() {
            return Err(Error::unsupported("EXECUTE of a statement that has no plan"));
        }
        // The name may have passed to another statement since the EXECUTE was described.
        if !columns.iter().map(|it| it.ty).eq(output.columns.iter().map(|it| it.ty)) {
            bail!(FEATURE_NOT_SUPPORTED, "cached plan must not change result type");
        }
        let (program, mut arguments) =
            (bind::arguments(context, execute, &prepared.parameter_types)?, Vec::new());
        let view = context.transaction.view(false).sql()?;
        Running::new(Execution::new(context.clone(), view, program, Vec::new()))
            .next(&mut arguments)?;
        self.perform(&prepared, &prepared.bound(context)?, arguments, output)
    }

    /// Returns the columns of a statement's result, which may be those of a statement that it names.
    pub(super) fn columns_of<'a>(&'a self, bound: &'a Bound) -> Option<&'a Arc<[Column]>> {
        match &bound.command {
            Command::Execute(name) => {
                self.statements.get(name.as_str())?.prepared.as_ref()?.columns.as_ref()
            }
            _ => self.portals.columns_of(bound),
        }
    }
}
