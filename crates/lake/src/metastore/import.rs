//! `copy_table` and `add_files`.

use std::sync::Arc;

use futures::executor::block_on;
use tarn_mvcc::LockMode;
use tarn_sql::lake::{
    Attribute, Host, LakeSpec, Options, Origin, Privileges, Scan, Table, rows_of,
};
use tarn_types::{Result, Value, bail, err};

use super::open_table;
use super::storage::shared_path;
use crate::catalog::ColumnId;
use crate::definition::{self, sql_type};
use crate::file::{Column, File, Place, WriteOptions};
use crate::lake::Lake;
use crate::lake_type::{LakeType, SqlType};
use crate::load::{NewFile, Survey};
use crate::manifest::{self, Manifest};
use crate::pending::{self, Change};
use crate::scan::{Plan, RowScan};

const OPTIONS_BYTES_MAX: u64 = 64 << 10;

pub fn copy_table(host: &Host, args: &[Value]) -> Result<u64> {
    let table = destination(host, args)?;
    host.command("metastore.copy_table()")?;
    let (columns, rows) = host.query(args[1].as_str()?)?;
    check_columns(&table, "the query", columns.iter().map(|it| (&it.name, sql_type(it))))?;
    host.command("metastore.copy_table()")?.load(table, &columns, rows)
}

pub fn add_files(host: &Host, args: &[Value]) -> Result<u64> {
    let table = destination(host, args)?;
    let (host, (place, shared)) =
        (host.command("metastore.add_files()")?, shared_path(host, args[1].as_str()?)?);
    let (lake, own, shown) =
        (Lake::of(&host)?, definition::file_columns(&table)?, host.show_load(&table));
    let is_plain =
        manifest::spec(&table)?.partition.is_empty() && host.has_only_plain_rules(&table)?;
    let mut count = 0;
    for listed in Manifest::of_path(&place)?.files {
        // A file in the folder may be a link to one outside it.
        let place = shared.inside(&shared.relative(&listed.place).unwrap_or_default())?;
        let columns = definition::columns_of(lake, &place)?;
        check_columns(
            &table,
            &format!("file \"{place}\""),
            columns.iter().map(|it| (&it.name, it.sql)),
        )?;
        let is_exact =
            |(theirs, ours): (&Column, &Column)| (theirs.lake, theirs.sql) == (ours.lake, ours.sql);
        let rows = if is_plain && columns.iter().zip(&own).all(is_exact) {
            copy_file(&host, &table, &own, place)?
        } else {
            let source = definition::table_of_files(lake, &place.to_string())?;
            host.load(table.clone(), &source.columns, rows_of(lake, host.clone(), &source)?)?
        };
        shown.iter().for_each(|progress| progress.add(rows, 0));
        count += rows;
    }
    Ok(count)
}

fn destination(host: &Host, args: &[Value]) -> Result<Arc<Table>> {
    let table = open_table(host, &args[0], LockMode::RowExclusive)?;
    host.require(&table, Privileges::INSERT)?;
    with_options(host, table, args[2].as_str()?)
}

