//! Binding a whole statement.

use crate::code::VariableId;
use crate::query::check_returns_nothing;
use std::sync::Arc;
use tarn_catalog::Partitions;

use pg_query::NodeEnum;
use tarn_catalog::{Relation, Transient};
use tarn_mvcc::{LockMode, View};
use tarn_plan::{Column, TableUse, When};
use tarn_types::{Format, Result, Type};

use crate::binder::{Binder, Signature};
use crate::command::{Command, Executed};
use crate::env::BinderEnv;
use crate::parse::{Statement, is_query};

/// A statement that is ready to run, as long as its locks are held and no definition has changed.
pub struct Bound {
    pub command: Command,
    /// `None` if the statement returns no rows, or if only the session can tell.
    pub columns: Option<Arc<[Column]>>,
    pub tables: Vec<(Arc<Relation>, LockMode)>,
    /// The partitioned tables that it reads, each with the partitions that its plan assumes.
    pub partitions: Vec<(Arc<Relation>, Arc<Partitions>)>,
    /// Whether the statement runs only after it is bound again with its arguments.
    pub binds_each_run: bool,
    /// Whether binding it runs the arguments of `tarn.as_of` or `read_parquet`.
    pub reads_past: bool,
    /// A materialized view that it reads, and that keeps it from running.
    pub unpopulated: Option<Arc<Relation>>,
    /// The variables of PL/pgSQL that it reads.
    pub variables: Vec<VariableId>,
    _memory: Transient,
}

impl Bound {
    /// Returns whether a read-only transaction may run it, though it changes or locks rows.
    pub fn writes_only_temporary_tables(&self) -> bool {
        let mut written = self
            .tables
            .iter()
            .filter(|(table, mode)| table.has_rows() && *mode > LockMode::AccessShare);
        written.all(|(table, _)| table.is_temporary())
    }
}

/// Binds a statement, and completes the types in its signature. Given a view, the plan reads the
/// storage which that view sees. Otherwise it reads the newest.
pub fn bind(
    env: &dyn BinderEnv,
    statement: &Statement,
    signature: &mut Signature,
    view: Option<&View>,
) -> Result<Bound> {
    if statement.is_shed {
        return bind(env, &statement.parse_again(env.memory())?, signature, view);
    }
    let mut binder = Binder::new(env, &statement.text, signature, view);
    let command = binder.statement(&statement.tree)?;
    let columns = match &command {
        Command::Query(program) => program.columns.clone(),
        Command::Explain { options, .. } | Command::Execute(_, Executed::Explained(options)) => {
            let ty = if options.is_json { Type::JSON } else { Type::TEXT };
            Some([Column { ty, ..text_column("QUERY PLAN") }].into())
        }
        Command::Show(Some(name)) => Some([text_column(&env.show(name)?.0)].into()),
        Command::Call(call) => call.columns.clone(),
        Command::Show(None) => Some(["name", "setting", "description"].map(text_column).into()),
        _ => None,
    };
    let is_unsteady =
        |source: &TableUse| !matches!(source.when, When::Now) || source.table.is_transient();
    let reads_past = binder.draft.uses.iter().any(is_unsteady);
    let binds_each_run = binder.draft.reads_clock || binder.draft.awaits_arguments || reads_past;
    let read = binder.draft.uses.iter().map(|source| &source.table);
    let unpopulated = read
        .chain(binder.draft.tables.iter().map(|(table, _)| table))
        .find(|table| table.is_unpopulated())
        .cloned();
    Ok(Bound {
        unpopulated,
        command,
        columns,
        tables: binder.draft.tables,
        partitions: binder.draft.partitions,
        binds_each_run,
        reads_past,
        variables: binder.draft.variables.into_iter().collect(),
        _memory: binder.draft.memory.take(),
    })
}

fn text_column(name: &str) -> Column {
    Column {
        name: name.into(),
        ty: Type::TEXT,
        typmod: -1,
        origin: None,
        format: Format::Text,
        collation: None,
        domain: None,
    }
}

impl Binder<'_> {
    pub(crate) fn statement(&mut self, tree: &NodeEnum) -> Result<Command> {
        if let Some(view) = self.signature.refreshed.clone() {
            return self.refresh_program(&view).map(Command::Query);
        }
        if let Some((function, gives_result)) = &self.signature.function {
            if function.is_atomic || is_query(tree) {
                return self.function_statement(tree).map(Command::Query);
            } else if *gives_result {
                check_returns_nothing(function)?;
            }
        }
        if let Some(command) = self.code_query(tree)? {
            return Ok(command);
        }
        if let Some(command) = self.create_as(tree)? {
            return Ok(command);
        }
        if let Some(program) = self.program(tree)? {
            return Ok(Command::Query(program));
        }

        // A definition outlasts the code that makes it, and so cannot use that code's variables.
        let is_in_code = self.signature.function.is_some() || self.signature.role.is_some();
        let outer = is_in_code.then(|| std::mem::take(self.signature));
        let ddl = self.ddl(tree);
        if let Some(outer) = outer {
            *self.signature = outer;
        }
        match ddl? {
            Some(ddl) => Ok(Command::Ddl(ddl)),
            None => self.utility(tree),
        }
    }
}
