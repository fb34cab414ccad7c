//! Reading a query: in the syntax of `tsquery`, or as people type it into a search box.

use super::forms::NODES_MAX;
use super::{DISTANCE_MAX, Node, Operand, Operator, Query, bad_distance};
use crate::error::{Result, bail};
use crate::syntax::{Cursor, is_space};
use crate::vector::{Weight, Weights};

/// Adds the nodes that one operand of the text stands for.
pub(crate) type Expand<'e> = dyn Fn(Operand<'static>, &mut Builder) -> Result<()> + 'e;

/// Takes nodes in postfix order, and leaves out stop words with their operators. A phrase still
/// counts the positions that they take up.
#[derive(Default)]
pub(crate) struct Builder {
    nodes: Vec<Node<'static>>,
    parts: Vec<Part>,
}

/// A formula that awaits its operator.
#[derive(Clone, Copy)]
enum Part {
    /// Only stop words, the last of which is so many positions after the first.
    Stopped { width: u16 },
    /// Something is left, with so many positions of stop words on each side.
    Kept { before: u16, after: u16 },
}

impl Builder {
    pub fn stop_word(&mut self) {
        self.parts.push(Part::Stopped { width: 0 });
    }

    pub fn push(&mut self, mut node: Node<'static>) -> Result<()> {
        let operands = self.parts.len() - node.arity();
        let part = match (&mut node, &self.parts[operands..]) {
            (Node::Binary(operator), &[left, right]) => join(operator, left, right),
            (_, &[inner]) => inner,
            _ => Part::Kept { before: 0, after: 0 },
        };
        if self.parts.drain(operands..).all(|part| matches!(part, Part::Kept { .. })) {
            self.nodes.push(node);
        }
        self.parts.push(part);
        check_size(self.nodes.len() + self.parts.len())
    }

    pub fn finish(self) -> Query<'static> {
        Query { nodes: self.nodes }
    }
}

fn check_size(nodes: usize) -> Result<()> {
    if nodes > NODES_MAX {
        bail!(TooLarge, "tsquery is too large");
    }
    Ok(())
}

fn join(operator: &mut Operator, left: Part, right: Part) -> Part {
    use Part::{Kept, Stopped};
    let Operator::Phrase(distance) = operator else {
        return match (left, right) {
            (Stopped { width: a }, Stopped { width: b }) => Stopped { width: a.max(b) },
            (Stopped { .. }, kept) | (kept, Stopped { .. }) => kept,
            _ => Kept { before: 0, after: 0 },
        };
    };
    let given = *distance;
    let across = |a: u16, b: u16| (a + given + b).min(DISTANCE_MAX);
    match (left, right) {
        (Stopped { width: a }, Stopped { width: b }) => Stopped { width: across(a, b) },
        (Stopped { width }, Kept { before, after }) => {
            Kept { before: across(width, before), after }
        }
        (Kept { before, after }, Stopped { width }) => Kept { before, after: across(after, width) },
        (Kept { before, after: a }, Kept { before: b, after }) => {
            *distance = across(a, b);
            Kept { before, after }
        }
    }
}

/// Turns operators in infix order into postfix order.
#[derive(Default)]
struct Infix {
    builder: Builder,
    /// The operators that wait for their right sides. `None` is an open parenthesis.
    waiting: Vec<Option<Node<'static>>>,
}

impl Infix {
    fn wait(&mut self, node: Option<Node<'static>>) -> Result<()> {
        self.waiting.push(node);
        check_size(self.waiting.len())
    }

    fn binary(&mut self, operator: Operator) -> Result<()> {
        let node = Node::Binary(operator);
        self.reduce(node.precedence())?;
        self.wait(Some(node))
    }

    /// Emits the waiting operators that bind at least so tightly, back to the open parenthesis.
    fn reduce(&mut self, precedence: u8) -> Result<()> {
        let binds =
            |top: &mut Option<Node>| top.as_ref().is_some_and(|n| n.precedence() >= precedence);
        while let Some(Some(node)) = self.waiting.pop_if(binds) {
            self.builder.push(node)?;
        }
        Ok(())
    }
}

fn is_operator(c: char) -> bool {
    matches!(c, '!' | '&' | '|' | '(' | ')' | '<')
}

pub(crate) fn plain_operand(text: &str) -> Operand<'static> {
    Operand { lexeme: text.to_owned().into(), weights: Weights::default(), is_prefix: false }
}

