//! The types that users define.
//!
//! A value of a domain has the domain's base type, and nothing that runs a query knows of the
//! domain. Columns, parameters and the binder's expressions name it beside that type.

use super::Collation;
use serde::{Deserialize, Serialize};
use tarn_types::{Error, RangeFamily};
use tarn_types::{Label, Member, Result, Type, TypeNames, bail};

use super::{Attribute, Constraint, Dependency, Edge, Relation};
use crate::access::Access;
use crate::name::NAME_BYTES_MAX;
use crate::oid::Oid;

/// How many composite types, or how many domains, may lie within each other.
pub const TYPE_DEPTH_MAX: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserType {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub body: TypeBody,
    pub access: Access,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TypeBody {
    /// The labels, in their order.
    Enum(Vec<EnumLabel>),
    /// A table of one column, `value`, whose default and constraints are the domain's.
    Domain(Box<Relation>),
    /// A range type, or its multirange type.
    Range(Box<RangeType>),
    /// A type that the extension with this OID has built in. The type's own OID says which.
    Extension(Oid),
    /// The columns of a table, a view or a composite type. Such a type has its relation's OID, and
    /// only the relation is stored.
    #[serde(skip)]
    Row(Vec<Attribute>),
}

/// What a range type and its multirange type share. Each has a copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RangeType {
    pub range: (Oid, String),
    pub multirange: (Oid, String),
    pub subtype: Type,
    /// It orders texts by their bytes, and so changes nothing.
    pub collation: Option<Collation>,
    /// `subtype_diff`, which is only kept for dumps.
    pub difference: Option<RangeDifference>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RangeDifference {
    BuiltIn(String),
    Function(Oid),
}

impl RangeType {
    pub fn family(&self) -> Result<RangeFamily> {
        let names = |(oid, name): &(Oid, String)| type_names(*oid, name);
        RangeFamily::define(self.subtype, names(&self.range), names(&self.multirange))
    }

    fn needs(&self) -> impl Iterator<Item = Dependency> {
        let function = match self.difference {
            Some(RangeDifference::Function(oid)) => Some(Dependency::Function(oid)),
            _ => None,
        };
        Oid::of_user_type(self.subtype).map(Dependency::Type).into_iter().chain(function)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnumLabel {
    pub oid: Oid,
    pub name: String,
    /// The label's value, which never changes.
    pub sort_key: i64,
    /// What `pg_enum` shows.
    pub sort_order: f32,
}

impl EnumLabel {
    /// The distance between the sort keys of labels that are added at an end.
    const SPACING: i64 = 1 << 40;

    /// The greatest distance between a label that goes into a gap and its newer neighbour. Labels
    /// tend to come in runs, so most of a gap is left for the next.
    const STEP: i64 = 1 << 30;

    const COUNT_MAX: usize = 1 << 16;

    /// Inserts a label, with a sort key between those of its neighbours.
    pub fn insert(
        labels: &mut Vec<EnumLabel>,
        position: usize,
        oid: Oid,
        name: &str,
    ) -> Result<()> {
        if labels.len() >= Self::COUNT_MAX {
            bail!(PROGRAM_LIMIT_EXCEEDED, "an enum can have at most {} labels", Self::COUNT_MAX);
        }
        let mut is_crowded = false;
        let (sort_key, sort_order) =
            match (position.checked_sub(1).map(|at| &labels[at]), labels.get(position)) {
                (None, None) => (0, 1.0),
                (Some(last), None) => (last.sort_key + Self::SPACING, last.sort_order + 1.0),
                (None, Some(first)) => (first.sort_key - Self::SPACING, first.sort_order - 1.0),
                (Some(lower), Some(upper)) => {
                    let gap = upper.sort_key - lower.sort_key;
                    // The first label in a gap gives no hint of the side on which a run will go.
                    let step = if gap == Self::SPACING { gap / 2 } else { Self::STEP.min(gap / 2) };
                    if step == 0 {
                        bail!(
                            PROGRAM_LIMIT_EXCEEDED,
                            "no more labels fit between \"{}\" and \"{}\"",
                            lower.name,
                            upper.name
                        );
                    }
                    let middle = (lower.sort_order + upper.sort_order) / 2.0;
                    is_crowded = middle == lower.sort_order || middle == upper.sort_order;
                    (
                        if lower.oid > upper.oid {
                            lower.sort_key + step
                        } else {
                            upper.sort_key - step
                        },
                        middle,
                    )
                }
            };
        if is_crowded {
            labels.iter_mut().zip(1..).for_each(|(label, place)| label.sort_order = place as f32);
            return EnumLabel::insert(labels, position, oid, name);
        }
        labels.insert(position, EnumLabel { oid, name: name.to_owned(), sort_key, sort_order });
        Ok(())
    }
}

impl UserType {
    /// Returns the row type of a relation, unless it is a sequence.
    pub fn of_relation(relation: &Relation) -> Option<UserType> {
        let &Relation { oid, schema, .. } = relation;
        // The grants on a table, and its comment, are not those of its type.
        let is_type = relation.is_composite();
        relation.as_sequence().is_none().then(|| UserType {
            oid,
            schema,
            name: relation.name.clone(),
            body: TypeBody::Row(
                relation
                    .columns
                    .iter()
                    .map(|column| Attribute { dropped: column.dropped, ..column.bare() })
                    .collect(),
            ),
            access: if is_type {
                relation.access.clone()
            } else {
                Access::of(relation.access.owner)
            },
            comment: relation.comment.clone().filter(|_| is_type),
        })
    }

    pub fn as_domain(&self) -> Option<&Relation> {
        if let TypeBody::Domain(row) = &self.body { Some(row) } else { None }
    }

    pub fn is_row(&self) -> bool {
        matches!(self.body, TypeBody::Row(_))
    }

    pub fn array_name(&self) -> String {
        array_name(&self.name)
    }

    /// Returns a nameless column of this type.
    pub fn column(&self) -> Result<Attribute> {
        let ty = match &self.body {
            TypeBody::Domain(row) => {
                return Ok(Attribute {
                    name: String::new(),
                    domain: Some(self.oid),
                    ..row.columns[0].bare()
                });
            }
            TypeBody::Enum(labels) => {
                let labels = labels
                    .iter()
                    .map(|label| Label { name: label.name.clone(), sort_key: label.sort_key });
                Type::define_enum(type_names(self.oid, &self.name), labels.collect())?
            }
            TypeBody::Row(columns) => row_type(self.oid, &self.name, columns)?,
            TypeBody::Range(range) if range.range.0 == self.oid => range.family()?.range,
            TypeBody::Range(range) => range.family()?.multirange,
            TypeBody::Extension(_) => Type::OF_EXTENSIONS
                .into_iter()
                .find(|ty| ty.oid() == self.oid.0)
                .ok_or_else(|| Error::unsupported(format_args!("type {}", self.name)))?,
        };
        Ok(Attribute::new("", ty, -1))
    }

    pub fn constraints(&self) -> &[Constraint] {
        self.as_domain().map_or(&[], |row| &row.constraints)
    }

    /// A domain's checks can be dropped on their own. All else that it needs, the whole domain needs.
    pub fn edges(&self) -> Vec<Edge> {
        let whole = Dependency::Type(self.oid);
        let mut edges = self.as_domain().map(Relation::edges).unwrap_or_default();
        edges.retain(|edge| {
            edge.on.owner() != self.oid && !matches!(edge.on, Dependency::Schema(_))
        });
        for edge in
            edges.iter_mut().filter(|edge| !matches!(edge.object, Dependency::Constraint(..)))
        {
            edge.object = whole;
        }
        edges.push(Edge {
            object: whole,
            on: Dependency::Schema(self.schema),
            is_automatic: false,
        });
        let mut add = |on, is_automatic| edges.push(Edge { object: whole, on, is_automatic });
        match &self.body {
            TypeBody::Range(range) if range.range.0 == self.oid => {
                range.needs().for_each(|on| add(on, false))
            }
            _ => self.holder().into_iter().for_each(|on| add(on, true)),
        }
        edges
    }

    /// Returns the object that the type is a part of, and cannot be dropped without.
    pub fn holder(&self) -> Option<Dependency> {
        match &self.body {
            TypeBody::Range(range) if range.range.0 != self.oid => {
                Some(Dependency::Type(range.range.0))
            }
            TypeBody::Extension(extension) => Some(Dependency::Extension(*extension)),
            _ => None,
        }
    }
}

fn array_name(name: &str) -> String {
    format!("_{}", &name[..name.floor_char_boundary(NAME_BYTES_MAX - 1)])
}

pub(crate) fn type_names(oid: Oid, name: &str) -> TypeNames {
    TypeNames {
        oid: oid.0,
        name: name.to_owned(),
        array_oid: oid.array_type().0,
        array_name: array_name(name),
    }
}

pub(crate) fn row_type(oid: Oid, name: &str, columns: &[Attribute]) -> Result<Type> {
    let member = |(position, column): (usize, &Attribute)| Member {
        name: column.name.clone(),
        ty: column.ty,
        typmod: column.typmod,
        position,
        domain: column.domain.map(|oid| oid.0),
        is_collated: column.collation.is_some(),
    };
    let live = columns.iter().enumerate().filter(|(_, column)| !column.dropped);
    Type::define_composite(type_names(oid, name), live.map(member).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds labels to an enum of two, each at the position that `place` gives for its number.
    fn grown(count: usize, place: fn(usize) -> usize) -> Result<Vec<EnumLabel>> {
        let mut labels = Vec::new();
        for number in 0..2 + count {
            let position = if number < 2 { number } else { place(number) };
            EnumLabel::insert(&mut labels, position, Oid(number as u32), "")?;
        }
        assert!(labels.is_sorted_by(|a, b| a.sort_key < b.sort_key && a.sort_order < b.sort_order));
        Ok(labels)
    }

    #[test]
    fn a_long_run_of_labels_fits_on_either_side_of_a_gap() {
        grown(500, |number| number - 1).unwrap();
        grown(500, |_| 1).unwrap();
    }

    #[test]
    fn a_gap_that_is_halved_again_and_again_runs_out() {
        grown(30, |number| number / 2).unwrap();
        assert!(grown(40, |number| number / 2).is_err());
    }
}
