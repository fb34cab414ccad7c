//! Seeded writers and readers, for whom every cached value must equal a freshly computed one.
//!
//! `TARN_CACHE_SEEDS=100` runs more seeds.

use fastrand::Rng;
use tarn::{Database, Error, Options, Partition, Point, Read, Ref, Result, Write};
use tempfile::TempDir;

use super::{Cell, Sheet, sheet};

const THREADS: u64 = 3;
const ROUNDS: usize = 60;
const FORMULAS: u32 = 24;
const KEYS: i32 = 12;

/// Cached views are asked for as `cached`, and the plain views of the same text as `plain`.
const VIEWS: [&str; 4] = [
    "SELECT coalesce(sum(n), 0)::bigint FROM t",
    "SELECT count(*) FROM t WHERE id BETWEEN 3 AND 6",
    "SELECT coalesce(max(a.n * b.id), 0)::bigint FROM t a JOIN t b ON b.id = a.n WHERE a.id < 4",
    "SELECT coalesce(sum(n), 0)::bigint FROM archive",
];

type Sheets = [Ref<Sheet>; 2];

/// Reads what its number, and the values that it finds, tell it to.
fn formula(read: &Read, (sheets, number, is_cached): (Sheets, u32, bool)) -> Result<i64> {
    let mut random = Rng::with_seed(number.into());
    let mut value = 0_i64;
    for _ in 0..3 {
        let sheet = sheets[random.usize(..2)].load(read)?;
        let key = (random.i32(..KEYS).unsigned_abs() as i64 + value).rem_euclid(KEYS.into()) as i32;
        let input = match random.u8(..7) {
            0 => sheet.cells[key as usize % sheet.cells.len()].load(read)?.0,
            1 => sheet.notes.get(read, &key)?.map_or(-1, |note| *note),
            2 => sheet
                .notes
                .range(read, key..key + 3)?
                .map(|entry| Ok(*entry?.1))
                .sum::<Result<_>>()?,
            3 => read
                .query_one("SELECT coalesce(max(n), -1)::bigint FROM t WHERE id = $1", &[&key])?
                .get(0)?,
            4 => view(read, random.usize(..VIEWS.len()), is_cached)?,
            _ if number == 0 => 0,
            _ => evaluate(read, (sheets, random.u32(..number), is_cached))?,
        };
        value = (value * 31 + input) % 1_000_003;
    }
    Ok(value)
}

fn evaluate(read: &Read, call: (Sheets, u32, bool)) -> Result<i64> {
    if call.2 { Ok(*read.derive(formula, call)?) } else { formula(read, call) }
}

fn view(read: &Read, number: usize, is_cached: bool) -> Result<i64> {
    read.query_one(&format!("TABLE {}{number}", if is_cached { "cached" } else { "plain" }), &[])?
        .get(0)
}

fn compare(read: &Read, sheets: Sheets, random: &mut Rng) -> Result<()> {
    for _ in 0..4 {
        let number = random.u32(..FORMULAS);
        assert_eq!(
            evaluate(read, (sheets, number, true))?,
            evaluate(read, (sheets, number, false))?
        );
    }
    let number = random.usize(..VIEWS.len());
    assert_eq!(view(read, number, true)?, view(read, number, false)?);
    // The cache of decoded objects is checked against a table that changes with them.
    for (sheet, id) in sheets.iter().zip(0..) {
        let mirrored: i64 = read.query_one("SELECT n FROM mirror WHERE id = $1", &[&id])?.get(0)?;
        assert_eq!(sheet.load(read)?.cells[0].load(read)?.0, mirrored);
    }
    Ok(())
}

