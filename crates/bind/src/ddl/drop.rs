//! Reading DROP.

use super::function::routine_kind;
use crate::command::{StatisticsDdl, TypeDdl};
use pg_query::protobuf::{self as ast, ObjectType};
use pg_query::{Node, NodeEnum};
use tarn_catalog::Name;
use tarn_types::{Error, Result, SqlState, bail, err};

use super::relation_kind;
use crate::binder::Binder;
use crate::command::{CollationDdl, Ddl, Dropping, ExtensionDdl};
use crate::parse::{contents, inner, strings};

/// The kinds of object that Tarn does not have, and that migrations drop with IF EXISTS.
const ABSENT: &[(ObjectType, &str)] = &[
    (ObjectType::ObjectEventTrigger, "DROP EVENT TRIGGER"),
    (ObjectType::ObjectFdw, "DROP FOREIGN DATA WRAPPER"),
    (ObjectType::ObjectForeignServer, "DROP SERVER"),
    (ObjectType::ObjectForeignTable, "DROP FOREIGN TABLE"),
    (ObjectType::ObjectPublication, "DROP PUBLICATION"),
    (ObjectType::ObjectRule, "DROP RULE"),
    (ObjectType::ObjectTsconfiguration, "DROP TEXT SEARCH CONFIGURATION"),
    (ObjectType::ObjectTsdictionary, "DROP TEXT SEARCH DICTIONARY"),
];

impl Binder<'_> {
    pub(super) fn drop_objects(&self, drop: &ast::DropStmt) -> Result<Ddl> {
        let dropping = Dropping {
            if_exists: drop.missing_ok,
            cascade: drop.behavior() == ast::DropBehavior::DropCascade,
        };
        let names = || {
            let names =
                drop.objects.iter().map(|object| self.object_name(&contents!(object, List)?.items));
            names.collect::<Result<Vec<_>>>()
        };
        Ok(match drop.remove_type() {
            ObjectType::ObjectSchema => Ddl::DropSchemas(strings(&drop.objects)?, dropping),
            ObjectType::ObjectCollation => Ddl::Collation(CollationDdl::Drop(names()?, dropping)),
            kind @ (ObjectType::ObjectType | ObjectType::ObjectDomain) => {
                let names = drop.objects.iter().map(|object| self.name_of_type(object));
                Ddl::Type(
                    kind == ObjectType::ObjectDomain,
                    TypeDdl::Drop(names.collect::<Result<_>>()?, dropping),
                )
            }
            ObjectType::ObjectStatisticExt => {
                Ddl::Statistics(StatisticsDdl::Drop(names()?, dropping))
            }
            ObjectType::ObjectExtension => {
                Ddl::Extension(ExtensionDdl::Drop(strings(&drop.objects)?, dropping))
            }
            noun if let Some(kind) = routine_kind(noun) => {
                let mut functions = Vec::new();
                for object in &drop.objects {
                    functions.push(
                        match self.routine_ref(noun, contents!(object, ObjectWithArgs)?) {
                            Err(error) if is_of_absent_type(&error) => Err(error),
                            function => Ok(function?),
                        },
                    );
                }
                Ddl::DropFunctions(kind, functions, dropping)
            }
            ObjectType::ObjectIndex if drop.concurrent => match <[Name; 1]>::try_from(names()?) {
                Ok([name]) if !dropping.cascade => Ddl::DropIndexConcurrently(name, dropping),
                _ => bail!(
                    FEATURE_NOT_SUPPORTED,
                    "DROP INDEX CONCURRENTLY does not support CASCADE, or dropping multiple objects"
                ),
            },
            kind if let Some(&(_, tag)) = ABSENT.iter().find(|absent| absent.0 == kind) => {
                let missing = drop
                    .objects
                    .iter()
                    .map(|object| self.absence(kind, &tag["DROP ".len()..], object));
                Ddl::DropAbsent {
                    tag,
                    missing: missing.collect::<Result<_>>()?,
                    if_exists: drop.missing_ok,
                }
            }
            other => Ddl::DropRelations(relation_kind("DROP", other)?, names()?, dropping),
        })
    }

    /// Returns the error that says that an object does not exist. Fails if its name is that of
    /// something else.
    fn absence(&self, kind: ObjectType, keywords: &str, object: &Node) -> Result<Error> {
        let noun = keywords.to_lowercase();
        let path = match inner(object)? {
            NodeEnum::List(list) => &list.items[..],
            NodeEnum::ObjectWithArgs(routine) => &routine.objname,
            _ => std::slice::from_ref(object),
        };
        let last = strings(path)?.pop().unwrap_or_default();
        let catalog = self.env.catalog();
        let name = || -> Result<Name> { self.object_name(path) };
        let (is_taken, code) = match kind {
            ObjectType::ObjectForeignTable => {
                (catalog.find(&name()?)?.is_some(), SqlState::UNDEFINED_TABLE)
            }
            ObjectType::ObjectAggregate | ObjectType::ObjectOperator => {
                (false, SqlState::UNDEFINED_FUNCTION)
            }
            _ => (false, SqlState::UNDEFINED_OBJECT),
        };
        if is_taken {
            return Err(err!(WRONG_OBJECT_TYPE, "\"{last}\" is not a {noun} that can be dropped"));
        }
        Ok(Error::new(code, format!("{noun} \"{last}\" does not exist")))
    }
}

/// No function has a parameter of a type that Tarn lacks.
fn is_of_absent_type(error: &Error) -> bool {
    [SqlState::UNDEFINED_OBJECT, SqlState::INVALID_SCHEMA_NAME, SqlState::FEATURE_NOT_SUPPORTED]
        .contains(&error.code)
}
