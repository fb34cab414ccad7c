//! Compares the embedded object store with SQLite. See README.md.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use serde::{Deserialize, Serialize};
use tarn::{Database, Object, Partition, Ref, Root};

const ROUNDS: usize = 5;
const WRITERS: usize = 8;
const WRITE_TIME: Duration = Duration::from_secs(3);
const NODES: usize = 100_000;
const LINKS: usize = 4;
const STEPS: usize = 2_000_000;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Clone, Serialize, Deserialize)]
struct Node {
    label: String,
    value: i64,
    links: Vec<Ref<Node>>,
}

impl Object for Node {
    const NAME: &str = "Node";
}

impl Root for Node {}

fn label(number: usize) -> String {
    format!("the node with the number {number}")
}

fn node(number: usize, links: Vec<Ref<Node>>) -> Node {
    Node { label: label(number), value: number as i64, links }
}

fn links_of(number: usize) -> [usize; LINKS] {
    let mut random = fastrand::Rng::with_seed(number as u64);
    std::array::from_fn(|_| random.usize(..NODES))
}

/// Which link each step of the walk follows.
fn turns() -> impl Iterator<Item = usize> {
    let mut random = fastrand::Rng::with_seed(7);
    std::iter::repeat_with(move || random.usize(..LINKS)).take(STEPS)
}

trait Store: Sync {
    /// Returns a function that adds one to a writer's own counter, durably.
    fn writer(&self, writer: usize) -> Result<Box<dyn FnMut() -> Result<()> + '_>>;

    fn sum_of_counters(&self) -> Result<i64>;

    /// Walks the graph on one snapshot, and sums up what it passes.
    fn walk(&self) -> Result<i64>;
}

struct Tarn {
    database: Database,
    counters: Vec<Partition<Node>>,
    graph: Partition<Node>,
}

impl Tarn {
    fn new(folder: &Path) -> Result<Tarn> {
        let database = Database::open(folder)?;
        let counter = |writer| database.partition(&label(writer), |_| Ok(node(0, Vec::new())));
        let counters = (0..WRITERS).map(counter).collect::<tarn::Result<_>>()?;
        let graph = database.partition("graph", |write| {
            let nodes = (0..NODES).map(|_| Ref::new(write, &node(0, Vec::new())));
            let nodes = nodes.collect::<tarn::Result<Vec<_>>>()?;
            for (number, link) in nodes.iter().enumerate() {
                link.set(write, &node(number, links_of(number).map(|to| nodes[to]).into()))?;
            }
            Ok(node(0, vec![nodes[0]]))
        })?;
        Ok(Tarn { database, counters, graph })
    }
}

impl Store for Tarn {
    fn writer(&self, writer: usize) -> Result<Box<dyn FnMut() -> Result<()> + '_>> {
        let counter = &self.counters[writer];
        let add = |write: &mut _| counter.root().update(write, |node| node.value += 1);
        Ok(Box::new(move || Ok(self.database.write(counter, add)?)))
    }

    fn sum_of_counters(&self) -> Result<i64> {
        Ok(self.database.read(|read| {
            self.counters.iter().map(|counter| Ok(counter.root().load(read)?.value)).sum()
        })?)
    }

    fn walk(&self) -> Result<i64> {
        Ok(self.database.read(|read| {
            let mut next = self.graph.root().load(read)?.links[0];
            let mut sum = 0;
            for turn in turns() {
                let node = next.load(read)?;
                (next, sum) = (node.links[turn], sum + node.value + node.label.len() as i64);
            }
            Ok(sum)
        })?)
    }
}

struct Sqlite<'a> {
    path: &'a Path,
    /// The connection stays open, so that its cache stays warm.
    reader: std::sync::Mutex<Connection>,
}

