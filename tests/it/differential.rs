//! A short run of `bench/differential.sh`'s generated queries.

use tarn_differential::{Servers, compare};

use crate::peer::Postgres;
use crate::server::Server;

#[test]
fn generated_queries_get_the_answers_of_postgresql() {
    let (tarn, postgres) = (Server::start(), Postgres::start());
    let servers = Servers {
        tarn: tarn.url().parse().unwrap(),
        postgres: postgres.config(),
        database: "differential".into(),
    };
    let report = compare(&servers, 0..2000, "").unwrap();
    assert!(report.passes(), "{report}");
}
