//! Reading the statements that steer a session: transactions, settings and cursors.

mod code;
mod copy;
mod explain;

use std::sync::Arc;
use tarn_catalog::Oid;
use tarn_plan::{Step, When};

use pg_query::protobuf::{FetchDirection, TransactionStmtKind, VariableSetKind};
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_mvcc::LockMode;
use tarn_plan::{Plan, Program, Verb, locking_clause};
use tarn_types::{Coercion, Error, Result, Type, bail, err, quote_identifier};

use crate::binder::{Binder, EnclosingClause, Selected, Signature, TargetEntry};
use crate::command::{Assignment, Command, Control, Ddl, Executed, Motion, Set};
use crate::env::BinderEnv;
use crate::parse::{
    Statement, child, contents, describe, inner, literal, malformed, named, options, refuse,
    required,
};

/// The bits of `DeclareCursorStmt::options`.
const CURSOR_BINARY: i32 = 0x01;
const CURSOR_SCROLL: i32 = 0x02;
const CURSOR_NO_SCROLL: i32 = 0x04;
const CURSOR_INSENSITIVE: i32 = 0x08;
const CURSOR_HOLD: i32 = 0x20;

/// Returns a program whose one row is the arguments of an EXECUTE, as values of `types`.
pub fn execute_arguments(
    env: &dyn BinderEnv,
    execute: &Statement,
    types: &[Type],
) -> Result<Arc<Program>> {
    let tree = match &execute.tree {
        NodeEnum::ExplainStmt(explain) => inner(child(&explain.query)?)?,
        NodeEnum::CreateTableAsStmt(create) => inner(child(&create.query)?)?,
        other => other,
    };
    let NodeEnum::ExecuteStmt(ast::ExecuteStmt { name, params }) = tree else {
        return Err(malformed());
    };
    if params.len() != types.len() && !types.is_empty() {
        return Err(err!(
            SYNTAX_ERROR,
            "wrong number of parameters for prepared statement \"{name}\""
        )
        .with_detail(format!(
            "Expected {} parameters but got {}.",
            types.len(),
            params.len()
        )));
    }
    let mut signature = Signature::default();
    let mut targets = Vec::new();
    let mut binder = Binder::new(env, &execute.text, &mut signature, None);
    for ((node, &ty), number) in params.iter().zip(types).zip(1..) {
        let clause = EnclosingClause::plain("EXECUTE parameters");
        let expr =
            binder.in_scope(|binder| binder.in_clause(clause, |binder| binder.expr(node)))?;
        if !binder.draft.subqueries.is_empty() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in EXECUTE parameter");
        }
        let expr = binder.coerce(expr, ty, Coercion::Assignment, |from| {
            err!(
                DATATYPE_MISMATCH,
                "parameter ${number} of type {from} cannot be coerced to the expected type {ty}"
            )
        })?;
        targets.push(TargetEntry { name: "".into(), expr });
    }
    binder.finish(Verb::Select, Selected { plan: Plan::unit(), targets })
}

