//! Cuts a script into statements as its lines arrive.
//!
//! PostgreSQL's scanner cannot resume inside a quote and stops at a malformed token, so a shell
//! built on it would rescan a long literal at every line. Finding the semicolons takes only a
//! small part of the grammar, and this looks at each byte once.

use memchr::{memchr, memchr2, memmem};

/// Takes the lines of a script and gives back its statements.
#[derive(Default)]
pub struct Splitter {
    text: String,
    /// Where the current statement starts in `text`.
    start: usize,
    scanned: usize,
    open: Option<OpenToken>,
    statement: StatementProgress,
    tokens: Tokens,
}

/// About how many tokens a text has. A sign, a point and an exponent count on their own.
#[derive(Clone, Copy, Default)]
pub struct Tokens {
    pub all: usize,
    /// The names and operators among them.
    pub names: usize,
}

/// A token that may span lines, and whose end has not been seen yet.
enum OpenToken {
    Quote { quote: u8, has_escapes: bool },
    Dollar { tag: String },
    Comment { depth: usize },
}

/// What is known about the current statement.
#[derive(Default)]
struct StatementProgress {
    has_tokens: bool,
    is_create: bool,
    after_begin: bool,
    parentheses: usize,
    /// `BEGIN ATOMIC`, and each `CASE` within it, that still lack their `END`.
    blocks: usize,
}

pub(crate) fn count_tokens(text: &str) -> Tokens {
    let mut splitter = Splitter::default();
    splitter.push(text);
    while splitter.next_statement().is_some() {}
    splitter.tokens
}

/// Returns whether the token of this length that starts the text is an operator or may be a name.
fn is_name(text: &[u8], length: usize) -> bool {
    const KEYWORDS: [&[u8]; 6] = [b"and", b"or", b"null", b"true", b"false", b"default"];
    match text {
        [b'-', b'0'..=b'9', ..] | [b'0'..=b'9', ..] | [b'e' | b'E', b'\'', ..] => false,
        [first, ..] if is_letter(*first) => {
            !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(&text[..length]))
        }
        _ => !b",()[]'$.:;".contains(&text[0]),
    }
}

impl Splitter {
    /// Adds one or more whole lines. Only the script's last may lack its line ending.
    pub fn push(&mut self, lines: &str) {
        self.text.drain(..self.start);
        self.scanned -= self.start;
        self.start = 0;
        self.text.push_str(lines);
    }

    /// Returns the next complete statement, with its semicolon.
    pub fn next_statement(&mut self) -> Option<&str> {
        while self.scanned < self.text.len() {
            if let Some(open) = self.open.take() {
                self.scan_open(open);
            } else if self.scan_token() {
                self.statement = StatementProgress::default();
                let start = std::mem::replace(&mut self.start, self.scanned);
                return Some(&self.text[start..self.scanned]);
            }
        }
        None
    }

    /// Returns the statement that is begun but not complete, once there is no next one.
    pub fn unfinished(&self) -> Option<&str> {
        (self.statement.has_tokens || self.open.is_some()).then(|| &self.text[self.start..])
    }

    /// Passes one token, or opens it, and returns whether it ends the statement.
    fn scan_token(&mut self) -> bool {
        let rest = &self.text.as_bytes()[self.scanned..];
        let statement = &mut self.statement;
        let blank = match rest {
            [b'-', b'-', ..] => memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
            [b'/', b'*', ..] => {
                self.open = Some(OpenToken::Comment { depth: 1 });
                2
            }
            _ => rest.iter().take_while(|byte| byte.is_ascii_whitespace()).count(),
        };
        if blank > 0 {
            self.scanned += blank;
            if !statement.has_tokens && self.open.is_none() {
                self.start = self.scanned;
            }
            return false;
        }

        let mut length = 1;
        match rest {
            [b'(', ..] => statement.parentheses += 1,
            [b')', ..] => statement.parentheses = statement.parentheses.saturating_sub(1),
            [quote @ (b'\'' | b'"'), ..] => {
                self.open = Some(OpenToken::Quote { quote: *quote, has_escapes: false });
            }
            [b'e' | b'E', b'\'', ..] => {
                self.open = Some(OpenToken::Quote { quote: b'\'', has_escapes: true });
                length = 2;
            }
            [b'$', name @ ..] if !name.first().is_some_and(u8::is_ascii_digit) => {
                let name_length = name.iter().take_while(|&&byte| is_letter(byte)).count();
                if name.get(name_length) == Some(&b'$') {
                    length = name_length + 2;
                    let tag = self.text[self.scanned..][..length].to_owned();
                    self.open = Some(OpenToken::Dollar { tag });
                }
            }
            [first, ..] if is_letter(*first) => {
                length = rest.iter().take_while(|&&byte| is_letter(byte) || byte == b'$').count();
            }
            _ => {}
        }
        self.scanned += length;
        self.tokens.all += 1;
        self.tokens.names += usize::from(is_name(rest, length));
        statement.see(&rest[..length]);
        rest[0] == b';' && statement.parentheses == 0 && statement.blocks == 0
    }