impl Sqlite<'_> {
    fn new(path: &Path) -> Result<Sqlite<'_>> {
        let mut connection = Sqlite::connect(path)?;
        let transaction = connection.transaction()?;
        transaction.execute_batch(
            "CREATE TABLE counters (id INTEGER PRIMARY KEY, label TEXT, value INTEGER);
             CREATE TABLE nodes (id INTEGER PRIMARY KEY, label TEXT, value INTEGER, a, b, c, d)",
        )?;
        for writer in 0..WRITERS as i64 {
            transaction.execute("INSERT INTO counters VALUES (?1, ?2, 0)", (writer, label(0)))?;
        }
        for number in 0..NODES {
            let [a, b, c, d] = links_of(number).map(|to| to as i64);
            let values = (number as i64, label(number), a, b, c, d);
            transaction.execute("INSERT INTO nodes VALUES (?1, ?2, ?1, ?3, ?4, ?5, ?6)", values)?;
        }
        transaction.commit()?;
        Ok(Sqlite { path, reader: connection.into() })
    }

    fn connect(path: &Path) -> Result<Connection> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -262144",
        )?;
        Ok(connection)
    }
}

impl Store for Sqlite<'_> {
    fn writer(&self, writer: usize) -> Result<Box<dyn FnMut() -> Result<()> + '_>> {
        let mut connection = Sqlite::connect(self.path)?;
        Ok(Box::new(move || {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let add = "UPDATE counters SET value = value + 1 WHERE id = ?1";
            transaction.prepare_cached(add)?.execute([writer as i64])?;
            Ok(transaction.commit()?)
        }))
    }

    fn sum_of_counters(&self) -> Result<i64> {
        Ok(Sqlite::connect(self.path)?
            .query_one("SELECT sum(value) FROM counters", [], |row| row.get(0))?)
    }

    fn walk(&self) -> Result<i64> {
        let mut reader = self.reader.lock().map_err(|error| error.to_string())?;
        let transaction = reader.transaction()?;
        let mut load =
            transaction.prepare("SELECT label, value, a, b, c, d FROM nodes WHERE id = ?1")?;
        let mut next = 0_i64;
        let mut sum = 0;
        for turn in turns() {
            (next, sum) = load.query_row([next], |row| {
                let length = row.get_ref(0)?.as_str()?.len() as i64;
                Ok((row.get(2 + turn)?, sum + row.get::<_, i64>(1)? + length))
            })?;
        }
        Ok(sum)
    }
}

fn commits_a_second(store: &dyn Store) -> Result<f64> {
    let before = store.sum_of_counters()?;
    let start = Instant::now();
    let write = |writer| -> Result<i64> {
        let mut add = store.writer(writer)?;
        let mut count = 0;
        while start.elapsed() < WRITE_TIME {
            add()?;
            count += 1;
        }
        Ok(count)
    };
    let count = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..WRITERS).map(|writer| scope.spawn(move || write(writer))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a writer panicked"))
            .sum::<Result<i64>>()
    })?;
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(store.sum_of_counters()?, before + count);
    Ok(count as f64 / seconds)
}

fn steps_a_second(store: &dyn Store) -> Result<f64> {
    let visited =
        turns().scan(0, |next, turn| Some(std::mem::replace(next, links_of(*next)[turn])));
    let expected: usize = visited.map(|number| number + label(number).len()).sum();
    store.walk()?;
    let start = Instant::now();
    assert_eq!(store.walk()?, expected as i64);
    Ok(STEPS as f64 / start.elapsed().as_secs_f64())
}

fn compare(
    name: &str,
    stores: [&dyn Store; 2],
    measure: fn(&dyn Store) -> Result<f64>,
) -> Result<()> {
    let mut figures = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        for side in [round % 2, 1 - round % 2] {
            figures[side].push(measure(stores[side])?);
        }
    }
    let [tarn, sqlite] = figures.map(|mut figures| {
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    });
    println!("{name:<18} {tarn:>10.0} {sqlite:>10.0} {:>6.2}", tarn / sqlite);
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(std::env::var_os("BENCH_DIR").unwrap_or("/var/tmp".into()))?;
    let path = folder.path().join("sqlite");
    let tarn = Tarn::new(&folder.path().join("tarn"))?;
    let sqlite = Sqlite::new(&path)?;
    println!(
        "{:<18} {:>10} {:>10} {:>6}",
        format!("SQLite {}", rusqlite::version()),
        "Tarn",
        "SQLite",
        "Ratio"
    );
    compare("Commits a second", [&tarn, &sqlite], commits_a_second)?;
    compare("Steps a second", [&tarn, &sqlite], steps_a_second)
}
