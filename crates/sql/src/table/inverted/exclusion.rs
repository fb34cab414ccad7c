//! Exclusion constraints, and keys WITHOUT OVERLAPS.
//!
//! Each row has a *claim* in the constraint's index. Its item is the values that are compared by
//! `=`, and then the item of one range, so the claims that a row might conflict with are in a few
//! short runs. The other values follow the row id. So a claim can be judged by its key alone, even
//! while its row is not committed, and only a real conflict is waited for.
//!
//! A writer looks for rival claims and adds its own under one latch. Of two rivals, the later
//! therefore sees the earlier, and waits for it before it has a claim that could be waited for in
//! turn. A deferrable constraint writes first and looks later, so both may wait, and one then fails
//! as a deadlock. Either way, no two rivals commit.

use std::collections::BTreeSet;
use std::time::Duration;

use tarn_catalog::{Index, IndexColumn, IntoSql};
use tarn_plan::call_builtin;
use tarn_types::{Error, Locale, Result, Search, Test, Value, err, row};

use super::key;
use crate::table::evaluator::RowEvaluator;
use crate::table::{RowId, about_constraint, all_columns, fetch};

/// How often a wait for the latch looks for a cancellation.
const LATCH_PATIENCE: Duration = Duration::from_millis(10);

pub(super) struct Claim {
    pub item: Vec<u8>,
    /// The values that are not compared by `=`, as a stored row.
    pub payload: Vec<u8>,
    /// The items of the claims that it might conflict with.
    rivals: Search,
}

/// The columns that are not compared by `=`, each with its operator.
fn unequal(index: &Index) -> impl Iterator<Item = (&IndexColumn, &str)> {
    index
        .columns
        .iter()
        .zip(index.exclusion.iter().map(String::as_str))
        .filter(|(_, symbol)| *symbol != "=")
}

/// Lists the runs of keys that a search covers, in rising order.
fn runs(search: Search) -> Vec<(Vec<u8>, Vec<u8>)> {
    match search.without_test() {
        Search::Item(item) => {
            vec![(key::edge(key::CLAIMS, &item), key::edge_after(key::CLAIMS, &item))]
        }
        Search::Between(first, end) => {
            vec![(key::edge(key::CLAIMS, &first), key::edge(key::CLAIMS, &end))]
        }
        Search::AtLeast(_, parts) => parts.into_iter().flat_map(runs).collect(),
        Search::All | Search::Candidates(_) => {
            unreachable!("a search for overlaps names its items")
        }
    }
}

impl RowEvaluator {
    /// Returns the claim of a row with this key, unless it can conflict with no other.
    pub(super) fn claim(&self, position: usize, key: &[Value]) -> Result<Option<Claim>> {
        let index = &self.table.indexes[position];
        if let Some((period, column)) = key.last().zip(index.columns.last())
            && index.is_temporal()
            && !period.is_null()
            && period.ranges().next().is_none()
        {
            return Err(err!(
                CHECK_VIOLATION,
                "empty WITHOUT OVERLAPS value found in column \"{}\" in relation \"{}\"",
                column.name,
                self.table.name
            ));
        }
        if !index.excludes() || key.contains(&Value::Null) {
            return Ok(None);
        }
        let mut item = Vec::new();
        let mut payload = Vec::new();
        let mut interval = None;
        for ((column, symbol), value) in index.columns.iter().zip(&index.exclusion).zip(key) {
            let comparable =
                column.collation.map_or(Locale::C, |used| used.locale).equality_key(value)?;
            match &**symbol {
                "=" => tarn_types::key::encode(&comparable, column.order, &mut item),
                _ => row::encode(std::slice::from_ref(&comparable), &mut payload),
            }
            if matches!(&**symbol, "&&" | "-|-") {
                interval = interval.or(column.inversion.zip(Some(value)));
            }
        }
        let Some((inversion, value)) = interval else {
            return Ok(Some(Claim { rivals: Search::Item(item.clone()), item, payload }));
        };
        let overlaps = Test { symbol: "&&", locale: Locale::C };
        let rivals = inversion.search(overlaps, value, &*self.context)?.prefixed(&item);
        inversion.items(value, &*self.context, &mut |own| item.extend_from_slice(own))?;
        Ok(Some(Claim { item, payload, rivals }))
    }

