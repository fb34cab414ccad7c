//! Checkpoints and clean-up: moving versions from memory to the base, and erasing them from there.
//!
//! The checkpointer and the cleaner borrow the version store and the commit path. Only one of
//! the two runs at a time, which the lock on their `state` ensures.
//!
//! | File | Job |
//! |---|---|
//! | `state` | What one checkpoint or pass of clean-up leaves for the next |
//! | `fold` | Turning one key's pending changes into versions, which both of them do |
//! | `checkpoint` | The checkpointer |
//! | `cleanup` | The cleaner |
//! | `scheduler` | When they run, and how writers wait for them |
//! | `reclaim` | Running both to get out of a full disk |
//! | `background` | The thread that runs them |

mod background;
mod checkpoint;
pub(crate) mod cleanup;
mod fold;
pub(crate) mod reclaim;
pub(crate) mod scheduler;
pub(crate) mod state;
