//! Composite types: those of CREATE TYPE .. AS, and the row types of tables and views.
//!
//! A value holds one value for each member, and neither names nor types. So renaming a member
//! changes no stored row, but adding or dropping one does.

use std::collections::HashSet;
use std::sync::Arc;

use super::interner::{Properties, TypeNames, intern};
use super::{Compares, Io, Type, TypeKind};
use crate::bail;
use crate::error::Result;

/// Types that each hold another twice double in size, and binding may visit every member.
const SIZE_MAX: usize = 100_000;

/// The name and the type of one value of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

/// A field of a composite type, with all that was declared of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    pub typmod: i32,
    /// Its place among all the members that the type has ever had, which never changes.
    pub position: usize,
    /// The OID of its domain, or of its domain's array type.
    pub domain: Option<u32>,
    /// Whether it has a collation of its own.
    pub is_collated: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Composite {
    pub members: Vec<Member>,
    /// The members, as a record has them.
    pub fields: Arc<[Field]>,
    /// How many composite types lie within each other, counting this one.
    pub depth: usize,
    /// How many members it has, counting those of its members.
    pub size: usize,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Field {
        Field { name: name.into(), ty }
    }

    /// The fields of `ROW(..)`, which are called `f1`, `f2` and so on.
    pub fn numbered(types: impl IntoIterator<Item = Type>) -> Arc<[Field]> {
        (1..).zip(types).map(|(number, ty)| Field::new(format!("f{number}"), ty)).collect()
    }
}

impl Composite {
    /// Returns the size of a type with such members, unless that is too great.
    pub fn size_of(members: impl Iterator<Item = Type>) -> Result<usize> {
        let inner = |ty: Type| ty.element().unwrap_or(ty).as_composite().map_or(0, |row| row.size);
        let size = members.map(|ty| 1 + inner(ty)).sum();
        if size > SIZE_MAX {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a type can have at most {SIZE_MAX} members, counting nested ones"
            );
        }
        Ok(size)
    }
}

impl Type {
    pub fn define_composite(names: TypeNames, members: Vec<Member>) -> Result<Type> {
        Type::composite_in('C', names, members)
    }

    /// Returns a `record` whose fields are known, such as a struct in a file. It is in no catalog,
    /// so no table can have it.
    pub fn define_anonymous(fields: impl IntoIterator<Item = (Field, i32)>) -> Result<Type> {
        let member = |(position, (Field { name, ty }, typmod))| Member {
            name,
            ty,
            typmod,
            position,
            domain: None,
            is_collated: false,
        };
        let names = TypeNames {
            oid: Type::RECORD.oid(),
            name: Type::RECORD.name().into(),
            array_oid: Type::RECORD_ARRAY.oid(),
            array_name: Type::RECORD_ARRAY.name().into(),
        };
        Type::composite_in('P', names, fields.into_iter().enumerate().map(member).collect())
    }

    /// Whether the type, or that of its elements, comes from [`Type::define_anonymous`].
    pub fn is_anonymous(self) -> bool {
        self.depth() > 0 && self.is_pseudo()
    }

    fn composite_in(category: char, names: TypeNames, members: Vec<Member>) -> Result<Type> {
        let all = |test: fn(Type) -> bool| members.iter().all(|member| test(member.ty));
        let compares = if all(Type::is_ordered) {
            Compares::Order
        } else if all(Type::has_equality) {
            Compares::Equality
        } else {
            Compares::Never
        };
        let fields = members.iter().map(|member| Field::new(&member.name, member.ty)).collect();
        let depth = 1 + members.iter().map(|member| member.ty.depth()).max().unwrap_or(0);
        let size = Composite::size_of(members.iter().map(|member| member.ty))?;
        let properties = Properties { size: -1, category, compares, io: Io::Record };
        intern(names, TypeKind::Composite(Composite { members, fields, depth, size }), properties)
    }

    pub fn as_composite(self) -> Option<&'static Composite> {
        if let TypeKind::Composite(composite) = self.kind() { Some(composite) } else { None }
    }

    pub fn is_composite(self) -> bool {
        self.as_composite().is_some()
    }

    /// Whether a value has fields.
    pub fn is_row(self) -> bool {
        self == Type::RECORD || self.is_composite()
    }

    /// Returns how many composite types lie within each other in a value.
    pub fn depth(self) -> usize {
        self.element().unwrap_or(self).as_composite().map_or(0, |composite| composite.depth)
    }

    /// Lists the composite types that a value, or any part of it, has.
    pub fn composites(self) -> Vec<Type> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        let mut unvisited = vec![self];
        while let Some(ty) = unvisited.pop() {
            let ty = ty.element().unwrap_or(ty);
            if let Some(composite) = ty.as_composite()
                && seen.insert(ty)
            {
                found.push(ty);
                unvisited.extend(composite.members.iter().map(|member| member.ty));
            }
        }
        found
    }
}
