//! PREPARE and EXECUTE, whose statements share their names with those of the extended protocol.

use super::extended::has_user_types;
use crate::transaction::result_type_changed;
use std::sync::Arc;

use tarn_bind::{Bound, Command, Executed, Signature, Statement};
use tarn_catalog::IntoSql;
use tarn_plan::{Column, Verb};
use tarn_types::{Error, Result, Type, bail};

use super::Session;
use super::extended::{Parsed, no_statement};
use super::perform::Output;
use crate::ddl::create_table_as;
use crate::exec::{Execution, Running};
use crate::transaction::{Context, Prepared};
use crate::utility::{Tag, explain};

impl Session {
    pub(super) fn prepare_named(
        &mut self,
        name: &str,
        statement: Statement,
        types: &[Type],
        context: &Context,
    ) -> Result<()> {
        let types = types.iter().map(|&ty| (ty != Type::UNKNOWN).then_some(ty));
        let text = statement.text.clone();
        let signature = Signature::of_client(types.collect());
        let prepared = Arc::new(Prepared::new(context, statement, signature)?.compacted());
        self.keep_statement(name, Parsed::new(text, Some(prepared), None), true)
    }

    pub(super) fn execute_named(
        &mut self,
        name: &str,
        how: &Executed,
        execute: &Statement,
        output: &mut Output,
    ) -> Result<Tag> {
        let prepared = self.parsed(name)?.prepared.clone().ok_or_else(|| no_statement(name))?;
        self.parsed(name)?.count_run();
        let context = output.context;
        let mut arguments = Vec::new();
        let program = tarn_bind::execute_arguments(
            &**context,
            execute,
            &prepared.current_parameter_types(context)?,
        )?;
        let view = context.transaction.view(false).sql()?;
        Running::new(Execution::new(context.clone(), view.clone(), program, Vec::new()))
            .next(&mut arguments)?;
        let bound = prepared.bound(context)?;
        // Only the extended protocol can prepare any other kind of statement.
        let Command::Query(program) = &bound.command else {
            return Err(Error::unsupported(
                "EXECUTE of a statement that is not a query or a write",
            ));
        };
        let start = |arguments| prepared.start(&bound, context, arguments, None);
        let types =
            |columns: &[Column]| columns.iter().map(|column| column.ty.oid()).collect::<Vec<_>>();
        match how {
            // The name may have passed to another statement since the EXECUTE was described.
            Executed::Plainly
                if types(prepared.columns.as_deref().unwrap_or_default())
                    != types(output.columns) =>
            {
                Err(result_type_changed())
            }
            Executed::Plainly if has_user_types(output.columns) => {
                let now = bound.columns.as_deref().unwrap_or_default().iter().zip(output.columns);
                let columns: Vec<_> = now
                    .map(|(now, described)| Column { ty: now.ty, ..described.clone() })
                    .collect();
                let mut current = Output {
                    client: &mut *output.client,
                    context,
                    columns: &columns,
                    buffered: output.buffered.take(),
                };
                let tag = self.perform(&prepared, &bound, arguments, &mut current);
                output.buffered = current.buffered;
                tag
            }
            Executed::Plainly => self.perform(&prepared, &bound, arguments, output),
            Executed::Explained(options) => {
                // Binding for a run would also make the volatile calls that name a point or a file.
                let is_custom =
                    (program.wants_arguments || !bound.partitions.is_empty()) && !bound.reads_past;
                let custom = is_custom.then(|| prepared.bind(context, Some((&view, &arguments))));
                let custom = custom.transpose()?;
                let program =
                    custom.as_ref().and_then(|bound| bound.command.program()).unwrap_or(program);
                explain(context, program, *options, || start(arguments), &mut |row| output.row(row))
            }
            Executed::Into(_) if program.verb != Verb::Select => {
                bail!(WRONG_OBJECT_TYPE, "prepared statement is not a SELECT")
            }
            Executed::Into(create) => {
                create_table_as(create, context, || start(arguments)).map(Tag::of_filling)
            }
        }
    }

    /// Returns the columns of a statement's result. EXECUTE and FETCH have the columns of what they
    /// name.
    pub(super) fn columns_of(&self, bound: &Bound) -> Option<Arc<[Column]>> {
        match &bound.command {
            Command::Execute(name, Executed::Plainly) => {
                self.statements.get(name.as_str())?.prepared.as_ref()?.columns.clone()
            }
            _ => self.portals.columns_of(bound),
        }
    }
}
