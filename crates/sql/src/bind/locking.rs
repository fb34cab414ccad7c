//! Binding FOR UPDATE and its kin.

use std::sync::Arc;

use compact_str::CompactString;
use pg_query::Node;
use pg_query::protobuf::{LockClauseStrength, LockWaitPolicy};
use tarn_mvcc::RowLock;
use tarn_types::{Error, Result, bail};

use super::Binder;
use super::syntax::contents;
use crate::expr::Expr;
use crate::plan::{JoinKind, Lock, Plan, Recheck, Step, TableUse, WaitPolicy, locking_clause};

/// One locking clause.
pub(super) struct Locking {
    lock: RowLock,
    policy: WaitPolicy,
    /// The names after OF.
    of: Vec<String>,
}

/// Something in FROM, as a locking clause sees it.
pub(super) struct Source {
    alias: CompactString,
    kind: Kind,
    pub is_nullable: bool,
}

enum Kind {
    Table(TableUse),
    /// Passed over, unless it is named.
    Skipped(&'static str),
    Unlockable(&'static str),
}

impl Source {
    pub fn table(source: TableUse) -> Source {
        Source { alias: source.alias.clone(), kind: Kind::Table(source), is_nullable: false }
    }

    pub fn skipped(alias: &str, what: &'static str) -> Source {
        Source { alias: alias.into(), kind: Kind::Skipped(what), is_nullable: false }
    }

    pub fn unlockable(alias: &str, what: &'static str) -> Source {
        Source { alias: alias.into(), kind: Kind::Unlockable(what), is_nullable: false }
    }

    pub fn aliased(self, alias: &str) -> Source {
        Source { alias: alias.into(), ..self }
    }

    pub fn as_table(&self) -> Option<&TableUse> {
        if let Kind::Table(source) = &self.kind { Some(source) } else { None }
    }
}

impl Locking {
    pub fn read(node: &Node) -> Result<Locking> {
        let clause = contents!(node, LockingClause)?;
        let lock = match clause.strength() {
            LockClauseStrength::LcsForkeyshare => RowLock::KeyShare,
            LockClauseStrength::LcsForshare => RowLock::Share,
            LockClauseStrength::LcsFornokeyupdate => RowLock::NoKeyUpdate,
            _ => RowLock::Update,
        };
        let policy = match clause.wait_policy() {
            LockWaitPolicy::LockWaitSkip => WaitPolicy::Skip,
            LockWaitPolicy::LockWaitError => WaitPolicy::Fail,
            _ => WaitPolicy::Wait,
        };
        let name = |node: &Node| match contents!(node, RangeVar)? {
            name if name.schemaname.is_empty() => Ok(name.relname.clone()),
            _ => bail!(
                SYNTAX_ERROR,
                "{} must specify unqualified relation names",
                locking_clause(lock)
            ),
        };
        Ok(Locking {
            lock,
            policy,
            of: clause.locked_rels.iter().map(name).collect::<Result<_>>()?,
        })
    }

    pub fn applies_to(&self, alias: &str) -> bool {
        self.of.is_empty() || self.of.iter().any(|name| name == alias)
    }
}

impl Binder<'_> {
    /// Fails if the query locks rows, which it cannot do together with `what`.
    pub fn forbid_locking(&mut self, what: &str) -> Result<()> {
        match self.scope().locking.first() {
            Some(it) => bail!(
                FEATURE_NOT_SUPPORTED,
                "{} is not allowed with {what}",
                locking_clause(it.lock)
            ),
            None => Ok(()),
        }
    }

    /// Returns the step that locks the rows of `from`, if the query asks for one.
    pub fn lock_step(&mut self, from: &Plan) -> Result<Option<Step>> {
        let scope = self.scope();
        for Locking { lock, of, .. } in &scope.locking {
            if let Some(name) =
                of.iter().find(|name| !scope.sources.iter().any(|it| it.alias == name))
            {
                bail!(
                    UNDEFINED_TABLE,
                    "relation \"{name}\" in {} clause not found in FROM clause",
                    locking_clause(*lock)
                );
            }
        }
        let mut targets = Vec::new();
        for Source { alias, kind, is_nullable } in &scope.sources {
            let clauses = scope.locking.iter().filter(|locking| locking.applies_to(alias));
            let lock = clauses.clone().map(|locking| locking.lock).max();
            let Some((lock, policy)) = lock.zip(clauses.clone().map(|it| it.policy).max()) else {
                continue;
            };
            let clause = locking_clause(lock);
            match kind {
                Kind::Table(source) if source.table.lake.is_some() => {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "cannot lock rows of lake table \"{}\"",
                        source.table.name
                    )
                }
                Kind::Table(_) if *is_nullable => {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "{clause} cannot be applied to the nullable side of an outer join"
                    )
                }
                Kind::Table(source) => targets.push((source.clone(), lock, policy)),
                Kind::Skipped(_) if clauses.clone().all(|locking| locking.of.is_empty()) => {}
                Kind::Skipped(what) => {
                    bail!(FEATURE_NOT_SUPPORTED, "{clause} cannot be applied to {what}")
                }
                Kind::Unlockable(what) => {
                    return Err(Error::unsupported(format_args!("{clause} on {what}")));
                }
            }
        }
        let strongest = targets.iter().map(|(_, lock, _)| *lock).max();
        self.locks_rows = self.locks_rows.max(strongest);
        Ok(strongest.map(|_| Step::Lock(Arc::new(Lock { targets, recheck: recheck(from) }))))
    }
}

/// Collects the conditions of a FROM clause and of the WHERE clause above it.
pub(super) fn recheck(from: &Plan) -> Recheck {
    fn collect(plan: &Plan, recheck: &mut Recheck) {
        match &plan.step {
            Step::Filter(condition) => {
                collect(&plan.inputs[0], recheck);
                recheck.conditions.push(Expr::clone(condition));
            }
            Step::Join(join) if join.kind == JoinKind::Inner => {
                plan.inputs.iter().for_each(|input| collect(input, recheck));
                recheck.conditions.extend(join.condition.clone());
            }
            // No row on a nullable side is locked, so nothing there can have changed.
            Step::Join(join) if join.kind == JoinKind::Left => {
                collect(&plan.inputs[0], recheck);
                let nullable = plan.inputs[1].fills().into_iter().collect();
                recheck.outer_joins.extend(join.condition.clone().map(|it| (it, nullable)));
            }
            _ => {}
        }
    }
    let mut recheck = Recheck::default();
    collect(from, &mut recheck);
    recheck
}
