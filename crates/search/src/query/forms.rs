//! The stored, binary and printed forms of a query.
//!
//! The stored form is part of the data format. Its bytes sort as PostgreSQL sorts queries. That
//! order takes no account of weights and prefixes, so they come last:
//!
//! ```text
//! query     the number of nodes and the bytes of their lexemes, in 4 bytes each;
//!           the nodes, last first; the distances of the phrases, inverted, in 2 bytes each;
//!           a byte for each operand: its weights, plus 16 for a prefix
//! node      0 for a phrase, 1 for OR, 2 for AND, 3 for NOT
//!           4, a checksum of the lexeme in 4 bytes, the lexeme, 0
//! ```

use std::cmp::Ordering;
use std::fmt;

use super::{DISTANCE_MAX, Node, Operand, Operator, Query, Step};
use crate::checksum::checksum;
use crate::error::{Result, bail, err};
use crate::syntax::{Bytes, LEXEME_BYTES_MAX, TOTAL_BYTES_MAX, write_quoted};
use crate::vector::{Weight, Weights};

pub(super) const NODES_MAX: usize = 1 << 20;
const PREFIX: u8 = 16;
const OPERAND: u8 = 4;

impl Node<'_> {
    /// The first byte of its stored form.
    pub(super) fn tag(&self) -> u8 {
        match self {
            Node::Binary(Operator::Phrase(_)) => 0,
            Node::Binary(Operator::Or) => 1,
            Node::Binary(Operator::And) => 2,
            Node::Not => 3,
            Node::Operand(_) => OPERAND,
        }
    }

    fn operator(tag: u8) -> Option<Node<'static>> {
        let binary = [Operator::Phrase(1), Operator::Or, Operator::And].get(usize::from(tag));
        binary.map(|&operator| Node::Binary(operator)).or((tag == 3).then_some(Node::Not))
    }
}

impl Operand<'_> {
    /// Operands sort by their checksums, as signed numbers and greatest first.
    pub(super) fn rank(&self) -> u32 {
        checksum(self.lexeme.as_bytes()) ^ i32::MAX as u32
    }
}

impl<'a> Query<'a> {
    /// Returns the stored form, unless the query is too large.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let lengths = || self.operands().map(|(_, operand)| operand.lexeme.len());
        let bytes = lengths().map(|length| length + 1).sum::<usize>();
        if lengths().any(|length| length > LEXEME_BYTES_MAX) {
            bail!(TooLarge, "word is too long in tsquery");
        }
        if bytes > TOTAL_BYTES_MAX || self.nodes.len() > NODES_MAX {
            bail!(TooLarge, "tsquery is too large");
        }
        let mut out = [self.nodes.len() as u32, bytes as u32].map(u32::to_be_bytes).concat();
        let mut distances = Vec::new();
        let mut modifiers = Vec::new();
        for node in self.nodes.iter().rev() {
            out.push(node.tag());
            match node {
                Node::Operand(operand) => {
                    out.extend(operand.rank().to_be_bytes());
                    out.extend(operand.lexeme.bytes().chain([0]));
                    modifiers.push(operand.weights.0 | (u8::from(operand.is_prefix) * PREFIX));
                }
                Node::Binary(Operator::Phrase(distance)) => {
                    distances.extend((!distance).to_be_bytes());
                }
                _ => {}
            }
        }
        Ok([out, distances, modifiers].concat())
    }

    pub fn decode(stored: &'a [u8]) -> Result<Query<'a>> {
        let mut input = Bytes(stored);
        let mut read = || {
            let count = input.u32()?;
            input.u32()?;
            let mut nodes = Vec::with_capacity(stored.len().min(count as usize));
            for _ in 0..count {
                nodes.push(match input.u8()? {
                    OPERAND => {
                        input.u32()?;
                        let lexeme = str::from_utf8(input.terminated()?).ok()?.into();
                        Node::Operand(Operand { lexeme, weights: Weights(0), is_prefix: false })
                    }
                    tag => Node::operator(tag)?,
                });
            }
            for node in &mut nodes {
                if let Node::Binary(Operator::Phrase(distance)) = node {
                    *distance = !input.u16()?;
                }
            }
            for node in &mut nodes {
                if let Node::Operand(operand) = node {
                    let modifiers = input.u8()?;
                    operand.weights = Weights(modifiers % PREFIX);
                    operand.is_prefix = modifiers >= PREFIX;
                }
            }
            nodes.reverse();
            Query::checked(nodes)
        };
        read().ok_or_else(|| err!(Damaged, "stored tsquery is damaged"))
    }

    /// Compares two stored forms, apart from their weights and prefixes.
    pub fn compare(left: &[u8], right: &[u8]) -> Result<Ordering> {
        let end = |stored: &[u8]| Ok(stored.len() - Query::decode(stored)?.operands().count());
        Ok(left[..end(left)?].cmp(&right[..end(right)?]))
    }

    /// Appends PostgreSQL's binary form. `text` appends a lexeme in the client's encoding.
    pub fn send<E>(
        &self,
        out: &mut Vec<u8>,
        text: impl Fn(&str, &mut Vec<u8>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        out.extend((self.nodes.len() as u32).to_be_bytes());
        for node in self.nodes.iter().rev() {
            match node {
                Node::Operand(operand) => {
                    out.extend([1, operand.weights.0, operand.is_prefix.into()]);
                    text(&operand.lexeme, out)?;
                    out.push(0);
                }
                operator => out.extend([2, OPERAND - operator.tag()]),
            }
            if let Node::Binary(Operator::Phrase(distance)) = node {
                out.extend(distance.to_be_bytes());
            }
        }
        Ok(())
    }

    /// Reads PostgreSQL's binary form. `text` decodes a lexeme from the client's encoding.
    pub fn receive(bytes: &[u8], text: impl Fn(&[u8]) -> Option<String>) -> Result<Query<'static>> {
        let mut input = Bytes(bytes);
        let mut read = || {
            let mut nodes = Vec::new();
            for _ in 0..input.u32().filter(|&count| count as usize <= NODES_MAX)? {
                nodes.push(match input.take()? {
                    [1, weights @ ..PREFIX] => Node::Operand(Operand {
                        weights: Weights(weights),
                        is_prefix: input.u8()? != 0,
                        lexeme: text(input.terminated()?).filter(|text| !text.is_empty())?.into(),
                    }),
                    [2, 4] => {
                        Node::Binary(Operator::Phrase(input.u16().filter(|&n| n <= DISTANCE_MAX)?))
                    }
                    [2, code @ 1..4] => Node::operator(OPERAND - code)?,
                    _ => return None,
                });
            }
            nodes.reverse();
            Query::checked(nodes).filter(|_| input.0.is_empty())
        };
        read().ok_or_else(|| err!(InvalidBinary, "invalid external tsquery"))
    }
}

