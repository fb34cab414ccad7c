//! Making and opening a data folder.

use std::sync::Arc;

use crate::base::Base;
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::format::{self, FORMAT_FILE, Features};
use crate::log::{Log, Recovery};
use crate::scratch::Scratch;

/// The format file's name while the folder is being made. It is the first file to appear, so a
/// half-made folder, which is safe to make again, never looks like a stranger's or a damaged one.
const UNFINISHED_FORMAT_FILE: &str = "format.new";
/// The format file's name while the folder is being filled with a copy, which is of no use until it
/// is whole.
const DRAFT_FORMAT_FILE: &str = "format.copying";

#[derive(Clone, Debug)]
pub struct Options {
    /// Memory for pages of the base file.
    pub cache_bytes: usize,
    /// The size at which the log moves on to a new segment.
    pub segment_bytes: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options { cache_bytes: 64 << 20, segment_bytes: 16 << 20 }
    }
}

/// The two parts of an open data folder, which stays locked until both are dropped.
#[derive(Debug)]
pub struct Store {
    pub base: Base,
    pub log: Recovery,
}

impl Store {
    /// Opens the data folder on `disk`, or makes one there if it is empty.
    pub fn open(disk: Arc<dyn Disk>, options: &Options) -> Result<Store> {
        let folder = Folder::lock(disk)?;
        let names = folder.list()?;
        let has = |wanted| names.iter().any(|name| name == wanted);
        if !has(FORMAT_FILE) {
            if !has(UNFINISHED_FORMAT_FILE) && !is_empty(&names) {
                let reason = match has(DRAFT_FORMAT_FILE) {
                    true => "it is a backup that did not finish".to_owned(),
                    false => format!("it is not empty, and has no file \"{FORMAT_FILE}\""),
                };
                return Err(Error::Format { folder: folder.path().to_owned(), reason });
            }
            create(&folder, UNFINISHED_FORMAT_FILE)?;
            folder.rename(UNFINISHED_FORMAT_FILE, FORMAT_FILE)?;
        }
        let features = Features::read(&folder, FORMAT_FILE)?;
        folder.make_private()?;
        Scratch::remove_leftovers(&folder, &names)?;
        // This sync finishes a new folder. It also covers a process that died just before its own
        // sync.
        folder.sync()?;

        let base = Base::open(folder.clone(), features, options.cache_bytes)?;
        let checkpoint = base.read(|reader| Ok::<_, Error>(reader.checkpoint()))?;
        let log = Recovery::open(folder, checkpoint, options.segment_bytes)?;
        if checkpoint < log.released() {
            let released = log.released();
            return Err(base.damaged(format!(
                "it ends at record {checkpoint}, but the log starts after record {released}"
            )));
        }
        Ok(Store { base, log })
    }
}

/// A new data folder whose base is being filled. Until it is finished, it cannot be opened.
pub struct Draft {
    base: Base,
    folder: Folder,
}

impl Draft {
    pub fn create(disk: Arc<dyn Disk>) -> Result<Draft> {
        let folder = Folder::lock(disk)?;
        if !is_empty(&folder.list()?) {
            let reason = "a backup needs an empty folder".to_owned();
            return Err(Error::Format { folder: folder.path().to_owned(), reason });
        }
        folder.make_private()?;
        create(&folder, DRAFT_FORMAT_FILE)?;
        let features = Features::read(&folder, DRAFT_FORMAT_FILE)?;
        let base = Base::open(folder.clone(), features, Options::default().cache_bytes)?;
        Ok(Draft { base, folder })
    }

    pub fn base(&self) -> &Base {
        &self.base
    }

    /// Makes the draft a data folder whose log goes on after `checkpoint`.
    pub fn finish(self, checkpoint: u64) -> Result<()> {
        self.base.write(|base| base.set_checkpoint(checkpoint))?;
        drop(self.base);
        self.folder.rename(DRAFT_FORMAT_FILE, FORMAT_FILE)?;
        self.folder.sync()
    }
}

fn is_empty(names: &[String]) -> bool {
    names.iter().all(|name| name == "lost+found")
}

/// Writes all the files of an empty folder. The format file gets a temporary name.
fn create(folder: &Folder, format_file: &str) -> Result<()> {
    format::write(folder, format_file, [])?;
    folder.sync()?;
    Base::create(folder)?;
    Log::create(folder)?;
    folder.sync()
}
