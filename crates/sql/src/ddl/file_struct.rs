//! Giving a file's struct a composite type, so that CREATE TABLE AS can keep it.

use tarn_catalog::{Attribute, NAME_BYTES_MAX, Name, Oid, default_name};
use tarn_types::{Error, Result, Type, bail, err};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    /// Returns a type for a column whose values, or their elements, are anonymous records. It is
    /// called `owner_column_type`. A type of that name and those members is used again, so that
    /// making a table anew adds no types.
    pub(super) fn name_struct(self, schema: Oid, owner: &str, column: &Attribute) -> Result<Type> {
        let element = column.ty.element();
        let Some(record) = element.unwrap_or(column.ty).as_composite() else {
            return Ok(column.ty);
        };
        let mut members = Vec::new();
        for field in &record.members {
            if !(1..=NAME_BYTES_MAX).contains(&field.name.len()) || field.name.contains('\0') {
                bail!(
                    INVALID_NAME,
                    "a field of \"{}\" has a name that no member can have",
                    column.name
                );
            }
            let mut member = Attribute::new(&field.name, field.ty, field.typmod);
            member.ty = self.name_struct(schema, &format!("{owner}_{}", column.name), &member)?;
            members.push(member);
        }
        let is_alike = |ty: &Type| {
            ty.as_composite().is_some_and(|found| {
                let found =
                    found.members.iter().map(|own| (&own.name, own.ty, own.typmod, own.domain));
                found
                    .eq(members.iter().map(|member| (&member.name, member.ty, member.typmod, None)))
            })
        };
        let mut attempt = 0;
        let ty = loop {
            let name = default_name(owner, &[&column.name], "type", attempt);
            let Some(oid) = self.catalog.newest().type_named(schema, &name)? else {
                break self.create_struct_type(schema, &name, &members)?;
            };
            match self.catalog.type_with(oid)?.filter(is_alike) {
                None => attempt += 1,
                alike => break alike,
            }
        };
        let ty = if element.is_some() { ty.and_then(Type::array) } else { ty };
        ty.ok_or_else(|| Error::internal("a new type was not found"))
    }

    fn create_struct_type(
        self,
        schema: Oid,
        name: &str,
        members: &[Attribute],
    ) -> Result<Option<Type>> {
        self.context
            .connection
            .notice(err!(SUCCESSFUL_COMPLETION, "creating type \"{name}\" for a struct"));
        let schema_name = self.catalog.schema_name(schema)?.map(|name| name.to_string());
        self.create_composite(&Name { schema: schema_name, name: name.to_owned() }, members)?;
        let oid = self.catalog.newest().type_named(schema, name)?;
        oid.map_or(Ok(None), |oid| self.catalog.type_with(oid))
    }
}
