//! The base file: ordered maps of bytes in one redb file, written in large atomic steps.

mod backend;
mod damage;
mod instance;
mod overlay;
mod pages;
mod reader;
mod seeker;
mod survey;
mod table;
mod writer;

use std::ops::Bound::Unbounded;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, mem, thread};

use parking_lot::{Mutex, RwLock};

use self::damage::KnownDamage;
use self::instance::Instance;
use self::pages::ChecksummedPages;
pub use self::reader::{Direction, KeyBounds, Reader};
pub use self::seeker::Seeker;
pub use self::writer::{TreeWriter, Writer};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::format::Features;

const BASE_FILE: &str = "base";
/// How long a write waits for reads on a replaced instance to end.
const DRAIN_MILLISECONDS_MAX: u32 = 10_000;
/// How long a read that a failed write has disturbed waits for the file to be opened again.
const REOPEN_MILLISECONDS_MAX: u32 = 2000;

#[derive(Debug)]
pub struct Base {
    newest: RwLock<Arc<Reader>>,
    /// The replaced instances, which may still have readers. This lock is also held to write or to
    /// reopen.
    replaced: Mutex<Vec<Weak<Instance>>>,
    /// The earlier states, which reads may still be on.
    superseded: Mutex<Vec<Weak<Reader>>>,
    cache_bytes: usize,
    features: Features,
    damage: Arc<KnownDamage>,
    writes: AtomicU64,
    unused_bytes: AtomicU64,
    /// Last, so that the file is closed before the folder is unlocked.
    folder: Folder,
}

/// The reads that were on an earlier state than the newest, at some moment.
#[derive(Debug)]
pub struct EarlierReads(Vec<Weak<Reader>>);

impl EarlierReads {
    pub fn have_ended(&self) -> bool {
        self.0.iter().all(|state| state.strong_count() == 0)
    }
}

impl Base {
    /// Writes an empty base file.
    pub(crate) fn create(folder: &Folder) -> Result<()> {
        Writer::initialize(&Instance::open(folder.create(BASE_FILE)?, Arc::default(), 1 << 20)?)
    }

    pub(crate) fn open(folder: Folder, features: Features, cache_bytes: usize) -> Result<Base> {
        let damage = Arc::default();
        let newest = RwLock::new(Arc::new(open_reader(&folder, &damage, cache_bytes)?));
        let replaced = Mutex::default();
        let writes = AtomicU64::new(0);
        let superseded = Mutex::default();
        let unused_bytes = AtomicU64::new(0);
        Ok(Base {
            newest,
            replaced,
            superseded,
            cache_bytes,
            features,
            damage,
            writes,
            unused_bytes,
            folder,
        })
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }

    /// How many writes have succeeded since the folder was opened.
    pub fn writes(&self) -> u64 {
        self.writes.load(Ordering::Relaxed)
    }

    /// About how much room has been freed since the folder was opened, and neither reused nor given
    /// back.
    pub fn unused_bytes(&self) -> u64 {
        self.unused_bytes.load(Ordering::Relaxed)
    }

