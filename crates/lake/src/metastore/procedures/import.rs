//! `copy_table` and `add_files`.

use crate::catalog::touched::Touched;
use std::sync::Arc;
use tarn_catalog::Attribute;
use tarn_sql::lake::Rows;

use tarn_batch::SqlType;
use tarn_catalog::{LakeOptions, Privileges, Relation};
use tarn_mvcc::LockMode;
use tarn_sql::lake::{Host, Scan, rows_of};
use tarn_types::{Error, Result, Value, bail, err};

use super::arguments::open_table;
use super::folder::shared_path;
use crate::catalog::definition::{self, sql_type};
use crate::catalog::pending::PendingChange;
use crate::catalog::records::ColumnId;
use crate::files::listing;
use crate::lake::Lake;
use crate::network::wait;
use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::{WriteOptions, require_writable};
use crate::read::manifest::{ListedFile, Manifest};
use crate::read::outside::{self, FileUnion};
use crate::read::plan::ScanPlan;
use crate::storage::file::File;
use crate::storage::place::Place;
use crate::write::new_file::{NewFile, StatsCollector};

const OPTIONS_BYTES_MAX: u64 = 64 << 10;

pub fn copy_table(host: &Host, args: &[Value]) -> Result<u64> {
    let table = destination(host, args)?;
    host.command("metastore.copy_table()")?;
    let (columns, rows) = host.query(args[1].as_str()?)?;
    check_columns(
        &table,
        "the query",
        columns.iter().map(|column| (&column.name, sql_type(column))),
    )?;
    load(&host.command("metastore.copy_table()")?, table, &columns, rows)
}

/// Writes rows to files, however few they are.
fn load(host: &Host, table: Arc<Relation>, columns: &[Attribute], rows: Rows) -> Result<u64> {
    let before = std::mem::replace(&mut Touched::of(host)?.writes_files, true);
    let outcome = host.load(table, columns, rows);
    Touched::of(host)?.writes_files = before;
    outcome
}

pub fn add_files(host: &Host, args: &[Value]) -> Result<u64> {
    let table = destination(host, args)?;
    let host = host.command("metastore.add_files()")?;
    let (place, shared) = shared_path(&host, args[1].as_str()?)?;
    let lake = Lake::of(&host)?;
    let own = definition::file_columns(&table)?;
    let shown = host.show_load(&table);
    let is_plain =
        definition::spec(&table)?.partition.is_empty() && host.has_only_plain_rules(&table)?;
    // A file in the folder may be a link to one outside it.
    let inside =
        |listed: &ListedFile| shared.inside(&shared.relative(&listed.place).unwrap_or_default());
    let files: Vec<_> =
        Manifest::of_path(&host, &place)?.files.iter().map(inside).collect::<Result<_>>()?;
    let union =
        in_order_of(&table, FileUnion::of_files(&lake.reader.footers, &host, &files)?, &place)?;
    let mut count = 0;
    for place in files {
        let footer = wait(host.env(), lake.reader.footers.of_place(&place))?;
        let mut columns = Vec::new();
        let mut is_exact = footer.columns.len() == own.len();
        for (position, key) in outside::keys(&footer.columns).enumerate() {
            let theirs = &footer.columns[position];
            let at = union.keys.iter().position(|known| *known == key);
            // A column fits if its type is the table's, or if the type of all the files together
            // is.
            let fits = |&at: &usize| {
                let holds = |together: LakeType| {
                    is_same_type(together.sql(), own[at].sql) && together.holds(theirs.lake)
                };
                footer.column_type(position).is_none()
                    || is_same_type(theirs.sql, own[at].sql)
                    || union.types[at].is_some_and(holds)
            };
            let ours = at.filter(fits).map(|at| &own[at]);
            let ours = ours.ok_or_else(|| {
                let detail = format!("Its column \"{}\" has type {}.", theirs.name, theirs.sql);
                mismatch(&table, &format!("file \"{place}\""), detail)
            })?;
            is_exact &=
                (&theirs.name, theirs.lake, theirs.sql) == (&ours.name, ours.lake, ours.sql);
            columns.push(ours.clone());
        }
        let can_copy = is_plain && is_exact && footer.reads_alike_elsewhere();
        let rows = match can_copy
            .then(|| copy_file(&host, &table, &columns, &place))
            .transpose()?
            .flatten()
        {
            Some(rows) => rows,
            None => {
                let source = listing::over_file(union.table(), place);
                load(&host, table.clone(), &source.columns, rows_of(lake, host.clone(), &source)?)?
            }
        };
        shown.iter().for_each(|progress| progress.add(rows, 0));
        count += rows;
    }
    Ok(count)
}

