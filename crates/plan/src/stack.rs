//! Guarding the stack against deep trees.

use tarn_types::{Result, bail};

/// More than any one step of binding or running a statement uses before the next check, in
/// any build profile.
const STACK_RESERVE_BYTES: usize = 512 << 10;

/// Fails before deep nesting or recursion can overflow the stack.
#[inline]
pub fn check_stack() -> Result<()> {
    if stacker::remaining_stack().is_some_and(|bytes| bytes < STACK_RESERVE_BYTES) {
        bail!(STATEMENT_TOO_COMPLEX, "stack depth limit exceeded");
    }
    Ok(())
}
