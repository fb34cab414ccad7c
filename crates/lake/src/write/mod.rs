//! Writing lake tables: new files, deleted rows, and the commit that lists them in the catalog.

mod background;
pub mod bulk;
pub mod changes;
pub mod commit;
pub mod copy_to;
mod intents;
pub mod load;
pub mod new_file;
pub mod writer;
