//! A seeded disk in memory that misbehaves in the ways that real ones do.
//!
//! An *operation* is a call that changes something: a write, a resize, a sync, or the creation,
//! removal or renaming of a file. Faults are set to strike after a number of them.

mod inode;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::{fmt, io, mem};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use self::inode::Inode;
use crate::disk::{Capacity, Disk, DiskFile, DiskLock};

/// A simulated disk. Clones are handles on the same disk.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<DiskState>>);

struct DiskState {
    rng: Rng,
    inodes: BTreeMap<u64, Inode>,
    next_inode: u64,
    entries: BTreeMap<String, u64>,
    durable_entries: BTreeMap<String, u64>,
    unsynced_entries: Vec<EntryChange>,
    lock: Weak<()>,
    /// How many restarts there have been. A file that was opened before a restart is dead.
    boot: u64,
    operations: u64,
    crash_at: Option<u64>,
    fail_at: Option<u64>,
    crashed: bool,
    reads_fail: bool,
    capacity: Option<usize>,
}

/// A creation, a removal or a renaming.
struct EntryChange {
    removed: Option<String>,
    added: Option<(String, u64)>,
}

impl EntryChange {
    fn apply(&self, entries: &mut BTreeMap<String, u64>) {
        if let Some(name) = &self.removed {
            entries.remove(name);
        }
        entries.extend(self.added.clone());
    }
}

impl SimDisk {
    pub fn new(seed: u64) -> SimDisk {
        SimDisk(Arc::new(Mutex::new(DiskState {
            rng: Rng::with_seed(seed),
            inodes: BTreeMap::new(),
            next_inode: 0,
            entries: BTreeMap::new(),
            durable_entries: BTreeMap::new(),
            unsynced_entries: Vec::new(),
            lock: Weak::new(),
            boot: 0,
            operations: 0,
            crash_at: None,
            fail_at: None,
            crashed: false,
            reads_fail: false,
            capacity: None,
        })))
    }

    /// The number of operations so far.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Makes every call fail from now until the next restart.
    pub fn crash(&self) {
        self.0.lock().crashed = true;
    }

    /// Lets this many more operations through, and crashes at the next.
    pub fn crash_after(&self, operations: u64) {
        let mut state = self.0.lock();
        state.crash_at = Some(state.operations + operations);
    }

    pub fn has_crashed(&self) -> bool {
        self.0.lock().crashed
    }

    /// Lets this many more operations through, and fails the next one alone. A failed write may
    /// have written a part, and a failed sync may drop writes for good.
    pub fn fail_after(&self, operations: u64) {
        let mut state = self.0.lock();
        state.fail_at = Some(state.operations + operations);
    }

    pub fn fail_reads(&self, fail: bool) {
        self.0.lock().reads_fail = fail;
    }

    /// Leaves this many bytes free, or lifts the limit.
    pub fn set_room(&self, bytes: Option<usize>) {
        let mut state = self.0.lock();
        state.capacity = bytes.map(|bytes| state.used_bytes() + bytes);
    }

    /// Comes back as after a killed process: unsynced changes are still there, and still unsynced.
    /// Crashes and failures that have not struck yet are called off.
    pub fn restart_process(&self) {
        let mut state = self.0.lock();
        state.boot += 1;
        state.lock = Weak::new();
        (state.crashed, state.crash_at, state.fail_at) = (false, None, None);
    }

    /// Comes back as after a power cut: any unsynced sector or folder entry may be lost.
    pub fn restart_machine(&self) {
        self.restart_process();
        let state = &mut *self.0.lock();
        for change in mem::take(&mut state.unsynced_entries) {
            if state.rng.bool() {
                change.apply(&mut state.durable_entries);
            }
        }
        state.entries = state.durable_entries.clone();
        state.inodes.retain(|number, _| state.entries.values().any(|named| named == number));
        state.inodes.values_mut().for_each(|inode| inode.lose_power(&mut state.rng));
    }

    /// Every file, as reads would see it.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.0.lock();
        let contents = |number| state.inodes[number].cached.clone();
        state.entries.iter().map(|(name, number)| (name.clone(), contents(number))).collect()
    }

    /// A disk that durably holds these files.
    pub fn with_files(seed: u64, files: &BTreeMap<String, Vec<u8>>) -> SimDisk {
        let disk = SimDisk::new(seed);
        let mut state = disk.0.lock();
        for (name, bytes) in files {
            let number = state.add_inode(Inode::with_contents(bytes));
            state.entries.insert(name.clone(), number);
        }
        state.durable_entries = state.entries.clone();
        drop(state);
        disk
    }

    fn running(&self) -> io::Result<MutexGuard<'_, DiskState>> {
        let state = self.0.lock();
        if state.crashed { Err(crashed()) } else { Ok(state) }
    }

    fn file(&self, state: &DiskState, inode: u64) -> Box<dyn DiskFile> {
        Box::new(SimFile { disk: self.clone(), inode, boot: state.boot })
    }
}

