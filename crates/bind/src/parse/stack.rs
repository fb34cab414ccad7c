//! Room on the stack for the parser library, which recurses over trees without looking.
//!
//! The room is sized for the largest frames of any build profile, so every build takes the same
//! paths. Stack that is not touched costs no memory.

use std::ops::{Deref, DerefMut};

/// Decoding a node takes 30 KiB unoptimised, and two tokens open at most three nodes.
const BYTES_PER_TOKEN: usize = 64 << 10;
/// Dropping a node takes far less.
const DROP_BYTES_PER_TOKEN: usize = 1 << 10;
/// The library refuses a tree that is more than this many nodes deep.
const TOKENS_MAX: usize = 5_000;
/// For the frames that any statement needs.
const TOKENS_MIN: usize = 8;

/// Counts the tokens that could each open a level of the tree. The count includes quoted text, so
/// no disagreement with the scanner can make it too low.
fn nesting_tokens(text: &str) -> usize {
    let mut previous = b' ';
    let opens = |&byte: &u8| match (std::mem::replace(&mut previous, byte), byte) {
        (before, b'a'..=b'z' | b'A'..=b'Z') => !before.is_ascii_alphabetic() && before != b'_',
        (_, b',' | b')' | b']' | b'\'' | b'"' | b'_' | b'.' | b';') => false,
        _ => byte.is_ascii_punctuation(),
    };
    TOKENS_MIN + text.bytes().filter(opens).take(TOKENS_MAX).count()
}

/// Runs work that decodes, copies or prints the tree of `text`, or a part of it.
pub(crate) fn with_stack_for<T>(text: &str, work: impl FnOnce() -> T) -> T {
    let bytes = nesting_tokens(text) * BYTES_PER_TOKEN;
    if stacker::remaining_stack().is_some_and(|remaining| remaining >= bytes) {
        return work();
    }
    // The library works out its depth limit only while on the thread's own stack. On any other
    // stack it keeps the last limit, or a default that allows under 200 levels.
    let _ = pg_query::parse("", 0);
    stacker::grow(bytes, work)
}

/// Drops a tree that came from `text`.
pub(crate) fn drop_tree<T>(tree: T, text: &str) {
    drop_with(tree, text.len());
}

fn drop_with<T>(tree: T, tokens: usize) {
    let bytes = (TOKENS_MIN + tokens.min(TOKENS_MAX)) * DROP_BYTES_PER_TOKEN;
    stacker::maybe_grow(bytes, bytes, || drop(tree));
}

/// A copy of a part of a tree, which may be dropped with little stack left.
pub(crate) struct Subtree<T: Default> {
    tree: T,
    tokens: usize,
}

impl<T: Clone + Default> Subtree<T> {
    pub fn copy(tree: &T, text: &str) -> Subtree<T> {
        Subtree { tree: with_stack_for(text, || tree.clone()), tokens: text.len() }
    }
}

impl<T: Default> Deref for Subtree<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.tree
    }
}

impl<T: Default> DerefMut for Subtree<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.tree
    }
}

impl<T: Default> Drop for Subtree<T> {
    fn drop(&mut self) {
        drop_with(std::mem::take(&mut self.tree), self.tokens);
    }
}
