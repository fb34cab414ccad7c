//! Giving a file's struct a composite type, so that CREATE TABLE AS can keep it.

use tarn_catalog::{Attribute, Name, Oid, default_name};
use tarn_types::{Error, Result, Type, bail, err};

use super::DdlExecutor;

const NAME_BYTES_MAX: usize = 63;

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
            self.context.check()?;
            let name = default_name(owner, &[&column.name], "type", attempt);
            match self.catalog.newest().type_named(schema, &name)? {
                Some(oid) => match self.catalog.type_with(oid)?.filter(is_alike) {
                    Some(ty) => break ty,
                    None => attempt += 1,
                },
                None => {
                    let notice = err!(
                        SUCCESSFUL_COMPLETION,
                        "creating type \"{name}\" for struct \"{}\"",
                        column.name
                    );
                    self.context.connection.notice(notice);
                    self.create_composite(
                        &Name { schema: self.catalog.schema_name(schema)?, name },
                        &members,
                    )?;
                }
            }
        };
        element
            .map_or(Some(ty), |_| ty.array())
            .ok_or_else(|| Error::internal("a composite type has an array type"))
    }
}