impl fmt::Display for Query<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Operands are printed in the order of their nodes, each with the signs before and after it.
        // The signs before it are collected from the inside outwards.
        let mut before = vec![Vec::new(); self.nodes.len()];
        let mut closings = vec![0; self.nodes.len()];
        // The value of a node is its precedence, and its first and last operands.
        self.fold(|index, step| {
            let own = self.nodes[index].precedence();
            let mut enclose = |(precedence, first, last): (u8, usize, usize), least: u8| {
                if precedence < least {
                    before[first].push(None);
                    closings[last] += 1;
                }
                (first, last)
            };
            match step {
                Step::Operand(_) => (own, index, index),
                Step::Not(inner) => {
                    let (first, last) = enclose(inner, own);
                    before[first].push(Some(index));
                    (own, first, last)
                }
                Step::Binary(operator, left, right) => {
                    let (first, _) = enclose(left, own);
                    let is_phrase = matches!(operator, Operator::Phrase(_));
                    let (middle, last) = enclose(right, own + u8::from(is_phrase));
                    before[middle].push(Some(index));
                    (own, first, last)
                }
            }
        });
        for (index, operand) in self.operands() {
            for sign in before[index].iter().rev() {
                match sign.map(|index| &self.nodes[index]) {
                    None => f.write_str("( "),
                    Some(Node::Binary(Operator::And)) => f.write_str(" & "),
                    Some(Node::Binary(Operator::Or)) => f.write_str(" | "),
                    Some(Node::Binary(Operator::Phrase(1))) => f.write_str(" <-> "),
                    Some(Node::Binary(Operator::Phrase(distance))) => write!(f, " <{distance}> "),
                    Some(_) => f.write_str("!"),
                }?;
            }
            write!(f, "{operand}{}", " )".repeat(closings[index]))?;
        }
        Ok(())
    }
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_quoted(&self.lexeme, f)?;
        if self.is_prefix || !self.weights.is_empty() {
            f.write_str(if self.is_prefix { ":*" } else { ":" })?;
        }
        let mut weights = Weight::ALL.into_iter().rev().filter(|&w| self.weights.contains(w));
        weights.try_for_each(|weight| write!(f, "{}", weight.letter()))
    }
}
