//! Tarn's transactions, snapshots, versions and locks.
