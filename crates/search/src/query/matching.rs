//! Whether a document matches a query.
//!
//! Outside a phrase the operators are those of logic. Inside one they work on sets of positions.

use super::{Node, Operand, Operator, Query, Step};
use crate::error::{Result, bail};
use crate::vector::Vector;

/// Bounds the time and the memory of one match: the most positions that its nodes may have in all.
const PLACES_MAX: usize = 1 << 25;

/// Where a document has a part of a query.
#[derive(Clone, Default)]
pub(crate) struct Places {
    /// The positions at which a match ends, in rising order.
    pub ends: Vec<u32>,
    /// How many positions a match ends after its start.
    pub width: u32,
    /// Whether the part matches everywhere except at `ends`.
    pub is_inverted: bool,
    /// Whether the part depends on a lexeme that the document has without positions.
    pub is_unknown: bool,
}

impl Places {
    pub fn at(mut ends: Vec<u32>) -> Places {
        ends.sort_unstable();
        ends.dedup();
        Places { ends, ..Places::default() }
    }

    fn is_nowhere(&self) -> bool {
        self.ends.is_empty() && !self.is_inverted && !self.is_unknown
    }

    /// Whether a phrase is known to match.
    pub fn is_somewhere(&self) -> bool {
        !self.is_unknown && !self.is_nowhere()
    }

    fn joined(operator: Operator, left: Places, right: Places) -> Places {
        let is_or = operator == Operator::Or;
        let holds = |left: bool, right: bool| if is_or { left || right } else { left && right };
        if !holds(!left.is_nowhere(), !right.is_nowhere()) {
            return Places::default();
        }
        if left.is_unknown || right.is_unknown {
            return Places { is_unknown: true, ..Places::default() };
        }
        let [a, b] = [&left, &right].map(|side| if side.is_nowhere() { 0 } else { side.width });
        // The sides of AND and OR start together.
        let (width, shifts) = match operator {
            Operator::Phrase(distance) => {
                let shift = b.saturating_add(distance.into());
                (a.saturating_add(shift), [shift, 0])
            }
            _ => (a.max(b), [b.saturating_sub(a), a.saturating_sub(b)]),
        };
        let sides = [(&left, shifts[0]), (&right, shifts[1])];
        let is_inverted = holds(left.is_inverted, right.is_inverted);
        let is_listed = |end: &u32| {
            let [left, right] = sides.map(|(side, shift)| {
                let own = end.checked_sub(shift);
                own.is_some_and(|own| side.ends.binary_search(&own).is_ok()) != side.is_inverted
            });
            holds(left, right) != is_inverted
        };
        let ends = sides
            .iter()
            .flat_map(|&(side, shift)| side.ends.iter().map(move |end| end.saturating_add(shift)));
        Places { width, is_inverted, ..Places::at(ends.filter(is_listed).collect()) }
    }
}

/// How to make a value for the nodes that are not inside a phrase.
pub(crate) trait Logic: Sized {
    fn of_operand(places: Places) -> Self;
    fn of_phrase(places: Places) -> Self;
    fn not(self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
}

impl Logic for bool {
    fn of_operand(places: Places) -> bool {
        !places.is_nowhere()
    }

    fn of_phrase(places: Places) -> bool {
        places.is_somewhere()
    }

    fn not(self) -> bool {
        !self
    }

    fn and(self, other: bool) -> bool {
        self && other
    }

    fn or(self, other: bool) -> bool {
        self || other
    }
}

enum Outcome<T> {
    InPhrase(Places),
    Outside(T),
}

impl Query<'_> {
    /// Returns whether a vector, in its stored form, matches.
    pub fn matches_stored(&self, vector: &[u8]) -> Result<bool> {
        const FEW_NODES: usize = 16;
        let is_wanted = |lexeme: &[u8]| {
            self.nodes.len() > FEW_NODES || self.operands().any(|(_, own)| own.accepts(lexeme))
        };
        self.matches(&Vector::decode_where(vector, is_wanted)?)
    }

    pub fn matches(&self, vector: &Vector) -> Result<bool> {
        self.holds(|_, operand| {
            let entries = vector.find(&operand.lexeme, operand.is_prefix);
            let positions = entries.iter().flat_map(|entry| &entry.positions);
            let admitted = positions.filter(|at| operand.weights.admits(at.weight));
            let is_unknown = entries.iter().any(|entry| entry.positions.is_empty());
            let mut ends =
                Vec::with_capacity(entries.iter().map(|entry| entry.positions.len().max(1)).sum());
            ends.extend(admitted.map(|at| u32::from(at.number)));
            Places { is_unknown, ..Places::at(ends) }
        })
    }

    /// Returns whether the query holds, if `find` tells where the operand at each index is.
    pub(crate) fn holds(&self, find: impl Fn(usize, &Operand) -> Places) -> Result<bool> {
        Ok(self.evaluate(find)?.unwrap_or(false))
    }

    pub(crate) fn evaluate<T: Logic>(
        &self,
        find: impl Fn(usize, &Operand) -> Places,
    ) -> Result<Option<T>> {
        use Outcome::{InPhrase, Outside};
        let in_phrase = self.nodes_in_phrases();
        let mut spent = 0;
        let root = self.fold(|index, step| {
            let is_inside = in_phrase.get(index) == Some(&true);
            let places = match step {
                _ if spent > PLACES_MAX => return Outside(T::of_phrase(Places::default())),
                Step::Operand(operand) => find(index, operand),
                Step::Not(InPhrase(inner)) => Places { is_inverted: !inner.is_inverted, ..inner },
                Step::Not(Outside(inner)) => return Outside(inner.not()),
                Step::Binary(operator, InPhrase(left), InPhrase(right)) => {
                    Places::joined(operator, left, right)
                }
                Step::Binary(Operator::Or, Outside(a), Outside(b)) => return Outside(a.or(b)),
                Step::Binary(_, Outside(a), Outside(b)) => return Outside(a.and(b)),
                Step::Binary(..) => {
                    unreachable!("both sides of an operator are in a phrase, or neither")
                }
            };
            spent += places.ends.capacity();
            match self.nodes[index] {
                _ if is_inside => InPhrase(places),
                Node::Operand(_) => Outside(T::of_operand(places)),
                _ => Outside(T::of_phrase(places)),
            }
        });
        if spent > PLACES_MAX {
            bail!(TooLarge, "the query matches too many words of the document");
        }
        Ok(if let Some(Outside(value)) = root { Some(value) } else { None })
    }

    /// Tells of each node whether a phrase is above it. The list is empty if there is no phrase.
    fn nodes_in_phrases(&self) -> Vec<bool> {
        let is_phrase = |node: &Node| matches!(node, Node::Binary(Operator::Phrase(_)));
        if !self.nodes.iter().any(is_phrase) {
            return Vec::new();
        }
        let mut inside = vec![false; self.nodes.len()];
        // How many operands the outermost phrase still lacks.
        let mut lacking = 0;
        for (node, inside) in self.nodes.iter().zip(&mut inside).rev() {
            *inside = lacking > 0;
            if *inside || is_phrase(node) {
                lacking = lacking + node.arity() - usize::from(*inside);
            }
        }
        inside
    }
}
