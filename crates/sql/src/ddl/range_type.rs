//! CREATE TYPE .. AS RANGE, which makes a range type and its multirange type.

use tarn_bind::RangeSpec;
use tarn_catalog::{NAME_BYTES_MAX, Name, RangeDifference, RangeType, TypeBody, UserType};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, Type, Volatility, bail, functions};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn create_range(self, name: &Name, spec: &RangeSpec) -> Result<()> {
        self.catalog.require_usage(&spec.subtype)?;
        let usual = Name { schema: name.schema.clone(), name: multirange_name(&name.name) };
        let named = |name| self.new_type(name, TypeBody::Enum(Vec::new()));
        let range = named(name)?;
        let multirange = named(spec.multirange.as_ref().unwrap_or(&usual))?;
        if range.schema != multirange.schema {
            return Err(Error::unsupported(
                "a multirange type in another schema than its range type",
            ));
        }
        let subtype = spec.subtype.ty;
        let body = TypeBody::Range(Box::new(RangeType {
            range: (range.oid, range.name.clone()),
            multirange: (multirange.oid, multirange.name.clone()),
            subtype,
            collation: spec.subtype.collation,
            difference: spec
                .difference
                .as_ref()
                .map(|name| self.difference(name, subtype))
                .transpose()?,
        }));
        [range, multirange]
            .into_iter()
            .try_for_each(|ty| self.catalog.add_type(&UserType { body: body.clone(), ..ty }))
    }

    fn difference(self, name: &Name, subtype: Type) -> Result<RangeDifference> {
        let arguments = [subtype; 2];
        let may_be_built_in = name.schema.as_deref().is_none_or(|schema| schema == "pg_catalog");
        let built_in = functions(&name.name)
            .iter()
            .find(|function| may_be_built_in && function.signature.arguments == arguments);
        let own = self
            .catalog
            .functions(name)?
            .into_iter()
            .find(|function| function.parameter_types == arguments);
        let (difference, is_float, volatility) = match (built_in, own) {
            (Some(function), _) => (
                RangeDifference::BuiltIn(name.name.clone()),
                function.signature.returns == Type::FLOAT8,
                function.volatility,
            ),
            (None, Some(function)) => {
                self.context.auth().require_execute(&function)?;
                self.catalog.lock_oid(function.oid, LockMode::AccessShare, Wait::Block)?;
                (
                    RangeDifference::Function(function.oid),
                    matches!(function.results[..], [(_, Type::FLOAT8)]),
                    function.volatility,
                )
            }
            (None, None) => {
                bail!(UNDEFINED_FUNCTION, "function {name}({subtype}, {subtype}) does not exist")
            }
        };
        if !is_float {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "range subtype diff function {name} must return type double precision"
            );
        }
        if volatility != Volatility::Immutable {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "range subtype diff function {name} must be immutable"
            );
        }
        Ok(difference)
    }
}

fn multirange_name(range: &str) -> String {
    const SUFFIX: &str = "_multirange";
    let mut name = match range.contains("range") {
        true => range.replacen("range", "multirange", 1),
        false => format!(
            "{}{SUFFIX}",
            &range[..range.floor_char_boundary(NAME_BYTES_MAX - SUFFIX.len())]
        ),
    };
    name.truncate(name.floor_char_boundary(NAME_BYTES_MAX));
    name
}
