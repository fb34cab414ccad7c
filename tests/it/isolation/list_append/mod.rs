//! Concurrent transactions append unique numbers to lists and read them back, and `history` looks
//! for anomalies in what they saw.

mod history;

use std::collections::BTreeMap;
use std::thread;

use fastrand::Rng;
use tarn::{Connection, Database, Result};
use tempfile::TempDir;

use self::history::{Anomaly, Event, History, Item, Key, Transaction};

const SEEDS: u64 = 12;
const CLIENTS: usize = 4;
/// As many as there are clients, so that each can own one.
const KEYS: Key = CLIENTS;
const TRANSACTIONS_PER_CLIENT: usize = 8;

#[test]
fn read_committed_allows_nothing_worse_than_read_skew() {
    allows_only("READ COMMITTED", &[Anomaly::ReadSkew, Anomaly::WriteSkew]);
}

#[test]
fn repeatable_read_allows_only_write_skew() {
    allows_only("REPEATABLE READ", &[Anomaly::WriteSkew]);
}

#[test]
fn serializable_allows_nothing() {
    allows_only("SERIALIZABLE", &[]);
}

#[test]
fn write_skew_is_found_at_repeatable_read_and_is_prevented_at_serializable() {
    let mut repeatable = Bench::new("REPEATABLE READ");
    let mut serializable = Bench::new("SERIALIZABLE");
    let mut skewed = 0;
    for seed in 0..SEEDS {
        let history = repeatable.start_together(seed);
        assert_eq!(history.committed.len(), CLIENTS, "seed {seed}: {history:?}");
        skewed += u64::from(history.worst_anomaly() == Some(Anomaly::WriteSkew));

        let history = serializable.start_together(seed);
        assert_eq!(history.worst_anomaly(), None, "seed {seed}: {history:?}");
        assert!(!history.committed.is_empty(), "seed {seed}: the first to commit should win");
    }
    assert!(skewed >= SEEDS / 2, "only {skewed} histories have write skew");
}

fn allows_only(level: &str, allowed: &[Anomaly]) {
    let mut bench = Bench::new(level);
    for seed in 0..SEEDS {
        let history = bench.race(seed);
        let forbidden = history.worst_anomaly().filter(|anomaly| !allowed.contains(anomaly));
        assert_eq!(forbidden, None, "seed {seed}: {history:?}");
        assert!(!history.lists.is_empty(), "seed {seed}: no append committed");
    }
}

struct Bench {
    clients: Vec<Client>,
    admin: Connection,
    _folder: TempDir,
}

impl Bench {
    fn new(level: &str) -> Bench {
        let folder = TempDir::new().unwrap();
        let database = Database::open(&folder).unwrap();
        let mut admin = database.connect().unwrap();
        admin.run("CREATE TABLE lists (key integer PRIMARY KEY, items text)").unwrap();
        let client = |number| {
            let mut connection = database.connect().unwrap();
            let settings =
                format!("SET default_transaction_isolation = '{level}'; SET deadlock_timeout = 1");
            connection.run(&settings).unwrap();
            Client { connection, number, appends: 0 }
        };
        Bench { clients: (0..CLIENTS).map(client).collect(), admin, _folder: folder }
    }

    /// Lets the clients compete freely for all keys, while versions move to disk under them.
    fn race(&mut self, seed: u64) -> History {
        self.record(seed, |client, rng| {
            let mut committed = Vec::new();
            for _ in 0..TRANSACTIONS_PER_CLIENT {
                let steps: Vec<_> = (0..rng.usize(2..=4)).map(|_| Step::any(rng)).collect();
                client.connection.run("BEGIN").unwrap();
                committed.extend(client.finish(&steps));
            }
            committed
        })
    }

    /// Gives all clients the same snapshot and a key of their own to write. At Repeatable Read the
    /// seed alone then decides the history, however the threads are scheduled.
    fn start_together(&mut self, seed: u64) -> History {
        for client in &mut self.clients {
            client.connection.run("BEGIN; SELECT 1").unwrap();
        }
        self.record(seed, |client, rng| {
            let mut steps = [Step::read(rng), Step::read(rng), Step::Append(client.number)];
            rng.shuffle(&mut steps);
            Vec::from_iter(client.finish(&steps))
        })
    }