impl Binder<'_> {
    pub fn utility(&mut self, tree: &NodeEnum) -> Result<Command> {
        Ok(match tree {
            NodeEnum::TransactionStmt(statement) => Command::Transaction(control(statement)?),
            NodeEnum::VariableSetStmt(statement) => Command::Set(set(statement)?),
            NodeEnum::AlterDatabaseSetStmt(alter) => Command::Ddl(Ddl::AlterDatabase(
                alter.dbname.clone(),
                assignment(required(&alter.setstmt)?)?,
            )),
            NodeEnum::VariableShowStmt(show) => {
                Command::Show(named(&show.name).filter(|name| name != "all"))
            }
            NodeEnum::ExplainStmt(explain) => self.explain(explain)?,
            NodeEnum::DeclareCursorStmt(declare) => self.declare(declare)?,
            NodeEnum::FetchStmt(fetch) => {
                let motion = match fetch.direction() {
                    FetchDirection::FetchBackward => Motion::Over(fetch.how_many.saturating_neg()),
                    FetchDirection::FetchAbsolute => Motion::Absolute(fetch.how_many),
                    FetchDirection::FetchRelative => Motion::Relative(fetch.how_many),
                    _ => Motion::Over(fetch.how_many),
                };
                Command::Fetch {
                    cursor: fetch.portalname.clone(),
                    motion,
                    returns_rows: !fetch.ismove,
                }
            }
            NodeEnum::ClosePortalStmt(close) => Command::Close(named(&close.portalname)),
            NodeEnum::DeallocateStmt(deallocate) => Command::Deallocate(named(&deallocate.name)),
            NodeEnum::CopyStmt(copy) => self.copy(copy)?,
            NodeEnum::LockStmt(lock) => Command::Lock {
                tables: self.table_names(&lock.relations)?,
                mode: *LockMode::ALL.get((lock.mode - 1) as usize).ok_or_else(malformed)?,
                nowait: lock.nowait,
            },
            NodeEnum::CallStmt(call) => {
                self.call_statement(call.funccall.as_deref().ok_or_else(malformed)?)?
            }
            NodeEnum::DoStmt(statement) => self.do_statement(statement)?,
            NodeEnum::CheckPointStmt(_) => Command::Checkpoint,
            NodeEnum::DiscardStmt(discard) => match discard.target() {
                ast::DiscardMode::DiscardAll => Command::DiscardAll,
                // A plan is never stale.
                ast::DiscardMode::DiscardPlans => Command::Nothing("DISCARD PLANS"),
                ast::DiscardMode::DiscardSequences => Command::DiscardSequences,
                _ => Command::Ddl(Ddl::DiscardTemporary),
            },
            NodeEnum::ConstraintsSetStmt(set) => Command::SetConstraints {
                names: self.relation_names(&set.constraints)?,
                defer: set.deferred,
            },
            NodeEnum::PrepareStmt(prepare) => {
                let ty = |node: &Node| Ok(self.type_name(contents!(node, TypeName)?)?.0);
                let types = prepare.argtypes.iter().map(ty).collect::<Result<_>>()?;
                Command::Prepare { name: prepare.name.clone(), types }
            }
            NodeEnum::ExecuteStmt(execute) => {
                Command::Execute(execute.name.clone(), Executed::Plainly)
            }
            NodeEnum::ListenStmt(listen) => Command::Listen(listen.conditionname.clone()),
            NodeEnum::UnlistenStmt(unlisten) => Command::Unlisten(named(&unlisten.conditionname)),
            NodeEnum::NotifyStmt(notify) => Command::Notify {
                channel: notify.conditionname.clone(),
                payload: notify.payload.clone(),
            },
            other => return Err(Error::unsupported(describe(other))),
        })
    }

    fn declare(&mut self, declare: &ast::DeclareCursorStmt) -> Result<Command> {
        let has = |option: i32| declare.options & option != 0;
        refuse([(has(CURSOR_BINARY), "a BINARY cursor")])?;
        if has(CURSOR_SCROLL) && has(CURSOR_NO_SCROLL) {
            bail!(INVALID_CURSOR_DEFINITION, "cannot specify both SCROLL and NO SCROLL");
        }
        let (program, row_tables) =
            self.cursor_program(contents!(child(&declare.query)?, SelectStmt)?)?;
        if program.changes_rows() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "DECLARE CURSOR must not contain data-modifying statements in WITH"
            );
        }
        match program.locks_rows.map(locking_clause) {
            Some(clause) if has(CURSOR_HOLD) => bail!(
                FEATURE_NOT_SUPPORTED,
                "DECLARE CURSOR WITH HOLD ... {clause} is not supported"
            ),
            Some(clause) if has(CURSOR_SCROLL) => {
                bail!(FEATURE_NOT_SUPPORTED, "DECLARE SCROLL CURSOR ... {clause} is not supported")
            }
            Some(clause) if has(CURSOR_INSENSITIVE) => bail!(
                INVALID_CURSOR_DEFINITION,
                "DECLARE INSENSITIVE CURSOR ... {clause} is not valid"
            ),
            _ => {}
        }
        let scroll = has(CURSOR_SCROLL | CURSOR_NO_SCROLL).then(|| has(CURSOR_SCROLL));
        Ok(Command::Declare {
            program,
            row_tables,
            name: declare.portalname.clone(),
            scroll,
            hold: has(CURSOR_HOLD),
        })
    }

    /// Binds a cursor's query. Also returns the tables that WHERE CURRENT OF can change through it. The program has
    /// one more output for each, which is no column: the `ctid` of that table's row.
    fn cursor_program(&mut self, select: &ast::SelectStmt) -> Result<(Arc<Program>, Vec<Oid>)> {
        let mut selected = self.select(select)?;
        let shown = selected.targets.len();
        let mut plan = &selected.plan;
        while let Step::Filter(_)
        | Step::Barrier
        | Step::Compute(_)
        | Step::Limit(_)
        | Step::Sort(_) = plan.step
        {
            plan = &plan.inputs[0];
        }
        let sources = match &plan.step {
            Step::Scan(scan)
                if !scan.source.table.is_lake() && matches!(scan.source.when, When::Now) =>
            {
                vec![&scan.source]
            }
            Step::Lock(lock) => lock.targets.iter().map(|target| &target.0).collect(),
            _ => Vec::new(),
        };
        let row_tables = sources.iter().map(|source| source.table.oid).collect();
        let addresses = sources
            .iter()
            .map(|source| TargetEntry { name: "ctid".into(), expr: source.row_address() });
        selected.targets.extend(Vec::from_iter(addresses));
        let mut program =
            Arc::into_inner(self.finish(Verb::Select, selected)?).ok_or_else(malformed)?;
        program.columns = program.columns.map(|columns| columns[..shown].into());
        Ok((Arc::new(program), row_tables))
    }
}

