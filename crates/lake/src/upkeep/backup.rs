//! The files that go with a backup.

use std::collections::BTreeSet;

use tarn_catalog::Database;
use tarn_mvcc::View;
use tarn_sql::lake::{Host, Pieces};
use tarn_types::Result;

use crate::catalog::store::Catalog;
use crate::lake::Lake;
use crate::network::wait;
use crate::storage::file::File;
use crate::storage::location::{Location, is_absolute};

/// Returns the total size of the files, and their pieces. Each piece is checked, so a backup never
/// has a damaged file.
pub fn pieces(host: Host, named: &[View], database: &Database) -> Result<(u64, Pieces)> {
    let lake = Lake::of(&host)?;
    let mut files = Vec::new();
    let mut bytes = 0;
    let mut listed = lake.listed_files(&Catalog::new(&host.view, database), database)?;
    for view in named {
        // The files that had ended before the named snapshot are not kept for it, and may be gone.
        let then = lake.listed_files(&Catalog::new(view, database), database)?;
        listed.extend(then.into_iter().filter(|(_, stored)| stored.life.end.is_none()));
    }
    let mut seen = BTreeSet::new();
    listed.retain(|(_, stored)| seen.insert((stored.table, stored.path.clone())));
    for (place, stored) in listed {
        // A foreign lake's files stay where they are.
        if is_absolute(&stored.path) {
            continue;
        }
        let copy = Location::inside(database).of_table(stored.table).join(&stored.path).path;
        bytes += stored.checksums.bytes;
        files.push((copy, place, stored.checksums));
    }
    let pieces = files.into_iter().flat_map(move |(copy, place, checksums)| -> Pieces {
        let host = host.clone();
        match wait(host.env(), File::open(place, Some(checksums))) {
            Ok(file) => Box::new(file.pieces().map(move |range| {
                Ok((copy.clone(), wait(host.env(), file.read(&[range]))?.concat()))
            })),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    });
    Ok((bytes, Box::new(pieces)))
}
