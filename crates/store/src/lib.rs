//! Tarn's log, base file and data folder.
