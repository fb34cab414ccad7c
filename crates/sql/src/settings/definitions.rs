//! The table of built-in settings.
//!
//! A hint tunes a part of PostgreSQL that Tarn does not have, and changes no result. It is checked
//! and remembered. Any other setting accepts only the values that Tarn honours.

use super::kind::SettingKind::{self, Always, Bool, Choice, Integer, Isolation, Names, Real, Text};
use super::kind::{BLOCKS, KILOBYTES, MILLISECONDS, Unit};
use super::text;

pub struct SettingDefinition {
    pub name: &'static str,
    pub kind: SettingKind,
    pub default: &'static str,
    pub description: &'static str,
    /// Whether the client is told of every change.
    pub is_reported: bool,
    pub is_read_only: bool,
}

const HINT: &str = "Accepted as a hint; has no effect.";
const PLANNER: &str = "Tells the planner whether to favour this kind of plan.";
const COST: SettingKind = Real { min: 0.0, max: f64::MAX };
const SHARE: SettingKind = Real { min: 0.0, max: 1.0 };
const TIMEOUT: SettingKind = at_least(0, &MILLISECONDS);
const MESSAGE_LEVELS: &[&str] = &[
    "debug5", "debug4", "debug3", "debug2", "debug1", "log", "info", "notice", "warning", "error",
];

