//! The base file's trees, and what it does when the disk refuses.

use std::ops::RangeBounds;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn trees_behave_like_ordered_maps() {
    let base = open(&SimDisk::new(1)).unwrap().base;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut model = Entries::new();
    for _ in 0..60 {
        let start = rng.u64(..3000);
        let batch = numbered((start..).step_by(rng.usize(1..20)).take(rng.usize(..150)));
        let first_present = batch.keys().find(|key| model.contains_key(*key)).cloned();
        assert_eq!(put(&base, &batch).unwrap(), first_present);
        model.extend(batch);

        let start = rng.u64(..3000);
        for key in [start, start + 1].map(u64::to_be_bytes) {
            let found = base.write(|writer| {
                let mut tree = writer.tree(TREE)?;
                let found = tree.get(&key, <[u8]>::to_vec)?;
                tree.remove(&key).map(|()| found)
            });
            assert_eq!(found.unwrap(), model.remove(&key[..]));
        }
        assert_eq!(base.read(|reader| reader.len(TREE)).unwrap(), model.len() as u64);
    }
    assert_eq!(entries(&base).unwrap(), model);

    let keys = [0, 700, 701, 1500, 9000].map(u64::to_be_bytes);
    let ends = keys.iter().flat_map(|key| [Bound::Included(&key[..]), Bound::Excluded(&key[..])]);
    let ends: Vec<_> = ends.chain([Bound::Unbounded]).collect();
    for bounds in ends.iter().flat_map(|low| ends.iter().map(|high| (*low, *high))) {
        let within = |key: &&Vec<u8>| RangeBounds::<[u8]>::contains(&bounds, &key[..]);
        let mut expected: Vec<_> = model.keys().filter(within).cloned().collect();
        for direction in [Direction::Forward, Direction::Backward] {
            let mut seen = Vec::new();
            let visit = |key: &[u8], _: &[u8]| -> Result<_> {
                seen.push(key.to_vec());
                Ok(if seen.len() < 50 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            };
            base.read(|reader| reader.scan(TREE, bounds, direction, visit)).unwrap();
            assert_eq!(seen, expected[..expected.len().min(50)], "{bounds:?}");
            expected.reverse();
        }
    }
}

#[test]
fn sorted_keys_are_found_and_removed_however_dense_they_are() {
    let base = open(&SimDisk::new(1)).unwrap().base;
    for stride in [1, 2, 7, 40, 900] {
        let mut model = numbered((0..9000).filter(|number| number % 3 > 0));
        put(&base, &model).unwrap();
        let keys: Vec<_> = (5..9100_u64).step_by(stride).map(u64::to_be_bytes).collect();
        let found = base.read(|reader| {
            let mut seeker = tarn_store::Seeker::new(reader, TREE);
            keys.iter().map(|key| seeker.get(key, <[u8]>::to_vec)).collect::<Result<Vec<_>>>()
        });
        let expected: Vec<_> = keys.iter().map(|key| model.remove(&key[..])).collect();
        assert_eq!(found.unwrap(), expected);
        base.write(|writer| writer.tree(TREE)?.remove_sorted(&keys)).unwrap();
        assert_eq!(entries(&base).unwrap(), model);
    }
}

#[test]
fn a_tree_exists_while_it_has_a_key() {
    let base = open(&SimDisk::new(1)).unwrap().base;
    let trees = || base.read(|reader| reader.trees()).unwrap();
    base.write(|writer| {
        let mut ten = writer.tree(TreeId(10))?;
        let mut two = writer.tree(TreeId(2))?;
        assert!(writer.tree(TreeId(3))?.is_empty()?);
        ten.put(b"", b"")?;
        two.put(b"key", b"value")
    })
    .unwrap();
    assert_eq!(trees(), [TreeId(2), TreeId(10)]);
    base.write(|writer| {
        writer.drop_tree(TreeId(99))?;
        writer.drop_tree(TreeId(2))?;
        writer.tree(TreeId(10))?.remove(b"")
    })
    .unwrap();
    assert_eq!(trees(), []);
}

#[test]
fn a_write_is_unseen_until_it_ends_and_undone_if_it_fails() {
    let base = open(&SimDisk::new(1)).unwrap().base;
    let result = base.write(|writer| {
        writer.tree(TREE)?.put(b"key", b"value")?;
        writer.set_checkpoint(9)?;
        assert!(entries(&base)?.is_empty());
        Err::<(), _>(base.damaged("given up"))
    });
    assert_damaged(result, "base");
    assert_eq!((entries(&base).unwrap().len(), checkpoint(&base)), (0, 0));
}

#[test]
fn reads_go_on_while_writes_meet_a_full_disk() {
    let disk = SimDisk::new(1);
    let base = open(&disk).unwrap().base;
    let (old, new) = (numbered(0..1000), numbered(500..5000));
    put(&base, &old).unwrap();
    disk.set_room(Some(0));
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                assert!(entries(&base).unwrap() == old);
            }
        });
        let results: Vec<_> = (0..10).map(|_| put(&base, &new)).collect();
        done.store(true, Ordering::Relaxed);
        assert!(results.iter().all(|r| matches!(r, Err(Error::DiskFull { .. }))), "{results:?}");
    });
    disk.set_room(None);
    put(&base, &new).unwrap();
    assert!(entries(&base).unwrap() == numbered(0..5000));
}

#[test]
fn reads_resume_after_a_read_error() {
    let disk = SimDisk::new(1);
    let base = open(&disk).unwrap().base;
    put(&base, &numbered(0..2000)).unwrap();
    disk.fail_reads(true);
    for _ in 0..2 {
        assert!(matches!(entries(&base), Err(Error::Io { .. })));
    }
    disk.fail_reads(false);
    assert_eq!(entries(&base).unwrap().len(), 2000);
}

#[test]
fn a_value_may_span_several_groups_of_pages() {
    let disk = SimDisk::new(1);
    let large = Entries::from([(b"large".to_vec(), record(1, 9 << 20).1)]);
    put(&open(&disk).unwrap().base, &large).unwrap();
    assert!(entries(&open(&disk).unwrap().base).unwrap() == large);
}

#[test]
fn free_pages_go_back_to_the_disk_and_no_others() {
    let disk = SimDisk::new(1);
    let base = open(&disk).unwrap().base;
    let mut kept = numbered(0..20_000);
    kept.insert(b"large".to_vec(), record(1, 300_000).1);
    put(&base, &kept).unwrap();
    // Runs of every length, so that free blocks come in every size.
    let is_kept =
        |key: &[u8]| key.len() < 8 || u64::from_be_bytes(key.try_into().unwrap()).isqrt() % 16 == 0;
    let all = (Bound::Unbounded, Bound::Unbounded);
    base.write(|writer| writer.tree(TREE)?.retain(all, |key, _| is_kept(key))).unwrap();
    kept.retain(|key, _| is_kept(key));

    disk.set_room(Some(0));
    base.give_back_room().unwrap();
    assert!(disk.capacity().unwrap().available > 1_800_000, "{:?}", disk.capacity());
    assert!(entries(&base).unwrap() == kept);
    put(&base, &kept).unwrap();
    drop(base);
    disk.restart_machine();
    assert!(entries(&open(&disk).unwrap().base).unwrap() == kept);
}
