//! Reading a path.

use super::{Expr, METHODS, MOMENT_METHODS, Path, Step, Test, escape, regex_options};
use crate::error::{Error, Result};
use crate::numeric::Numeric;
use crate::regex::Regex;
use crate::ty::Type;
use crate::value::{Comparison, Jsonb};
use crate::{bail, err};

/// Paths are read and followed by recursion, which each step and operator deepens.
const DEPTH_MAX: usize = 128;

/// The tree takes up to a hundred times as much as the text.
const BYTES_MAX: usize = 2 << 20;

const COMPARISONS: [(&str, Comparison); 7] = [
    ("==", Comparison::Eq),
    ("!=", Comparison::Ne),
    ("<>", Comparison::Ne),
    ("<=", Comparison::Le),
    (">=", Comparison::Ge),
    ("<", Comparison::Lt),
    (">", Comparison::Gt),
];

impl Path {
    pub fn parse(text: &str) -> Result<Path> {
        if text.len() > BYTES_MAX {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a jsonpath can take at most {} MiB", BYTES_MAX >> 20);
        }
        let mut parser = Parser {
            rest: text,
            depth: 0,
            in_filter: false,
            in_subscript: false,
            has_keyvalue: false,
        };
        let is_strict = !parser.eat_word("lax") && parser.eat_word("strict");
        if parser.peek().is_none() {
            return Err(Error::invalid_syntax("jsonpath", text));
        }
        let body = parser.disjunction()?;
        if parser.peek().is_some() {
            Err(parser.unexpected())
        } else {
            Ok(Path { is_strict, body, needs_object_ids: parser.has_keyvalue })
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    in_filter: bool,
    in_subscript: bool,
    has_keyvalue: bool,
}

fn in_word(c: char) -> bool {
    !c.is_ascii_whitespace() && !"?%$.[]{}()|&!=<>@#,*:-+/\\\"".contains(c)
}

/// Skips spaces and comments.
fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_ascii_start();
        match text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

impl From<Test> for Expr {
    fn from(test: Test) -> Expr {
        Expr::Test(test.into())
    }
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<char> {
        self.rest = skip_blanks(self.rest);
        self.rest.chars().next()
    }

    fn eat(&mut self, symbol: &str) -> bool {
        skip_blanks(self.rest).strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = skip_blanks(self.rest);
        let (word, rest) = text.split_at(text.find(|c| !in_word(c)).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let start = self.rest;
        let is_found = self.word().eq_ignore_ascii_case(word);
        self.rest = if is_found { self.rest } else { start };
        is_found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        let is_found =
            if token.starts_with(in_word) { self.eat_word(token) } else { self.eat(token) };
        if is_found { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Error {
        match skip_blanks(self.rest).chars().next() {
            None => err!(SYNTAX_ERROR, "syntax error at end of jsonpath input"),
            Some(c) => err!(SYNTAX_ERROR, "syntax error at or near \"{c}\" of jsonpath input"),
        }
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > DEPTH_MAX {
            bail!(STATEMENT_TOO_COMPLEX, "a jsonpath cannot be nested more than {DEPTH_MAX} deep");
        }
        Ok(())
    }

    fn test(&self, expr: Expr) -> Result<Test> {
        if let Expr::Test(test) = expr { Ok(*test) } else { Err(self.unexpected()) }
    }

    fn value(&self, expr: Expr) -> Result<Expr> {
        if let Expr::Test(_) = expr { Err(self.unexpected()) } else { Ok(expr) }
    }

    /// Reads operands and the operators between them, which group from the left.
    fn chain(
        &mut self,
        symbols: &[&'static str],
        operand: fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut left = operand(self)?;
        while let Some(&symbol) = symbols.iter().find(|symbol| self.eat(symbol)) {
            self.deepen()?;
            let depth = self.depth;
            let right = operand(self)?;
            self.depth = depth;
            left = match symbol {
                "||" => Test::Or([self.test(left)?, self.test(right)?].into()).into(),
                "&&" => Test::And([self.test(left)?, self.test(right)?].into()).into(),
                _ => Expr::Arithmetic(
                    symbol.as_bytes()[0].into(),
                    [self.value(left)?, self.value(right)?].into(),
                ),
            };
        }
        Ok(left)
    }

    fn disjunction(&mut self) -> Result<Expr> {
        self.deepen()?;
        self.chain(&["||"], |parser| parser.chain(&["&&"], Parser::comparison))
    }

    fn sum(&mut self) -> Result<Expr> {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%"], Parser::signed))
    }

    fn operand(&mut self) -> Result<Expr> {
        self.sum().and_then(|sum| self.value(sum))
    }

    fn comparison(&mut self) -> Result<Expr> {
        if self.eat("!") {
            let inner = self.primary()?;
            return Ok(Test::Not(self.test(inner)?.into()).into());
        }
        let left = self.sum()?;
        Ok(Expr::from(
            if let Some(&(_, comparison)) = COMPARISONS.iter().find(|(symbol, _)| self.eat(symbol))
            {
                Test::Compare(comparison, [self.value(left)?, self.operand()?])
            } else if self.eat_word("starts") {
                self.expect("with")?;
                match self.primary()? {
                    start @ (Expr::Literal(Jsonb::String(_)) | Expr::Variable(_)) => {
                        Test::StartsWith([self.value(left)?, start])
                    }
                    _ => return Err(self.unexpected()),
                }
            } else if self.eat_word("like_regex") {
                self.like_regex(self.value(left)?)?
            } else {
                return Ok(left);
            },
        ))
    }

    fn like_regex(&mut self, text: Expr) -> Result<Test> {
        let pattern = self.string()?;
        let flags = if self.eat_word("flag") { self.string()? } else { String::new() };
        if flags.contains(|flag| !"ismxq".contains(flag)) {
            bail!(SYNTAX_ERROR, "invalid input syntax for type jsonpath");
        }
        if flags.contains('x') && !flags.contains('q') {
            return Err(Error::unsupported("the flag \"x\" of like_regex"));
        }
        Regex::cached(&pattern, regex_options(&flags))?;
        Ok(Test::LikeRegex {
            text,
            pattern,
            flags: "ismxq".matches(|flag| flags.contains(flag)).collect(),
        })
    }

    fn signed(&mut self) -> Result<Expr> {
        let Some(sign @ ('+' | '-')) = self.peek() else { return self.access() };
        self.rest = &self.rest[1..];
        self.deepen()?;
        Ok(match self.signed()? {
            Expr::Literal(Jsonb::Number(n)) => {
                Expr::Literal(Jsonb::Number(if sign == '-' { n.negate() } else { n }))
            }
            operand => Expr::Sign(sign, self.value(operand)?.into()),
        })
    }

    fn access(&mut self) -> Result<Expr> {
        let (base, mut steps) = match self.primary()? {
            Expr::Access(base, steps) => (*base, steps),
            base => (base, Vec::new()),
        };
        while let Some(step) = self.step()? {
            self.deepen()?;
            steps.push(step);
        }
        Ok(if steps.is_empty() { base } else { Expr::Access(base.into(), steps) })
    }

    fn primary(&mut self) -> Result<Expr> {
        if self.eat("(") {
            let inner = self.disjunction()?;
            self.expect(")")?;
            if !self.eat_word("is") {
                return Ok(inner);
            }
            self.expect("unknown")?;
            return Ok(Test::IsUnknown(self.test(inner)?.into()).into());
        }
        if self.eat_word("exists") {
            self.expect("(")?;
            self.deepen()?;
            let path = self.operand()?;
            return self.expect(")").map(|()| Test::Exists(path).into());
        }
        Ok(match self.peek() {
            Some('"') => Expr::Literal(Jsonb::String(self.string()?.into())),
            Some('0'..='9' | '.') => Expr::Literal(Jsonb::Number(self.number()?)),
            _ if self.eat("$") => match self.rest.chars().next() {
                Some('"') => Expr::Variable(self.string()?),
                Some(c) if in_word(c) => Expr::Variable(self.word().into()),
                _ => Expr::Root,
            },
            Some('@') if !self.in_filter => {
                bail!(SYNTAX_ERROR, "@ is not allowed in root expressions")
            }
            _ if self.eat("@") => Expr::Current,
            _ if self.in_subscript && self.eat_word("last") => Expr::Last,
            _ => Expr::Literal(match self.word() {
                "null" => Jsonb::Null,
                word @ ("true" | "false") => Jsonb::Boolean(word == "true"),
                _ => return Err(self.unexpected()),
            }),
        })
    }

    fn number(&mut self) -> Result<Numeric> {
        let mut previous = ' ';
        let ends = |c: char| {
            let is_exponent_sign = matches!((previous, c), ('e' | 'E', '+' | '-'));
            previous = c;
            !(c.is_ascii_alphanumeric() || matches!(c, '.' | '_') || is_exponent_sign)
        };
        let run = &self.rest[..self.rest.find(ends).unwrap_or(self.rest.len())];
        // A second point begins a step, as in `1.5.floor()`.
        let text = &run[..run.match_indices('.').nth(1).map_or(run.len(), |(at, _)| at)];
        if let [b'0', b'0'..=b'9' | b'_', ..]
        | [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', b'_', ..] = text.as_bytes()
        {
            return Err(self.unexpected());
        }
        let number = text.parse().map_err(|_| self.unexpected())?;
        self.rest = &self.rest[text.len()..];
        Ok(number)
    }

    fn string(&mut self) -> Result<String> {
        self.expect("\"")?;
        let text = self.escaped(|c| c != '"')?;
        let unterminated =
            || err!(SYNTAX_ERROR, "unterminated quoted string at end of jsonpath input");
        self.rest = self.rest.strip_prefix('"').ok_or_else(unterminated)?;
        Ok(text)
    }

    /// Takes escapes, and the other characters that belong.
    fn escaped(&mut self, belongs: fn(char) -> bool) -> Result<String> {
        let mut text = String::new();
        while let Some(c) = self.rest.chars().next().filter(|&c| c == '\\' || belongs(c)) {
            self.rest = &self.rest[c.len_utf8()..];
            text.push(if c == '\\' { escape::take(&mut self.rest)? } else { c });
        }
        Ok(text)
    }

    fn step(&mut self) -> Result<Option<Step>> {
        let outer = (self.in_filter, self.in_subscript);
        let step = if self.eat("?") {
            self.in_filter = true;
            self.expect("(")?;
            let test = self.disjunction()?;
            self.expect(")")?;
            Step::Filter(self.test(test)?)
        } else if self.eat("[") {
            self.in_subscript = true;
            let step = if self.eat("*") { Step::Elements } else { self.subscripts()? };
            self.expect("]").map(|()| step)?
        } else if self.eat(".") {
            self.dotted_step()?
        } else {
            return Ok(None);
        };
        (self.in_filter, self.in_subscript) = outer;
        Ok(Some(step))
    }

    fn subscripts(&mut self) -> Result<Step> {
        self.deepen()?;
        let mut subscripts = Vec::new();
        while subscripts.is_empty() || self.eat(",") {
            subscripts
                .push((self.operand()?, self.eat_word("to").then(|| self.operand()).transpose()?));
        }
        Ok(Step::Subscripts(subscripts))
    }

    fn dotted_step(&mut self) -> Result<Step> {
        if self.eat("**") {
            if !self.eat("{") {
                return Ok(Step::Descendants(0, u32::MAX));
            }
            let first = self.level()?;
            let last = if self.eat_word("to") { self.level()? } else { first };
            return self.expect("}").map(|()| Step::Descendants(first, last));
        }
        let name = match self.peek() {
            _ if self.eat("*") => return Ok(Step::Members),
            Some('"') => return self.string().map(Step::Member),
            Some(c) if (in_word(c) || c == '\\') && !c.is_ascii_digit() => self.escaped(in_word)?,
            _ => return Err(self.unexpected()),
        };
        if !self.eat("(") {
            return Ok(Step::Member(name));
        }
        let method = self.method(&name.to_ascii_lowercase())?;
        self.expect(")").map(|()| method)
    }

    /// Reads the arguments of a method.
    fn method(&mut self, name: &str) -> Result<Step> {
        self.has_keyvalue |= name == "keyvalue";
        let has_arguments = self.peek() != Some(')');
        if let Some((name, ty)) = MOMENT_METHODS.into_iter().find(|method| method.0 == name) {
            let precision = (has_arguments && ty != Type::DATE).then(|| self.integer());
            return Ok(Step::Moment(name, ty, precision.transpose()?));
        }
        match name {
            "datetime" => Ok(Step::DateTime(has_arguments.then(|| self.string()).transpose()?)),
            "decimal" => {
                let mut arguments = Vec::new();
                while has_arguments
                    && arguments.len() < 2
                    && (arguments.is_empty() || self.eat(","))
                {
                    let is_negative = !self.eat("+") && self.eat("-");
                    let number = self.integer()?;
                    arguments.push(if is_negative { number.negate() } else { number });
                }
                Ok(Step::Decimal(arguments))
            }
            _ => METHODS
                .into_iter()
                .find(|method| *method == name)
                .map(Step::Method)
                .ok_or_else(|| self.unexpected()),
        }
    }

    fn integer(&mut self) -> Result<Numeric> {
        let digits = self.word();
        if !digits.starts_with(|c: char| c.is_ascii_digit()) || digits.contains(['e', 'E']) {
            return Err(self.unexpected());
        }
        digits.parse().map_err(|_| self.unexpected())
    }

    fn level(&mut self) -> Result<u32> {
        if self.eat_word("last") {
            Ok(u32::MAX)
        } else {
            self.word().parse().map_err(|_| self.unexpected())
        }
    }
}
