//! The procedures of the schemas `metastore` and `duckdb`.
//!
//! Where SQL has a statement for the same thing, a procedure runs that statement. So it has the
//! same locks, waits and errors.

mod arguments;
mod folder;
mod grant;
mod import;
mod register;
mod secret;
mod storage;
mod table;
mod upkeep;

use tarn_sql::lake::{Procedure, Returns};
use tarn_types::{Type, Value};

/// Lists procedures. Each has a name, parameters with their types and defaults, a result and a
/// body. Only the lake's administrators may call a procedure that is not `pub`.
macro_rules! procedures {
    ($($visibility:vis fn $name:ident($($parameter:ident: $ty:ident $(= $default:literal)?),*) -> $returns:expr;)*) => {
        &[$(Procedure {
            name: stringify!($name),
            parameters: &[$(stringify!($parameter)),*],
            types: &[$(Type::$ty),*],
            defaults: &[$($($default,)?)*],
            returns: $returns,
            is_public: !stringify!($visibility).is_empty(),
        }),*]
    };
}

/// Wraps the body of a procedure that returns nothing.
macro_rules! void {
    ($body:path) => {
        Returns::Value(Type::VOID, |host, args| $body(host, args).map(|()| Value::text("")))
    };
}

/// Wraps the body of a procedure that returns a number of rows or files.
macro_rules! count {
    ($body:path) => {
        Returns::Value(Type::INT8, |host, args| {
            $body(host, args).map(|count| Value::Int(count as i64))
        })
    };
}

pub static PROCEDURES: &[Procedure] = procedures! {
    fn init(force_init: BOOL = "false") -> Returns::Value(Type::TEXT, storage::init);
    fn add_storage(name: TEXT, root_uri: TEXT, tmp_uri: TEXT = "") -> void!(storage::add_storage);
    fn remove_storage(name: TEXT) -> void!(storage::remove_storage);
    fn add_folder(name: TEXT, storage: TEXT, relative_path: TEXT) -> void!(folder::add_folder);
    fn remove_folder(name: TEXT) -> void!(folder::remove_folder);

    fn add_schema(name: TEXT) -> void!(table::add_schema);
    fn remove_schema(name: TEXT) -> void!(table::remove_schema);
    fn add_table(table: TEXT, storage: TEXT, source: TEXT, partition_columns: TEXT = "") -> void!(table::add_table);
    fn rename_table(table: TEXT, new_name: TEXT) -> void!(table::rename_table);
    fn remove_table(table: TEXT, force: BOOL = "true", cascade: BOOL = "false") -> void!(table::remove_table);
    pub fn create_view(table: TEXT, sql_schema: TEXT = "", flag: BOOL = "false") -> void!(table::create_view);
    fn add_column(table: TEXT, column: TEXT, type: TEXT) -> void!(table::add_column);
    fn rename_column(table: TEXT, column: TEXT, new_name: TEXT) -> void!(table::rename_column);
    fn delete_column(table: TEXT, column: TEXT) -> void!(table::delete_column);
    fn change_column_type(table: TEXT, column: TEXT, type: TEXT) -> void!(table::change_column_type);

    pub fn add_files(table: TEXT, path: TEXT, options_path: TEXT = "") -> count!(import::add_files);
    pub fn copy_table(table: TEXT, query: TEXT, options_path: TEXT = "") -> count!(import::copy_table);
    fn compact(table: TEXT) -> count!(upkeep::compact);

    fn expire_snapshot_on_time(from: TEXT, to: TEXT, remove_rows: BOOL = "false")
        -> count!(upkeep::on_time);
    fn expire_snapshot_on_time(from: TIMESTAMPTZ, to: TIMESTAMPTZ, remove_rows: BOOL = "false")
        -> count!(upkeep::on_time);
    fn expire_snapshot_on_ids(ids: TEXT, remove_rows: BOOL = "false")
        -> count!(upkeep::on_ids);
    fn expire_snapshot_on_ids(ids: INT8_ARRAY, remove_rows: BOOL = "false")
        -> count!(upkeep::on_ids);
    fn expire_snapshot(before_or_ids: TEXT, remove_rows: BOOL = "false")
        -> count!(upkeep::on_time_or_ids);
    fn expire_history(older_than: TIMESTAMPTZ) -> void!(upkeep::history);
    fn delete_expired_files() -> count!(upkeep::delete_files);
    fn cleanup() -> count!(upkeep::cleanup);
    fn check() -> Returns::Table(upkeep::CHECK_COLUMNS, upkeep::check);
    pub fn pgpro_build() -> Returns::Value(Type::TEXT, |_, _| Ok(env!("CARGO_PKG_VERSION").into()));

    fn define_catalog_connection(
        host: TEXT, port: TEXT, database: TEXT, user: TEXT, password: TEXT, sslmode: TEXT = "", sslrootcert: TEXT = ""
    ) -> void!(storage::define_catalog_connection);
    pub fn mgrant(privilege: TEXT, object_type: TEXT, name: TEXT, role: TEXT, with_grant_option: BOOL = "false")
        -> void!(grant::grant);
    pub fn mrevoke(privilege: TEXT, object_type: TEXT, name: TEXT, role: TEXT, grant_option_only: BOOL = "false")
        -> void!(grant::revoke);
};

pub static SECRET_PROCEDURES: &[Procedure] = procedures! {
    fn create_simple_secret(
        type: TEXT, key_id: TEXT = "", secret: TEXT = "", session_token: TEXT = "", region: TEXT = "",
        url_style: TEXT = "", provider: TEXT = "", endpoint: TEXT = "", scope: TEXT = "", validation: TEXT = "",
        use_ssl: TEXT = ""
    ) -> Returns::Value(Type::TEXT, secret::create);
    fn drop_simple_secret(name: TEXT) -> void!(secret::remove);
    fn show_simple_secret() -> Returns::Table(secret::COLUMNS, secret::rows);
};
