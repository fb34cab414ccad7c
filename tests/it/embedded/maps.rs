//! Ordered maps, against the standard library's.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use serde::{Deserialize, Serialize};
use tarn::{Database, Map, Object, Result, Root};

use super::sqlstate;

type Key = (i16, String, Vec<u8>, bool);

#[derive(Serialize, Deserialize)]
struct Maps<K>([Map<K, usize>; 2]);

impl<K: tarn::Key> Object for Maps<K>
where
    Self: Serialize + serde::de::DeserializeOwned,
{
    const NAME: &str = "Maps";
}

impl<K: tarn::Key> Root for Maps<K> where Self: Object {}

fn key(random: &mut fastrand::Rng) -> Key {
    let number = [i16::MIN, -1, 0, 1, i16::MAX][random.usize(..5)];
    let text = (0..random.usize(..3)).map(|_| ['\0', '\u{1}', 'é'][random.usize(..3)]).collect();
    (
        number,
        text,
        (0..random.usize(..3)).map(|_| [0, 255][random.usize(..2)]).collect(),
        random.bool(),
    )
}

#[test]
fn a_map_behaves_as_a_btreemap() -> Result<()> {
    let database = Database::temporary()?;
    let partition = database
        .partition("maps", |write| Ok(Maps::<Key>([Map::new(write)?, Map::new(write)?])))?;
    let maps = database.read(|read| partition.root().load(read))?.0;
    let mut random = fastrand::Rng::with_seed(1);
    let mut models = [(); 2].map(|()| BTreeMap::new());
    for round in 0..40 {
        database.write(&partition, |write| {
            for value in 0..50 {
                let which = random.usize(..2);
                let key = key(&mut random);
                let map = maps[which];
                let model = &mut models[which];
                assert_eq!(map.get(write, &key)?.as_deref(), model.get(&key));
                if random.u8(..3) == 0 {
                    assert_eq!(map.remove(write, &key)?, model.remove(&key).is_some());
                } else {
                    map.insert(write, &key, &value)?;
                    model.insert(key, value);
                }
            }
            let range @ (start, end) = &[(); 2]
                .map(|()| {
                    [Included(key(&mut random)), Excluded(key(&mut random)), Unbounded]
                        [random.usize(..3)]
                    .clone()
                })
                .into();
            let mut expected =
                models[0].iter().filter(|(key, _)| std::ops::RangeBounds::contains(range, *key));
            let mut entries = maps[0].range(write, (start.clone(), end.clone()))?;
            loop {
                let (found, expected) = match random.u8(..4) {
                    0 => (entries.next_back(), expected.next_back()),
                    _ => (entries.next(), expected.next()),
                };
                let found = found.transpose()?;
                assert_eq!(found.as_ref().map(|(key, value)| (key, &**value)), expected);
                if found.is_none() {
                    return Ok(());
                }
            }
        })?;
        if round % 10 == 0 {
            database.connect()?.run("CHECKPOINT")?;
        }
    }

    database.write(&partition, |write| maps[0].delete(write))?;
    assert_eq!(sqlstate(database.read(|read| maps[0].get(read, &key(&mut random)))), "42704");
    assert_eq!(database.read(|read| Ok(maps[1].iter(read)?.count()))?, models[1].len());
    let mistyped = database.read(|read| {
        read.partition::<Maps<u8>>("maps")?.unwrap().root().load(read)?.0[1].get(read, &0)
    });
    let message = r#"the object is of type "Map by (i16, String, Vec<u8>, bool)", not "Map by u8""#;
    assert_eq!(mistyped.unwrap_err().to_string(), message);
    let long = (0, "x".repeat(5000), Vec::new(), true);
    assert_eq!(
        sqlstate(database.write(&partition, |write| maps[1].insert(write, &long, &0))),
        "54000"
    );
    Ok(())
}
