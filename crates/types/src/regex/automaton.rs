//! Thompson's construction, and the outline by which a match is divided among the groups.

use std::collections::HashMap;
use std::ops::Range;

use super::too_complex;
use super::tree::{Anchor, Class, Length, Node};
use crate::error::Result;

const PARTS_MAX: usize = 100_000;
/// Each copy of a class has its own ranges, so a large one counts as several parts.
const RANGES_PER_PART: usize = 16;

/// A step of the automaton. Each goes on to the next step, unless it says otherwise.
pub(super) enum Step {
    Char(Class),
    Anchor(Anchor),
    /// The body is the steps up to `after`.
    Look {
        is_ahead: bool,
        is_negated: bool,
        after: usize,
    },
    /// Goes both to the next step and to the given step.
    Fork(usize),
    Jump(usize),
}

/// A run of steps, which is entered at its start and has matched when it reaches its end.
pub(super) struct Part {
    pub steps: Range<usize>,
    pub prefers: Length,
    /// The numbers of the groups inside.
    pub groups: Range<usize>,
    pub shape: Shape,
}

pub(super) enum Shape {
    /// The part has no group or back reference, so how it matches is of no interest.
    Plain,
    Group(usize, Box<Part>),
    /// The part's steps match whatever the group could, and the text is compared afterwards.
    BackReference {
        group: usize,
        ignores_case: bool,
        min: u32,
        max: Option<u32>,
    },
    Sequence(Vec<Part>),
    Choice(Vec<Part>),
    Repeat {
        body: Box<Part>,
        min: u32,
        max: Option<u32>,
    },
}

pub(super) struct Automaton {
    pub steps: Vec<Step>,
    pub whole: Part,
    pub has_back_references: bool,
}

impl Automaton {
    pub fn new(tree: &Node) -> Result<Automaton> {
        let mut builder = Builder::default();
        let whole = builder.part(tree)?;
        let has_back_references = tree.any(&|node| matches!(node, Node::BackReference { .. }));
        Ok(Automaton { steps: builder.steps, whole, has_back_references })
    }
}

#[derive(Default)]
struct Builder {
    steps: Vec<Step>,
    /// How many parts have been made. Counted repetition multiplies them, and each has only a few
    /// steps of its own.
    parts: usize,
    /// The steps of each group that has been laid out, by its number.
    groups: HashMap<usize, Range<usize>>,
}

fn is_dissected(node: &Node) -> bool {
    node.any(&|inner| matches!(inner, Node::Group(Some(_), _) | Node::BackReference { .. }))
}

/// Whether nothing in a node prefers another length than `length`.
fn agrees(node: &Node, length: Option<Length>) -> bool {
    let clashes = |node: &Node| node.prefers().is_some_and(|own| Some(own) != length);
    !node.any(&clashes)
}

impl Builder {
    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// Makes the part from the steps since `start`.
    fn finish(&self, start: usize, prefers: Option<Length>, shape: Shape) -> Part {
        let groups = match &shape {
            Shape::Plain | Shape::BackReference { .. } => 0..0,
            Shape::Group(number, body) => *number..body.groups.end.max(number + 1),
            Shape::Repeat { body, .. } => body.groups.clone(),
            Shape::Sequence(parts) | Shape::Choice(parts) => {
                let all = parts
                    .iter()
                    .map(|part| part.groups.clone())
                    .filter(|groups| !groups.is_empty());
                all.reduce(|first, last| first.start..last.end).unwrap_or(0..0)
            }
        };
        let prefers = prefers.unwrap_or(Length::Longest);
        Part { steps: start..self.steps.len(), prefers, groups, shape }
    }

    fn part(&mut self, node: &Node) -> Result<Part> {
        self.parts += 1;
        if self.parts > PARTS_MAX {
            return Err(too_complex());
        }
        let start = self.steps.len();
        let shape = match node {
            Node::Char(class) => {
                self.parts += class.ranges.len() / RANGES_PER_PART;
                self.push(Step::Char(class.clone()));
                Shape::Plain
            }
            Node::Anchor(anchor) => {
                self.push(Step::Anchor(*anchor));
                Shape::Plain
            }
            &Node::Look { is_ahead, is_negated, ref body } => {
                self.push(Step::Jump(0));
                let after = self.part(body)?.steps.end;
                self.steps[start] = Step::Look { is_ahead, is_negated, after };
                Shape::Plain
            }
            Node::Sequence(items) => Shape::Sequence(self.sequence(items)?),
            Node::Choice(branches) => Shape::Choice(self.choice(branches)?),
            Node::Group(None, body) => self.part(body)?.shape,
            Node::Group(Some(number), body) => {
                let body = self.part(body)?;
                self.groups.insert(*number, body.steps.clone());
                Shape::Group(*number, body.into())
            }
            &Node::BackReference { group, ignores_case } => {
                self.copy_group(group)?;
                Shape::BackReference { group, ignores_case, min: 1, max: Some(1) }
            }
            &Node::Repeat { ref body, min, max, .. } => {
                self.repeat(body, min, max, node.prefers())?
            }
        };
        Ok(self.finish(
            start,
            node.prefers(),
            if is_dissected(node) { shape } else { Shape::Plain },
        ))
    }

