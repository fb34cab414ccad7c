//! A fault at every operation of a store's life, from the making of the folder to a clean stop.

use super::*;

/// What the store has promised, and what it may or may not hold.
#[derive(Default)]
struct Model {
    durable: Records,
    in_doubt: Records,
    last_sequence: u64,
}

impl Model {
    /// Opens the store, checks it, and works on it until the disk crashes or the log fails.
    fn live(&mut self, disk: &SimDisk, batches: u64) -> Result<()> {
        let mut store = open(disk)?;
        self.check(&store)?;
        for batch in 1..=batches {
            let sequences = self.last_sequence + 1..=self.last_sequence + 1 + batch % 3;
            self.last_sequence = *sequences.end();
            let records: Records = sequences.map(|n| record(n, n as usize * 331 % 1500)).collect();
            match append(&mut store.log, &records) {
                Ok(()) => self.durable.extend(records),
                Err(error) if store.log.failure().is_some() => {
                    self.in_doubt = records;
                    return Err(error);
                }
                Err(error) => assert!(!matches!(error, Error::Damaged { .. }), "{error}"),
            }
            if batch % 4 == 0
                && let Err(error) = self.checkpoint(&mut store)
            {
                assert!(!matches!(error, Error::Damaged { .. }), "{error}");
            }
        }
        store.log.close()
    }

    fn checkpoint(&self, store: &mut Opened) -> Result<()> {
        let from = store.base.read(|reader| Ok::<_, Error>(reader.checkpoint()))?;
        let last = self.durable.last().map_or(0, |(sequence, _)| *sequence);
        store.base.write(|writer| {
            for (sequence, payload) in self.durable.iter().filter(|(n, _)| *n > from) {
                writer.tree(TREE)?.put(&sequence.to_be_bytes(), payload)?;
            }
            writer.set_checkpoint(last)
        })?;
        store.log.release(last)
    }

    fn check(&mut self, store: &Opened) -> Result<()> {
        let sequence = |key: Vec<u8>| u64::from_be_bytes(key.try_into().unwrap());
        let in_base = entries(&store.base)?.into_iter().map(|(key, value)| (sequence(key), value));
        let found: Records = in_base.chain(store.records.clone()).collect();
        let extra = found.strip_prefix(&self.durable[..]).expect("a durable record was lost");
        assert!(self.in_doubt.starts_with(extra), "a record came from nowhere");
        (self.durable, self.in_doubt) = (found, Vec::new());
        Ok(())
    }
}

fn at_every_operation(inject: fn(&SimDisk, u64)) {
    let sound = SimDisk::new(0);
    Model::default().live(&sound, 12).unwrap();
    for (operation, round) in (0..sound.operations()).flat_map(|n| (0..4).map(move |r| (n, r))) {
        let seed = operation * 4 + round;
        let disk = SimDisk::new(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut model = Model::default();
        // The later faults strike during recovery, or soon after it.
        for (fault_after, batches) in [(operation, 12), (rng.u64(..12), 1), (rng.u64(..40), 4)] {
            inject(&disk, fault_after);
            if let Err(error) = model.live(&disk, batches) {
                assert!(
                    matches!(error, Error::Io { .. } | Error::DiskFull { .. }),
                    "{seed}: {error}"
                );
            }
            if rng.bool() { disk.restart_machine() } else { disk.restart_process() }
        }
        disk.set_room(None);
        model.live(&disk, 2).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        disk.restart_machine();
        model.check(&open(&disk).unwrap()).unwrap();
    }
}

#[test]
fn a_crash_loses_nothing_that_was_acknowledged() {
    at_every_operation(SimDisk::crash_after);
}

#[test]
fn an_io_error_loses_nothing_that_was_acknowledged() {
    at_every_operation(SimDisk::fail_after);
}

#[test]
fn a_full_disk_loses_nothing_that_was_acknowledged() {
    at_every_operation(|disk, amount| disk.set_room(Some(amount as usize * 700)));
}
