//! PostgreSQL's wire protocol for Tarn.