/// Fails unless the files, taken together, have just the table's columns.
fn in_order_of(table: &Relation, union: FileUnion, place: &Place) -> Result<FileUnion> {
    let refusal = |detail| mismatch(table, &format!("\"{place}\""), detail);
    let names: Vec<_> = table.live_columns().map(|(_, column)| &*column.name).collect();
    let targets = union.table().targets_by_name(&names);
    if let Some(at) = targets.iter().position(Option::is_none) {
        return Err(refusal(format!("The table has no column \"{}\".", union.keys[at].name)));
    }
    let mut ordered = FileUnion { keys: Vec::new(), types: Vec::new() };
    for (target, (_, column)) in table.live_columns().enumerate() {
        let name = &column.name;
        let at = targets.iter().position(|&found| found == Some(target));
        let at = at.ok_or_else(|| refusal(format!("It has no column \"{name}\".")))?;
        ordered.keys.push(union.keys[at].clone());
        ordered.types.push(union.types[at].or(LakeType::of_sql(sql_type(column), name).ok()));
    }
    Ok(ordered)
}

fn destination(host: &Host, args: &[Value]) -> Result<Arc<Relation>> {
    let table = open_table(host, &args[0], LockMode::RowExclusive)?;
    host.require(&table, Privileges::INSERT)?;
    with_options(host, table, args[2].as_str()?)
}

/// Copies a file byte for byte, then reads every value of the copy, to check it and learn its
/// bounds. The columns are the table's, in the file's order. Returns `None` if the copy will not
/// do.
fn copy_file(
    host: &Host,
    table: &Relation,
    columns: &[ParquetColumn],
    place: &Place,
) -> Result<Option<u64>> {
    let lake = Lake::of(host)?;
    let source = wait(host.env(), File::open(place.clone(), None))?;
    let mut copy = NewFile::begin(&lake.writer, host, table, "add_files", ("", ""))?;
    for range in source.pieces() {
        host.env().check()?;
        copy.upload.write(host.env(), &wait(host.env(), source.read(&[range]))?[0])?;
    }
    // Errors name the user's file, not the copy.
    let from = format!("\"{}\"", copy.upload.place());
    let to = format!("\"{place}\"");
    let rename = |mut error: Error| {
        error.message = error.message.replace(&from, &to);
        error.context = error.context.take().map(|context| context.replace(&from, &to));
        error
    };
    let finished = copy.finish(&lake.reader, host).map_err(rename)?;
    let keys = outside::keys(columns).collect();
    let types = columns.iter().map(|column| Some(column.lake)).collect();
    let as_table = FileUnion { keys, types }.table();
    let positions = Vec::from_iter(0..columns.len());
    let plan =
        ScanPlan::new(Manifest::of_path(host, &finished.file.place)?, &as_table, &positions, &[])?;
    let mut scan = lake.reader.rows(host.clone(), plan);
    let mut collector = StatsCollector::new(columns);
    while let Some(batch) = scan.advance().map_err(rename)? {
        collector.add(&batch.columns);
        // Only these types have values that can be read and not written.
        let is_doubtful =
            |column: &ParquetColumn| column.lake.has_date() || column.lake == LakeType::Json;
        let mut doubtful =
            columns.iter().zip(&batch.columns).filter(|(column, _)| is_doubtful(column));
        doubtful.try_for_each(|(column, values)| require_writable(column, values))?;
    }
    let mut added = collector.finish(columns, finished)?;
    // The file's own bounds leave NaN out, so DuckDB would skip that value. The copy's intent stays
    // open, so the copy is removed.
    if added.file.stats.values().any(|stats| stats.has_nan) {
        return Ok(None);
    }
    for (position, column) in table.live_columns().filter(|(_, column)| column.not_null) {
        if added.file.stats[&ColumnId::at(position)].nulls > 0 {
            let name = &column.name;
            let table = &table.name;
            let error = err!(
                NOT_NULL_VIOLATION,
                "null value in column \"{name}\" of relation \"{table}\" violates not-null constraint"
            );
            return Err(error.with_context(format!("file \"{place}\"")));
        }
    }

    added.file.mapping =
        Some(columns.iter().map(|column| (column.name.clone(), ColumnId::of(column))).collect());
    let rows = added.file.stored.rows;
    lake.writer
        .record(host, table, (rows > 0).then(|| PendingChange::Added(added.into())))
        .map(|()| Some(rows.into()))
}

