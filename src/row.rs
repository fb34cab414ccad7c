//! Statements with arguments, and their typed rows.

use postgres_types::Field;
use std::fmt;
use std::sync::Arc;
use tarn_types::Member;
use tarn_types::TypeKind;

use bytes::BytesMut;
use postgres_types::{FromSql, IsNull, Kind, ToSql, Type};
use tarn_mvcc::View;
use tarn_sql::{Client, Column, Session};
use tarn_types::{Error as SqlError, Result as SqlResult, bail, err};

use crate::error::{Error, Result};

pub(crate) type Arguments<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A row of a result.
#[derive(Clone)]
pub struct Row {
    columns: Arc<[(String, Type)]>,
    values: Box<[Option<Vec<u8>>]>,
}

/// A column's position, from zero, or its name.
pub trait ColumnIndex: sealed::Find + fmt::Display {}

impl ColumnIndex for usize {}
impl ColumnIndex for &str {}

mod sealed {
    pub trait Find {
        fn is(&self, position: usize, name: &str) -> bool;
    }

    impl Find for usize {
        fn is(&self, position: usize, _: &str) -> bool {
            *self == position
        }
    }

    impl Find for &str {
        fn is(&self, _: usize, name: &str) -> bool {
            *self == name
        }
    }
}

impl Row {
    /// Returns a value, or fails if its SQL type does not fit `T`. Only an `Option` can be null.
    pub fn get<'a, T: FromSql<'a>>(&'a self, column: impl ColumnIndex) -> Result<T> {
        let mut columns = self.columns.iter().zip(&self.values).enumerate();
        let Some((_, ((name, ty), value))) =
            columns.find(|(at, ((name, _), _))| column.is(*at, name))
        else {
            return Err(Error::of(err!(UNDEFINED_COLUMN, "the result has no column {column}")));
        };
        let wanted = std::any::type_name::<T>();
        if !T::accepts(ty) {
            return Err(Error::of(err!(
                DATATYPE_MISMATCH,
                "column \"{name}\" is of type {ty}, which is no {wanted}"
            )));
        }
        T::from_sql_nullable(ty, value.as_deref()).map_err(|cause| {
            Error::of(err!(DATA_EXCEPTION, "column \"{name}\" cannot be read as {wanted}: {cause}"))
        })
    }

    /// The names of the columns.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.iter().map(|(name, _)| &**name)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Row").field("columns", &self.columns).finish_non_exhaustive()
    }
}

/// All that a statement has returned.
#[derive(Default)]
pub(crate) struct QueryResult {
    columns: Arc<[(String, Type)]>,
    pub rows: Vec<Row>,
    pub count: u64,
}

impl QueryResult {
    pub fn of(
        session: &mut Session,
        sql: &str,
        arguments: Arguments,
        view: Option<&View>,
    ) -> Result<QueryResult> {
        let mut result = QueryResult::default();
        session
            .call(sql, &|types| encode(arguments, types), view, &mut result)
            .map_err(Error::of)?;
        Ok(result)
    }

    pub fn into_only_row(self) -> Result<Row> {
        match <[Row; 1]>::try_from(self.rows) {
            Ok([row]) => Ok(row),
            Err(rows) if rows.is_empty() => {
                Err(Error::of(err!(NO_DATA_FOUND, "query returned no rows")))
            }
            Err(_) => Err(Error::of(err!(TOO_MANY_ROWS, "query returned more than one row"))),
        }
    }
}

fn encode(arguments: Arguments, types: &[tarn_types::Type]) -> SqlResult<Vec<Option<Vec<u8>>>> {
    let given = arguments.len();
    let wanted = types.len();
    if given != wanted {
        bail!(
            SYNTAX_ERROR,
            "the statement has {wanted} parameters, but {given} arguments were given"
        );
    }
    let encoded = arguments.iter().zip(types).zip(1..).map(|((argument, &ty), number)| {
        let mut bytes = BytesMut::new();
        match argument.to_sql_checked(&client_type(ty), &mut bytes) {
            Ok(IsNull::No) => Ok(Some(bytes.into())),
            Ok(IsNull::Yes) => Ok(None),
            Err(cause) => {
                bail!(DATATYPE_MISMATCH, "the argument for ${number} does not fit: {cause}")
            }
        }
    });
    encoded.collect()
}

fn client_type(ty: tarn_types::Type) -> Type {
    let unlisted = || {
        let kind = match (ty.kind(), ty.element()) {
            (TypeKind::Enum(labels), _) => {
                Kind::Enum(labels.in_order().iter().map(|label| label.name.clone()).collect())
            }
            (TypeKind::Composite(composite), _) => {
                Kind::Composite(composite.members.iter().map(client_field).collect())
            }
            (_, Some(element)) => Kind::Array(client_type(element)),
            _ if let Some(family) = ty.range_family() => {
                let subtype = client_type(family.subtype);
                if ty.is_range() { Kind::Range(subtype) } else { Kind::Multirange(subtype) }
            }
            _ => Kind::Simple,
        };
        Type::new(
            ty.name().into(),
            ty.oid(),
            kind,
            if ty.is_built_in() { "pg_catalog" } else { "public" }.into(),
        )
    };
    Type::from_oid(ty.oid()).unwrap_or_else(unlisted)
}

impl Client for QueryResult {
    fn columns(&mut self, columns: &[Column]) -> SqlResult<()> {
        self.columns =
            columns.iter().map(|column| (column.name.clone(), client_type(column.ty))).collect();
        Ok(())
    }

    fn row(&mut self, row: tarn_sql::Row<'_>) -> SqlResult<()> {
        let values = row.values.iter().enumerate().map(|(index, value)| {
            let mut bytes = Vec::new();
            (!value.is_null()).then(|| row.write(index, &mut bytes).map(|()| bytes)).transpose()
        });
        self.rows
            .push(Row { columns: self.columns.clone(), values: values.collect::<SqlResult<_>>()? });
        Ok(())
    }

    fn complete(&mut self, tag: &str) -> SqlResult<()> {
        self.count = tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
        Ok(())
    }

    fn empty(&mut self) -> SqlResult<()> {
        Ok(())
    }

    fn notice(&mut self, _: &SqlError) -> SqlResult<()> {
        Ok(())
    }
}

fn client_field(member: &Member) -> Field {
    let base = client_type(member.ty);
    // A value names the domain of each field, and a client compares the two.
    let ty = match member.domain {
        Some(oid) => Type::new(base.name().into(), oid, Kind::Domain(base), "public".into()),
        None => base,
    };
    Field::new(member.name.clone(), ty)
}
