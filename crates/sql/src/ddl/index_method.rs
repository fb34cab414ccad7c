//! Checking what an index asks of its method, and choosing how it is stored.

use tarn_catalog::{Index, IndexKind, IndexMethod, Name, Oid, OperatorClass};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Inversion, Result, Type, bail};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    /// Finds an operator class by its name. Returns the name unless the class is the default.
    pub(super) fn named_class(
        self,
        method: IndexMethod,
        name: &Name,
        ty: Type,
    ) -> Result<Option<String>> {
        let (schema, shown) = if method == IndexMethod::Btree {
            let shown = tarn_catalog::operator_class(&name.name, ty)?;
            let extension = ty.extension().filter(|extension| name.name.contains(extension));
            let extension =
                extension.map_or(Ok(None), |name| self.catalog.newest().extension(name))?;
            (extension.map_or(Oid::PG_CATALOG, |found| found.schema), shown)
        } else {
            let class = OperatorClass::find(method, Some(&name.name), ty)?;
            let extension =
                class.extension.map_or(Ok(None), |name| self.catalog.newest().extension(name))?;
            let is_default =
                OperatorClass::find(method, None, ty).is_ok_and(|usual| usual.oid == class.oid);
            (
                extension.map_or(Oid::PG_CATALOG, |found| found.schema),
                (!is_default).then(|| name.name.clone()),
            )
        };
        if let Some(given) = &name.schema {
            self.catalog.schema(given)?;
        }
        if !self.catalog.schemas_for(name)?.contains(&schema) {
            return Err(OperatorClass::missing(method, Some(&name.to_string()), ty));
        }
        Ok(shown)
    }

    /// Finds the class of each column for the type that it has now, and so how the index is stored.
    pub(super) fn choose_classes(self, index: &mut Index) -> Result<()> {
        let method = index.method;
        let is_temporal = index.is_temporal();
        if let Some(period) = index.columns.last().filter(|_| is_temporal)
            && !(period.ty.is_range() || period.ty.is_multirange())
        {
            bail!(
                DATATYPE_MISMATCH,
                "column \"{}\" in WITHOUT OVERLAPS is not a range or multirange type",
                period.name
            );
        }
        for column in &mut index.columns {
            column.inversion = None;
            if method == IndexMethod::Btree {
                column.check_ordered()?;
                if let Some((name, _)) = column.class_parameters.0.first() {
                    bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\"");
                }
                continue;
            }
            let class = OperatorClass::of(method, column)?;
            class.check_parameters(&column.class_parameters)?;
            let is_nested = |bound: Type| bound.innermost() != bound;
            if class.inversion.is_some()
                && column.ty.range_family().is_some_and(|family| is_nested(family.subtype))
            {
                return Err(Error::unsupported(
                    "this index method on a range of ranges or of arrays",
                ));
            }
            if !column.class_parameters.0.is_empty() {
                column.operator_class = Some(class.name.clone());
            }
            let missing =
                || OperatorClass::missing(method, column.operator_class.as_deref(), column.ty);
            let held = class.extension.map(|name| self.hold_extension(name)?.ok_or_else(missing));
            column.class_extension = held.transpose()?;
            column.inversion = class.inversion;
        }
        if index.excludes() || index.columns.iter().any(|column| column.inversion.is_some()) {
            for column in &mut index.columns {
                column.inversion.get_or_insert(Inversion::Scalar);
            }
        }
        check_operators(index)
    }

    /// Finds an extension, and keeps it from being dropped.
    pub(super) fn hold_extension(self, name: &str) -> Result<Option<Oid>> {
        let Some(extension) = self.catalog.newest().extension(name)? else { return Ok(None) };
        self.catalog.lock_oid(extension.oid, LockMode::AccessShare, Wait::Block)?;
        Ok(self.catalog.extension_with(extension.oid)?.map(|held| held.oid))
    }
}

pub(super) fn check_method(index: &Index) -> Result<()> {
    let method = index.method;
    let lacking = [
        (
            index.kind > IndexKind::Plain && !index.excludes() && method != IndexMethod::Btree,
            "unique indexes",
        ),
        (!index.included.is_empty() && !method.can_include(), "included columns"),
        (index.columns.len() > 1 && !method.has_many_columns(), "multicolumn indexes"),
        (index.excludes() && !method.can_exclude(), "exclusion constraints"),
    ];
    if let Some((_, feature)) = lacking.iter().find(|(is_asked, _)| *is_asked) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "access method \"{}\" does not support {feature}",
            method.name()
        );
    }
    if index.excludes() && index.nulls_not_distinct {
        return Err(Error::unsupported("NULLS NOT DISTINCT with WITHOUT OVERLAPS"));
    }
    method.check_parameters(&index.parameters)
}

/// An operator of an exclusion constraint must be commutative, and one that its class answers.
fn check_operators(index: &Index) -> Result<()> {
    for (column, symbol) in index.columns.iter().zip(&index.exclusion) {
        let ty = column.ty;
        if column.operator(symbol).is_none() {
            bail!(UNDEFINED_FUNCTION, "operator does not exist: {ty} {symbol} {ty}");
        }
        let is_member = match (&**symbol, column.inversion) {
            (_, Some(Inversion::Lexemes)) => false,
            ("=", _) => ty != Type::TSQUERY,
            ("<>", Some(Inversion::Scalar)) => {
                index.method == IndexMethod::Gist && ty != Type::TSQUERY
            }
            ("<>" | "&&", Some(Inversion::Networks)) | ("&&" | "-|-", Some(Inversion::Ranges)) => {
                true
            }
            _ => false,
        };
        if !is_member {
            bail!(
                WRONG_OBJECT_TYPE,
                "operator {symbol}({ty},{ty}) is not commutative, or not a member of the index's operator family"
            );
        }
    }
    Ok(())
}
