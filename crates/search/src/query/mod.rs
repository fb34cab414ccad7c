//! `tsquery`: a formula over lexemes.
//!
//! A query is a list of nodes in postfix order. A chain of thousands of ORs is a tree as deep, so
//! nothing walks it by recursion: [`Query::fold`] does so with a stack of its own.

mod forms;
pub(crate) mod matching;
pub(crate) mod parse;
mod rewrite;

use std::borrow::Cow;
use std::collections::HashSet;

use crate::error::{Error, Result, err};
use crate::vector::Weights;

const DISTANCE_MAX: u16 = 16384;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand<'a> {
    pub lexeme: Cow<'a, str>,
    /// If any are given, the weights at which the lexeme counts.
    pub weights: Weights,
    pub is_prefix: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    /// The right side starts so many positions after the end of the left.
    Phrase(u16),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node<'a> {
    Operand(Operand<'a>),
    Not,
    Binary(Operator),
}

/// A node, with what a fold has made of its operands.
pub enum Step<'q, 'a, T> {
    Operand(&'q Operand<'a>),
    Not(T),
    Binary(Operator, T, T),
}

/// The nodes are one whole formula, or none. An empty query matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query<'a> {
    nodes: Vec<Node<'a>>,
}

impl Operand<'_> {
    pub(crate) fn accepts(&self, lexeme: &[u8]) -> bool {
        let own = self.lexeme.as_bytes();
        if self.is_prefix { lexeme.starts_with(own) } else { lexeme == own }
    }
}

impl Operator {
    pub fn phrase(distance: i64) -> Result<Operator> {
        let distance = u16::try_from(distance).ok().filter(|&distance| distance <= DISTANCE_MAX);
        distance.map(Operator::Phrase).ok_or_else(bad_distance)
    }
}

fn bad_distance() -> Error {
    err!(
        InvalidParameter,
        "distance in phrase operator must be an integer value between zero and {DISTANCE_MAX} inclusive"
    )
}

impl Node<'_> {
    /// How tightly the node binds.
    fn precedence(&self) -> u8 {
        match self {
            Node::Binary(Operator::Or) => 1,
            Node::Binary(Operator::And) => 2,
            Node::Binary(Operator::Phrase(_)) => 3,
            Node::Not => 4,
            Node::Operand(_) => 5,
        }
    }

    fn arity(&self) -> usize {
        match self {
            Node::Operand(_) => 0,
            Node::Not => 1,
            Node::Binary(_) => 2,
        }
    }
}

impl<'a> Query<'a> {
    /// Returns `None` unless the nodes are a formula.
    fn checked(nodes: Vec<Node<'a>>) -> Option<Query<'a>> {
        let depth = nodes
            .iter()
            .try_fold(0, |depth: usize, node| Some(depth.checked_sub(node.arity())? + 1));
        (depth? <= 1).then_some(Query { nodes })
    }

    pub fn nodes(&self) -> &[Node<'a>] {
        &self.nodes
    }

    /// Lists the operands from left to right, each with the index of its node.
    pub(crate) fn operands(&self) -> impl DoubleEndedIterator<Item = (usize, &Operand<'a>)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| match node {
            Node::Operand(operand) => Some((index, operand)),
            _ => None,
        })
    }

    /// Computes a value for each node, given with its index, from those of its operands. Returns
    /// that of the root, unless the query is empty.
    pub fn fold<'q, T>(&'q self, mut step: impl FnMut(usize, Step<'q, 'a, T>) -> T) -> Option<T> {
        let mut stack = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let input = match node {
                Node::Operand(operand) => Step::Operand(operand),
                Node::Not => Step::Not(stack.pop()?),
                Node::Binary(operator) => {
                    let right = stack.pop()?;
                    Step::Binary(*operator, stack.pop()?, right)
                }
            };
            stack.push(step(index, input));
        }
        stack.pop()
    }

    pub fn negated(mut self) -> Query<'a> {
        if !self.nodes.is_empty() {
            self.nodes.push(Node::Not);
        }
        self
    }

    pub fn join(mut self, operator: Operator, right: Query<'a>) -> Query<'a> {
        let has_both = !self.nodes.is_empty() && !right.nodes.is_empty();
        self.nodes.extend(right.nodes);
        self.nodes.extend(has_both.then_some(Node::Binary(operator)));
        self
    }

    /// Returns whether this query has every lexeme of another.
    pub fn has_lexemes_of(&self, other: &Query) -> bool {
        let own: HashSet<&str> = self.operands().map(|(_, operand)| &*operand.lexeme).collect();
        other.operands().all(|(_, operand)| own.contains(&*operand.lexeme))
    }

    /// Returns the part that says which lexemes a document must have.
    pub fn without_negations(&self) -> Query<'a> {
        let mut nodes = Vec::new();
        // The value of a node is where its part of `nodes` starts.
        self.fold(|_, step| match step {
            Step::Operand(operand) => {
                nodes.push(Node::Operand(operand.clone()));
                Some(nodes.len() - 1)
            }
            Step::Binary(operator, Some(start), Some(_)) => {
                nodes.push(Node::Binary(operator));
                Some(start)
            }
            Step::Not(start)
            | Step::Binary(Operator::Or, start, None)
            | Step::Binary(Operator::Or, None, start) => {
                nodes.truncate(start?);
                None
            }
            Step::Binary(_, left, right) => left.or(right),
        });
        Query { nodes }
    }
}
