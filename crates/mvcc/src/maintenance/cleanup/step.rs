//! Walking a tree in short steps, between which a checkpoint can run.

use std::ops::{Bound, ControlFlow};

use tarn_store::{Base, Direction, TreeId, Writer};

use crate::base::layout::{KeyRange, borrow_bounds};
use crate::error::{Error, Result};

/// How much one write to the base examines, so that checkpoints can run in between.
pub(super) const STEP_BYTES: usize = 4 << 20;

/// Passes the next entries of `remaining` to `visit` until `budget` bytes are spent. Splits their
/// range off `remaining`, and returns it.
pub(super) fn next_step(
    base: &Base,
    tree: TreeId,
    remaining: &mut Option<KeyRange>,
    budget: &mut usize,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<KeyRange> {
    let mut step = remaining.take().ok_or_else(|| Error::Internal("nothing remains".into()))?;
    let mut last = None;
    base.read(|reader| {
        reader.scan(tree, borrow_bounds(&step), Direction::Forward, |key, bytes| {
            visit(key, bytes)?;
            *budget = budget.saturating_sub(key.len() + bytes.len());
            if *budget > 0 {
                return Ok::<_, Error>(ControlFlow::Continue(()));
            }
            last = Some(key.to_vec());
            Ok(ControlFlow::Break(()))
        })
    })?;
    if let Some(last) = last {
        let end = std::mem::replace(&mut step.1, Bound::Included(last.clone()));
        *remaining = Some((Bound::Excluded(last), end));
    }
    Ok(step)
}

pub(super) fn remove_if(
    writer: &Writer,
    tree: TreeId,
    range: &KeyRange,
    mut goes: impl FnMut(&[u8], &[u8]) -> Result<bool>,
) -> Result<()> {
    let mut outcome = Ok(());
    writer.tree(tree)?.retain(borrow_bounds(range), |key, bytes| {
        !goes(key, bytes).unwrap_or_else(|error| {
            outcome = Err(error);
            false
        })
    })?;
    outcome
}
