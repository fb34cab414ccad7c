//! The answers, plans and privileges of statements.

mod catalog;
mod differential;
mod inverted;
mod partitions;
mod plan_reuse;
mod plans;
mod privileges;
mod slt;
mod spill;
