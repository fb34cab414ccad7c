//! No statement and no connection can take the server down.

mod faults;
mod large_statements;
mod limits;