impl Query<'static> {
    pub fn parse(text: &str) -> Result<Query<'static>> {
        Query::parse_with(text, &|operand, builder| builder.push(Node::Operand(operand)))
    }

    pub(crate) fn parse_with(text: &str, expand: &Expand) -> Result<Query<'static>> {
        let mut cursor = Cursor::new("tsquery", text);
        let mut infix = Infix::default();
        if !cursor.has_more() {
            return Ok(Query::default());
        }
        loop {
            while let Some(sign) = cursor.take_if(|c| c == '!' || c == '(') {
                infix.wait((sign == '!').then_some(Node::Not))?;
                cursor.has_more();
            }
            expand(operand(&mut cursor)?, &mut infix.builder)?;
            while cursor.has_more() && cursor.eat(')') {
                infix.reduce(0)?;
                infix.waiting.pop().ok_or_else(|| cursor.error())?;
            }
            if cursor.rest.is_empty() {
                infix.reduce(0)?;
                return infix
                    .waiting
                    .is_empty()
                    .then(|| infix.builder.finish())
                    .ok_or_else(|| cursor.error());
            }
            infix.binary(operator(&mut cursor)?)?;
            cursor.has_more();
        }
    }

    /// Reads words, "phrases", `or` and `-`. No text is a syntax error.
    pub(crate) fn parse_web_search(text: &str, expand: &Expand) -> Result<Query<'static>> {
        let is_ignored = |c| is_space(c) || is_operator(c);
        let mut cursor = Cursor::new("tsquery", text);
        let mut infix = Infix::default();
        loop {
            for _ in cursor.take_while(|c| is_ignored(c) || c == '-').matches('-') {
                infix.wait(Some(Node::Not))?;
            }
            let words = if cursor.eat('"') {
                let phrase = cursor.take_while(|c| c != '"');
                cursor.eat('"');
                phrase
            } else {
                let start = cursor.rest;
                cursor.eat(':');
                cursor.take_while(|c| !is_ignored(c) && c != '"' && c != ':');
                &start[..start.len() - cursor.rest.len()]
            };
            expand(plain_operand(words), &mut infix.builder)?;
            cursor.take_while(is_ignored);
            if cursor.rest.is_empty() {
                infix.reduce(0)?;
                return Ok(infix.builder.finish());
            }
            infix.binary(if eat_or(&mut cursor) { Operator::Or } else { Operator::And })?;
        }
    }
}

fn operand(cursor: &mut Cursor) -> Result<Operand<'static>> {
    match cursor.peek() {
        None => bail!(Syntax, "no operand in tsquery: \"{}\"", cursor.text),
        Some(':') => return Err(cursor.error()),
        Some(_) => {}
    }
    let mut operand = plain_operand(&cursor.lexeme(is_operator)?);
    if cursor.eat(':') {
        for c in cursor.take_while(|c| c == '*' || Weight::of_letter(c).is_some()).chars() {
            match Weight::of_letter(c) {
                Some(weight) => operand.weights.insert(weight),
                None => operand.is_prefix = true,
            }
        }
    }
    Ok(operand)
}

fn operator(cursor: &mut Cursor) -> Result<Operator> {
    let operator = match cursor.take_if(is_operator) {
        Some('&') => return Ok(Operator::And),
        Some('|') => return Ok(Operator::Or),
        Some('<') if cursor.eat('-') => Operator::Phrase(1),
        Some('<') => match cursor.take_while(|c| c.is_ascii_digit()) {
            "" => return Err(cursor.error()),
            digits => Operator::phrase(digits.parse().map_err(|_| bad_distance())?)?,
        },
        _ => return Err(cursor.error()),
    };
    if cursor.eat('>') && !cursor.rest.is_empty() { Ok(operator) } else { Err(cursor.error()) }
}

/// Takes the word `or`, unless it is the last.
fn eat_or(cursor: &mut Cursor) -> bool {
    let Some((word, rest)) = cursor.rest.split_at_checked(2) else { return false };
    let mut after = rest.chars();
    let is_or = word.eq_ignore_ascii_case("or")
        && after.next().is_some_and(|c| !c.is_alphanumeric() && c != '-' && c != '_')
        && !after.all(is_space);
    if is_or {
        cursor.rest = rest;
    }
    is_or
}