fn control(statement: &ast::TransactionStmt) -> Result<Control> {
    let name = statement.savepoint_name.clone();
    let chain = statement.chain;
    let begin = |tag| {
        characteristics(&statement.options, "")
            .map(|characteristics| Control::Begin { tag, characteristics })
    };
    Ok(match statement.kind() {
        TransactionStmtKind::TransStmtBegin => begin("BEGIN")?,
        TransactionStmtKind::TransStmtStart => begin("START TRANSACTION")?,
        TransactionStmtKind::TransStmtCommit => Control::Commit { chain },
        TransactionStmtKind::TransStmtRollback => Control::Rollback { chain },
        TransactionStmtKind::TransStmtSavepoint => Control::Savepoint(name),
        TransactionStmtKind::TransStmtRelease => Control::Release(name),
        TransactionStmtKind::TransStmtRollbackTo => Control::RollbackTo(name),
        _ => return Err(Error::unsupported("two-phase commit")),
    })
}

/// The grammar names each characteristic after its setting, such as `transaction_isolation`.
fn characteristics(given: &[Node], prefix: &str) -> Result<Vec<Assignment>> {
    let assignments = options(given).map(|option| {
        let (name, option) = option?;
        Ok((format!("{prefix}{name}"), Some(literal(child(&option.arg)?)?)))
    });
    assignments.collect()
}

/// Reads the SET of an ALTER DATABASE or an ALTER ROLE. RESET ALL is no assignment.
pub(crate) fn assignment(statement: &ast::VariableSetStmt) -> Result<Option<Assignment>> {
    match set(statement)? {
        Set::Values { mut assignments, .. } if assignments.len() == 1 => Ok(assignments.pop()),
        Set::ResetAll => Ok(None),
        _ => Err(Error::unsupported("this form of SET in ALTER")),
    }
}

fn set(statement: &ast::VariableSetStmt) -> Result<Set> {
    let name = &statement.name;
    let local = statement.is_local;
    let one = |tag, value| Set::Values { tag, assignments: vec![(name.clone(), value)], local };
    Ok(match (statement.kind(), name.as_str()) {
        (VariableSetKind::VarSetValue, _) => {
            let arguments: Vec<_> = statement.args.iter().map(literal).collect::<Result<_>>()?;
            one("SET", Some(join_arguments(name, &arguments)?))
        }
        (VariableSetKind::VarSetDefault, _) => one("SET", None),
        (VariableSetKind::VarReset, _) => one("RESET", None),
        (VariableSetKind::VarResetAll, _) => Set::ResetAll,
        (VariableSetKind::VarSetMulti, "TRANSACTION") => {
            Set::Transaction(characteristics(&statement.args, "")?)
        }
        (VariableSetKind::VarSetMulti, "TRANSACTION SNAPSHOT") => {
            Set::Snapshot(literal(statement.args.first().ok_or_else(malformed)?)?)
        }
        (VariableSetKind::VarSetMulti, _) => Set::Values {
            tag: "SET",
            assignments: characteristics(&statement.args, "default_")?,
            local,
        },
        _ => return Err(Error::unsupported("SET .. FROM CURRENT")),
    })
}

/// Turns the arguments of SET into one value.
pub fn join_arguments(name: &str, arguments: &[String]) -> Result<String> {
    match (name.to_ascii_lowercase().as_str(), arguments) {
        ("search_path", _) => {
            let quoted: Vec<_> =
                arguments.iter().map(|argument| quote_identifier(argument)).collect();
            Ok(quoted.join(", "))
        }
        ("datestyle", _) | (_, [_]) => Ok(arguments.join(", ")),
        _ => bail!(INVALID_PARAMETER_VALUE, "SET {name} takes only one argument"),
    }
}
