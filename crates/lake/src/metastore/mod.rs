//! What users see of the lake beside their own tables: its procedures, and its catalog as tables.

pub mod procedures;
pub mod tables;