impl DiskState {
    /// Counts an operation, and returns the fault that strikes it.
    fn operate(&mut self) -> io::Result<()> {
        let this = Some(self.operations);
        self.operations += 1;
        if this == self.crash_at {
            self.crashed = true;
            Err(crashed())
        } else if this == self.fail_at {
            Err(io::Error::other("simulated I/O error"))
        } else {
            Ok(())
        }
    }

    fn used_bytes(&self) -> usize {
        self.entries.values().map(|number| self.inodes[number].allocated_bytes()).sum()
    }

    fn find(&self, name: &str) -> io::Result<u64> {
        self.entries.get(name).copied().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn add_inode(&mut self, inode: Inode) -> u64 {
        self.next_inode += 1;
        self.inodes.insert(self.next_inode, inode);
        self.next_inode
    }

    fn change_entries(&mut self, removed: Option<&str>, added: Option<(&str, u64)>) {
        let change = EntryChange {
            removed: removed.map(str::to_owned),
            added: added.map(|(name, number)| (name.to_owned(), number)),
        };
        change.apply(&mut self.entries);
        self.unsynced_entries.push(change);
    }
}

fn crashed() -> io::Error {
    io::Error::other("simulated crash")
}

impl Disk for SimDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn try_lock(&self) -> io::Result<Option<DiskLock>> {
        let mut state = self.running()?;
        if state.lock.strong_count() > 0 {
            return Ok(None);
        }
        let lock = Arc::new(());
        state.lock = Arc::downgrade(&lock);
        Ok(Some(Box::new(lock)))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.running()?.entries.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let state = self.running()?;
        Ok(self.file(&state, state.find(name)?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.running()?;
        state.operate()?;
        let number = state.find(name).unwrap_or_else(|_| {
            let number = state.add_inode(Inode::default());
            state.change_entries(None, Some((name, number)));
            number
        });
        state.inodes.entry(number).or_default().resize(0);
        Ok(self.file(&state, number))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.running()?;
        state.operate()?;
        state.find(name)?;
        state.change_entries(Some(name), None);
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.running()?;
        state.operate()?;
        let number = state.find(from)?;
        state.change_entries(Some(from), Some((to, number)));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.running()?;
        state.operate()?;
        state.durable_entries = state.entries.clone();
        state.unsynced_entries.clear();
        Ok(())
    }

    fn capacity(&self) -> Option<Capacity> {
        let state = self.running().ok()?;
        let total = state.capacity?;
        let available = total.saturating_sub(state.used_bytes());
        Some(Capacity { total: total as u64, available: available as u64 })
    }

    fn random(&self) -> u64 {
        self.0.lock().rng.u64(..)
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("SimDisk")
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    inode: u64,
    boot: u64,
}

impl SimFile {
    fn state(&self) -> io::Result<MutexGuard<'_, DiskState>> {
        let state = self.disk.running()?;
        if state.boot == self.boot { Ok(state) } else { Err(crashed()) }
    }
}

impl DiskFile for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.state()?.inodes[&self.inode].cached.len() as u64)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let mut state = self.state()?;
        state.operate()?;
        state.inodes.entry(self.inode).or_default().resize(size as usize);
        Ok(())
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let state = self.state()?;
        if state.reads_fail {
            return Err(io::Error::other("simulated I/O error"));
        }
        let rest = state.inodes[&self.inode].cached.get(offset as usize..);
        let found = rest.and_then(|rest| rest.get(..bytes.len()));
        bytes.copy_from_slice(found.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state()?;
        let fault = state.operate();
        if fault.is_err() {
            // The kernel copies whole pages, so a write that is cut short ends on a boundary.
            let cut = (offset + state.rng.u64(..=bytes.len() as u64)) / 512 * 512;
            bytes = &bytes[..cut.saturating_sub(offset) as usize];
        }
        let room = state.capacity.map_or(usize::MAX, |all| all.saturating_sub(state.used_bytes()));
        fault.and(state.inodes.entry(self.inode).or_default().write(offset as usize, bytes, room))
    }

    fn punch_hole(&self, range: Range<u64>) -> io::Result<()> {
        let mut state = self.state()?;
        state.operate()?;
        let inode = state.inodes.entry(self.inode).or_default();
        inode.punch_hole(range.start as usize..range.end as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.state()?;
        let fault = state.operate();
        let inode = state.inodes.entry(self.inode).or_default();
        match fault {
            Ok(()) => inode.sync(),
            Err(_) if state.crashed => {}
            Err(_) => inode.fail_sync(&mut state.rng),
        }
        fault
    }
}
