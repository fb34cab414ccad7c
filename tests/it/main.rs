//! Tests of the whole product, most of them through the `tarn` binary.

mod clients;
mod command;
mod embedded;
mod isolation;
#[cfg(feature = "lake")]
mod lake;
mod protocol;
mod robustness;
mod scenarios;
mod sql;
mod storage;
mod support;