/// Checks a source's columns against the table's. The count, the order, the names and the lake's
/// types must all match.
fn check_columns<'a>(
    table: &Relation,
    source: &str,
    given: impl ExactSizeIterator<Item = (&'a String, SqlType)>,
) -> Result<()> {
    let mismatch = |detail| mismatch(table, source, detail);
    let count = given.len();
    let expected = table.live_columns().count();
    if count != expected {
        return Err(mismatch(format!("It has {count} columns, and the table has {expected}.")));
    }
    for (number, ((name, sql), (_, own))) in (1..).zip(given.zip(table.live_columns())) {
        if *name != own.name || !is_same_type(sql, sql_type(own)) {
            let own_name = &own.name;
            let own = sql_type(own);
            return Err(mismatch(format!(
                "Column {number} is \"{name}\" {sql}, and the table's is \"{own_name}\" {own}."
            )));
        }
    }
    Ok(())
}

fn is_same_type(a: SqlType, b: SqlType) -> bool {
    match (LakeType::of_sql(a, "").ok(), LakeType::of_sql(b, "").ok()) {
        // A file has no names for its structs and its enums, so only the parts can be compared.
        (Some(a), Some(b)) if a.is_nested() && b.is_nested() => a.holds(b) && b.holds(a),
        (a, b) => a == b,
    }
}

fn mismatch(table: &Relation, source: &str, detail: String) -> Error {
    let name = &table.name;
    err!(DATATYPE_MISMATCH, "the columns of {source} do not match those of table \"{name}\"")
        .with_detail(detail)
}

/// Returns the table with the write options of a JSON file in a shared folder, for this one load.
fn with_options(host: &Host, table: Arc<Relation>, path: &str) -> Result<Arc<Relation>> {
    if path.is_empty() {
        return Ok(table);
    }
    let file = wait(host.env(), File::open(shared_path(host, path)?.0, None))?;
    if file.bytes > OPTIONS_BYTES_MAX {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "options file \"{path}\" is larger than {} kB",
            OPTIONS_BYTES_MAX >> 10
        );
    }
    let bytes = wait(host.env(), file.read(&file.pieces().collect::<Vec<_>>()))?.concat();
    let json = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    let json: serde_json::Map<_, _> = json.map_err(|cause| {
        err!(INVALID_PARAMETER_VALUE, "options file \"{path}\" is not a JSON object: {cause}")
    })?;
    let text =
        |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let given: LakeOptions = json.into_iter().map(|(name, value)| (name, text(value))).collect();
    let mut spec = definition::spec(&table)?.clone();
    if given.contains_key("compression") {
        spec.write_options.remove("compression_level");
    }
    spec.write_options.extend(given);
    WriteOptions::default().with(&spec.write_options)?;
    Ok(Arc::new(Relation { lake: Some(spec), ..Relation::clone(&table) }))
}