    /// The features of the folder that the base is in.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// Runs `read` on the newest written state. A read never waits for a write, and may be made
    /// from within a write. Keep it short: the pages of that state cannot be reused meanwhile.
    pub fn read<T, E: From<Error>>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut reader = self.newest();
        if reader.instance.is_broken()
            && let Some(mut replaced) = self.replaced.try_lock()
        {
            self.reopen_if_failed(&mut replaced)?;
            reader = self.newest();
        }
        read(&reader)
    }

    /// Returns the reads that may still find what the writes so far have removed.
    pub fn earlier_reads(&self) -> EarlierReads {
        EarlierReads(self.superseded.lock().clone())
    }

    /// Runs work that reads, and runs it again if redb failed meanwhile. redb fails all its readers
    /// when a write finds a damaged page.
    #[inline]
    pub fn despite_failures<T, E>(&self, mut read: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        let damage = self.damage.count();
        read().or_else(|error| {
            if self.damage.count() == damage && !self.newest().instance.is_broken() {
                return Err(error);
            }
            for _ in 0..REOPEN_MILLISECONDS_MAX {
                if self.newest().instance.file.check().is_ok() || !self.replaced.is_locked() {
                    break;
                }
                thread::sleep(Duration::from_millis(1));
            }
            read()
        })
    }

    /// Runs work that writes, and runs it again for as long as it fails by finding new damage.
    /// Writes go around the damage that is known.
    pub fn despite_damage<T, E>(&self, mut work: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        loop {
            let known = self.damage.count();
            match work() {
                Err(_) if self.damage.count() > known => {}
                result => return result,
            }
        }
    }

    /// Runs `write` as one atomic and durable step, which reads see once this returns.
    ///
    /// Nothing is written if `write` fails. If the disk does, the step may have happened or not;
    /// reads go on working, and writes resume when the disk does.
    pub fn write<T, E: From<Error>>(
        &self,
        write: impl FnOnce(&mut Writer) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut replaced = self.replaced.lock();
        self.reopen_if_failed(&mut replaced)?;
        self.drain(&mut replaced)?;
        let result = self.commit(write);
        if result.is_err()
            && let Err(error) = self.reopen_if_failed(&mut replaced)
        {
            tracing::warn!("could not reopen the base file yet: {error}");
        }
        result
    }

    /// Gives the room of the free pages back to the file system, and needs no room to do so. The
    /// page cache is lost, and writes wait meanwhile.
    pub fn give_back_room(&self) -> Result<()> {
        self.unused_bytes.store(0, Ordering::Relaxed);
        // redb frees a page only with a later commit, for which there may be no room until now.
        let settle = || (0..2).try_for_each(|_| self.write(|_| Ok::<_, Error>(())));
        if settle().is_err() {
            self.punch_free_pages()?;
            let _ = settle();
        }
        self.punch_free_pages()
    }

    fn punch_free_pages(&self) -> Result<()> {
        let mut replaced = self.replaced.lock();
        // After a failed commit, readers may be on a state that is no longer the file's.
        self.reopen_if_failed(&mut replaced)?;
        self.drain(&mut replaced)?;
        let file = self.newest().instance.file.clone();
        let pages = &file.pages;
        let path = file.pages.file.path();
        // The instance may be using pages that are free in the file, so cut it off from the file.
        file.fail(Error::io("write to", path, io::Error::other("it is being reopened")));
        let punch = || {
            let ranges = survey::free_ranges(pages, pages.size()?)
                .map_err(|cause| Error::io("survey", path, io::Error::other(cause.to_string())))?;
            ranges.into_iter().try_for_each(|range| pages.punch_hole(range))?;
            pages.file.sync()
        };
        let punched = punch();
        self.reopen_if_failed(&mut replaced).and(punched)
    }

    /// Reads every entry, and so checks the checksum of each page that is in use and has not been
    /// read before. Returns the size of the entries, and the error of each damaged tree.
    pub fn verify(&self) -> Result<(u64, Vec<Error>)> {
        let mut bytes = 0;
        let mut damaged = Vec::new();
        self.read(|reader| {
            for tree in reader.trees()? {
                let all = (Unbounded, Unbounded);
                let scanned = reader.scan(tree, all, Direction::Forward, |key, value| {
                    bytes += (key.len() + value.len()) as u64;
                    Ok(ControlFlow::Continue(()))
                });
                match scanned {
                    Err(error @ Error::Damaged { tree: Some(_), .. }) => damaged.push(error),
                    scanned => scanned?,
                }
            }
            Ok::<_, Error>(())
        })?;
        Ok((bytes, damaged))
    }

    /// The error for stored bytes that the caller cannot decode.
    pub fn damaged(&self, reason: impl Into<String>) -> Error {
        self.newest().instance.damaged(reason)
    }

    fn newest(&self) -> Arc<Reader> {
        self.newest.read().clone()
    }

    fn publish(&self, reader: Reader) {
        let previous = mem::replace(&mut *self.newest.write(), Arc::new(reader));
        let mut superseded = self.superseded.lock();
        superseded.retain(|state| state.strong_count() > 0);
        superseded.push(Arc::downgrade(&previous));
        drop(superseded);
        // Outside the locks, since this may close an instance.
        drop(previous);
    }

    fn commit<T, E: From<Error>>(
        &self,
        write: impl FnOnce(&mut Writer) -> Result<T, E>,
    ) -> Result<T, E> {
        let instance = self.newest().instance.clone();
        let mut writer = Writer::begin(self.newest(), self.features.clone())?;
        let value = write(&mut writer)?;
        let growth = writer.commit()?;
        let unused_bytes = self.unused_bytes().saturating_sub_signed(growth);
        self.unused_bytes.store(unused_bytes, Ordering::Relaxed);
        self.writes.fetch_add(1, Ordering::Relaxed);
        self.publish(Reader::new(instance)?);
        Ok(value)
    }

    fn reopen_if_failed(&self, replaced: &mut Vec<Weak<Instance>>) -> Result<()> {
        let instance = self.newest().instance.clone();
        if instance.file.check().is_err() {
            self.publish(open_reader(&self.folder, &self.damage, self.cache_bytes)?);
            replaced.retain(|instance| instance.strong_count() > 0);
            replaced.push(Arc::downgrade(&instance));
        }
        Ok(())
    }

    /// Waits for the readers of replaced instances. The new instance considers their pages free,
    /// and would overwrite them.
    fn drain(&self, replaced: &mut Vec<Weak<Instance>>) -> Result<()> {
        for _ in 0..DRAIN_MILLISECONDS_MAX {
            replaced.retain(|instance| instance.strong_count() > 0);
            if replaced.is_empty() {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
        let cause = io::Error::other("a read that began before the last failure is still running");
        Err(Error::io("write to", &self.folder.path().join(BASE_FILE), cause))
    }
}

fn open_reader(folder: &Folder, damage: &Arc<KnownDamage>, cache_bytes: usize) -> Result<Reader> {
    let pages = ChecksummedPages { file: folder.open(BASE_FILE)? };
    // redb would take an empty file for a new database.
    if pages.size()? == 0 {
        return Err(pages.file.damaged("it has no pages"));
    }
    Reader::new(Arc::new(Instance::open(pages.file, damage.clone(), cache_bytes)?))
}