/// Sorted by name.
#[rustfmt::skip]
pub const DEFINITIONS: &[SettingDefinition] = &[
    setting("application_name", Text(text::application_name), "", "The name that the client gives itself.").reported(),
    setting("array_nulls", Always(true), "on", "Whether NULL in an array's text is a null."),
    setting("backend_flush_after", Integer { min: 0, max: 256, unit: Some(&BLOCKS) }, "0", HINT),
    setting("bytea_output", one_of(&["hex", "escape"]), "hex", "The text form of bytea."),
    setting("check_function_bodies", Bool, "on", "Whether CREATE FUNCTION checks the body."),
    setting("client_encoding", Text(text::encoding), "UTF8", "The client's character set.").reported(),
    setting("client_min_messages", one_of(MESSAGE_LEVELS), "notice", "The least severe message that is sent to the client."),
    setting("constraint_exclusion", one_of(&["partition", "on", "off"]), "partition", HINT),
    setting("cpu_index_tuple_cost", COST, "0.005", HINT),
    setting("cpu_operator_cost", COST, "0.0025", HINT),
    setting("cpu_tuple_cost", COST, "0.01", HINT),
    setting("cursor_tuple_fraction", Real { min: 0.0, max: 1.0 }, "0.1", HINT),
    setting("DateStyle", SettingKind::DateStyle, "ISO, MDY", "The text form of dates.").reported(),
    setting("deadlock_timeout", at_least(1, &MILLISECONDS), "1s", "How long to wait for a lock before looking for a deadlock."),
    setting("default_statistics_target", between(1, 10_000), "100", HINT),
    setting("default_table_access_method", one_of(&["heap", "lake"]), "heap", "How new tables are stored."),
    setting("default_tablespace", Text(text::empty), "", "Where new tables are stored."),
    setting("default_text_search_config", Text(text::search_config), "pg_catalog.english", "The language of text search, where a call names none."),
    setting("default_toast_compression", one_of(&["pglz", "lz4"]), "pglz", HINT),
    setting("default_transaction_deferrable", Bool, "off", "Whether new transactions are deferrable."),
    setting("default_transaction_isolation", Isolation, "read committed", "The isolation level of new transactions."),
    setting("default_transaction_read_only", Bool, "off", "Whether new transactions are read-only.").reported(),
    setting("default_with_oids", Always(false), "off", "Whether new tables have an oid column."),
    setting("effective_cache_size", at_least(1, &BLOCKS), "4GB", HINT),
    setting("effective_io_concurrency", between(0, 1000), "16", HINT),
    setting("enable_async_append", Bool, "on", HINT),
    setting("enable_bitmapscan", Bool, "on", PLANNER),
    setting("enable_distinct_reordering", Bool, "on", HINT),
    setting("enable_gathermerge", Bool, "on", HINT),
    setting("enable_group_by_reordering", Bool, "on", HINT),
    setting("enable_hashagg", Bool, "on", HINT),
    setting("enable_hashjoin", Bool, "on", PLANNER),
    setting("enable_incremental_sort", Bool, "on", HINT),
    setting("enable_indexonlyscan", Bool, "on", PLANNER),
    setting("enable_indexscan", Bool, "on", PLANNER),
    setting("enable_material", Bool, "on", HINT),
    setting("enable_memoize", Bool, "on", HINT),
    setting("enable_mergejoin", Bool, "on", PLANNER),
    setting("enable_nestloop", Bool, "on", PLANNER),
    setting("enable_parallel_append", Bool, "on", HINT),
    setting("enable_parallel_hash", Bool, "on", HINT),
    setting("enable_partition_pruning", Bool, "on", HINT),
    setting("enable_partitionwise_aggregate", Bool, "off", HINT),
    setting("enable_partitionwise_join", Bool, "off", HINT),
    setting("enable_presorted_aggregate", Bool, "on", HINT),
    setting("enable_self_join_elimination", Bool, "on", HINT),
    setting("enable_seqscan", Bool, "on", PLANNER),
    setting("enable_sort", Bool, "on", PLANNER),
    setting("enable_tidscan", Bool, "on", HINT),
    setting("escape_string_warning", Bool, "on", HINT),
    setting("extra_float_digits", between(-15, 3), "1", "The digits shown of a float; above 0, the shortest exact form."),
    setting("file_copy_method", one_of(&["copy"]), "copy", HINT),
    setting("from_collapse_limit", between(1, i32::MAX), "8", HINT),
    fact("fsync", "on", "Whether commits are synced to disk."),
    setting("geqo", Bool, "on", HINT),
    setting("geqo_effort", between(1, 10), "5", HINT),
    setting("geqo_generations", between(0, i32::MAX), "0", HINT),
    setting("geqo_pool_size", between(0, i32::MAX), "0", HINT),
    setting("geqo_seed", Real { min: 0.0, max: 1.0 }, "0", HINT),
    setting("geqo_selection_bias", Real { min: 1.5, max: 2.0 }, "2", HINT),
    setting("geqo_threshold", between(2, i32::MAX), "12", HINT),
    setting("hash_mem_multiplier", Real { min: 1.0, max: 1000.0 }, "2", HINT),
    setting("idle_in_transaction_session_timeout", TIMEOUT, "0", "How long a session may be idle inside a transaction."),
    setting("idle_session_timeout", TIMEOUT, "0", "How long a session may be idle outside a transaction."),
    fact("in_hot_standby", "off", "Whether this server is a standby.").reported(),
    fact("integer_datetimes", "on", "Whether times are stored as integers.").reported(),
    setting("IntervalStyle", one_of(&["postgres", "postgres_verbose", "sql_standard", "iso_8601"]), "postgres", "The text form of intervals.").reported(),
    setting("io_combine_limit", Integer { min: 1, max: 128, unit: Some(&BLOCKS) }, "128kB", HINT),
    SettingDefinition { kind: Text(text::any), ..fact("is_superuser", "on", "Whether the current role is a superuser.").reported() },
    setting("jit", Bool, "off", HINT),
    setting("jit_above_cost", Real { min: -1.0, max: f64::MAX }, "100000", HINT),
    setting("jit_inline_above_cost", Real { min: -1.0, max: f64::MAX }, "500000", HINT),
    setting("jit_optimize_above_cost", Real { min: -1.0, max: f64::MAX }, "500000", HINT),
    setting("join_collapse_limit", between(1, i32::MAX), "8", HINT),
    setting("lc_messages", Text(text::english), "C", "The language of messages."),
    setting("lc_monetary", Text(text::c_locale), "C", "The locale for amounts of money."),
    setting("lc_numeric", Text(text::c_locale), "C", "The locale for numbers."),
    setting("lc_time", Text(text::c_locale), "C", "The locale for dates and times."),
    setting("lock_timeout", TIMEOUT, "0", "How long a statement may wait for a lock."),
    setting("logical_decoding_work_mem", Integer { min: 64, max: i32::MAX, unit: Some(&KILOBYTES) }, "64MB", HINT),
    setting("maintenance_io_concurrency", between(0, 1000), "16", HINT),
    setting("maintenance_work_mem", at_least(64, &KILOBYTES), "64MB", HINT),
    fact("max_connections", "500", "The most clients that a server admits at once."),
    fact("max_function_args", "100", "The most arguments in a call."),
    fact("max_identifier_length", "63", "The most bytes in a name."),
    fact("max_index_keys", "32", "The most columns in an index."),
    setting("max_parallel_maintenance_workers", between(0, 1024), "0", HINT),
    setting("max_parallel_workers", between(0, 1024), "0", HINT),
    setting("max_parallel_workers_per_gather", between(0, 1024), "0", HINT),
    fact("max_prepared_transactions", "0", "The most transactions prepared for two-phase commit."),
    setting("min_parallel_index_scan_size", Integer { min: 0, max: 715_827_882, unit: Some(&BLOCKS) }, "512kB", HINT),
    setting("min_parallel_table_scan_size", Integer { min: 0, max: 715_827_882, unit: Some(&BLOCKS) }, "8MB", HINT),
    setting("parallel_leader_participation", Bool, "on", HINT),
    setting("parallel_setup_cost", COST, "1000", HINT),
    setting("parallel_tuple_cost", COST, "0.1", HINT),
    setting("password_encryption", first_of(&["scram-sha-256", "md5"]), "scram-sha-256", "How passwords are hashed."),
    setting("pg_trgm.similarity_threshold", SHARE, "0.3", "The least similarity at which % holds."),
    setting("pg_trgm.strict_word_similarity_threshold", SHARE, "0.5", "The least similarity at which <<% holds."),
    setting("pg_trgm.word_similarity_threshold", SHARE, "0.6", "The least similarity at which <% holds."),
    setting("plan_cache_mode", one_of(&["auto", "force_generic_plan", "force_custom_plan"]), "auto", "Whether a statement with parameters is planned for the values of each run."),
    setting("quote_all_identifiers", Always(false), "off", "Whether generated SQL quotes every name."),
    setting("random_page_cost", COST, "4", HINT),
    setting("recursive_worktable_factor", Real { min: 0.001, max: 1000000.0 }, "10", HINT),
    fact("reserved_connections", "0", "How many of the connections only members of pg_use_reserved_connections get."),
    setting("restrict_nonsystem_relation_kind", Names, "", "With view among its words, no statement may read a user's view."),
    fact("role", "none", "The role that SET ROLE has chosen."),
    setting("row_security", Bool, "on", "Whether policies hide rows, as opposed to failing the statement."),
    fact("scram_iterations", "4096", "How many rounds of hashing a new password gets.").reported(),
    setting("search_path", Names, "\"$user\", public", "The schemas in which names are looked up.").reported(),
    setting("seq_page_cost", COST, "1", HINT),
    fact("server_encoding", "UTF8", "The character set of stored text.").reported(),
    fact("server_version", "18.0", "The version of PostgreSQL that Tarn follows.").reported(),
    fact("server_version_num", "180000", "That version as a number."),
    fact("session_authorization", "postgres", "The session's role.").reported(),
    setting("session_replication_role", one_of(&["origin", "replica", "local"]), "origin", "Whether foreign keys are enforced: not under replica."),
    setting("standard_conforming_strings", Always(true), "on", "Whether a backslash in a plain string is literal.").reported(),
    setting("statement_timeout", TIMEOUT, "0", "How long a statement may run."),
    fact("superuser_reserved_connections", "3", "How many of the connections only superusers get."),
    setting("synchronize_seqscans", Bool, "on", HINT),
    setting("synchronous_commit", one_of(&["local", "remote_write", "remote_apply", "on", "off"]), "on", "Accepted as a hint; every commit is synced."),
    setting("tarn.accelerate", Bool, "on", "Whether large scans, and the work above them, run in bulk on all cores."),
    setting("tarn.accelerate_min_rows", between(0, i32::MAX), "50000", "The rows from which a table counts as large."),
    fact("tarn.dropped_size", "auto", "The most space that dropped and truncated tables may take."),
    fact("tarn.history_retention", "15min", "How far back the database's past can be read."),
    fact("tarn.history_size", "1GB", "The most space that the database's past may take."),
    setting("tarn.lake_inline_rows", Integer { min: 0, max: 10_000, unit: None }, "1000", "The most rows that a commit leaves inline in a lake table."),
    setting("tarn.lake_lease", at_least(1000, &MILLISECONDS), "30s", "How long a silent node keeps its files in a shared lake."),
    setting("tarn.lake_min_free_space", at_least(0, &KILOBYTES), "100MB", "The free space that a new storage needs."),
    fact("tarn.lake_retention", "7d", "How long the lake keeps its snapshots."),
    setting("tarn.operator_memory", at_least(-1, &KILOBYTES), "-1", "The memory at which a step that runs row by row spills; -1 leaves that to the budget."),
    setting("tarn.stall_timeout", TIMEOUT, "10min", "How long a statement waits for its client to send COPY data or to read results."),
    setting("temp_buffers", at_least(100, &BLOCKS), "8MB", HINT),
    setting("temp_file_limit", at_least(-1, &KILOBYTES), "-1", "The most that a session's temporary files take; -1 is half of the free disk, for all sessions."),
    setting("TimeZone", SettingKind::Zone, "UTC", "The zone in which times are read and shown.").reported(),
    setting("transaction_timeout", TIMEOUT, "0", "How long a transaction may last."),
    setting("transform_null_equals", Always(false), "off", "Whether = NULL means IS NULL."),
    setting("vacuum_buffer_usage_limit", Integer { min: 0, max: 16_777_216, unit: Some(&KILOBYTES) }, "2MB", HINT),
    setting("vacuum_cost_delay", Integer { min: 0, max: 100, unit: Some(&MILLISECONDS) }, "0", HINT),
    setting("vacuum_cost_limit", between(1, 10_000), "200", HINT),
    setting("vacuum_cost_page_dirty", between(0, 10_000), "20", HINT),
    setting("vacuum_cost_page_hit", between(0, 10_000), "1", HINT),
    setting("vacuum_cost_page_miss", between(0, 10_000), "2", HINT),
    setting("vacuum_failsafe_age", between(0, 2_100_000_000), "1600000000", HINT),
    setting("vacuum_freeze_min_age", between(0, 1_000_000_000), "50000000", HINT),
    setting("vacuum_freeze_table_age", between(0, 2_000_000_000), "150000000", HINT),
    setting("vacuum_max_eager_freeze_failure_rate", Real { min: 0.0, max: 1.0 }, "0.03", HINT),
    setting("vacuum_multixact_failsafe_age", between(0, 2_100_000_000), "1600000000", HINT),
    setting("vacuum_multixact_freeze_min_age", between(0, 1_000_000_000), "5000000", HINT),
    setting("vacuum_multixact_freeze_table_age", between(0, 2_000_000_000), "150000000", HINT),
    setting("vacuum_truncate", Bool, "on", HINT),
    setting("work_mem", at_least(64, &KILOBYTES), "4MB", HINT),
    setting("xmloption", first_of(&["content", "document"]), "content", "How XML text is read."),
];