    /// Moves towards the end of an open token, and keeps it open if that is not the end yet.
    fn scan_open(&mut self, open: OpenToken) {
        let rest = &self.text.as_bytes()[self.scanned..];
        let (length, open) = match open {
            OpenToken::Quote { quote, has_escapes } => {
                let found =
                    if has_escapes { memchr2(quote, b'\\', rest) } else { memchr(quote, rest) };
                match found {
                    Some(at) if rest[at] == b'\\' || rest.get(at + 1) == Some(&quote) => {
                        (rest.len().min(at + 2), Some(open))
                    }
                    Some(at) => (at + 1, None),
                    None => (rest.len(), Some(open)),
                }
            }
            OpenToken::Dollar { ref tag } => match memmem::find(rest, tag.as_bytes()) {
                Some(at) => (at + tag.len(), None),
                None => (rest.len(), Some(open)),
            },
            OpenToken::Comment { depth } => match rest {
                [b'/', b'*', ..] => (2, Some(OpenToken::Comment { depth: depth + 1 })),
                [b'*', b'/', ..] => {
                    (2, (depth > 1).then_some(OpenToken::Comment { depth: depth - 1 }))
                }
                _ => (1, Some(open)),
            },
        };
        self.scanned += length;
        self.open = open;
    }
}

impl StatementProgress {
    fn see(&mut self, token: &[u8]) {
        let is = |keyword: &str| token.eq_ignore_ascii_case(keyword.as_bytes());
        if !self.has_tokens {
            self.has_tokens = true;
            self.is_create = is("create");
        }
        if self.is_create && self.parentheses == 0 {
            if (self.after_begin && is("atomic")) || (self.blocks > 0 && is("case")) {
                self.blocks += 1;
            } else if is("end") {
                self.blocks = self.blocks.saturating_sub(1);
            }
            self.after_begin = is("begin");
        }
    }
}

/// Whether a byte can be part of a name.
fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(script: &str) -> (Vec<String>, Option<String>) {
        let mut splitter = Splitter::default();
        let mut statements = Vec::new();
        for line in script.split_inclusive('\n') {
            splitter.push(line);
            while let Some(statement) = splitter.next_statement() {
                statements.push(statement.to_owned());
            }
        }
        (statements, splitter.unfinished().map(str::to_owned))
    }

    #[test]
    fn agrees_with_the_parser() {
        let statements = [
            "SELECT 'a;\n''b;', \"c;\"\"\", 'd\\';",
            "SELECT E'\\';''\\';\\é', date'\\';",
            "SELECT $$;$$, $é$ $$;\n $é$, a$b$c, $1;",
            "SELECT 1 -- one;\n /* two; /* three; */\n four; */ + 2;",
            "BEGIN;",
            "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2);",
            "CREATE FUNCTION f() RETURNS int BEGIN\nATOMIC SELECT CASE WHEN a THEN 1 END; END;",
            "SELECT begin atomic FROM t;",
            "END;",
        ];
        for separator in ["", "\n-- between;\n\n"] {
            let script = statements.join(separator);
            assert_eq!(pg_query::split_with_parser(&script).unwrap().len(), statements.len());
            assert_eq!(split(&script), (statements.map(String::from).to_vec(), None));
        }
    }

    #[test]
    fn keeps_what_is_unfinished() {
        for rest in ["SELECT 2", "SELECT (;", "SELECT ';", "SELECT $a$;$$", "/* ;", "E'\\"] {
            let expected = (vec!["SELECT 1;".to_owned()], Some(rest.to_owned()));
            assert_eq!(split(&format!("SELECT 1; {rest}")), expected);
        }
        assert_eq!(split("/* a */ -- b\n"), (vec![], None));
    }

    #[test]
    fn a_malformed_statement_ends_at_its_semicolon() {
        assert_eq!(split("SELECT 1x, \"\"); SELECT 2;").0, ["SELECT 1x, \"\");", "SELECT 2;"]);
    }
}
