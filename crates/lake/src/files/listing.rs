//! The table that a call of `read_parquet`, `read_csv` or `read_json` stands for.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_batch::SqlType;
use tarn_catalog::{
    Attribute, FileColumn, FileFormat, FileRequest, LakeSpec, Oid, Origin, Relation,
};
use tarn_sql::lake::{Host, Test};
use tarn_types::{Result, Type, Value, bail, err};

use super::column::Reading;
use super::field::Field;
use super::find::{self, FoundFile};
use super::guess::Guess;
use super::options::Options;
use super::sample::Sample;
use super::text_scan::{TextColumn, TextFile, TextScan};
use crate::catalog::definition::{self, sql_type};
use crate::catalog::identifiers;
use crate::catalog::records::ColumnId;
use crate::network::wait;
use crate::parquet::bounds::Bounds;
use crate::read::manifest::{ListedFile, Manifest};
use crate::read::outside::FileUnion;
use crate::read::plan::ScanPlan;
use crate::read::reader::Reader;
use crate::storage::place::Place;

const FILE_NAME_COLUMN: &str = "filename";

/// What was found out about a call's files while it was bound.
pub struct Listing {
    /// Each file, with the values that its path gives, by the positions of their columns.
    files: Vec<(Place, BTreeMap<usize, Value>)>,
    /// How many columns the files themselves have. Only their paths give the columns after those.
    stored_columns: usize,
    /// For CSV and JSON, how each file and each column is read.
    text: Option<(Vec<TextFile>, Vec<Reading>)>,
    /// An estimate of the rows of all the files.
    rows: f64,
}

/// A scan with its files listed.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum ListedScan {
    Parquet(Arc<ScanPlan>),
    Text(Arc<TextScan>),
}

/// Lists the files of a call, and finds their columns.
pub fn table(reader: &Reader, host: &Host, request: &FileRequest) -> Result<Relation> {
    let options = Options::of(request)?;
    let paths = (request.format, &request.paths[..]);
    let found = find::files(&reader.folders, host, paths, options.hive_partitioning)?;
    let (mut table, mut listing) = match request.format {
        FileFormat::Parquet => parquet_table(reader, host, &found)?,
        format => text_table(host, format, &found, &options)?,
    };
    add_path_columns(&mut table, &mut listing, &found, &options)?;
    let names = Vec::from_iter(table.columns.iter().map(|column| column.name.clone()));
    // A Parquet file states its own types.
    let open = &names[if listing.text.is_some() { 0 } else { listing.stored_columns }..];
    for given in &options.declared {
        let is_used = |name: &String| {
            options.declared(name, &names).is_some_and(|used| std::ptr::eq(used, given))
        };
        if !open.iter().any(is_used) {
            bail!(UNDEFINED_COLUMN, "option \"types\" cannot apply to column \"{}\"", given.name);
        }
    }
    table.name = request.format.function().to_owned();
    let spec = table.lake.get_or_insert_default();
    let is_all_on_s3 = found.iter().all(|file| !file.place.is_on_disk());
    spec.origin = Origin::Outside { is_all_on_s3, rows: listing.rows as u64 };
    spec.listing = Some(Arc::new(listing));
    Ok(table)
}

/// Makes a table read its columns from one Parquet file.
pub fn over_file(mut table: Relation, place: Place) -> Relation {
    let files = vec![(place, BTreeMap::new())];
    let listing = Listing { files, stored_columns: table.columns.len(), text: None, rows: 0.0 };
    table.lake.get_or_insert_default().listing = Some(Arc::new(listing));
    table
}

fn parquet_table(reader: &Reader, host: &Host, found: &[FoundFile]) -> Result<(Relation, Listing)> {
    let places = Vec::from_iter(found.iter().map(|file| file.place.clone()));
    let table = FileUnion::of_files(&reader.footers, host, &places)?.table();
    let first = wait(host.env(), reader.footers.of_place(&places[0]))?;
    let rows = f64::from(first.rows()) * places.len() as f64;
    let stored_columns = table.columns.len();
    Ok((table, Listing { files: Vec::new(), stored_columns, text: None, rows }))
}

fn text_table(
    host: &Host,
    format: FileFormat,
    found: &[FoundFile],
    options: &Options,
) -> Result<(Relation, Listing)> {
    let mut sample = Sample::take(host, format, found, options)?;
    // JSON may have a key only in the records that were not sampled.
    for given in options.declared.iter().filter(|_| format == FileFormat::Json) {
        let in_folders = found.iter().flat_map(|file| &file.folder_values).map(|(name, _)| name);
        let mut known = sample.keys.iter().map(|key| &key.name).chain(in_folders);
        if !known.any(|name| name.eq_ignore_ascii_case(&given.name)) {
            sample.column(&given.name, 0)?;
        }
    }
    let Sample { keys, guesses, files, rows, has_semicolons, .. } = sample;
    if keys.is_empty() {
        bail!(BAD_COPY_FILE_FORMAT, "file \"{}\" has no columns", found[0].place);
    }
    let names = identifiers::of_names(&Vec::from_iter(keys.iter().map(|key| &*key.name)));
    let reading = |(name, guess): (&String, &Guess)| {
        guess.finish((name, options.declared(name, &names)), options, has_semicolons)
    };
    let readings: Vec<_> = names.iter().zip(&guesses).map(reading).collect::<Result<_>>()?;
    let columns = names.iter().zip(&readings);
    let columns =
        columns.map(|(name, Reading { sql, .. })| Attribute::new(name, sql.ty, sql.typmod));
    let spec = LakeSpec { file_columns: keys, ..LakeSpec::default() };
    let table = Relation::transient(Oid(0), "", columns.collect(), spec);
    let stored_columns = names.len();
    Ok((table, Listing { files: Vec::new(), stored_columns, text: Some((files, readings)), rows }))
}

