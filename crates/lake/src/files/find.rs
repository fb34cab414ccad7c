//! The files that paths, folders and globs stand for.

use std::path::Path;

use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;
use tarn_catalog::{FileFormat, NULL_FOLDER};
use tarn_sql::lake::Host;
use tarn_types::{Result, SqlState, err, utf8};

use crate::catalog::folders::Folders;
use crate::error::file_error;
use crate::network::wait;
use crate::storage::place::Place;

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

pub struct FoundFile {
    pub place: Place,
    /// The path as the user would write it, with no link followed.
    pub name: String,
    /// The columns that the folders above the file give. `None` is null.
    pub folder_values: Vec<(String, Option<String>)>,
}

/// Lists the files of each path in turn, by name. A path that has none is an error.
///
/// Unless `hive_partitioning` says otherwise, only the folders below what the paths have in common
/// give columns.
pub fn files(
    folders: &Folders,
    host: &Host,
    (format, paths): (FileFormat, &[String]),
    hive_partitioning: Option<bool>,
) -> Result<Vec<FoundFile>> {
    let mut found = Vec::new();
    let mut common: Option<String> = None;
    for path in paths {
        host.env().check()?;
        let (mut root, files) = match plain(folders, host, format, path) {
            Err(error) if is_missing(error.code) && path.contains(WILDCARDS) => {
                matching(folders, host, path)?
            }
            plain => plain?,
        };
        while common.as_ref().is_some_and(|common| !common.starts_with(&root)) {
            root = folder_of(&root[..root.len() - 1]).to_owned();
        }
        common = Some(root);
        found.extend(files);
    }
    let start = match hive_partitioning {
        Some(false) => return Ok(found),
        Some(true) => 0,
        None => common.map_or(0, |common| common.len()),
    };
    for file in &mut found {
        file.folder_values = folder_of(&file.name[start..]).split('/').filter_map(pair).collect();
    }
    Ok(found)
}

/// S3 refuses a name that does not exist to keys that may list only some prefixes.
fn is_missing(code: SqlState) -> bool {
    [SqlState::UNDEFINED_FILE, SqlState::INSUFFICIENT_PRIVILEGE].contains(&code)
}

/// Returns a path up to and with its last slash.
fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |at| at + 1)]
}

fn pair(folder: &str) -> Option<(String, Option<String>)> {
    let decoded = |text: &str| {
        let bytes: Vec<u8> = percent_decode_str(text).collect();
        utf8(&bytes).unwrap_or(text).to_owned()
    };
    let (column, value) = folder.split_once('=').filter(|(column, _)| !column.is_empty())?;
    let is_null = value == NULL_FOLDER || value == "NULL";
    Some((decoded(column), (!is_null).then(|| decoded(value))))
}

/// Spark and similar programs leave their bookkeeping under such names.
fn is_hidden(relative: &str) -> bool {
    relative.split('/').any(|name| name.starts_with(['.', '_']) && !name.contains('='))
}

fn endings(format: FileFormat) -> &'static [&'static str] {
    match format {
        FileFormat::Parquet => &[".parquet"],
        FileFormat::Csv => &[".csv", ".tsv"],
        FileFormat::Json => &[".json", ".jsonl", ".ndjson"],
    }
}

fn has_ending(name: &str, format: FileFormat) -> bool {
    let name = name.to_lowercase();
    let unpacked = name.strip_suffix(".gz").or(name.strip_suffix(".zst"));
    let name = unpacked.filter(|_| format != FileFormat::Parquet).unwrap_or(&name);
    endings(format).iter().any(|ending| name.ends_with(ending))
}

fn found(place: Place, name: String) -> FoundFile {
    FoundFile { place, name, folder_values: Vec::new() }
}

/// Lists one file, or those of a folder, after the folder that they are in.
fn plain(
    folders: &Folders,
    host: &Host,
    format: FileFormat,
    path: &str,
) -> Result<(String, Vec<FoundFile>)> {
    let place = folders.find(path)?;
    if !wait(host.env(), place.is_folder())? {
        return Ok((folder_of(path).to_owned(), vec![found(place, path.to_owned())]));
    }
    let root = format!("{}/", path.trim_end_matches('/'));
    let is_data = |relative: &str| has_ending(relative, format) && !is_hidden(relative);
    let files = below(host, &place, &root, is_data)?;
    if files.is_empty() {
        // On S3 the path may be a file after all, which the keys are not allowed to read.
        let denial = wait(host.env(), place.head()).err();
        denial.filter(|error| error.code != SqlState::UNDEFINED_FILE).map_or(Ok(()), Err)?;
        let endings = endings(format).join(" or ");
        return Err(err!(UNDEFINED_FILE, "folder \"{place}\" has no files that end in {endings}"));
    }
    Ok((root, files))
}

fn below(
    host: &Host,
    folder: &Place,
    root: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<FoundFile>> {
    let files = wait(host.env(), folder.list())?.into_iter().filter_map(|place| {
        let relative = folder.relative(&place).filter(|relative| is_wanted(relative))?;
        Some(found(place, format!("{root}{relative}")))
    });
    Ok(files.collect())
}

/// Lists the files that match a glob, after the folder at which its wildcards begin.
fn matching(folders: &Folders, host: &Host, glob: &str) -> Result<(String, Vec<FoundFile>)> {
    let root = folder_of(&glob[..glob.find(WILDCARDS).unwrap_or_default()]);
    let rest = &glob[root.len()..];
    let invalid = |cause| err!(INVALID_NAME, "cannot use the glob \"{glob}\": {cause}");
    let pattern = Pattern::new(rest).map_err(invalid)?;
    let is_shown = |relative: &str| is_hidden(rest) || !is_hidden(relative);
    let folder = folders.find(if root.is_empty() { "." } else { root })?;
    let mut files = Vec::new();
    if folder.is_on_disk() {
        // Listing the whole folder would enter folders that cannot match.
        let top = folder.to_string();
        let escaped = format!("{}/{rest}", Pattern::escape(top.trim_end_matches('/')));
        for path in glob::glob_with(&escaped, MATCHING).map_err(invalid)? {
            host.env().check()?;
            let path =
                path.map_err(|cause| file_error("list", cause.path().display(), cause.error()))?;
            let relative = path.strip_prefix(Path::new(&top)).unwrap_or(&path).to_string_lossy();
            if is_shown(&relative) && !path.is_dir() {
                files.push(found(
                    folders.find(&path.to_string_lossy())?,
                    format!("{root}{relative}"),
                ));
            }
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
    } else {
        let is_match =
            |relative: &str| pattern.matches_with(relative, MATCHING) && is_shown(relative);
        files = below(host, &folder, root, is_match)?;
    }
    if files.is_empty() {
        return Err(err!(UNDEFINED_FILE, "no files match \"{glob}\""));
    }
    Ok((root.to_owned(), files))
}
