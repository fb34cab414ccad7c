//! The values of single settings, in the types that their users want.

use std::time::Duration;

use tarn_types::{Charset, DateStyle, IntervalStyle, Severity, TimeZone};

use super::definitions::index_of;
use super::{IsolationLevel, Settings};

/// Defines a getter for each setting named. Its place in the table is found when compiling.
macro_rules! getters {
    ($read:ident -> $type:ty: $($name:ident),+) => {$(
        pub fn $name(&self) -> $type {
            self.current().built_in[const { index_of(stringify!($name)) }].$read()
        }
    )+};
}

impl Settings {
    /// Whether `client_min_messages` lets a message through.
    pub fn wants(&self, severity: Severity) -> bool {
        let least = self.current().built_in[const { index_of("client_min_messages") }].text();
        match severity {
            Severity::Debug => least.starts_with("debug"),
            Severity::Log => least.starts_with("debug") || least == "log",
            Severity::Notice => !matches!(least, "warning" | "error"),
            Severity::Warning => least != "error",
            Severity::Info | Severity::Error | Severity::Fatal => true,
        }
    }

    pub fn client_encoding(&self) -> Charset {
        match self.current().built_in[const { index_of("client_encoding") }].text() {
            "UTF8" => Charset::UTF8,
            name => Charset::named(name).unwrap_or(Charset::UTF8),
        }
    }

    pub fn interval_style(&self) -> IntervalStyle {
        match self.current().built_in[const { index_of("IntervalStyle") }].text() {
            "postgres_verbose" => IntervalStyle::Verbose,
            "sql_standard" => IntervalStyle::Standard,
            "iso_8601" => IntervalStyle::Iso8601,
            _ => IntervalStyle::Postgres,
        }
    }

    /// Returns whether the session's writes pass foreign keys by.
    pub fn is_replica(&self) -> bool {
        self.current().built_in[const { index_of("session_replication_role") }].text() == "replica"
    }

    /// Returns `None` if batch execution is off.
    pub fn accelerate_min_rows(&self) -> Option<f64> {
        let values = &self.current().built_in;
        let rows = values[const { index_of("tarn.accelerate_min_rows") }].integer();
        values[const { index_of("tarn.accelerate") }].is_on().then_some(rows.into())
    }

    /// A client that stalls is at least as idle as one that sends nothing.
    pub fn stall_limit(&self) -> Option<Duration> {
        let limit = self.current().built_in[const { index_of("tarn.stall_timeout") }].timeout();
        limit.into_iter().chain(self.idle_in_transaction_session_timeout()).min()
    }

    pub fn operator_memory_bytes(&self) -> usize {
        let kilobytes =
            self.current().built_in[const { index_of("tarn.operator_memory") }].integer();
        usize::try_from(kilobytes).map_or(usize::MAX, |kilobytes| kilobytes.saturating_mul(1024))
    }

    pub fn temp_file_limit_bytes(&self) -> Option<u64> {
        let kilobytes = self.current().built_in[const { index_of("temp_file_limit") }].integer();
        u64::try_from(kilobytes).ok().map(|kilobytes| kilobytes << 10)
    }

    pub fn lake_lease(&self) -> Duration {
        self.current().built_in[const { index_of("tarn.lake_lease") }].timeout().unwrap_or_default()
    }

    pub fn lake_min_free_kilobytes(&self) -> u64 {
        self.current().built_in[const { index_of("tarn.lake_min_free_space") }]
            .integer()
            .unsigned_abs()
            .into()
    }

    getters!(zone -> TimeZone: timezone);
    getters!(date_style -> DateStyle: datestyle);
    getters!(timeout -> Option<Duration>: statement_timeout, lock_timeout, transaction_timeout,
        idle_in_transaction_session_timeout, idle_session_timeout);
    getters!(duration -> Duration: deadlock_timeout);
    getters!(isolation -> IsolationLevel: default_transaction_isolation);
    getters!(integer -> i32: extra_float_digits);
    getters!(text -> &str: plan_cache_mode, application_name, bytea_output);
    getters!(names -> &[String]: search_path, restrict_nonsystem_relation_kind);
    getters!(is_on -> bool: default_transaction_read_only, default_transaction_deferrable,
        check_function_bodies, enable_seqscan, enable_indexscan, enable_bitmapscan, enable_hashjoin, enable_nestloop);
}