pub fn find(name: &str) -> Option<usize> {
    DEFINITIONS.iter().position(|definition| definition.name.eq_ignore_ascii_case(name))
}

/// [`find`] for constants: a name that is not in the table does not compile.
pub const fn index_of(name: &str) -> usize {
    let mut index = 0;
    while !DEFINITIONS[index].name.eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}

const fn setting(
    name: &'static str,
    kind: SettingKind,
    default: &'static str,
    description: &'static str,
) -> SettingDefinition {
    SettingDefinition { name, kind, default, description, is_reported: false, is_read_only: false }
}

/// A setting that can only be shown.
const fn fact(
    name: &'static str,
    value: &'static str,
    description: &'static str,
) -> SettingDefinition {
    let kind = match value.as_bytes() {
        b"on" | b"off" => Bool,
        _ if i32::from_str_radix(value, 10).is_ok() => between(0, i32::MAX),
        _ => Text(text::any),
    };
    SettingDefinition { is_read_only: true, ..setting(name, kind, value, description) }
}

/// The settings that only a running statement or the session reads. Hints are read by nothing.
const UNSEEN_BY_PLANS: [&str; 18] = [
    "application_name",
    "client_min_messages",
    "deadlock_timeout",
    "default_transaction_deferrable",
    "default_transaction_isolation",
    "default_transaction_read_only",
    "idle_in_transaction_session_timeout",
    "idle_session_timeout",
    "lock_timeout",
    "password_encryption",
    "statement_timeout",
    "synchronous_commit",
    "tarn.lake_inline_rows",
    "tarn.lake_lease",
    "tarn.operator_memory",
    "tarn.stall_timeout",
    "temp_file_limit",
    "transaction_timeout",
];

impl SettingDefinition {
    pub fn may_affect_plans(&self) -> bool {
        self.description != HINT && !UNSEEN_BY_PLANS.contains(&self.name)
    }

    const fn reported(self) -> Self {
        Self { is_reported: true, ..self }
    }
}

const fn between(min: i32, max: i32) -> SettingKind {
    Integer { min, max, unit: None }
}

const fn at_least(min: i32, unit: &'static Unit) -> SettingKind {
    Integer { min, max: i32::MAX, unit: Some(unit) }
}

const fn one_of(words: &'static [&'static str]) -> SettingKind {
    Choice { words, honoured: words.len() }
}

const fn first_of(words: &'static [&'static str]) -> SettingKind {
    Choice { words, honoured: 1 }
}
