//! Counting the outcomes, and showing the shortest example of each kind of difference.

use std::collections::BTreeMap;
use std::fmt;

use crate::answer::{Answer, Failure, Table};
use crate::generate::Case;

const UNSUPPORTED: &str = "0A000";
const EXAMPLES_PER_KIND: usize = 2;

#[derive(Default)]
pub struct Report {
    forms: BTreeMap<&'static str, Counts>,
    total: Counts,
    /// How many queries Tarn refused, by its message.
    refusals: BTreeMap<String, u64>,
    /// The differences that the manual lists.
    listed: u64,
    /// The shortest examples, by production or form, and by what differs.
    examples: BTreeMap<(&'static str, String), Vec<String>>,
}

#[derive(Default)]
struct Counts {
    queries: u64,
    with_rows: u64,
    failed_alike: u64,
    refused: u64,
    different: u64,
}

impl Report {
    /// Whether there were no differences, and enough queries tested something.
    pub fn passes(&self) -> bool {
        let Counts { queries, with_rows, refused, different, .. } = self.total;
        different == 0 && with_rows * 100 >= queries * 80 && refused * 100 < queries
    }

    pub(crate) fn add(&mut self, number: u64, case: &Case, tarn: Answer, postgres: Answer) {
        let forms = &mut self.forms;
        let total = &mut self.total;
        let mut count = |counter: fn(&mut Counts) -> &mut u64| {
            *counter(total) += 1;
            *counter(forms.entry(case.form).or_default()) += 1;
        };
        count(|counts| &mut counts.queries);
        let (what, shown) = match (&tarn, &postgres) {
            (Ok(ours), Ok(theirs)) if ours == theirs && ours.rows.is_empty() => return,
            (Ok(ours), Ok(theirs)) if ours == theirs => {
                return count(|counts| &mut counts.with_rows);
            }
            (Err(ours), Err(theirs)) if ours.sqlstate == theirs.sqlstate => {
                return count(|counts| &mut counts.failed_alike);
            }
            (Err(ours), _) if ours.sqlstate == UNSUPPORTED => {
                *self.refusals.entry(ours.message.clone()).or_default() += 1;
                return count(|counts| &mut counts.refused);
            }
            (_, Err(theirs)) if is_listed(&tarn, theirs) => return self.listed += 1,
            (Ok(ours), Ok(_)) if wraps_in_postgres(case, ours) => return self.listed += 1,
            (Ok(ours), Ok(theirs)) => contrast(ours, theirs),
            (Err(ours), _) => (ours.sqlstate.clone(), [&tarn, &postgres].map(outline)),
            (Ok(_), Err(theirs)) => (theirs.sqlstate.clone(), [&tarn, &postgres].map(outline)),
        };
        count(|counts| &mut counts.different);
        let sql = [&case.setup[..], &case.queries].concat().join(";\n  ");
        let [ours, theirs] = shown;
        let examples = self.examples.entry((case.kind, what)).or_default();
        examples.push(format!(
            "Query {number}, {}:\n  {sql};\n  Tarn:       {ours}\n  PostgreSQL: {theirs}\n",
            case.form
        ));
        examples.sort_by_key(String::len);
        examples.truncate(if case.kind == case.form { EXAMPLES_PER_KIND } else { 1 });
    }
}

/// Whether `docs/types.md` or `docs/queries.md` lists this difference.
fn is_listed(ours: &Answer, theirs: &Failure) -> bool {
    match ours {
        Ok(_) => theirs.message.starts_with("arguments to GROUPING must be"),
        Err(ours) => {
            ours.message.starts_with("interval field value out of range")
                && theirs.message.starts_with("invalid input syntax for type interval")
        }
    }
}

/// Whether `to_char` gave more days than PostgreSQL's 32 bits hold, which `docs/types.md` lists.
fn wraps_in_postgres(case: &Case, ours: &Table) -> bool {
    let values = ours.rows.iter().flatten().flatten();
    let mut days = values.filter_map(|value| value.split(' ').next()?.parse::<i64>().ok());
    case.queries.iter().any(|query| query.contains("to_char(") && query.contains("'DDD"))
        && days.any(|days| i32::try_from(days).is_err())
}

fn outline(answer: &Answer) -> String {
    match answer {
        Ok(Table { rows, .. }) => show_row(rows, 0),
        Err(Failure { sqlstate, message }) => format!("{sqlstate} {message}"),
    }
}

fn contrast(ours: &Table, theirs: &Table) -> (String, [String; 2]) {
    if ours.columns != theirs.columns {
        return ("columns".into(), [ours, theirs].map(|table| table.columns.join(", ")));
    }
    let same = ours.rows.iter().zip(&theirs.rows).take_while(|(a, b)| a == b).count();
    ("rows".into(), [ours, theirs].map(|table| show_row(&table.rows, same)))
}

fn show_row(rows: &[Vec<Option<String>>], at: usize) -> String {
    let Some(row) = rows.get(at) else { return format!("{} rows", rows.len()) };
    let values: Vec<_> = row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect();
    format!("row {} of {}: {:.400}", at + 1, rows.len(), values.join(" | "))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.examples.values().flatten().try_for_each(|example| writeln!(f, "{example}"))?;
        for (message, count) in &self.refusals {
            writeln!(f, "Refused {count} times: {message}")?;
        }
        writeln!(f, "{} differences are of kinds that the manual lists.", self.listed)?;
        write!(f, "\n{:<16}   queries with rows same error   refused different", "Form")?;
        for (form, counts) in self.forms.iter().chain([(&"all", &self.total)]) {
            let Counts { queries, with_rows, failed_alike, refused, different } = counts;
            write!(f, "\n{form:<16}{queries:>10}{with_rows:>10}{failed_alike:>11}")?;
            write!(f, "{refused:>10}{different:>10}")?;
        }
        Ok(())
    }
}
