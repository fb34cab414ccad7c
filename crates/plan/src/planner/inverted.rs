//! Answering conditions with an inverted index.

use tarn_types::Type;
use tarn_types::{Locale, Result, Search, Test};

use super::Planner;
use super::access::IndexKeys;
use super::estimate::{FETCH_COST, PROBE_COST};
use super::index_union::RowSearch;
use crate::expr::{Callee, Expr, Op, Slots};
use crate::tree::{InvertedAccess, InvertedTerm, RowAccess, TableUse};

/// About so many lists of rows are opened for one search.
const LISTS: f64 = 3.0;

impl Planner<'_> {
    /// Returns the cheapest search of an inverted index that answers one of the first `leading`
    /// conditions.
    pub(super) fn best_inverted(
        &self,
        source: &TableUse,
        own: &Slots,
        conditions: &[Expr],
        leading: usize,
    ) -> Result<Option<RowSearch>> {
        if !source.table.indexes.iter().any(|index| index.is_inverted()) {
            return Ok(None);
        }
        let mut searches = Vec::new();
        for keys in self.usable_indexes(source, conditions)? {
            let terms = |conditions: &[Expr]| -> Vec<_> {
                conditions.iter().filter_map(|condition| self.term(&keys, own, condition)).collect()
            };
            let mut found = terms(&conditions[..leading]);
            if found.is_empty() {
                continue;
            }
            found.extend(terms(&conditions[leading..]));
            let answered = || found.iter().map(|term| &term.condition);
            let rows = (self.table_rows(source)? * self.fraction_of_all(answered())?).max(1.0);
            searches.push(RowSearch {
                // The rows come in the table's order, and often need no test.
                cost: LISTS * PROBE_COST + rows * FETCH_COST / 2.0,
                is_measured: answered().all(|condition| self.is_measured(condition)),
                rows: RowAccess::Inverted(Box::new(InvertedAccess {
                    index: keys.position,
                    terms: found,
                    trusting: None,
                })),
            });
        }
        Ok(RowSearch::cheapest(searches))
    }

    /// Reads a condition as a test that a column of the index answers.
    fn term(&self, keys: &IndexKeys, own: &Slots, condition: &Expr) -> Option<InvertedTerm> {
        let test = match &condition.op {
            Op::Compare(comparison) => Test { symbol: comparison.symbol(), locale: Locale::C },
            Op::Call(Callee::Builtin(function), _) => {
                Test { symbol: function.name, locale: function.locale }
            }
            _ => return None,
        };
        let [left, right] = &condition.args[..] else { return None };
        let (key, test, argument) = match right.reads_any(own) {
            true => (right, test.commuted()?, left),
            false => (left, test, right),
        };
        // The operators of `citext` have the symbols of those of `text`, but not their meaning.
        if argument.reads_any(own) || argument.is_volatile() || key.ty == Type::CITEXT {
            return None;
        }
        let answers = |&at: &usize| {
            keys.keys[at] == *key
                && keys.index.columns[at].inversion.is_some_and(|inversion| {
                    let narrows =
                        |value| inversion.search(test, value, self.env) != Ok(Search::All);
                    inversion.answers(test) && argument.as_const().is_none_or(narrows)
                })
        };
        let column = (0..keys.keys.len()).find(answers)?;
        Some(InvertedTerm {
            column,
            test,
            argument: argument.clone(),
            condition: condition.clone(),
        })
    }
}
