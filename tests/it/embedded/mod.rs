//! The library, beyond the examples in its documentation.

mod derived;
mod folder;
mod maps;
mod objects;
mod random;
mod sql;

use serde::{Deserialize, Serialize};
use tarn::{Database, Error, Map, Object, Partition, Read, Ref, Result, Root};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cell(i64);

impl Object for Cell {
    const NAME: &str = "Cell";
}

/// A sheet's cells must not add up to less than zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sheet {
    cells: Vec<Ref<Cell>>,
    notes: Map<i32, i64>,
}

impl Object for Sheet {
    const NAME: &str = "Sheet";
}

impl Root for Sheet {
    fn check(&self, read: &Read) -> Result<()> {
        if sum(read, &self.cells)? < 0 { Err(Error::custom("below zero")) } else { Ok(()) }
    }
}

fn sum(read: &Read, cells: &[Ref<Cell>]) -> Result<i64> {
    cells.iter().map(|cell| Ok(cell.load(read)?.0)).sum()
}

fn sheet(database: &Database, name: &str, values: &[i64]) -> (Partition<Sheet>, Sheet) {
    let partition = database.partition(name, |write| {
        let cells =
            values.iter().map(|&value| Ref::new(write, &Cell(value))).collect::<Result<_>>()?;
        Ok(Sheet { cells, notes: Map::new(write)? })
    });
    let partition = partition.unwrap();
    let root = database.read(|read| partition.root().load(read)).unwrap();
    (partition, Sheet::clone(&root))
}

#[track_caller]
fn sqlstate<T>(outcome: Result<T>) -> String {
    outcome.err().expect("it succeeded").sqlstate().to_owned()
}
