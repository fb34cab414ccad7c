//! Tests of the store through its public API.

mod base;
mod damage;
mod faults;
mod folder;
mod log;

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use tarn_store::sim::SimDisk;
use tarn_store::{Base, Direction, Disk, Error, Log, Options, Result, Store, TreeId};

type Records = Vec<(u64, Vec<u8>)>;
type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

const TREE: TreeId = TreeId(7);
const TINY: Options = Options { cache_bytes: 32 << 10, segment_bytes: 4096 };

#[derive(Debug)]
struct Opened {
    base: Base,
    log: Log,
    records: Records,
}

fn open(disk: &SimDisk) -> Result<Opened> {
    open_with(Arc::new(disk.clone()), &TINY)
}

fn open_with(disk: Arc<dyn Disk>, options: &Options) -> Result<Opened> {
    let Store { base, mut log } = Store::open(disk, options)?;
    let records = std::iter::from_fn(|| log.next_record().transpose()).collect::<Result<_>>()?;
    Ok(Opened { base, log: log.finish()?, records })
}

fn record(sequence: u64, length: usize) -> (u64, Vec<u8>) {
    let mut payload = vec![0; length];
    fastrand::Rng::with_seed(sequence).fill(&mut payload);
    (sequence, payload)
}

fn append(log: &mut Log, batch: &[(u64, Vec<u8>)]) -> Result<()> {
    log.append(batch.iter().map(|(sequence, payload)| (*sequence, &payload[..])))
}

fn checkpoint(base: &Base) -> u64 {
    base.read(|reader| Ok::<_, Error>(reader.checkpoint())).unwrap()
}

fn numbered(numbers: impl IntoIterator<Item = u64>) -> Entries {
    numbers.into_iter().map(|n| (n.to_be_bytes().to_vec(), record(n, 100).1)).collect()
}

fn put(base: &Base, entries: &Entries) -> Result<Option<Vec<u8>>> {
    let entries = entries.iter().map(|(key, value)| (&key[..], &value[..]));
    base.write(|writer| writer.tree(TREE)?.put_sorted(entries))
}

fn entries(base: &Base) -> Result<Entries> {
    let mut entries = Entries::new();
    let all = (Bound::Unbounded, Bound::Unbounded);
    base.read(|reader| {
        reader.scan(TREE, all, Direction::Forward, |key, value| {
            entries.insert(key.to_vec(), value.to_vec());
            Ok::<_, Error>(ControlFlow::Continue(()))
        })
    })?;
    Ok(entries)
}

#[track_caller]
fn assert_damaged<T>(result: Result<T>, name: &str) {
    match result.err() {
        Some(error @ Error::Damaged { .. }) if error.to_string().contains(name) => {}
        other => panic!("expected damage to {name}, got {other:?}"),
    }
}
