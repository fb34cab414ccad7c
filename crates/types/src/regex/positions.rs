//! A set of positions in a text.

use std::collections::VecDeque;

use super::tree::Length;

/// The set keeps runs of neighbouring positions, since a part such as `.*` can end at every
/// position.
#[derive(Default)]
pub(super) struct Positions {
    /// The first and the last position of each run, in order.
    runs: VecDeque<[usize; 2]>,
}

impl Positions {
    /// Adds a position that comes before none of the others.
    pub fn push(&mut self, position: usize, text: &str) {
        match self.runs.back_mut() {
            Some([_, last]) if text.ceil_char_boundary(*last + 1) >= position => *last = position,
            _ => self.runs.push_back([position; 2]),
        }
    }

    /// Removes the position that gives a match the length that it prefers.
    pub fn pop(&mut self, prefers: Length, text: &str) -> Option<usize> {
        if prefers == Length::Shortest {
            let [first, last] = self.runs.pop_front()?;
            if first < last {
                self.runs.push_front([text.ceil_char_boundary(first + 1), last]);
            }
            return Some(first);
        }
        let [first, last] = self.runs.pop_back()?;
        if first < last {
            self.runs.push_back([first, text.floor_char_boundary(last - 1)]);
        }
        Some(last)
    }

    pub fn last(&self) -> Option<usize> {
        self.runs.back().map(|[_, last]| *last)
    }

    pub fn clear(&mut self) {
        self.runs.clear();
    }

    pub fn bytes(&self) -> usize {
        self.runs.capacity() * size_of::<[usize; 2]>()
    }
}
