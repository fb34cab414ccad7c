//! The definitions that are made at run time.
//!
//! An OID does not identify a definition. One process can have several data folders and databases
//! open, which all give out the same OIDs. And a type changes, as by a rename or `ADD VALUE`, while
//! a point in the past keeps the definition of its time. So a definition is identified by its whole
//! content: equal definitions share one handle, and a changed definition gets a new handle. A
//! catalog maps its OIDs to handles, snapshot by snapshot.
//!
//! A handle is `Copy`, so nothing can tell when the last one is gone, and no definition is ever
//! freed. Memory grows with the number of distinct definitions, however often each is loaded.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use super::{Compares, Definition, Io, Type, TypeKind, built_in};
use crate::err;
use crate::error::Result;
use crate::names::quote_identifier;

/// What a catalog calls a type and its array type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TypeNames {
    pub oid: u32,
    pub name: String,
    pub array_oid: u32,
    /// Usually the name after an underscore, unless another type has taken that.
    pub array_name: String,
}

/// The part of a definition that follows from its kind.
pub(super) struct Properties {
    pub size: i16,
    pub category: char,
    pub compares: Compares,
    pub io: Io,
}

/// All that tells one definition from another.
type Content = (TypeNames, TypeKind);

static HANDLES: LazyLock<Mutex<HashMap<&Content, Type>>> = LazyLock::new(Mutex::default);

/// The definitions, by handle. Chunk `n` has `2^n` slots and never moves, so that a look-up takes
/// no lock.
static CHUNKS: [OnceLock<Box<[OnceLock<Definition>]>>; 32] = [const { OnceLock::new() }; 32];

/// The chunk and the slot for a type, unless it is built in.
fn place(ty: Type) -> Option<(usize, usize)> {
    let number = (ty.0 as usize).checked_sub(built_in::COUNT)? + 1;
    let chunk = number.ilog2() as usize;
    Some((chunk, number - (1 << chunk)))
}

/// Out of line, so that the look-up of a built-in type stays small.
#[inline(never)]
pub(super) fn definition(ty: Type) -> Option<&'static Definition> {
    let (chunk, slot) = place(ty)?;
    CHUNKS[chunk].get()?[slot].get()
}

fn publish(ty: Type, definition: Definition) {
    let (chunk, slot) = place(ty).expect("a new handle comes after the built-in types");
    let slots =
        CHUNKS[chunk].get_or_init(|| (0..1_usize << chunk).map(|_| OnceLock::new()).collect());
    slots[slot].get_or_init(|| definition);
}

/// Returns the handle of a type, and defines the type and its array type if they are new.
pub(super) fn intern(names: TypeNames, kind: TypeKind, properties: Properties) -> Result<Type> {
    let content = (names, kind);
    let mut handles = HANDLES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&ty) = handles.get(&content) {
        return Ok(ty);
    }
    // Each entry has two handles: the type's, and then its array type's.
    let array = u32::try_from(built_in::COUNT + 2 * handles.len() + 1)
        .map(Type)
        .map_err(|_| err!(PROGRAM_LIMIT_EXCEEDED, "too many types have been defined"))?;
    let ty = Type(array.0 - 1);

    let content: &'static Content = Box::leak(Box::new(content));
    let (names, kind) = content;
    let array_sql_name: &'static str = format!("{}[]", quote_identifier(&names.name)).leak();
    let Properties { size, category, compares, io } = properties;
    let definition = Definition {
        oid: names.oid,
        name: &names.name,
        sql_name: &array_sql_name[..array_sql_name.len() - "[]".len()],
        size,
        category,
        compares,
        io,
        kind,
        array: Some(array),
        element: None,
    };
    publish(ty, definition);
    publish(
        array,
        Definition::array(ty, compares, names.array_oid, &names.array_name, array_sql_name),
    );
    handles.insert(content, ty);
    Ok(ty)
}
