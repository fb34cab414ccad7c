//! Generates queries from a seed, and compares Tarn's answers with PostgreSQL's.
//!
//! An answer is the columns' names and types and the rows, or else the SQLSTATE. Nothing is rounded
//! or excused. Instead, the generator writes only queries that have one right answer; `generate`
//! says how.

mod answer;
mod generate;
mod grammar;
mod report;

use std::ops::Range;

use postgres::Config;

use self::answer::Peer;
use self::generate::Generator;
use self::grammar::Grammar;
pub use self::report::Report;

/// Each seed has its own data, and this many queries.
pub const QUERIES_PER_SEED: u64 = 5000;

/// The seeds take these in turn: a database's locale, and the collation of its text columns.
const LOCALES: [(&str, &str); 4] = [
    ("LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'", ""),
    ("LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'", "COLLATE \"sv-x-icu\""),
    ("LOCALE_PROVIDER icu ICU_LOCALE 'en-US'", ""),
    ("LOCALE_PROVIDER libc", ""),
];

pub struct Servers {
    pub tarn: Config,
    pub postgres: Config,
    /// The database, which is made anew on both servers for each seed, and left there.
    pub database: String,
}

/// Compares the queries with these numbers whose form starts with `form`.
pub fn compare(
    servers: &Servers,
    numbers: Range<u64>,
    form: &str,
) -> Result<Report, postgres::Error> {
    let grammar = Grammar::load();
    let mut report = Report::default();
    let mut start = numbers.start;
    while start < numbers.end {
        let seed = start / QUERIES_PER_SEED;
        let end = numbers.end.min((seed + 1) * QUERIES_PER_SEED);
        let (locale, collation) = LOCALES[seed as usize % LOCALES.len()];
        let tables = Generator::new(&grammar, seed).tables(collation);
        let mut tarn = Peer::load(&servers.tarn, &servers.database, locale, &tables)?;
        let mut postgres = Peer::load(&servers.postgres, &servers.database, locale, &tables)?;
        for number in start..end {
            let case = Generator::new(&grammar, number).case();
            if case.form.starts_with(form) {
                report.add(number, &case, tarn.answer(&case)?, postgres.answer(&case)?);
            }
        }
        start = end;
    }
    Ok(report)
}
