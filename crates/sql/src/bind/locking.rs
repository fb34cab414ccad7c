//! Binding FOR UPDATE and its kin.
//!
//! A clause reaches into the subqueries and views of FROM. A plain one hands its tables back, so
//! that only the rows which the outer query returns are locked. Any other locks its own.

use std::sync::Arc;

use compact_str::CompactString;
use pg_query::Node;
use pg_query::protobuf::{LockClauseStrength, LockWaitPolicy};
use tarn_mvcc::RowLock;
use tarn_types::{Error, Result, bail};

use super::syntax::contents;
use super::{Binder, Selected};
use crate::expr::{Expr, Slot};
use crate::plan::{
    JoinKind, Lock, Plan, Recheck, Refresh, Step, SystemColumn, TableUse, WaitPolicy,
    locking_clause,
};

/// One locking clause.
#[derive(Clone)]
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
    /// With the sources that it has left to this query to lock.
    Subquery(Vec<Source>),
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

    fn tables_to_lock(&self, clause: &str, is_named: bool) -> Result<Vec<&TableUse>> {
        let tables = match &self.kind {
            Kind::Table(source) if source.table.lake.is_some() => {
                let name = &source.table.name;
                bail!(FEATURE_NOT_SUPPORTED, "cannot lock rows of lake table \"{name}\"")
            }
            Kind::Table(table) => vec![table],
            Kind::Subquery(sources) => {
                let each = sources.iter().map(|source| source.tables_to_lock(clause, false));
                each.collect::<Result<Vec<_>>>()?.concat()
            }
            Kind::Skipped(_) if !is_named => Vec::new(),
            Kind::Skipped(what) => {
                bail!(FEATURE_NOT_SUPPORTED, "{clause} cannot be applied to {what}")
            }
            Kind::Unlockable(what) => {
                return Err(Error::unsupported(format_args!("{clause} on {what}")));
            }
        };
        if self.is_nullable && !tables.is_empty() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "{clause} cannot be applied to the nullable side of an outer join"
            );
        }
        Ok(tables)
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
    /// Binds a subquery or a view of FROM under the clauses that apply to it.
    pub fn under_locking(
        &mut self,
        alias: &str,
        bind: impl FnOnce(&mut Self) -> Result<Selected>,
    ) -> Result<(Selected, Source)> {
        let clauses = self.scope().locking.iter().filter(|locking| locking.applies_to(alias));
        self.inherited_locking = clauses.map(|it| Locking { of: Vec::new(), ..*it }).collect();
        let selected = bind(self)?;
        self.inherited_locking.clear();
        let kind = Kind::Subquery(std::mem::take(&mut self.left_to_lock));
        Ok((selected, Source { alias: alias.into(), kind, is_nullable: false }))
    }

    /// Leaves the locking of a plain subquery's rows to the query around it.
    pub fn leave_locking(&mut self) {
        self.left_to_lock = std::mem::take(&mut self.scope().sources);
    }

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
        for source in &scope.sources {
            let clauses = scope.locking.iter().filter(|locking| locking.applies_to(&source.alias));
            let lock = clauses.clone().map(|locking| locking.lock).max();
            if let Some((lock, policy)) = lock.zip(clauses.clone().map(|it| it.policy).max()) {
                let is_named = clauses.clone().any(|locking| !locking.of.is_empty());
                let tables = source.tables_to_lock(locking_clause(lock), is_named)?;
                targets.extend(tables.into_iter().map(|table| (table.clone(), lock, policy)));
            }
        }
        let rows: Vec<_> = targets.iter().map(|it| it.0.system(SystemColumn::RowId)).collect();
        let strongest = targets.iter().map(|(_, lock, _)| *lock).max();
        self.locks_rows = self.locks_rows.max(strongest);
        Ok(strongest
            .map(|_| Step::Lock(Arc::new(Lock { targets, recheck: recheck_into(from, &rows) }))))
    }
}

/// Collects the conditions of a FROM clause and of the WHERE clause above it.
pub(super) fn recheck(from: &Plan) -> Recheck {
    recheck_into(from, &[])
}

/// Also looks into the subqueries that fill one of the slots `locked`.
fn recheck_into(from: &Plan, locked: &[Slot]) -> Recheck {
    fn collect(plan: &Plan, locked: &[Slot], recheck: &mut Recheck) {
        match &plan.step {
            Step::Filter(condition) => {
                collect(&plan.inputs[0], locked, recheck);
                recheck.conditions.push(Expr::clone(condition));
            }
            Step::Join(join) if join.kind == JoinKind::Inner => {
                plan.inputs.iter().for_each(|input| collect(input, locked, recheck));
                recheck.conditions.extend(join.condition.clone());
            }
            // No row on a nullable side is locked, so nothing there can have changed.
            Step::Join(join) if join.kind == JoinKind::Left => {
                collect(&plan.inputs[0], locked, recheck);
                let nullable = plan.inputs[1].fills().into_iter().collect();
                recheck
                    .refreshes
                    .extend(join.condition.clone().map(|it| Refresh::OuterJoin(it, nullable)));
            }
            Step::Compute(values) if plan.fills().iter().any(|slot| locked.contains(slot)) => {
                collect(&plan.inputs[0], locked, recheck);
                recheck
                    .refreshes
                    .extend(values.iter().map(|(at, it)| Refresh::Compute(*at, it.clone())));
            }
            _ => {}
        }
    }
    let mut recheck = Recheck::default();
    collect(from, locked, &mut recheck);
    recheck
}
