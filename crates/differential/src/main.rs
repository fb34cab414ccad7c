use std::process::ExitCode;

use clap::Parser;
use postgres::Config;
use tarn_differential::{Servers, compare};

/// Generates queries, and compares Tarn's answers with PostgreSQL's
#[derive(Parser)]
struct Arguments {
    /// Tarn's URL
    #[arg(long)]
    tarn: Config,
    /// The URL of a PostgreSQL 18 that has ICU
    #[arg(long)]
    postgres: Config,
    /// The database to drop and create on both
    #[arg(long, default_value = "differential")]
    database: String,
    /// The number of the first query; it decides the query and its data
    #[arg(long, default_value_t = 0)]
    first: u64,
    #[arg(long, default_value_t = 100_000)]
    count: u64,
    /// Run only the forms whose names start with this
    #[arg(long, default_value = "")]
    form: String,
}

fn main() -> ExitCode {
    let Arguments { tarn, postgres, database, first, count, form } = Arguments::parse();
    match compare(&Servers { tarn, postgres, database }, first..first + count, &form) {
        Ok(report) => {
            println!("{report}");
            if report.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            eprintln!("The comparison could not go on: {error:?}");
            ExitCode::FAILURE
        }
    }
}