    /// Runs all clients at once, and leaves the table empty.
    fn record(
        &mut self,
        seed: u64,
        work: fn(&mut Client, &mut Rng) -> Vec<Transaction>,
    ) -> History {
        let mut rng = Rng::with_seed(seed);
        let committed = thread::scope(|scope| {
            let workers = Vec::from_iter(self.clients.iter_mut().map(|client| {
                let mut rng = rng.fork();
                scope.spawn(move || work(client, &mut rng))
            }));
            self.admin.run("VACUUM lists").unwrap();
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        });
        let lists = lists(&mut self.admin, "DELETE FROM lists RETURNING key, items").unwrap();
        History { committed, lists }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Append(Key),
    /// Appends under a savepoint, and rolls back to it.
    AppendAndUndo(Key),
    /// Reads the keys from the first to the last, in one statement.
    Read(Key, Key),
}

impl Step {
    fn any(rng: &mut Rng) -> Step {
        match rng.u8(..10) {
            0 => Step::AppendAndUndo(rng.usize(..KEYS)),
            1..5 => Step::Append(rng.usize(..KEYS)),
            _ => Step::read(rng),
        }
    }

    fn read(rng: &mut Rng) -> Step {
        let first = rng.usize(..KEYS);
        Step::Read(first, if rng.bool() { first } else { rng.usize(first..KEYS) })
    }
}

struct Client {
    connection: Connection,
    number: usize,
    appends: usize,
}

impl Client {
    /// Runs the rest of a transaction, and returns what it did if it commits.
    fn finish(&mut self, steps: &[Step]) -> Option<Transaction> {
        let mut events = Vec::new();
        let ran = steps.iter().try_for_each(|&step| self.perform(step, &mut events));
        let Err(error) = ran.and_then(|()| self.connection.run("COMMIT")) else {
            return Some(events);
        };
        assert!(["40001", "40P01"].contains(&error.sqlstate()), "{error}");
        self.connection.run("ROLLBACK").unwrap();
        None
    }

    fn perform(&mut self, step: Step, events: &mut Transaction) -> Result<()> {
        match step {
            Step::Append(key) => events.push(Event::Append(key, self.append(key)?)),
            Step::AppendAndUndo(key) => {
                self.connection.run("SAVEPOINT attempt")?;
                self.append(key)?;
                self.connection.run("ROLLBACK TO attempt")?;
            }
            Step::Read(first, last) => {
                let keys = if first == last {
                    format!("= {first}")
                } else {
                    format!("BETWEEN {first} AND {last}")
                };
                let query = format!("SELECT key, items FROM lists WHERE key {keys}");
                let mut found = lists(&mut self.connection, &query)?;
                events.extend(
                    (first..=last)
                        .map(|key| Event::Read(key, found.remove(&key).unwrap_or_default())),
                );
            }
        }
        Ok(())
    }

    /// An empty list has no row, so reads of it test the tracking of absent keys.
    fn append(&mut self, key: Key) -> Result<Item> {
        self.appends += 1;
        let item = self.appends * CLIENTS + self.number;
        let update = format!("UPDATE lists SET items = items || ' {item}' WHERE key = {key}");
        if self.connection.run(&update)?.tag() == "UPDATE 0" {
            self.connection.run(&format!(
                "INSERT INTO lists VALUES ({key}, '{item}')
                 ON CONFLICT (key) DO UPDATE SET items = lists.items || ' {item}'"
            ))?;
        }
        Ok(item)
    }
}

fn lists(connection: &mut Connection, sql: &str) -> Result<BTreeMap<Key, Vec<Item>>> {
    let mut lists = BTreeMap::new();
    for row in connection.run(sql)?.rows() {
        let [Some(key), Some(items)] = &row[..] else { panic!("{sql} gave {row:?}") };
        let items = items.split(' ').map(|item| item.parse().unwrap()).collect();
        assert_eq!(lists.insert(key.parse().unwrap(), items), None, "{sql} gave key {key} twice");
    }
    Ok(lists)
}
