//! Partitions: the groups of objects that one write can change, each under a named root.
//!
//! A write takes its partition's lock, and only then its snapshot. So it sees every earlier write
//! to the partition, and no other write can come before its commit. Its invariants read nothing
//! else, and therefore still hold when that commit becomes visible.

use std::fmt;
use std::hash::BuildHasher;
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use foldhash::fast::FixedState;
use tarn_mvcc::Direction;
use tarn_sql::Purpose;
use tarn_types::err;

use super::codec::{decode, encode};
use super::reference::{Object, Ref};
use crate::address::{NAMES, PartitionId};
use crate::database::Database;
use crate::error::{Error, Result};
use crate::read::Read;
use crate::write::{Transaction, Write};

const NAME_BYTES_MAX: usize = 255;

/// The type of the object through which a partition's other objects are found.
pub trait Root: Object {
    /// Checks the partition's invariants at the end of every write. An error undoes the write.
    ///
    /// `read` has the final state, and can read nothing outside the partition.
    fn check(&self, read: &Read) -> Result<()> {
        let _ = read;
        Ok(())
    }
}

/// A named group of objects. Its writes run one at a time, in parallel with the writes of other
/// partitions.
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// # use tarn::{Database, Error, Object, Read, Ref, Result, Root};
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Account(i64);
/// # impl Object for Account { const NAME: &str = "Account"; }
///
/// #[derive(Serialize, Deserialize)]
/// struct Couple([Ref<Account>; 2]);
/// # impl Object for Couple { const NAME: &str = "Couple"; }
///
/// impl Root for Couple {
///     fn check(&self, read: &Read) -> Result<()> {
///         let total = self.0[0].load(read)?.0 + self.0[1].load(read)?.0;
///         if total < 0 { Err(Error::custom("overdrawn")) } else { Ok(()) }
///     }
/// }
///
/// let database = Database::temporary()?;
/// let couple = database.partition("couple", |write| {
///     Ok(Couple([Ref::new(write, &Account(50))?, Ref::new(write, &Account(50))?]))
/// })?;
/// let withdraw = |who: usize| {
///     database.write(&couple, |write| {
///         couple.root().load(write)?.0[who].update(write, |account| account.0 -= 80)
///     })
/// };
/// withdraw(0)?;
/// assert_eq!(withdraw(1).unwrap_err().to_string(), "overdrawn");
/// # Ok::<(), tarn::Error>(())
/// ```
pub struct Partition<R> {
    name: Arc<str>,
    root: Ref<R>,
}

impl<R> Partition<R> {
    /// The name that it was made with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The link to its root.
    pub fn root(&self) -> Ref<R> {
        self.root
    }

    fn id(&self) -> PartitionId {
        self.root.address.0
    }
}

impl Database {
    /// Opens a partition. If there is none of this name, it is made, with the root that `create` returns.
    pub fn partition<R: Root>(
        &self,
        name: &str,
        mut create: impl FnMut(&mut Write) -> Result<R>,
    ) -> Result<Partition<R>> {
        if name.is_empty() || name.len() > NAME_BYTES_MAX {
            return Err(Error::of(err!(
                INVALID_NAME,
                "a partition's name must have 1 to {NAME_BYTES_MAX} bytes"
            )));
        }
        if let Some(partition) = self.read(|read| read.partition(name))? {
            return Ok(partition);
        }
        self.with_retries(write_to(name), |read| {
            if let Some(partition) = read.partition(name)? {
                return Ok(partition);
            }
            let id = PartitionId(getrandom::u64().map_err(Error::custom)?);
            let mut write = Write::new(read, id);
            let root = Ref::at(id.root());
            write.change(id, &name_key(name), Some(&encode(None, &id)?))?;
            let object = create(&mut write)?;
            root.store(&mut write, &object)?;
            write.check(root).map(|()| Partition { name: name.into(), root })
        })
    }

    /// Runs `work` when it is the partition's turn, checks the invariants, and commits.
    ///
    /// The changes to objects and to tables appear all at once, and are durable when this returns.
    /// An error or a panic changes nothing. Statements run at Repeatable Read, and if one meets a
    /// conflict, `work` runs again as in [`transaction`](Self::transaction).
    pub fn write<R: Root, T>(
        &self,
        partition: &Partition<R>,
        mut work: impl FnMut(&mut Write) -> Result<T>,
    ) -> Result<T> {
        self.with_retries(write_to(&partition.name), |read| {
            let mut write = Write::new(read, partition.id());
            let result = work(&mut write)?;
            write.check(partition.root).map(|()| result)
        })
    }

    /// Deletes a partition with all its objects.
    pub fn delete_partition<R: Root>(&self, partition: Partition<R>) -> Result<()> {
        self.with_retries(write_to(&partition.name), |read| {
            // The name may have passed to another partition.
            partition.root.load(&read)?;
            let id = partition.id();
            let mut write = Write::new(read, partition.id());
            write.change(id, &name_key(&partition.name), None)?;
            write.delete_all(id, id.keys())
        })
    }
}

impl Read {
    /// Finds a partition by its name.
    pub fn partition<R: Root>(&self, name: &str) -> Result<Option<Partition<R>>> {
        let Some(id) = self.get::<PartitionId>(None, &name_key(name), decode)? else {
            return Ok(None);
        };
        let root = Ref::<R>::at(id.root());
        root.load(self).map(|_| Some(Partition { name: name.into(), root }))
    }

    /// Lists the names of the partitions, in order.
    pub fn partition_names(&self) -> Result<Vec<String>> {
        self.admit(None)?;
        let all = (Included(vec![NAMES]), Excluded(vec![NAMES + 1]));
        let mut scan = self.scan(all, Direction::Forward);
        let mut names = Vec::new();
        while let Some(entry) = self.operation.guard(scan.advance())? {
            names.push(String::from_utf8_lossy(&entry.key[1..]).into_owned());
        }
        Ok(names)
    }
}

impl Write {
    fn new(read: Read, partition: PartitionId) -> Write {
        Write { transaction: Transaction { read }, partition }
    }

    fn check<R: Root>(self, root: Ref<R>) -> Result<()> {
        let read = Read { confined_to: Some(self.partition), ..self.transaction.read };
        root.load(&read)?.check(&read)
    }
}

fn write_to(name: &str) -> Purpose<'static> {
    Purpose::Write(FixedState::default().hash_one(name))
}

fn name_key(name: &str) -> Vec<u8> {
    [&[NAMES], name.as_bytes()].concat()
}

impl<R> Clone for Partition<R> {
    fn clone(&self) -> Self {
        Partition { name: self.name.clone(), root: self.root }
    }
}

impl<R> fmt::Debug for Partition<R> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Partition").field("name", &self.name).finish_non_exhaustive()
    }
}
