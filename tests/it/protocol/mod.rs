//! The wire protocol, and logging in.

mod fuzz;
mod login;
mod messages;
mod notifications;