fn change(write: &mut Write, sheets: Sheets, which: usize, random: &mut Rng) -> Result<()> {
    let sheet = sheets[which].load(write)?;
    let key = random.i32(0..KEYS);
    let value = random.i64(0..KEYS.into());
    match random.u8(..12) {
        0..2 => {
            sheet.cells[0].set(write, &Cell(value))?;
            write
                .execute("UPDATE mirror SET n = $2 WHERE id = $1", &[&(which as i32), &value])
                .map(drop)
        }
        2 => sheet.cells[1].set(write, &Cell(value)),
        3..5 => sheet.notes.insert(write, &key, &value),
        5..7 => sheet.notes.remove(write, &key).map(drop),
        7..9 => {
            let upsert = "INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = $2";
            write.execute(upsert, &[&key, &value]).map(drop)
        }
        9 => write.execute("DELETE FROM t WHERE id = $1", &[&key]).map(drop),
        10 => write.execute("INSERT INTO archive VALUES ($1)", &[&value]).map(drop),
        _ => write.execute("DELETE FROM archive WHERE n < $1", &[&value]).map(drop),
    }
}

/// Each level of `depth` holds one more snapshot, and compares it after the others have moved on.
fn act(
    database: &Database,
    partitions: &[Partition<Sheet>; 2],
    random: &mut Rng,
    depth: u8,
) -> Result<()> {
    let sheets = partitions.each_ref().map(Partition::root);
    let now = || database.read(|read| read.query_one("SELECT tarn.current_commit()", &[])?.get(0));
    match random.u8(..10) {
        0..3 if depth < 3 => database.read(|read| {
            (0..2).try_for_each(|_| {
                act(database, partitions, random, depth + 1)
                    .and_then(|()| compare(read, sheets, random))
            })
        }),
        3 => {
            let point = Point::Commit(now()?);
            act(database, partitions, random, depth + 1)?;
            database.read_at(point, |read| compare(read, sheets, random))
        }
        4 if random.u8(..4) == 0 => database
            .connect()?
            .run(["CHECKPOINT", "VACUUM", "ANALYZE t"][random.usize(..3)])
            .map(drop),
        4..6 => database.read(|read| compare(read, sheets, random)),
        _ => {
            let which = random.usize(..2);
            let outcome = database.write(&partitions[which], |write| {
                change(write, sheets, which, random)?;
                write.execute("SAVEPOINT s", &[])?;
                change(write, sheets, which, random)?;
                compare(write, sheets, random)?;
                if random.bool() {
                    write.execute("ROLLBACK TO s", &[])?;
                    compare(write, sheets, random)?;
                }
                if random.u8(..5) == 0 { Err(Error::custom("on purpose")) } else { Ok(()) }
            });
            outcome.or_else(|error| if error.sqlstate() == "P0001" { Ok(()) } else { Err(error) })
        }
    }
}

#[test]
fn cached_and_fresh_values_are_equal_at_every_live_snapshot() -> Result<()> {
    for seed in 0..std::env::var("TARN_CACHE_SEEDS").map_or(2, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let folder = TempDir::new().unwrap();
        let database = Database::open_with(&folder, &Options::default().memory(64 << 20))?;
        let mut connection = database.connect()?;
        connection.run(&format!(
            "ALTER DATABASE postgres SET deadlock_timeout = '10ms';
             CREATE TABLE t (id integer PRIMARY KEY, n bigint);
             CREATE TABLE mirror AS SELECT generate_series(0, 1) AS id, 0::bigint AS n;
             CREATE TABLE archive (n bigint) USING {}",
            if cfg!(feature = "lake") { "lake" } else { "heap" }
        ))?;
        for (number, sql) in VIEWS.iter().enumerate() {
            connection.run(&format!("CREATE VIEW cached{number} WITH (cached) AS {sql}; CREATE VIEW plain{number} AS {sql}"))?;
        }
        let partitions = ["a", "b"].map(|name| sheet(&database, name, &[0, 0]).0);
        let run = |thread| {
            let mut random = Rng::with_seed(seed * THREADS + thread);
            (0..ROUNDS).for_each(|_| act(&database, &partitions, &mut random, 0).unwrap());
        };
        std::thread::scope(|scope| {
            (0..THREADS).for_each(|thread| _ = scope.spawn(move || run(thread)))
        });
        let uses =
            connection.query_one("SELECT min(hits), min(misses) FROM tarn.cached_views", &[])?;
        assert!(uses.get::<i64>(0)? > 0 && uses.get::<i64>(1)? > 1);
    }
    Ok(())
}
