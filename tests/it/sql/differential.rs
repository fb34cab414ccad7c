//! A short run of `bench/differential.sh`'s generated queries.

use std::ops::Range;

use tarn_differential::{Servers, compare};

use crate::support::peer::Postgres;
use crate::support::server::Server;

#[test]
fn generated_queries_get_the_answers_of_postgresql() {
    // The range spans two seeds, and so two collations.
    check(4000..6000, "");
}

#[cfg(feature = "lake")]
#[test]
fn so_they_do_in_bulk() {
    check(9000..11000, "?options=-c%20tarn.accelerate_min_rows%3D0");
}

fn check(numbers: Range<u64>, options: &str) {
    let tarn = Server::start();
    let postgres = Postgres::start();
    let servers = Servers {
        tarn: (tarn.url() + options).parse().unwrap(),
        postgres: postgres.config(),
        database: "differential".into(),
    };
    let report = compare(&servers, numbers, "").unwrap();
    assert!(report.passes(), "{report}");
}
