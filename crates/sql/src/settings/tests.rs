use std::time::Duration;

use tarn_types::Severity;

use super::*;

fn settings() -> Settings {
    Settings::new(&[("application_name".into(), "app".into())]).unwrap()
}

/// The value that SHOW gives after a SET, or the SQLSTATE.
fn set_and_show(name: &str, value: &str) -> String {
    let mut settings = settings();
    match settings.set(name, Some(value), false) {
        Ok(()) => settings.show(name).unwrap().1,
        Err(error) => error.code.code().to_owned(),
    }
}

#[test]
fn values_are_checked_and_respelt() {
    for (name, value, expected) in [
        ("statement_timeout", "60000", "1min"),
        ("statement_timeout", " 1.5 s ", "1500ms"),
        ("statement_timeout", "-1", "22023"),
        ("statement_timeout", "1MB", "22023"),
        ("statement_timeout", "100d", "22023"),
        ("statement_timeout", "nan", "22023"),
        ("work_mem", "2048", "2MB"),
        ("temp_buffers", "1024", "8MB"),
        ("JIT", "tr", "on"),
        ("jit", "o", "22023"),
        ("synchronous_commit", "false", "off"),
        ("random_page_cost", "1.10", "1.1"),
        ("default_transaction_isolation", "Repeatable Read", "repeatable read"),
        ("client_encoding", "'utf-8'", "UTF8"),
        ("client_encoding", "iso-8859-1", "LATIN1"),
        ("client_encoding", "johab", "0A000"),
        ("log_statement", "all", "0A000"),
        ("max_stack_depth", "1024", "1MB"),
        ("datestyle", "iso", "ISO, MDY"),
        ("datestyle", "ISO, DMY", "ISO, DMY"),
        ("datestyle", "german", "German, DMY"),
        ("datestyle", "dmy, ymd", "22023"),
        ("timezone", "etc/utc", "Etc/UTC"),
        ("timezone", "-3.5", "<-03:30>+03:30"),
        ("timezone", "europe/oslo", "Europe/Oslo"),
        ("timezone", "Mars/Olympus", "22023"),
        ("intervalstyle", "SQL_standard", "sql_standard"),
        ("intervalstyle", "nice", "22023"),
        ("standard_conforming_strings", "off", "0A000"),
        ("application_name", "é", "\\xc3\\xa9"),
        ("search_path", "a,,b", "22023"),
        ("server_version", "19", "55P02"),
        ("colour", "red", "42704"),
        ("tarn.colour", "red", "42704"),
        ("my.colour", "red", "red"),
        ("my..colour", "red", "42602"),
    ] {
        assert_eq!(set_and_show(name, value), expected, "{name} = {value}");
    }
}

#[test]
fn getters_give_the_defaults() {
    let defaults = settings();
    let timeouts = [
        defaults.statement_timeout(),
        defaults.lock_timeout(),
        defaults.transaction_timeout(),
        defaults.idle_in_transaction_session_timeout(),
        defaults.idle_session_timeout(),
    ];
    assert_eq!(timeouts, [None; 5]);
    assert_eq!(defaults.deadlock_timeout(), Duration::from_secs(1));
    assert_eq!(defaults.default_transaction_isolation(), IsolationLevel::ReadCommitted);
    assert_eq!(defaults.search_path(), ["$user", "public"]);
    assert_eq!(defaults.extra_float_digits(), 1);
    assert!(
        defaults.check_function_bodies()
            && defaults.enable_indexscan()
            && defaults.wants(Severity::Notice)
    );
    assert!(
        !defaults.default_transaction_read_only() && !defaults.default_transaction_deferrable()
    );
    assert!(defaults.all().is_sorted_by_key(|(name, ..)| name.to_lowercase()));
}

#[test]
fn search_path_keeps_quoted_names() {
    let mut settings = settings();
    let names = ["My \"own\", really", "public", ""].map(String::from);
    let value = tarn_bind::join_arguments("search_path", &names).unwrap();
    settings.set("search_path", Some(&value), false).unwrap();
    assert_eq!(settings.search_path(), names);
    assert!(tarn_bind::join_arguments("work_mem", &names).is_err());
}

#[test]
fn changes_follow_the_transaction() {
    let mut settings = settings();
    let set = |settings: &mut Settings, value, local| {
        settings.set("application_name", value, local).unwrap()
    };

    set(&mut settings, Some("kept"), false);
    set(&mut settings, Some("local"), true);
    let mark = settings.mark();
    set(&mut settings, Some("undone"), false);
    let version = settings.version();
    settings.rollback_to(mark);
    assert_ne!(settings.version(), version);
    assert_eq!(settings.application_name(), "local");
    settings.commit();
    assert_eq!(settings.application_name(), "kept");

    set(&mut settings, None, false);
    assert_eq!(settings.application_name(), "app");
    settings.rollback();
    assert_eq!(settings.application_name(), "kept");
    settings.reset_all();
    assert_eq!(settings.application_name(), "app");
}

#[test]
fn a_custom_name_outlives_its_value() {
    let mut settings = settings();
    assert!(settings.show("my.user").is_err());
    settings.set("My.User", Some("ann"), true).unwrap();
    settings.commit();
    assert_eq!(settings.show("my.user").unwrap(), ("My.User".into(), String::new()));
}

#[test]
fn only_real_changes_are_reported() {
    let mut settings = settings();
    assert!(settings.take_changed().contains(&("server_version", "18.0".into())));
    settings.set("work_mem", Some("1GB"), false).unwrap();
    settings.set("application_name", Some("new"), false).unwrap();
    assert_eq!(settings.take_changed(), [("application_name", "new".into())]);
    assert_eq!(settings.take_changed(), []);
    settings.rollback();
    assert_eq!(settings.take_changed(), [("application_name", "app".into())]);
}
