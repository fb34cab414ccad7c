//! Binding the policies of row security, over the slots of their table.

use std::sync::Arc;

use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{Oid, PolicyCommand, Relation, StoredSql};
use tarn_mvcc::LockMode;
use tarn_plan::{Expr, Op, Plan, PolicyCheck, Query, TableUse, When};
use tarn_types::{Error, Result, Type, bail, err};

use super::from::system_columns;
use crate::binder::{Binder, EnclosingClause, FromItem, Signature, TargetEntry, parse_expr};
use crate::env::BinderEnv;
use crate::parse::{child, contents, malformed};

/// A use of a table whose policies bind the role that it is for.
pub(crate) struct Guarded {
    source: TableUse,
    /// Today's definition, whichever point is read.
    today: Arc<Relation>,
    role: Oid,
}

/// Which rows a policy's condition is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PolicyRows {
    Existing,
    New,
}

/// Checks the condition of a policy, and returns it as it is to be stored.
pub fn record_policy(env: &dyn BinderEnv, table: &Arc<Relation>, sql: &str) -> Result<StoredSql> {
    let statement = parse_expr(sql)?;
    let NodeEnum::SelectStmt(select) = &statement.tree else { return Err(malformed()) };
    let mut signature = Signature::default();
    let mut binder = Binder::new(env, "", &mut signature, None);
    let recorded = binder.recording(sql, |binder| {
        let (source, _) = binder.use_table(table.clone(), LockMode::AccessShare, &table.name)?;
        let condition = binder.policy_condition(&source, select)?;
        let subqueries = binder.draft.subqueries.clone();
        binder.note_columns(subqueries.iter().flat_map(Query::exprs).chain([&condition]));
        Ok(())
    });
    Ok(recorded?.0)
}

