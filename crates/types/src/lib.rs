//! PostgreSQL's values, casts and functions.
