//! Finds the anomalies in a history of appends and reads.
//!
//! A list shows the order of all its versions, and each item names its writer. That gives the
//! three kinds of dependency between committed transactions, and each level forbids certain
//! cycles of them. The method is that of Jepsen's Elle; the names in brackets are Adya's.

use std::collections::{BTreeMap, BTreeSet};

pub type Key = usize;
/// Appended only once, to any list.
pub type Item = usize;
pub type Transaction = Vec<Event>;

#[derive(Debug)]
pub enum Event {
    Append(Key, Item),
    Read(Key, Vec<Item>),
}

#[derive(Debug)]
pub struct History {
    pub committed: Vec<Transaction>,
    /// What the lists held at the end.
    pub lists: BTreeMap<Key, Vec<Item>>,
}

/// From the worst to the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anomaly {
    /// The final lists are not exactly the committed appends.
    WrongOutcome,
    /// A read gave an aborted or unfinished version (G1a, G1b), or lacked the reader's own append.
    WrongRead,
    /// A cycle of overwrites (G0).
    DirtyWrite,
    /// A cycle of overwrites and reads (G1c).
    CircularFlow,
    /// A cycle in which no missed write follows another, as in G-single. No snapshot allows it.
    ReadSkew,
    /// Any other cycle (G2).
    WriteSkew,
}

/// Pairs of transactions, by position, of which the first must precede the second.
type Edges = BTreeSet<(usize, usize)>;

#[derive(Default)]
struct Dependencies {
    overwrites: Edges,
    reads: Edges,
    /// From a reader to the writer of the next version.
    misses: Edges,
}

impl History {
    pub fn worst_anomaly(&self) -> Option<Anomaly> {
        let Dependencies { overwrites, reads, misses } = match self.dependencies() {
            Ok(dependencies) => dependencies,
            Err(anomaly) => return Some(anomaly),
        };
        let flows = &overwrites | &reads;
        let graphs = [
            (Anomaly::DirtyWrite, overwrites),
            (Anomaly::CircularFlow, flows.clone()),
            (Anomaly::ReadSkew, &flows | &compose(&flows, &misses)),
            (Anomaly::WriteSkew, &flows | &misses),
        ];
        graphs.into_iter().find_map(|(anomaly, edges)| has_cycle(edges).then_some(anomaly))
    }

    /// Returns the transaction that appended each item of each list.
    fn writers(&self) -> Result<BTreeMap<Key, Vec<usize>>, Anomaly> {
        let mut appends = BTreeMap::new();
        for (writer, events) in self.committed.iter().enumerate() {
            for event in events {
                if let &Event::Append(key, item) = event {
                    appends.insert((key, item), writer);
                }
            }
        }
        let mut writers = BTreeMap::<_, Vec<_>>::new();
        for (&key, list) in &self.lists {
            for &item in list {
                let writer = appends.remove(&(key, item)).ok_or(Anomaly::WrongOutcome)?;
                writers.entry(key).or_default().push(writer);
            }
        }
        if appends.is_empty() { Ok(writers) } else { Err(Anomaly::WrongOutcome) }
    }

    fn dependencies(&self) -> Result<Dependencies, Anomaly> {
        let writers = self.writers()?;
        let mut found = Dependencies::default();
        let pairs = writers.values().flat_map(|writers| writers.windows(2));
        found.overwrites.extend(pairs.map(|pair| (pair[0], pair[1])).filter(|(a, b)| a != b));

        for (reader, events) in self.committed.iter().enumerate() {
            let mut own = BTreeMap::new();
            for event in events {
                let (key, seen) = match event {
                    Event::Read(key, seen) => (key, seen),
                    Event::Append(key, item) => {
                        own.insert(key, item);
                        continue;
                    }
                };
                if !self.lists.get(key).unwrap_or(&Vec::new()).starts_with(seen)
                    || own.get(key).is_some_and(|&item| seen.last() != Some(item))
                {
                    return Err(Anomaly::WrongRead);
                }
                let (before, after) =
                    writers.get(key).map_or(&[][..], Vec::as_slice).split_at(seen.len());
                if let Some(&writer) = before.last().filter(|&&writer| writer != reader) {
                    if after.contains(&writer) {
                        return Err(Anomaly::WrongRead);
                    }
                    found.reads.insert((writer, reader));
                }
                found.misses.extend(
                    after.first().filter(|&&next| next != reader).map(|&next| (reader, next)),
                );
            }
        }
        Ok(found)
    }
}

/// Returns the paths made of one edge from each set.
fn compose(first: &Edges, second: &Edges) -> Edges {
    let from = |node| second.range((node, 0)..(node + 1, 0));
    first.iter().flat_map(|&(start, via)| from(via).map(move |&(_, end)| (start, end))).collect()
}

/// Drops the edges that nothing leads to, until none is left or all that are left follow a cycle.
fn has_cycle(mut edges: Edges) -> bool {
    loop {
        let count = edges.len();
        let reached = BTreeSet::from_iter(edges.iter().map(|edge| edge.1));
        edges.retain(|(from, _)| reached.contains(from));
        if edges.len() == count {
            return count > 0;
        }
    }
}

#[test]
fn each_anomaly_is_recognised() {
    use Anomaly::*;
    use Event::Append;
    let read = |key, seen: &[Item]| Event::Read(key, seen.to_vec());
    let check = |committed, lists: [&[Item]; 2]| {
        History { committed, lists: lists.map(Vec::from).into_iter().enumerate().collect() }
            .worst_anomaly()
    };
    let both = |first, second| vec![Append(0, first), Append(1, second)];

    assert_eq!(check(vec![both(1, 2), vec![read(0, &[1]), Append(1, 3)]], [&[1], &[2, 3]]), None);
    assert_eq!(check(vec![both(1, 2)], [&[1], &[]]), Some(WrongOutcome));
    assert_eq!(check(vec![both(1, 2)], [&[1], &[2, 9]]), Some(WrongOutcome));
    assert_eq!(check(vec![vec![read(0, &[9])]], [&[], &[]]), Some(WrongRead));
    assert_eq!(check(vec![vec![Append(0, 1), read(0, &[])]], [&[1], &[]]), Some(WrongRead));
    let twice = vec![Append(0, 1), Append(0, 2)];
    assert_eq!(check(vec![twice, vec![read(0, &[1])]], [&[1, 2], &[]]), Some(WrongRead));
    assert_eq!(check(vec![both(1, 2), both(3, 4)], [&[1, 3], &[4, 2]]), Some(DirtyWrite));
    let circle = vec![vec![Append(0, 1), read(1, &[2])], vec![Append(1, 2), read(0, &[1])]];
    assert_eq!(check(circle, [&[1], &[2]]), Some(CircularFlow));
    assert_eq!(
        check(vec![both(1, 2), vec![read(0, &[]), read(1, &[2])]], [&[1], &[2]]),
        Some(ReadSkew)
    );
    let skew = vec![vec![read(1, &[]), Append(0, 1)], vec![read(0, &[]), Append(1, 2)]];
    assert_eq!(check(skew, [&[1], &[2]]), Some(WriteSkew));
}
