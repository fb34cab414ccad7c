//! `ts_rewrite`: replacing a part of a query, whatever the order of its ANDs and ORs.

use std::cmp::Ordering;

use super::forms::NODES_MAX;
use super::{Node, Operator, Query, Step};
use crate::error::{Result, bail, err};

/// Rewriting works by recursion. A chain of ANDs or of ORs is one level.
const DEPTH_MAX: usize = 256;

/// The children are in PostgreSQL's order, the right one first, which decides that of the result.
#[derive(Clone)]
struct Tree<'a> {
    node: Node<'a>,
    children: Vec<Tree<'a>>,
    /// The query that stands in the place of this tree.
    is_substitute: bool,
}

impl<'a> Query<'a> {
    /// Replaces each occurrence of `target`. An empty substitute removes them.
    pub fn rewrite(&self, target: &Query<'a>, substitute: &Query<'a>) -> Result<Query<'a>> {
        let (Some(tree), Some(target)) = (self.tree(true)?, target.tree(true)?) else {
            return Ok(self.clone());
        };
        let substitute = substitute.tree(false)?.map(|tree| Tree { is_substitute: true, ..tree });
        let mut room = NODES_MAX;
        let size = substitute.as_ref().map_or(0, Tree::size);
        let mut copy = || {
            room = room.checked_sub(size).ok_or_else(|| err!(TooLarge, "tsquery is too large"))?;
            Ok(substitute.clone())
        };
        let mut nodes = Vec::new();
        if let Some(tree) = tree.replace(&target, &mut copy)? {
            tree.write(&mut nodes);
        }
        Ok(Query { nodes })
    }

    /// Puts the operands of ANDs and ORs in the order that a rewrite leaves them in.
    pub fn sorted(&self) -> Result<Query<'a>> {
        let mut nodes = Vec::new();
        self.tree(true)?.into_iter().for_each(|tree| tree.write(&mut nodes));
        Ok(Query { nodes })
    }

    /// A tree that `is_normal` has its chains of ANDs and ORs flat and sorted.
    fn tree(&self, is_normal: bool) -> Result<Option<Tree<'a>>> {
        let root = self.fold(|index, step: Step<Result<(Tree, usize)>>| {
            let node = self.nodes[index].clone();
            let is_chain = is_normal && matches!(node, Node::Binary(Operator::And | Operator::Or));
            let operands = match step {
                Step::Operand(_) => Vec::new(),
                Step::Not(inner) => vec![inner?],
                Step::Binary(_, left, right) => vec![right?, left?],
            };
            let mut children = Vec::new();
            let mut depth = 0;
            for (mut child, below) in operands {
                if is_chain && child.node == node {
                    if child.children.len() > children.len() {
                        std::mem::swap(&mut children, &mut child.children);
                    }
                    children.append(&mut child.children);
                    depth = depth.max(below);
                } else {
                    children.push(child);
                    depth = depth.max(below + 1);
                }
            }
            if depth > DEPTH_MAX {
                bail!(TooComplex, "ts_rewrite takes queries that nest at most {DEPTH_MAX} deep");
            }
            Ok((Tree { node, children, is_substitute: false }, depth))
        });
        let mut tree = root.transpose()?.map(|(tree, _)| tree);
        tree.iter_mut().filter(|_| is_normal).for_each(Tree::sort);
        Ok(tree)
    }
}

impl<'a> Tree<'a> {
    fn size(&self) -> usize {
        1 + self.children.iter().map(Tree::size).sum::<usize>()
    }

    fn sort(&mut self) {
        self.children.iter_mut().for_each(Tree::sort);
        if !matches!(self.node, Node::Binary(Operator::Phrase(_))) {
            self.children.sort_by(Tree::compare);
        }
    }

    fn compare(&self, other: &Tree) -> Ordering {
        let pairs = self.children.iter().zip(&other.children);
        (self.node.tag().cmp(&other.node.tag()))
            .then(other.children.len().cmp(&self.children.len()))
            .then_with(|| {
                let mut orderings = pairs.map(|(own, other)| own.compare(other));
                orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
            })
            .then_with(|| match (&self.node, &other.node) {
                (Node::Operand(a), Node::Operand(b)) => {
                    (a.rank(), &*a.lexeme).cmp(&(b.rank(), &b.lexeme))
                }
                (Node::Binary(Operator::Phrase(a)), Node::Binary(Operator::Phrase(b))) => b.cmp(a),
                _ => Ordering::Equal,
            })
    }

    fn replace(
        mut self,
        target: &Tree,
        substitute: &mut dyn FnMut() -> Result<Option<Tree<'a>>>,
    ) -> Result<Option<Tree<'a>>> {
        if self.is_substitute {
            return Ok(Some(self));
        }
        if self.compare(target).is_eq() {
            return substitute();
        }
        if self.children.is_empty() {
            return Ok(Some(self));
        }
        if self.node == target.node && self.children.len() > target.children.len() {
            let mut wanted = target.children.iter().peekable();
            let is_kept = |own: &Tree| wanted.next_if(|next| own.compare(next).is_eq()).is_none();
            let kept: Vec<_> = self.children.iter().map(is_kept).collect();
            if wanted.next().is_none() {
                let mut kept = kept.into_iter();
                self.children.retain(|_| kept.next() == Some(true));
                self.children.extend(substitute()?);
                self.sort();
            }
        }
        let children = self.children.into_iter().map(|child| child.replace(target, substitute));
        self.children = children.filter_map(Result::transpose).collect::<Result<_>>()?;
        Ok(if self.children.len() < self.node.arity() { self.children.pop() } else { Some(self) })
    }

    /// Appends the nodes in postfix order.
    fn write(self, nodes: &mut Vec<Node<'a>>) {
        let operators = self.children.len().saturating_sub(1).max(1);
        let mut children = self.children;
        // From left to right PostgreSQL has the third child to the last, the second and the first.
        let turn = children.len().min(2);
        children[..turn].reverse();
        children.rotate_left(turn);
        children.into_iter().for_each(|child| child.write(nodes));
        nodes.extend(std::iter::repeat_n(self.node, operators));
    }
}