impl Binder<'_> {
    /// Returns `None` unless row security applies.
    pub fn guarded(&mut self, source: &TableUse, role: Oid) -> Result<Option<Guarded>> {
        if !self.checks_privileges() {
            return Ok(None);
        }
        let Some(today) = self.env.auth().policies_for(&source.table, role)? else {
            return Ok(None);
        };
        if self.env.show("row_security")?.1 == "off" {
            let name = &today.name;
            bail!(
                INSUFFICIENT_PRIVILEGE,
                "query would be affected by row-level security policy for table \"{name}\""
            );
        }
        self.draft.applies_policies = true;
        Ok(Some(Guarded { source: source.clone(), today, role }))
    }

    /// Returns the rows of a table that the policies let its reader see, and lock if it `locks`.
    pub fn readable_rows(&mut self, source: TableUse, locks: bool) -> Result<Plan> {
        let guarded = self.guarded(&source, self.accessor())?;
        let mut plan = Plan::scan(source);
        if let Some(guarded) = guarded {
            let commands = [PolicyCommand::Update].into_iter().filter(|_| locks);
            plan = plan
                .secured(self.policy_filter(&guarded, commands.chain([PolicyCommand::Select]))?);
        }
        Ok(plan)
    }

    /// Returns what an existing row must meet for all of some commands.
    pub fn policy_filter(
        &mut self,
        guarded: &Guarded,
        commands: impl Iterator<Item = PolicyCommand>,
    ) -> Result<Vec<Expr>> {
        let mut conditions = Vec::new();
        for command in commands {
            for PolicyCheck { condition, .. } in
                self.policy_checks(guarded, command, PolicyRows::Existing)?
            {
                if !conditions.contains(&condition) {
                    conditions.push(condition);
                }
            }
        }
        Ok(conditions)
    }

    /// Returns the permissive policies as one condition, which no row meets if there are none, and
    /// then each restrictive one.
    pub fn policy_checks(
        &mut self,
        guarded: &Guarded,
        command: PolicyCommand,
        rows: PolicyRows,
    ) -> Result<Vec<PolicyCheck>> {
        let authority = self.env.auth().authority_of(guarded.role)?;
        let mut permissive = Vec::new();
        let mut checks = Vec::new();
        for policy in &guarded.today.security.policies {
            let check = policy.check.as_ref().filter(|_| rows == PolicyRows::New);
            if let Some(stored) = check.or(policy.using.as_ref())
                && policy.applies_to(&authority, command)
            {
                let condition = self.stored_policy(guarded, stored)?;
                match policy.is_permissive {
                    true => permissive.push(condition),
                    false => {
                        checks.push(PolicyCheck { name: Some(policy.name.clone()), condition })
                    }
                }
            }
        }
        let condition = match permissive.len() {
            0 => Expr::constant(false, Type::BOOL),
            1 => permissive.remove(0),
            _ => Expr::boolean(Op::Or, permissive),
        };
        checks.insert(0, PolicyCheck { name: None, condition });
        Ok(checks)
    }

    fn stored_policy(&mut self, guarded: &Guarded, stored: &StoredSql) -> Result<Expr> {
        let Guarded { source, today, role } = guarded;
        let reads_tables = !stored.resolutions.relations.is_empty();
        if reads_tables && self.nesting.policies.contains(&today.oid) {
            let name = &today.name;
            bail!(
                INVALID_OBJECT_DEFINITION,
                "infinite recursion detected in policy for relation \"{name}\""
            );
        }
        // Where all is read in the past, a policy would find there the rights that have since been
        // taken away.
        let is_in_past = self.env.point().is_in_past();
        let may_look_up = reads_tables || !stored.resolutions.functions.is_empty();
        if (is_in_past && may_look_up)
            || ((is_in_past || !matches!(source.when, When::Now))
                && !fits(stored, today, &source.table))
        {
            return Err(unfit_for_past(today));
        }
        self.require_room_for(stored)?;
        // The role may be that of a view which has been left by now.
        let outer_owner = self.nesting.view_owner.replace(*role);
        self.nesting.policies.push(today.oid);
        let bind = |binder: &mut Self, select: &_| binder.policy_condition(source, select);
        let bound =
            parse_expr(&stored.sql).and_then(|statement| self.replaying(stored, &statement, bind));
        self.nesting.policies.pop();
        self.nesting.view_owner = outer_owner;
        bound
    }

    pub(crate) fn policy_condition(
        &mut self,
        source: &TableUse,
        select: &ast::SelectStmt,
    ) -> Result<Expr> {
        let [target] = &select.target_list[..] else { return Err(malformed()) };
        let node = child(&contents!(target, ResTarget)?.val)?;
        let table = &source.table;
        let column = |at: usize, name: &str| TargetEntry {
            name: name.into(),
            expr: Expr::column(source.column(at), &table.columns[at]),
        };
        let today = table.live_columns().map(|(at, attribute)| column(at, &attribute.name));
        let mut row = FromItem::new(&table.name, today.collect());
        row.row_type = Some(table.oid);
        row.schema = Some(table.schema);
        row.system_columns = system_columns(source);
        if let Some(layout) = self.layout(table)? {
            row.keep_row(table.live_columns().map(|(at, _)| at), Some(&layout));
            let known = layout.columns.iter().filter(|(at, _)| *at < table.columns.len());
            row.columns = known.map(|(at, name)| column(*at, name)).collect();
            row.name = layout.name.into();
            row.schema = Some(layout.schema.1);
        }
        self.in_scope(|binder| {
            binder.scope().first_slot = source.first;
            binder.add_relation(row)?;
            let clause = EnclosingClause::plain("policy expressions");
            binder.in_clause(clause, |binder| binder.condition("POLICY", node))
        })
    }
}

/// Returns whether today's policy means the same for the rows of an older definition.
fn fits(policy: &StoredSql, today: &Relation, then: &Relation) -> bool {
    policy.columns_of(today.oid).all(|position| {
        let now = &today.columns[position];
        then.columns
            .get(position)
            .is_some_and(|old| old.ty.is_version_of(now.ty) && old.collation == now.collation)
    })
}

fn unfit_for_past(table: &Relation) -> Error {
    err!(INSUFFICIENT_PRIVILEGE, "permission denied for the past of table {}", table.name)
        .with_detail("Today's row-level security policies cannot be applied at that point.")
        .with_hint("With tarn.as_of(), a policy can read other tables and call functions.")
}