    /// Lays out a group's steps again, without the conditions on what surrounds its text.
    fn copy_group(&mut self, number: usize) -> Result<()> {
        let steps = self.groups.get(&number).cloned().unwrap_or_default();
        let shift = self.steps.len() - steps.start;
        let ranges = self.steps[steps.clone()].iter().map(|step| match step {
            Step::Char(class) => class.ranges.len(),
            _ => 0,
        });
        self.parts += steps.len() + ranges.sum::<usize>() / RANGES_PER_PART;
        if self.parts > PARTS_MAX {
            return Err(too_complex());
        }
        for step in steps {
            self.push(match self.steps[step] {
                Step::Char(ref class) => Step::Char(class.clone()),
                Step::Anchor(_) => Step::Jump(step + 1 + shift),
                Step::Look { after: target, .. } | Step::Jump(target) => Step::Jump(target + shift),
                Step::Fork(other) => Step::Fork(other + shift),
            });
        }
        Ok(())
    }

    /// Lays out a sequence. Neighbouring plain items that prefer the same length become one part.
    fn sequence(&mut self, items: &[Node]) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        let mut run: Option<(usize, Option<Length>)> = None;
        for item in items {
            let (start, prefers) = run.unwrap_or((self.steps.len(), None));
            let prefers = prefers.or(item.prefers());
            if !is_dissected(item) && agrees(item, prefers) {
                self.part(item)?;
                run = Some((start, prefers));
            } else {
                parts.extend(
                    run.take().map(|(start, prefers)| self.finish(start, prefers, Shape::Plain)),
                );
                parts.push(self.part(item)?);
            }
        }
        parts.extend(run.map(|(start, prefers)| self.finish(start, prefers, Shape::Plain)));
        Ok(parts)
    }

    fn choice(&mut self, branches: &[Node]) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        for (number, branch) in (1..).zip(branches) {
            let fork = (number < branches.len()).then(|| self.push(Step::Fork(0)));
            parts.push(self.part(branch)?);
            let next = self.push(Step::Jump(0)) + 1;
            fork.into_iter().for_each(|fork| self.steps[fork] = Step::Fork(next));
        }
        let end = self.steps.len();
        parts.iter().for_each(|part| self.steps[part.steps.end] = Step::Jump(end));
        Ok(parts)
    }

    fn repeat(
        &mut self,
        body: &Node,
        min: u32,
        max: Option<u32>,
        prefers: Option<Length>,
    ) -> Result<Shape> {
        let start = self.steps.len();
        if let &Node::BackReference { group, ignores_case } = body {
            self.copies(body, min, max)?;
            return Ok(Shape::BackReference { group, ignores_case, min, max });
        }
        // Only the last round captures. So if there must be a round, the rounds before the last
        // need no dividing.
        if min > 0
            && is_dissected(body)
            && !body.any(&|inner| matches!(inner, Node::BackReference { .. }))
        {
            self.copies(body, min - 1, max.map(|max| max - 1))?;
            let others = self.finish(start, prefers, Shape::Plain);
            return Ok(Shape::Sequence(vec![others, self.part(body)?]));
        }
        let last = self.copies(body, min, max)?;
        Ok(last.map_or(Shape::Plain, |body| Shape::Repeat { body: body.into(), min, max }))
    }

    /// Lays out the rounds of a repetition, and returns the last.
    fn copies(&mut self, body: &Node, min: u32, max: Option<u32>) -> Result<Option<Part>> {
        let mut last = None;
        let mut forks = Vec::new();
        for round in 0..max.unwrap_or(min + 1) {
            forks.extend((round >= min).then(|| self.push(Step::Fork(0))));
            last = Some(self.part(body)?);
        }
        if max.is_none() {
            self.push(Step::Jump(forks[0]));
        }
        let end = self.steps.len();
        forks.into_iter().for_each(|fork| self.steps[fork] = Step::Fork(end));
        Ok(last)
    }
}
