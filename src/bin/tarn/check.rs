//! `tarn check`.

use std::fs;

use bytesize::ByteSize;
use tarn_sql::Checked;
use tarn_types::{Result, bail, err};

use crate::{FolderArguments, could_not, say};

pub fn run(folder: &FolderArguments) -> Result<()> {
    // Opening a missing or empty folder would make a new data folder, and find that sound.
    let name = folder.data.display();
    let mut files = fs::read_dir(&folder.data).map_err(could_not(&format!("open \"{name}\"")))?;
    if files.next().is_none() {
        bail!(UNDEFINED_FILE, "\"{name}\" is empty, and not a data folder");
    }
    let cluster = folder.open()?;
    let Checked { bytes, tables, rows, indexes, faults } = cluster.check()?;
    cluster.close()?;
    if !faults.is_empty() {
        let error = err!(INDEX_CORRUPTED, "\"{name}\" is damaged");
        let hint = "REINDEX mends an index. A table or a file of the lake needs a backup.";
        return Err(error.with_detail(faults.join("\n")).with_hint(hint));
    }
    let size = ByteSize(bytes);
    say(format_args!(
        "{name} is sound. Checked: {size} of data, tables: {tables}, rows: {rows}, indexes: {indexes}"
    ))
}
