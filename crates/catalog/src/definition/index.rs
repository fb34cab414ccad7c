//! Indexes, as a table's definition lists them.

use super::collation::Collation;
use super::index_method::{IndexMethod, OperatorClass};
use super::tuning::StorageParameters;
use super::tuning::is_default;
use serde::{Deserialize, Serialize};
use tarn_mvcc::SpaceId;
use tarn_types::Error;
use tarn_types::operator_of_types;
use tarn_types::{Inversion, STEMMERS, operators, resolve_operator};
use tarn_types::{Locale, UNICODE_TABLES};
use tarn_types::{Result, Type, bail, err, key};

use super::stored_sql::StoredSql;
use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    pub oid: Oid,
    pub name: String,
    pub space: SpaceId,
    pub kind: IndexKind,
    pub columns: Vec<IndexColumn>,
    /// The columns after INCLUDE. They are not stored, since every read goes on to the row.
    pub included: Vec<usize>,
    pub predicate: Option<StoredSql>,
    pub nulls_not_distinct: bool,
    /// Whether the index's constraint is deferrable, so that the index may hold duplicates for a
    /// while.
    pub is_deferrable: bool,
    pub comment: Option<String>,
    /// Whether its entries were made with the default `extra_float_digits` and `bytea_output`.
    #[serde(default)]
    pub has_default_formats: bool,
    /// Whether an entry that may repeat ends with the short form of its row id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_short_row_ids: bool,
    /// The [`UNICODE_TABLES`] that its entries were made with, if they depend on any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unicode_tables: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: StorageParameters,
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: IndexMethod,
    /// For an exclusion constraint, an operator for each column. No two rows may pass them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclusion: Vec<String>,
    /// The [`STEMMERS`] that its entries were made with, if they may depend on any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stemmers: Option<String>,
    /// In a partition, the index of the parent that this one is attached to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_from: Option<Oid>,
    /// In a partitioned table, whether some partition has no complete index attached to this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_incomplete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IndexKind {
    Plain,
    Unique,
    UniqueConstraint,
    PrimaryKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexColumn {
    /// The index keeps this name when a column of the table is renamed.
    pub name: String,
    pub key: IndexKey,
    pub ty: Type,
    pub order: key::Order,
    /// `None` for the default class of its type.
    pub operator_class: Option<String>,
    /// `None` if the type has no collation, or if the index is older than collations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<Collation>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub class_parameters: StorageParameters,
    /// The extension that has its operator class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_extension: Option<Oid>,
    /// Every column of an inverted index has one, and no other column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inversion: Option<Inversion>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum IndexKey {
    Column(usize),
    Expression(StoredSql),
}

impl Index {
    /// Returns whether an entry has the sort key of a column, in place of its value.
    #[inline]
    pub fn has_sort_keys(&self) -> bool {
        self.columns.iter().any(|column| column.sort_locale().is_some())
    }

    /// Records by which rules this build makes entries. The index must be empty.
    pub fn renew(&mut self) {
        self.has_default_formats = true;
        self.has_short_row_ids = !self.is_inverted();
        let has_letters = self.excludes()
            || self.columns.iter().any(|column| column.inversion == Some(Inversion::Trigrams));
        self.unicode_tables = (self.has_sort_keys() || self.is_computed() || has_letters)
            .then(|| UNICODE_TABLES.to_owned());
        self.stemmers = self.is_computed().then(|| STEMMERS.to_owned());
    }

    /// Returns whether this build might make other entries for the same rows.
    pub fn is_outdated(&self) -> bool {
        self.unicode_tables.as_ref().is_some_and(|tables| tables != UNICODE_TABLES)
            || self.stemmers.as_ref().is_some_and(|stemmers| stemmers != STEMMERS)
    }

    /// Returns whether it lists a row under each of its items, and not under one key.
    #[inline]
    pub fn is_inverted(&self) -> bool {
        self.columns[0].inversion.is_some()
    }

    /// Returns whether it enforces EXCLUDE or WITHOUT OVERLAPS. Such an index is inverted.
    #[inline]
    pub fn excludes(&self) -> bool {
        !self.exclusion.is_empty()
    }

    /// Returns whether it is a key WITHOUT OVERLAPS.
    pub fn is_temporal(&self) -> bool {
        self.excludes() && self.kind > IndexKind::Plain
    }

