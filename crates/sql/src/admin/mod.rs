//! What an operator does with a data folder: opening, checking and watching it, and making room.
mod auto_analyze;
mod check;
mod damage;
mod lake_upkeep;
mod lifecycle;
mod observe;
mod room;

pub use self::check::Checked;
pub use self::observe::{Figures, LongHeldSnapshot};
