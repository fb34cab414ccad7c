//! MERGE.
//!
//! At Read Committed, a row that another transaction has changed goes through the clauses again in
//! its newest version. If it no longer matches, each of the two rows is treated as one without a match.

use tarn_types::{Result, Value, err};

use super::Execution;
use super::modify::{Modifier, Outcome};
use crate::expr::Slot;
use crate::plan::{Change, Merge, SystemColumn, WhenClause};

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
        let (mut is_matched, mut held) = (ex.holds(&merge.has_source)?, None);
        loop {
            let clauses = if is_matched { &merge.matched } else { &merge.only_in_target };
            let Some(change) = choose(clauses, ex)? else { return Ok(false) };
            ex.slots[merge.action.0] =
                Value::text(if let Change::Delete = change { "DELETE" } else { "UPDATE" });
            match self.attempt(change, &mut held, ex)? {
                Outcome::Done => return Ok(true),
                Outcome::Repeated => {
                    return Err(err!(
                        CARDINALITY_VIOLATION,
                        "MERGE command cannot affect row a second time"
                    )
                    .with_hint(
                        "Ensure that not more than one source row matches any one target row.",
                    ));
                }
                Outcome::Newer if ex.recheck(&modify.recheck)? => {
                    if is_matched && !ex.holds(&merge.condition)? {
                        self.borrow(merge.source_slots.iter().copied(), ex);
                        ex.set_null(&merge.source_slots);
                        (is_matched, self.is_unmatched) = (false, true);
                    }
                }
                Outcome::Newer | Outcome::Deleted => {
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
