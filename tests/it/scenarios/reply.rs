//! A statement's reply, and whether it is what the script expects.

use std::collections::HashMap;
use std::fmt;

use postgres::types::Type;

use super::script::Expectation;
use crate::support::wire::Message;

const CONNECTION_LOST: &str = "08006";

#[derive(Default)]
pub struct Reply {
    /// As `name:type, name:type`. `None` for a statement that returns no rows.
    columns: Option<String>,
    rows: Vec<Vec<String>>,
    tag: Option<String>,
    /// The SQLSTATE and the message.
    error: Option<(String, String)>,
    pub is_complete: bool,
}

impl Reply {
    pub fn record(&mut self, message: Message) {
        // Of several statements in one query, the last counts.
        if self.tag.is_some() && matches!(message, Message::Columns(_) | Message::Complete(_)) {
            *self = Self::default();
        }
        match message {
            Message::Columns(columns) => {
                let describe = |(name, oid): (String, u32)| match Type::from_oid(oid) {
                    Some(ty) => format!("{name}:{}", ty.name()),
                    None => format!("{name}:{oid}"),
                };
                self.columns = Some(Vec::from_iter(columns.into_iter().map(describe)).join(", "));
            }
            Message::Row(values) => self.rows.push(values),
            Message::Complete(tag) => self.tag = Some(tag),
            Message::Error { code, text, .. } => self.error = Some((code, text)),
            Message::Ready(_) => self.is_complete = true,
            Message::Closed => {
                self.error.get_or_insert((CONNECTION_LOST.into(), "the connection is gone".into()));
                self.is_complete = true;
            }
            Message::Other(..) => {}
        }
    }

    pub fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Compares the reply with the expectations, and saves the values that they name.
    pub fn check(
        &self,
        expectations: &[Expectation],
        variables: &mut Variables,
    ) -> Result<(), String> {
        let mut rows = Vec::new();
        let mut expected = Vec::new();
        let mut holds = true;
        let mut expects_error = false;
        for expectation in expectations {
            match expectation {
                Expectation::Row(row) => rows.push(show_row(variables.expand(row)?.split('|'))),
                Expectation::NoRows => {
                    holds &= self.columns.is_some() && self.rows.is_empty();
                    expected.push("no rows".to_owned());
                }
                Expectation::Columns(columns) => {
                    holds &= self.columns.as_ref() == Some(columns);
                    expected.push(format!("columns {columns}"));
                }
                Expectation::Tag(tag) => {
                    let tag = variables.expand(tag)?;
                    holds &= self.tag.as_ref() == Some(&tag);
                    expected.push(format!("tag {tag}"));
                }
                Expectation::Error(error) => {
                    let error = variables.expand(error)?;
                    let is_meant =
                        |(code, text): &_| [code, &format!("{code} {text}")].contains(&&error);
                    holds &= self.error.as_ref().is_some_and(is_meant);
                    expects_error = true;
                    expected.push(format!("error {error}"));
                }
                Expectation::Save(names) => {
                    match &self.rows[..] {
                        [row] if row.len() == names.split(", ").count() => {
                            names.split(", ").zip(row).for_each(|(n, v)| variables.set(n, v));
                        }
                        _ => holds = false,
                    }
                    expected.push(format!("save {names}"));
                }
            }
        }
        holds &= expects_error == self.error.is_some();
        holds &= rows.is_empty() || rows == self.shown_rows();
        if holds {
            return Ok(());
        }
        expected.append(&mut rows);
        let expected = if expected.is_empty() { "success".into() } else { expected.join("\n    ") };
        Err(format!("expected\n    {expected}\n  got\n    {self}"))
    }

    /// A value may itself hold `|`, so it is cut up just as an expected row is.
    fn shown_rows(&self) -> Vec<String> {
        self.rows
            .iter()
            .map(|row| show_row(row.iter().flat_map(|value| value.split('|'))))
            .collect()
    }
}

fn show_row<'a>(values: impl Iterator<Item = &'a str>) -> String {
    format!("| {}", Vec::from_iter(values.map(str::trim)).join(" | "))
}

impl fmt::Display for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some((code, text)) = &self.error {
            return write!(formatter, "error {code} {text}");
        }
        let mut lines =
            Vec::from_iter(self.columns.iter().map(|column| format!("columns {column}")));
        lines.extend(self.shown_rows());
        lines.extend(self.tag.iter().map(|tag| format!("tag {tag}")));
        formatter.write_str(&lines.join("\n    "))
    }
}

#[derive(Default)]
pub struct Variables(HashMap<String, String>);

impl Variables {
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    /// Replaces each `${x}`, `${x+1}` and `${x-1}`.
    pub fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            let value = self.evaluate(reference);
            let value = value.ok_or_else(|| format!("cannot work out ${{{reference}}}"))?;
            expanded.extend([before, &value]);
            text = after;
        }
        Ok(expanded + text)
    }

    fn evaluate(&self, reference: &str) -> Option<String> {
        let Some(sign) = reference.find(['+', '-']) else { return self.0.get(reference).cloned() };
        let (name, offset) = reference.split_at(sign);
        Some((self.0.get(name)?.parse::<i64>().ok()? + offset.parse::<i64>().ok()?).to_string())
    }
}

#[test]
fn every_kind_of_expectation_can_fail() {
    let mut rows = Reply::default();
    rows.record(Message::Columns(vec![("n".into(), 23)]));
    rows.record(Message::Row(vec!["1".into()]));
    rows.record(Message::Complete("SELECT 1".into()));
    let mut lost = Reply::default();
    lost.record(Message::Closed);

    for (reply, expectation) in [
        (&rows, "| 2"),
        (&rows, "| 1\n  | 1"),
        (&rows, "| ${unset}"),
        (&rows, "no rows"),
        (&rows, "columns n:int8"),
        (&rows, "tag SELECT 2"),
        (&rows, "save a, b"),
        (&rows, "error 08006"),
        (&lost, ""),
        (&lost, "error 40001"),
        (&lost, "error 08006 the connection"),
    ] {
        let scenarios = super::script::parse(&format!("ann> SELECT\n  {expectation}")).unwrap();
        let outcome = reply.check(&scenarios[0].steps[0].expectations, &mut Variables::default());
        assert!(outcome.is_err(), "{expectation}");
    }
}
