//! MERGE.
//!
//! At Read Committed, a row that another transaction has changed goes through the clauses again in
//! its newest version. If the source and target rows no longer match, each is treated as a row
//! without a match.

use tarn_plan::{Change, Merge, Slot, SystemColumn, WhenClause};
use tarn_types::{Result, Value, err};

use super::Execution;
use super::modify::{ChangeOutcome, Modifier};

impl Modifier {
    /// Acts on one row of the join. Returns whether that changed a row.
    pub(super) fn merge(&mut self, merge: &Merge, ex: &mut Execution) -> Result<bool> {
        let modify = self.modify.clone();
        self.borrow(modify.target.slots(), ex);
        let has_target = !ex.slots[modify.target.system(SystemColumn::RowId).0].is_null();
        if std::mem::take(&mut self.is_unmatched) || !has_target {
            let Some(values) = choose(&merge.only_in_source, ex)? else { return Ok(false) };
            ex.slots[merge.action.0] = Value::text("INSERT");
            return self.insert(values, &None, ex);
        }
        let mut is_matched = ex.holds(&merge.has_source)?;
        let mut held = None;
        loop {
            let clauses = if is_matched { &merge.matched } else { &merge.only_in_target };
            let Some(change) = choose(clauses, ex)? else { return Ok(false) };
            ex.slots[merge.action.0] =
                Value::text(if let Change::Delete = change { "DELETE" } else { "UPDATE" });
            match change {
                Change::Update(_) => {
                    self.check_old_row(|policies| &policies.to_update, "target", ex)
                }
                Change::Delete => self.check_old_row(|policies| &policies.to_delete, "target", ex),
            }?;
            match self.attempt(change, &mut held, ex)? {
                ChangeOutcome::Done => return Ok(true),
                ChangeOutcome::Skipped => return Ok(false),
                ChangeOutcome::Repeated => {
                    return Err(err!(
                        CARDINALITY_VIOLATION,
                        "MERGE command cannot affect row a second time"
                    )
                    .with_hint(
                        "Ensure that not more than one source row matches any one target row.",
                    ));
                }
                ChangeOutcome::Newer if ex.recheck(&modify.recheck)? => {
                    if is_matched && !ex.holds(&merge.condition)? {
                        self.borrow(merge.source_slots.iter().copied(), ex);
                        ex.set_null(&merge.source_slots);
                        is_matched = false;
                        self.is_unmatched = true;
                    }
                }
                ChangeOutcome::Newer | ChangeOutcome::Deleted => {
                    self.is_unmatched |= is_matched;
                    return Ok(false);
                }
            }
        }
    }

    fn borrow(&mut self, slots: impl Iterator<Item = Slot>, ex: &Execution) {
        self.borrowed.extend(slots.map(|slot| (slot, ex.slots[slot.0].clone())));
    }
}

/// Returns the action of the first clause whose condition holds.
fn choose<'a, T>(clauses: &'a [WhenClause<T>], ex: &mut Execution) -> Result<Option<&'a T>> {
    for clause in clauses {
        if ex.passes(&clause.condition)? {
            return Ok(clause.action.as_ref());
        }
    }
    Ok(None)
}
