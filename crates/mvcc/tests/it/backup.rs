//! A backup needs the features that its folder needs. The simulation checks what it holds.

use tarn_mvcc::{Feature, Restore};

use super::*;

fn parts_with_features(db: &Database) -> Vec<Vec<u8>> {
    db.set(0..10, 7);
    db.require_feature(Feature::COLUMN_ORDER).unwrap();
    db.require_feature(Feature::OVERLAYS).unwrap();
    let mut backup = db.backup(&db.backend()).unwrap();
    std::iter::from_fn(|| backup.advance().unwrap()).collect()
}

#[test]
fn a_backup_carries_every_feature_but_overlays() {
    let db = Database::new(manual());
    let disk = SimDisk::new(1);
    let mut restore = Restore::begin(Arc::new(disk.clone())).unwrap();
    parts_with_features(&db).iter().for_each(|part| restore.add(part).unwrap());
    restore.finish().unwrap();
    assert_eq!(disk.files()["format"], b"Tarn data folder, format 1\nfeature column-order\n");

    let copy = Engine::open(Arc::new(disk), &manual()).unwrap();
    assert_eq!(db.rows(&copy.view()), rows_of(0..10, 7));
}

#[test]
fn a_backup_with_an_unknown_feature_is_refused_by_its_name() {
    let db = Database::new(manual());
    let disk = SimDisk::new(1);
    let mut restore = Restore::begin(Arc::new(disk.clone())).unwrap();
    let refusal = parts_with_features(&db).into_iter().find_map(|mut part| {
        if part.ends_with(b"column-order") {
            *part.last_mut().unwrap() = b'x';
        }
        restore.add(&part).err()
    });
    assert!(refusal.unwrap().to_string().contains("\"column-ordex\", which needs a newer Tarn"));
    drop(restore);
    assert!(Engine::open(Arc::new(disk), &manual()).is_err());
}
