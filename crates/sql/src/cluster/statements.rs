//! The time that statements take, summed over those that differ only in their constants.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use tarn_bind::without_secrets;
use tarn_catalog::Oid;

use super::Connection;

/// The most statements that a database remembers.
const STATEMENTS_MAX: usize = 5000;
const TEXT_BYTES_MAX: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StatementKey {
    pub role: Oid,
    pub id: u64,
}

#[derive(Clone)]
pub(crate) struct StatementUsage {
    pub text: Arc<str>,
    pub since: SystemTime,
    pub calls: u64,
    pub rows: u64,
    pub total: Duration,
    pub least: Duration,
    pub most: Duration,
    /// The sum of the squares of the times, in milliseconds.
    pub squares: f64,
}

impl StatementUsage {
    pub(super) fn add(&mut self, other: &StatementUsage) {
        self.since = self.since.min(other.since);
        self.calls += other.calls;
        self.rows += other.rows;
        self.total += other.total;
        self.least = self.least.min(other.least);
        self.most = self.most.max(other.most);
        self.squares += other.squares;
    }
}

impl Connection {
    /// Counts a statement that has succeeded.
    pub fn count_statement(&self, sql: &str, rows: u64, took: Duration) {
        let mut hasher = FixedState::default().build_hasher();
        split_at_constants(sql, |piece| hasher.write(piece.as_bytes()));
        let key =
            StatementKey { role: self.settings.lock().identity().session, id: hasher.finish() };
        self.count(|usage| {
            usage.database.active_time += took;
            let known = usage.statements.entry(key).or_insert_with(|| StatementUsage {
                text: shown(sql),
                since: SystemTime::now(),
                calls: 0,
                rows: 0,
                total: Duration::ZERO,
                least: took,
                most: took,
                squares: 0.0,
            });
            known.calls += 1;
            known.rows += rows;
            known.total += took;
            known.least = known.least.min(took);
            known.most = known.most.max(took);
            known.squares += (took.as_secs_f64() * 1e3).powi(2);
        });
    }
}

/// Drops the tenth of the statements that ran least often, if there are too many.
pub(super) fn forget_rarest(statements: &mut HashMap<StatementKey, StatementUsage>) {
    if statements.len() > STATEMENTS_MAX {
        let mut ranked: Vec<_> =
            statements.iter().map(|(&key, usage)| ((usage.calls, usage.since), key)).collect();
        ranked.sort_unstable_by_key(|entry| entry.0);
        ranked[..statements.len() - STATEMENTS_MAX * 9 / 10]
            .iter()
            .for_each(|(_, key)| drop(statements.remove(key)));
    }
}

/// Returns a statement with parameters for its constants, numbered after those that it has.
fn shown(sql: &str) -> Arc<str> {
    let numbers = sql
        .split('$')
        .skip(1)
        .filter_map(|rest| rest[..span(rest, |byte| byte.is_ascii_digit())].parse::<u16>().ok());
    let mut number = u32::from(numbers.max().unwrap_or(0));
    let mut text = String::new();
    let mut is_first = true;
    split_at_constants(sql, |piece| {
        if !std::mem::take(&mut is_first) && text.len() < TEXT_BYTES_MAX {
            number += 1;
            text += &format!("${number}");
        }
        text += &piece[..piece.floor_char_boundary(TEXT_BYTES_MAX.saturating_sub(text.len()))];
    });
    without_secrets(&text).into()
}

/// Passes on the pieces of a statement that lie between its strings and numbers. A position in
/// ORDER BY or GROUP BY is no constant.
fn split_at_constants(sql: &str, mut piece: impl FnMut(&str)) {
    let sql = sql.trim().trim_end_matches(';');
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    let through = |text: &str, from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let mut start = 0;
    let mut at = 0;
    let mut is_position = false;
    while at < sql.len() {
        let rest = &sql[at..];
        let (length, is_constant) = match rest.as_bytes() {
            [b'\'', ..] => (string_length(rest, false), true),
            [b'e' | b'E', b'\'', ..] => (1 + string_length(&rest[1..], true), true),
            [b'0'..=b'9', ..] => (span(rest, |byte| is_word(byte) || byte == b'.'), !is_position),
            [b'"', ..] => (through(rest, 1, "\""), false),
            [b'-', b'-', ..] => (through(rest, 2, "\n"), false),
            [b'/', b'*', ..] => (through(rest, 2, "*/"), false),
            [b'$', next, ..] if !next.is_ascii_digit() => {
                let tag = &rest[..through(rest, 1, "$")];
                (through(rest, tag.len(), tag), true)
            }
            _ => (span(rest, is_word).max(1), false),
        };
        if !matches!(rest.as_bytes()[0], b' ' | b'\n' | b',' | b'0'..=b'9') {
            is_position = rest[..length].eq_ignore_ascii_case("by");
        }
        if is_constant {
            piece(&sql[start..at]);
            start = at + length;
        }
        at += length;
    }
    piece(&sql[start..]);
}

fn span(text: &str, belongs: impl Fn(u8) -> bool) -> usize {
    text.bytes().position(|byte| !belongs(byte)).unwrap_or(text.len())
}

fn string_length(text: &str, has_escapes: bool) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'\'', b'\\', rest)) {
        at += found + 1;
        match (bytes[at - 1], bytes.get(at)) {
            (b'\'', Some(b'\'')) => at += 1,
            (b'\'', _) => return at,
            _ => at += usize::from(has_escapes),
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::shown;

    #[test]
    fn constants_become_parameters() {
        for (sql, expected) in [
            (
                "select a1 from t where b = 'it''s' and c > 1.5;",
                "select a1 from t where b = $1 and c > $2",
            ),
            (
                "select $1, E'\\'é', $x$ 'a $x$, \"q'1\" -- it's 1",
                "select $1, $2, $3, \"q'1\" -- it's 1",
            ),
            (
                "select é, 2 from t group by 1, 2 limit 3",
                "select é, $1 from t group by 1, 2 limit $2",
            ),
            ("select 'open", "select $1"),
        ] {
            assert_eq!(&*shown(sql), expected);
        }
    }
}
