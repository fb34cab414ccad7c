//! Reading the options of CREATE TYPE .. AS RANGE.

use std::collections::HashMap;

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Attribute, Collation};
use tarn_types::{Error, Result, Type, bail, err};

use crate::binder::Binder;
use crate::command::RangeSpec;
use crate::parse::{child, inner, option_text, options, refuse};

const OPTIONS: [&str; 6] = [
    "subtype",
    "subtype_opclass",
    "collation",
    "canonical",
    "subtype_diff",
    "multirange_type_name",
];

impl Binder<'_> {
    pub(super) fn range_spec(&self, params: &[Node]) -> Result<RangeSpec> {
        let mut given = HashMap::new();
        for option in options(params) {
            let (name, option) = option?;
            if !OPTIONS.contains(&name) {
                bail!(SYNTAX_ERROR, "type attribute \"{name}\" not recognized");
            }
            if given.insert(name, as_type_name(option)?).is_some() {
                bail!(SYNTAX_ERROR, "conflicting or redundant options");
            }
        }
        let name = |option| given.get(option).map(|name| self.object_name(&name.names)).transpose();
        let subtype = given
            .get("subtype")
            .ok_or_else(|| err!(SYNTAX_ERROR, "type attribute \"subtype\" is required"))?;
        let (ty, _) = self.type_name(subtype)?;
        let collation =
            self.given_collation(given.get("collation").map_or(&[], |name| &name.names))?;
        self.check_subtype(ty, collation)?;
        refuse([
            (given.contains_key("canonical"), "a canonical function for a range type"),
            (
                name("subtype_opclass")?
                    .is_some_and(|class| class.name != format!("{}_ops", ty.name())),
                "a range type with an order of its own",
            ),
        ])?;
        Ok(RangeSpec {
            subtype: Attribute { collation, ..Attribute::new("", ty, -1) },
            difference: name("subtype_diff")?,
            multirange: name("multirange_type_name")?,
        })
    }

    /// Bounds compare as their values do, with no sort keys.
    fn check_subtype(&self, ty: Type, collation: Option<Collation>) -> Result<()> {
        if ty.is_pseudo() {
            bail!(DATATYPE_MISMATCH, "range subtype cannot be {ty}");
        }
        if !ty.is_ordered() {
            bail!(
                UNDEFINED_OBJECT,
                "data type {ty} has no default operator class for access method \"btree\""
            );
        }
        if collation.is_some() && !Collation::applies_to(ty) {
            bail!(
                WRONG_OBJECT_TYPE,
                "range collation specified but subtype does not support collation"
            );
        }
        let locale = collation.map_or(self.env.catalog().database().locale.rules, |own| own.locale);
        let element = ty.element().unwrap_or(ty);
        let has_text = Collation::applies_to(ty) || element == Type::JSONB;
        if (has_text && locale.is_linguistic())
            || collation.is_some_and(|own| !own.oid.is_built_in())
        {
            return Err(Error::unsupported("a range type with this collation")
                .with_hint("Give it COLLATION = \"C\"."));
        }
        refuse([(matches!(element.category(), 'C' | 'R'), "a range of rows or of ranges")])
    }
}

/// The value of an option is a name, which may be in quotes.
fn as_type_name(option: &ast::DefElem) -> Result<ast::TypeName> {
    if option.arg.is_none() {
        bail!(SYNTAX_ERROR, "{} requires a parameter", option.defname);
    }
    Ok(match inner(child(&option.arg)?)? {
        NodeEnum::TypeName(name) => name.clone(),
        _ => {
            let word = NodeEnum::String(ast::String { sval: option_text(option)? });
            ast::TypeName { names: vec![Node { node: Some(word) }], ..Default::default() }
        }
    })
}
