//! Tarn.
