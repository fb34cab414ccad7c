//! Binding MERGE: a join of the source with the target, which keeps the rows without a match
//! that some clause wants.

use pg_query::protobuf as ast;
use pg_query::protobuf::{CmdType, MergeMatchKind};
use tarn_catalog::TriggerEvent;
use tarn_plan::{Action, Change, Expr, JoinKind, Merge, Recheck, Verb, WhenClause};
use tarn_types::{Result, Type, bail};

use super::Destination;
use crate::binder::{Binder, EnclosingClause, Selected};
use crate::parse::{child, contents};

impl Binder<'_> {
    pub fn merge(&mut self, merge: &ast::MergeStmt) -> Result<Selected> {
        if merge.with_clause.as_ref().is_some_and(|with| with.recursive) {
            bail!(SYNTAX_ERROR, "WITH RECURSIVE is not supported for MERGE statement");
        }
        self.in_scope(|binder| {
            let to = binder.destination_for(&merge.relation, Verb::Merge, &events_of(merge)?)?;
            let source =
                binder.join_items(None, std::slice::from_ref(child(&merge.source_relation)?))?;
            let witness = binder.new_slot("", "present");
            let present = Expr::constant(true, Type::BOOL);
            let has_source = present.stored_in(witness);
            for relation in &mut binder.scope().relations {
                relation.witness.get_or_insert_with(|| has_source.clone());
            }
            let source = source.compute(vec![(witness, present)]);
            binder.add_destination(&to)?;
            let on = child(&merge.join_condition)?;
            let on = binder.in_clause(EnclosingClause::plain("JOIN conditions"), |binder| {
                binder.condition("JOIN/ON", on)
            })?;
            let mut plan = Merge {
                condition: on.clone(),
                has_source,
                source_slots: source.fills().into_iter().collect(),
                action: binder.new_slot("", "merge_action"),
                matched: Vec::new(),
                only_in_target: Vec::new(),
                only_in_source: Vec::new(),
            };
            for clause in &merge.merge_when_clauses {
                binder.when_clause(contents!(clause, MergeWhenClause)?, &to, &mut plan)?;
            }
            let join = match (plan.only_in_source.is_empty(), plan.only_in_target.is_empty()) {
                (true, true) => source.join(to.scan(), JoinKind::Inner, None, Some(on)),
                (false, true) => source.join(to.scan(), JoinKind::Left, None, Some(on)),
                (true, false) => to.scan().join(source, JoinKind::Left, None, Some(on)),
                (false, false) => source.join(to.scan(), JoinKind::Full, None, Some(on)),
            };
            let recheck = Recheck { conditions: to.conditions(), ..Recheck::default() };
            let outer = binder.nesting.merge_action.replace(plan.action);
            let bound =
                binder.modify(join, to, Action::Merge(plan), recheck, &merge.returning_clause);
            binder.nesting.merge_action = outer;
            bound
        })
    }

    /// A clause sees only the sides that have a row. The target is the last relation in reach.
    fn when_clause(
        &mut self,
        clause: &ast::MergeWhenClause,
        to: &Destination,
        merge: &mut Merge,
    ) -> Result<()> {
        let target = self.scope().relations.len() - 1;
        let change = |binder: &mut Self| match clause.command_type() {
            CmdType::CmdDelete => Ok(Change::Delete),
            _ => binder.assignments(&clause.target_list, to).map(Change::Update),
        };
        match clause.match_kind() {
            MergeMatchKind::MergeWhenMatched => self.add_when(clause, &mut merge.matched, change),
            MergeMatchKind::MergeWhenNotMatchedBySource => self.seeing_from(target, |binder| {
                binder.add_when(clause, &mut merge.only_in_target, change)
            }),
            _ => {
                let hidden = self.scope().relations.split_off(target);
                let added = self.add_when(clause, &mut merge.only_in_source, |binder| {
                    let values = binder.in_clause(EnclosingClause::plain("VALUES"), |binder| {
                        binder.given_list(&clause.values)
                    })?;
                    let mut columns = binder.insert_columns(
                        to,
                        &clause.target_list,
                        values.len(),
                        clause.r#override(),
                    )?;
                    let given = binder.insert_row(&mut columns, values)?;
                    binder.with_defaults(to, given, clause.r#override())
                });
                self.scope().relations.extend(hidden);
                added
            }
        }
    }

    fn add_when<T>(
        &mut self,
        clause: &ast::MergeWhenClause,
        earlier: &mut Vec<WhenClause<T>>,
        action: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<()> {
        if earlier.last().is_some_and(|last| last.condition.is_none()) {
            bail!(
                SYNTAX_ERROR,
                "unreachable WHEN clause specified after unconditional WHEN clause"
            );
        }
        let bind = |node| {
            self.in_clause(EnclosingClause::plain("MERGE WHEN conditions"), |binder| {
                binder.condition("WHEN", node)
            })
        };
        let condition = clause.condition.as_deref().map(bind).transpose()?;
        let action =
            (clause.command_type() != CmdType::CmdNothing).then(|| action(self)).transpose()?;
        earlier.push(WhenClause { condition, action });
        Ok(())
    }
}

fn events_of(merge: &ast::MergeStmt) -> Result<Vec<TriggerEvent>> {
    let mut events = Vec::new();
    for clause in &merge.merge_when_clauses {
        events.extend(match contents!(clause, MergeWhenClause)?.command_type() {
            CmdType::CmdInsert => Some(TriggerEvent::Insert),
            CmdType::CmdUpdate => Some(TriggerEvent::Update),
            CmdType::CmdDelete => Some(TriggerEvent::Delete),
            _ => None,
        });
    }
    Ok(events)
}
