//! The commit path: how a transaction's changes become durable, and then visible.
//!
//! | File | Job |
//! |---|---|
//! | `record` | The stored form of one commit in the log |
//! | `request` | All that one commit brings to the queue |
//! | `room` | Whether the disk has room for commits |
//! | `trigger` | Asking for a checkpoint, and waiting for it, when the log grows |
//! | `publish` | Making durable commits visible, and handing their row locks on |
//! | `group` | The queue, and the leader that writes it to the log |
//! | `counter` | Ids that are reserved in logged blocks |
//! | `path` | All of these together, and the system commit |

pub(crate) mod checkpoint_request;
pub(crate) mod counter;
pub(crate) mod group;
pub(crate) mod path;
mod publish;
pub(crate) mod record;
pub(crate) mod request;
pub(crate) mod room;
