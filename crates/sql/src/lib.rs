//! Tarn's catalog, binder, planner and row executor.