/// Adds the columns that folders named `column=value` give, and that of the files' names. A file
/// that has such a column itself keeps its own values.
fn add_path_columns(
    table: &mut Relation,
    listing: &mut Listing,
    found: &[FoundFile],
    options: &Options,
) -> Result<()> {
    listing.files = found.iter().map(|file| (file.place.clone(), BTreeMap::new())).collect();
    let mut keys: Vec<&String> = Vec::new();
    for (key, _) in found.iter().flat_map(|file| &file.folder_values) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    for key in keys {
        let fields = found.iter().map(|file| {
            let value = file.folder_values.iter().rfind(|(name, _)| name == key);
            value.and_then(|(_, value)| value.as_deref()).map_or(Field::Null, Field::Untyped)
        });
        let name = identifiers::of_names(&[key]).remove(0);
        let stored = table.columns.iter().position(|column| column.name == name);
        let reading = match stored {
            Some(at) => {
                Reading { is_declared: true, ..Reading::guessed(sql_type(&table.columns[at])) }
            }
            None => {
                let mut guess = Guess::default();
                fields.clone().for_each(|field| guess.add(field));
                let declared = options.declared(&name, &[]);
                let reading = guess.finish((&name, declared), options, false)?;
                // `1.1` and `1.10` are different folders.
                let is_plain = declared.is_some()
                    || reading.sql.ty.category() != 'N'
                    || reading.sql.ty == Type::INT8;
                if is_plain { reading } else { Reading::guessed(SqlType::plain(Type::TEXT)) }
            }
        };
        let position = stored.unwrap_or_else(|| add_column(table, listing, &name, reading));
        for ((place, constants), field) in listing.files.iter_mut().zip(fields) {
            match reading.value(field) {
                Ok(value) => _ = constants.insert(position, value),
                // The files have the column, so the folder's name is only a label.
                Err(_) if stored.is_some() => {}
                Err(error) => {
                    return Err(error.with_context(format!("file \"{place}\", column {name}")));
                }
            }
        }
    }
    if options.filename {
        if table.columns.iter().any(|column| column.name == FILE_NAME_COLUMN) {
            return Err(err!(
                DUPLICATE_COLUMN,
                "the files have a column \"{FILE_NAME_COLUMN}\" already"
            ));
        }
        let text = Reading::guessed(SqlType::plain(Type::TEXT));
        let position = add_column(table, listing, FILE_NAME_COLUMN, text);
        for ((_, constants), file) in listing.files.iter_mut().zip(found) {
            constants.insert(position, Value::text(&file.name));
        }
    }
    Ok(())
}

fn add_column(table: &mut Relation, listing: &mut Listing, name: &str, reading: Reading) -> usize {
    table.columns.push(Attribute::new(name, reading.sql.ty, reading.sql.typmod));
    table
        .lake
        .get_or_insert_default()
        .file_columns
        .push(FileColumn { name: name.to_owned(), repeat: 0 });
    listing.text.iter_mut().for_each(|(_, readings)| readings.push(reading));
    table.columns.len() - 1
}

impl Listing {
    /// Returns `None` for a table of the lake.
    pub fn of(table: &Relation) -> Option<&Listing> {
        table.lake.as_ref()?.listing.as_ref()?.downcast_ref()
    }

    /// Plans a scan of the files whose paths may pass the tests.
    pub fn scan(
        &self,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<ListedScan> {
        let may_match = |constants: &BTreeMap<usize, Value>| {
            tests.iter().filter(|(position, _)| *position >= self.stored_columns).all(
                |(position, test)| {
                    constants
                        .get(position)
                        .is_none_or(|value| Bounds::exactly(value).may_pass(test))
                },
            )
        };
        let kept = self.files.iter().enumerate().filter(|(_, (_, constants))| may_match(constants));
        let Some((files, readings)) = &self.text else {
            let files = kept.map(|(_, (place, constants))| {
                let mut listed = ListedFile::outside(place.clone());
                listed
                    .constants
                    .extend(constants.iter().map(|(&at, value)| (ColumnId::at(at), value.clone())));
                listed
            });
            let plan = ScanPlan::new(Manifest { files: files.collect() }, table, positions, tests)?;
            return Ok(ListedScan::Parquet(Arc::new(plan)));
        };
        let column = |&position: &usize| TextColumn {
            position,
            name: table.columns[position].name.clone(),
            reading: readings[position],
        };
        let keys = definition::spec(table)?.file_columns[..self.stored_columns].iter();
        Ok(ListedScan::Text(Arc::new(TextScan {
            files: kept
                .map(|(at, (_, constants))| (files[at].clone(), constants.clone()))
                .collect(),
            columns: positions.iter().map(column).collect(),
            wanted: (0..readings.len())
                .map(|at| positions.iter().position(|&read| read == at))
                .collect(),
            keys: keys.map(|key| key.name.clone()).zip(0..).collect(),
        })))
    }
}
