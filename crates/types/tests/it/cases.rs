//! Compares answers with those that PostgreSQL 18 gave, in the C locale and UTC.
//!
//! Each line of a file in `tests/cases` is `expression => answer`. The expression is what followed
//! SELECT. The answer is the result's type and its rows, or an error's code and message.

use std::fs;

use crate::eval::answer;

#[test]
fn answers_are_postgresqls() {
    let mut differences = Vec::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            let (expression, expected) = line.split_once(" => ").unwrap();
            let actual = answer(expression);
            if actual != expected {
                differences.push(format!("{expression}\t{expected}\t{actual}"));
            }
        }
    }
    assert!(differences.is_empty(), "expression, expected, actual:\n{}", differences.join("\n"));
}
