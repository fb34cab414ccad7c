//! Real drivers and tools.

pub mod drivers;
mod dump;
mod postgres_tools;
mod rust_client;