/// Copies a file byte for byte, then reads every value of the copy, to check it and learn its bounds.
fn copy_file(host: &Host, table: &Table, columns: &[Column], place: Place) -> Result<u64> {
    let (lake, source) = (Lake::of(host)?, block_on(File::open(place.clone(), None))?);
    let mut copy = NewFile::begin(host, table, "add_files", ("", ""))?;
    for range in source.pieces() {
        host.env().check()?;
        copy.upload.write(&block_on(source.read(&[range]))?[0])?;
    }
    // The user knows the file by its own name.
    let (from, to) = (format!("\"{}\"", copy.upload.place()), format!("\"{place}\""));
    let rename = |mut error: tarn_types::Error| {
        error.message = error.message.replace(&from, &to);
        error.context = error.context.take().map(|context| context.replace(&from, &to));
        error
    };
    let finished = copy.finish(lake).map_err(rename)?;
    let attributes =
        columns.iter().map(|it| Attribute::new(&it.name, it.sql.ty, it.sql.typmod)).collect();
    let spec = LakeSpec { origin: Origin::Path(String::new()), ..LakeSpec::default() };
    let (as_table, positions) =
        (Table::transient(table.oid, "", attributes, spec), Vec::from_iter(0..columns.len()));
    let plan =
        Plan::new(lake, Manifest::of_path(&finished.file.place)?, &as_table, &positions, &[])?;
    let (mut scan, mut survey) = (RowScan::new(host.clone(), plan), Survey::new(columns));
    while let Some(batch) = scan.advance().map_err(rename)? {
        survey.add(&batch.columns);
    }
    let mut added = survey.finish(columns, finished)?;
    for (position, column) in table.live_columns().filter(|(_, column)| column.not_null) {
        if added.file.stats[&ColumnId::at(position)].nulls > 0 {
            let (name, table) = (&column.name, &table.name);
            let error = err!(
                NOT_NULL_VIOLATION,
                "null value in column \"{name}\" of relation \"{table}\" violates not-null constraint"
            );
            return Err(error.with_context(format!("file \"{place}\"")));
        }
    }
    added.file.mapping =
        Some(table.live_columns().map(|(at, it)| (it.name.clone(), ColumnId::at(at))).collect());
    let rows = added.file.stored.rows;
    pending::record(host, table, (rows > 0).then(|| Change::Added(added.into())))
        .map(|()| rows.into())
}

/// The count, the order, the names and the lake's types must all match.
fn check_columns<'a>(
    table: &Table,
    source: &str,
    given: impl ExactSizeIterator<Item = (&'a String, SqlType)>,
) -> Result<()> {
    let mismatch = |detail| {
        let name = &table.name;
        err!(DATATYPE_MISMATCH, "the columns of {source} do not match those of table \"{name}\"")
            .with_detail(detail)
    };
    let (count, expected) = (given.len(), table.live_columns().count());
    if count != expected {
        return Err(mismatch(format!("It has {count} columns, and the table has {expected}.")));
    }
    for (number, ((name, sql), (_, own))) in (1..).zip(given.zip(table.live_columns())) {
        if *name != own.name
            || LakeType::of_sql(sql, name).ok() != LakeType::of_sql(sql_type(own), name).ok()
        {
            let (own_name, own) = (&own.name, sql_type(own));
            return Err(mismatch(format!(
                "Column {number} is \"{name}\" {sql}, and the table's is \"{own_name}\" {own}."
            )));
        }
    }
    Ok(())
}

/// Returns the table with the write options of a JSON file in a shared folder, for this one load.
fn with_options(host: &Host, table: Arc<Table>, path: &str) -> Result<Arc<Table>> {
    if path.is_empty() {
        return Ok(table);
    }
    let file = block_on(File::open(shared_path(host, path)?.0, None))?;
    if file.bytes > OPTIONS_BYTES_MAX {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "options file \"{path}\" is larger than {} kB",
            OPTIONS_BYTES_MAX >> 10
        );
    }
    let bytes = block_on(file.read(&file.pieces().collect::<Vec<_>>()))?.concat();
    let json = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    let json: serde_json::Map<_, _> = json.map_err(|cause| {
        err!(INVALID_PARAMETER_VALUE, "options file \"{path}\" is not a JSON object: {cause}")
    })?;
    let text =
        |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let given: Options = json.into_iter().map(|(name, value)| (name, text(value))).collect();
    let mut spec = manifest::spec(&table)?.clone();
    if given.contains_key("compression") {
        spec.write_options.remove("compression_level");
    }
    spec.write_options.extend(given);
    WriteOptions::default().with(&spec.write_options)?;
    Ok(Arc::new(Table { lake: Some(spec), ..Table::clone(&table) }))
}