    /// Returns whether its keys are computed by the settings of whichever session writes.
    #[inline]
    pub fn follows_session(&self) -> bool {
        self.is_computed() && !self.has_default_formats
    }

    /// Returns whether the index never holds a key twice. A partial index says nothing of other
    /// rows.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.kind > IndexKind::Plain && !self.is_deferrable && !self.excludes()
    }

    pub fn is_constraint(&self) -> bool {
        self.kind > IndexKind::Unique || self.excludes()
    }

    /// Returns whether an expression decides which rows the index lists, or under which keys.
    #[inline]
    pub fn is_computed(&self) -> bool {
        self.predicate.is_some() || self.columns.iter().any(|column| column.position().is_none())
    }

    /// Returns the columns of its key, up to the first expression.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map_while(IndexColumn::position)
    }
}

impl IndexColumn {
    /// Returns the locale by which the column sorts, unless it sorts by bytes.
    #[inline]
    pub fn sort_locale(&self) -> Option<Locale> {
        let locale = self.collation?.locale;
        (locale.is_linguistic() && !self.is_for_patterns() && self.inversion.is_none())
            .then_some(locale)
    }

    /// Finds the operator that takes two of the column's values.
    pub fn operator(&self, symbol: &str) -> Option<&'static tarn_types::Function> {
        if let Some((operator, _)) = operator_of_types(symbol, &[self.ty; 2]) {
            return Some(operator);
        }
        let candidates = operators(symbol);
        let signatures: Vec<_> = candidates.iter().map(|operator| operator.signature).collect();
        Some(&candidates[resolve_operator(&signatures, &[self.ty; 2]).ok()?.index])
    }

    pub fn is_for_patterns(&self) -> bool {
        self.operator_class.as_ref().is_some_and(|name| name.ends_with("_pattern_ops"))
    }

    #[inline]
    pub fn position(&self) -> Option<usize> {
        if let IndexKey::Column(position) = self.key { Some(position) } else { None }
    }

    pub fn check_ordered(&self) -> Result<()> {
        if !self.ty.is_ordered() {
            bail!(
                UNDEFINED_OBJECT,
                "data type {} has no default operator class for access method \"btree\"",
                self.ty
            );
        }
        if self.is_for_patterns()
            && self.collation.is_some_and(|collation| !collation.locale.is_deterministic())
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "nondeterministic collations are not supported for operator class \"{}\"",
                self.operator_class.as_deref().unwrap_or_default()
            );
        }
        Ok(())
    }
}

impl OperatorClass {
    /// Returns the class of a column, in any index but a B-tree.
    pub fn of(method: IndexMethod, column: &IndexColumn) -> Result<&'static OperatorClass> {
        OperatorClass::find(method, column.operator_class.as_deref(), column.ty)
    }
}

/// Checks the name of an operator class, and returns it unless it is the type's default.
pub fn operator_class(name: &str, ty: Type) -> Result<Option<String>> {
    let stem = name.strip_suffix("_ops").unwrap_or_default();
    let accepted = match stem.strip_suffix("_pattern").unwrap_or(stem) {
        "text" | "varchar" if ty == Type::CITEXT => {
            return Err(Error::unsupported(format_args!("{name} on citext"))
                .with_hint("Index a cast of the column to text."));
        }
        "text" | "varchar" => &[Type::TEXT, Type::VARCHAR][..],
        "bpchar" => &[Type::BPCHAR],
        "array" if ty.element().is_some() => &[ty],
        "range" if ty.is_range() => &[ty],
        "multirange" if ty.is_multirange() => &[ty],
        "citext" => &[Type::CITEXT],
        "ltree" => &[Type::LTREE],
        "btree_hstore" => &[Type::HSTORE],
        "enum" if ty.category() == 'E' => &[ty],
        "record" if ty.is_composite() => &[ty],
        _ => &[Type::from_name(stem).map_err(|_| {
            err!(
                UNDEFINED_OBJECT,
                "operator class \"{name}\" does not exist for access method \"btree\""
            )
        })?],
    };
    if !accepted.contains(&ty) {
        bail!(DATATYPE_MISMATCH, "operator class \"{name}\" does not accept data type {ty}");
    }
    Ok((stem.ends_with("_pattern") || stem == "varchar").then(|| name.to_owned()))
}