    fn claim_of(&mut self, position: usize, values: &[Value]) -> Result<Option<Claim>> {
        if !self.is_listed(position, values)? {
            return Ok(None);
        }
        let key = self.key(position, values)?;
        self.claim(position, &key)
    }

    /// Returns whether two claims with the same equal values pass the other operators.
    fn conflicts(&self, index: &Index, own: &[u8], other: &[u8]) -> Result<bool> {
        let mut readers = [own, other].map(row::Reader::new);
        for (column, symbol) in unequal(index) {
            let values = [readers[0].next()?, readers[1].next()?].map(Option::unwrap_or_default);
            let holds = match symbol {
                "<>" => values[0] != values[1],
                _ => {
                    let operator = column
                        .operator(symbol)
                        .ok_or_else(|| Error::internal("an operator is gone"))?;
                    call_builtin(operator, &values, &[column.ty; 2], &*self.context)?.as_bool()?
                }
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns the first claim of another row that conflicts with this one if it exists, other than
    /// those that are `ignored`.
    fn first_rival(
        &self,
        index: &Index,
        row: RowId,
        claim: &Claim,
        ignored: &BTreeSet<Vec<u8>>,
    ) -> Result<Option<Vec<u8>>> {
        let runs = runs(claim.rivals.clone());
        let Some((_, last)) = runs.last() else { return Ok(None) };
        // Most runs are empty, and one look passes over all that come before the next key.
        let mut start = Vec::new();
        while let Some((first, _)) = runs.iter().find(|(_, end)| start < *end) {
            self.context.check()?;
            let found = self.transaction().first_possible_key(index.space, first.max(&start), last);
            let Some(found) = found.sql()? else { break };
            let (other, payload) = key::split(&found)?;
            if other != row
                && runs.iter().any(|(first, end)| (first..end).contains(&&found))
                && !ignored.contains(&found)
                && self.conflicts(index, &claim.payload, payload)?
            {
                return Ok(Some(found));
            }
            start = found;
            start.push(0);
        }
        Ok(None)
    }

    /// Returns the row of a claim if it exists, once that is decided. Whoever is changing the row
    /// may yet take the claim away.
    fn holder(&self, index: &Index, claim: &[u8]) -> Result<Option<RowId>> {
        let (row, _) = key::split(claim)?;
        let exists = |space, key: &[u8]| {
            self.transaction().await_newest(space, key).sql().map(|found| found.is_some())
        };
        if !exists(index.space, claim)? {
            return Ok(None);
        }
        exists(self.table.space, &row.key())?;
        Ok(exists(index.space, claim)?.then_some(row))
    }

    /// Returns a row that conflicts with one whose claim is written already.
    fn find_rival(
        &mut self,
        position: usize,
        row: RowId,
        values: &[Value],
    ) -> Result<Option<RowId>> {
        let Some(claim) = self.claim_of(position, values)? else { return Ok(None) };
        let index = &self.table.indexes[position];
        let mut gone = BTreeSet::new();
        while let Some(rival) = self.first_rival(index, row, &claim, &gone)? {
            if let Some(holder) = self.holder(index, &rival)? {
                return Ok(Some(holder));
            }
            gone.insert(rival);
        }
        Ok(None)
    }

    /// Writes a row's claim, whose key is `key`, or else returns a row that conflicts with it.
    fn try_claim(
        &mut self,
        position: usize,
        row: RowId,
        values: &[Value],
        key: &[u8],
    ) -> Result<Option<RowId>> {
        let Some(claim) = self.claim_of(position, values)? else { return Ok(None) };
        let index = &self.table.indexes[position];
        let latches = &self.context.connection.cluster.0.exclusion_latches;
        let latch = &latches[index.space.0 as usize % latches.len()];
        let mut gone = BTreeSet::new();
        loop {
            self.context.check()?;
            let Some(held) = latch.try_lock_for(LATCH_PATIENCE) else { continue };
            let Some(rival) = self.first_rival(index, row, &claim, &gone)? else {
                self.transaction().put(&self.view, index.space, key, &[]).sql()?;
                break;
            };
            drop(held);
            if let Some(holder) = self.holder(index, &rival)? {
                return Ok(Some(holder));
            }
            gone.insert(rival);
        }
        // An update may have brought one of those back before this claim was there to see.
        for rival in &gone {
            if let Some(holder) = self.holder(index, rival)? {
                self.transaction().delete(&self.view, index.space, key).sql()?;
                return Ok(Some(holder));
            }
        }
        Ok(None)
    }

    pub(super) fn add_claim(
        &mut self,
        position: usize,
        row: RowId,
        values: &[Value],
        key: &[u8],
    ) -> Result<()> {
        let index = &self.table.indexes[position];
        if index.is_deferrable {
            return self.transaction().put(&self.view, index.space, key, &[]).sql();
        }
        let rival = self.try_claim(position, row, values, key)?;
        rival.map_or(Ok(()), |rival| Err(self.violation(position, values, rival)?))
    }

    /// Writes all of a new row's entries, or else none, and returns a row that conflicts with it.
    pub fn try_insert_excluding(
        &mut self,
        position: usize,
        row: RowId,
        values: &[Value],
    ) -> Result<Option<RowId>> {
        let space = self.table.indexes[position].space;
        // The claim is the greatest key.
        for key in self.entries_of(position, Some(values), row)?.keys().rev() {
            if !key::is_claim(key) {
                self.transaction().put(&self.view, space, key, &[]).sql()?;
            } else if let Some(rival) = self.try_claim(position, row, values, key)? {
                return Ok(Some(rival));
            }
        }
        Ok(None)
    }

    /// Checks a row against a deferrable constraint.
    pub fn check_exclusion(&mut self, position: usize, row: RowId, values: &[Value]) -> Result<()> {
        let rival = self.find_rival(position, row, values)?;
        rival.map_or(Ok(()), |rival| Err(self.violation(position, values, rival)?))
    }

    /// Checks a row of an index that has just been filled. Returns the detail of the error.
    pub fn violation_in_build(
        &mut self,
        position: usize,
        row: RowId,
        values: &[Value],
    ) -> Result<Option<String>> {
        let rival = self.find_rival(position, row, values)?;
        rival.map(|rival| self.describe_conflict(position, values, rival, "key")).transpose()
    }

    fn violation(&mut self, position: usize, values: &[Value], rival: RowId) -> Result<Error> {
        let detail = self.describe_conflict(position, values, rival, "existing key")?;
        let name = &self.table.indexes[position].name;
        let error = err!(
            EXCLUSION_VIOLATION,
            "conflicting key value violates exclusion constraint \"{name}\""
        );
        Ok(about_constraint(error.with_detail(detail), &self.table, name, &self.context))
    }

    /// A row that the same statement has loaded cannot be read yet, and so is not shown.
    fn describe_conflict(
        &mut self,
        position: usize,
        values: &[Value],
        rival: RowId,
        noun: &str,
    ) -> Result<String> {
        let table = self.table.clone();
        let mut theirs = vec![Value::Null; table.columns.len()];
        let view = self.transaction().newest_view().untracked();
        let shown = match fetch(&view, &table, rival, &all_columns(&table), &mut theirs)? {
            Some(_) => format!(" {}", self.show_key(position, &theirs)?),
            None => String::new(),
        };
        Ok(format!("Key {} conflicts with {noun}{shown}.", self.show_key(position, values)?))
    }
}
