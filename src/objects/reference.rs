//! Objects, and the links between them.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::codec::{contents, decode, deleted, encode};
use crate::address::Address;
use crate::error::Result;
use crate::read::Read;
use crate::write::Write;

/// A type whose values are stored on their own, and linked to by [`Ref`].
///
/// Fields are stored by name. A stored object still loads after its struct has lost a field, or
/// gained one that is an `Option` or has `#[serde(default)]`. For a large `Vec<u8>`, use the crate
/// `serde_bytes`.
pub trait Object: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name is stored with each object, and checked when the object is loaded. It must never
    /// change.
    const NAME: &str;
}

/// A link to an object. It can be kept in other objects, and from one operation to the next.
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// # use tarn::{Database, Object, Ref, Root};
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Node {
///     label: String,
///     next: Option<Ref<Node>>,
/// }
///
/// impl Object for Node {
///     const NAME: &str = "Node";
/// }
///
/// impl Root for Node {}
///
/// let database = Database::temporary()?;
/// let ring = database.partition("ring", |_| Ok(Node { label: "first".into(), next: None }))?;
/// let first = ring.root();
/// database.write(&ring, |write| {
///     let second = Ref::new(write, &Node { label: "second".into(), next: Some(first) })?;
///     first.update(write, |node| node.next = Some(second))
/// })?;
///
/// database.read(|read| {
///     let second = first.load(read)?.next.unwrap().load(read)?;
///     assert_eq!((second.label.as_str(), second.next), ("second", Some(first)));
///     Ok(())
/// })?;
/// # Ok::<(), tarn::Error>(())
/// ```
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Ref<T> {
    pub(super) address: Address,
    #[serde(skip)]
    target: PhantomData<fn() -> T>,
}

impl<T> Ref<T> {
    pub(super) fn at(address: Address) -> Ref<T> {
        Ref { address, target: PhantomData }
    }
}

impl<T: Object> Ref<T> {
    /// Stores a new object in the write's partition.
    pub fn new(write: &mut Write, object: &T) -> Result<Ref<T>> {
        Ref::new_cyclic(write, |_, _| Ok(object))
    }

    /// Stores the object that `make` returns, which gets the link first so that it can form a cycle.
    pub fn new_cyclic<O: std::borrow::Borrow<T>>(
        write: &mut Write,
        make: impl FnOnce(&mut Write, Ref<T>) -> Result<O>,
    ) -> Result<Ref<T>> {
        let link = Ref::at(write.new_address()?);
        let object = make(write, link)?;
        link.store(write, object.borrow()).map(|()| link)
    }

    /// Returns the object as the snapshot has it. If it has been deleted, the SQLSTATE is `42704`.
    pub fn load(self, read: &Read) -> Result<Arc<T>> {
        let address = self.address;
        let object =
            read.get(Some(address.0), &address.key(), |bytes| decode(contents(T::NAME, bytes)?))?;
        object.ok_or_else(|| deleted(T::NAME))
    }

    /// Replaces the object.
    pub fn set(self, write: &mut Write, object: &T) -> Result<()> {
        self.require_existing(write)?;
        self.store(write, object)
    }

    /// Changes a copy of the object, and stores that in its place.
    pub fn update<R>(self, write: &mut Write, change: impl FnOnce(&mut T) -> R) -> Result<R>
    where
        T: Clone,
    {
        write.require_own(self.address.0)?;
        let mut object = Arc::unwrap_or_clone(self.load(write)?);
        let result = change(&mut object);
        self.store(write, &object).map(|()| result)
    }

    /// Deletes the object, but not the objects that it links to.
    pub fn delete(self, write: &mut Write) -> Result<()> {
        self.require_existing(write)?;
        write.change(self.address.0, &self.address.key(), None)
    }

    pub(super) fn store(self, write: &mut Write, object: &T) -> Result<()> {
        write.change(self.address.0, &self.address.key(), Some(&encode(Some(T::NAME), object)?))
    }

    fn require_existing(self, write: &Write) -> Result<()> {
        write.require_own(self.address.0)?;
        let found = write.peek(&self.address.key(), |bytes| contents(T::NAME, bytes).map(drop))?;
        found.unwrap_or_else(|| Err(deleted(T::NAME)))
    }
}

/// Implements the usual traits for a link. `derive` would ask them of the target type as well.
macro_rules! link_traits {
    ($link:ident<$($target:ident),+>) => {
        impl<$($target),+> Copy for $link<$($target),+> {}

        impl<$($target),+> Clone for $link<$($target),+> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($target),+> Eq for $link<$($target),+> {}

        impl<$($target),+> PartialEq for $link<$($target),+> {
            fn eq(&self, other: &Self) -> bool {
                self.address == other.address
            }
        }

        impl<$($target),+> std::hash::Hash for $link<$($target),+> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.address.hash(state);
            }
        }

        impl<$($target),+> fmt::Debug for $link<$($target),+> {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.debug_struct(stringify!($link)).finish_non_exhaustive()
            }
        }
    };
}

pub(super) use link_traits;

link_traits!(Ref<T>);

/// The order means nothing, but never changes.
impl<T> Ord for Ref<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.address.cmp(&other.address)
    }
}

impl<T> PartialOrd for Ref<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}
