//! Reading DDL into plain descriptions. Names are resolved later, when the statement runs.

mod access;
mod alter;
mod constraint;
mod function;
mod sequence;
mod table;
mod view;

use pg_query::protobuf::ObjectType;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Name, RelationKind, is_utf8};
use tarn_types::{Error, Result, SqlState, bail};

use crate::binder::Binder;
use crate::command::{Commented, Ddl, Dropping, Maintenance, RoleRef};
use crate::parse::{
    child, contents, flag, keywords, literal, named, options, refuse, required, string, strings,
};

impl Binder<'_> {
    pub fn ddl(&mut self, tree: &NodeEnum) -> Result<Option<Ddl>> {
        if let Some(ddl) = self.access_ddl(tree)? {
            return Ok(Some(Ddl::Access(ddl)));
        }
        Ok(Some(match tree {
            NodeEnum::CreateStmt(create) => self.create_table(create)?,
            NodeEnum::ViewStmt(create) => self.create_view(create)?,
            NodeEnum::CreateSeqStmt(create) => self.create_sequence(create)?,
            NodeEnum::IndexStmt(create) => self.create_index(create)?,
            NodeEnum::CreateSchemaStmt(create) => {
                refuse([(!create.schema_elts.is_empty(), "CREATE SCHEMA with objects")])?;
                let owner = create.authrole.as_ref().map_or(RoleRef::Current, access::role);
                Ddl::CreateSchema {
                    name: named(&create.schemaname),
                    owner,
                    if_not_exists: create.if_not_exists,
                }
            }
            NodeEnum::AlterTableStmt(alter) => self.alter_table(alter)?,
            NodeEnum::AlterSeqStmt(alter) => self.alter_sequence(alter)?,
            NodeEnum::RenameStmt(rename) => self.rename(rename)?,
            NodeEnum::AlterObjectSchemaStmt(alter) => self.set_schema(alter)?,
            NodeEnum::CommentStmt(comment) => {
                Ddl::Comment(self.commented(comment)?, named(&comment.comment))
            }
            NodeEnum::ReindexStmt(reindex) => {
                refuse([(!reindex.params.is_empty(), "REINDEX with options")])?;
                let kind = match reindex.kind() {
                    ast::ReindexObjectType::ReindexObjectIndex => RelationKind::Index,
                    ast::ReindexObjectType::ReindexObjectTable => RelationKind::Table,
                    _ => return Err(Error::unsupported("REINDEX of more than one table")),
                };
                Ddl::Reindex(kind, self.relation_name(required(&reindex.relation)?)?)
            }
            NodeEnum::DropStmt(drop) => self.drop_objects(drop)?,
            NodeEnum::TruncateStmt(truncate) => Ddl::Truncate {
                tables: self.relation_names(&truncate.relations)?,
                restart: truncate.restart_seqs,
                cascade: truncate.behavior() == ast::DropBehavior::DropCascade,
            },
            NodeEnum::CreateFunctionStmt(create) => self.create_function(create)?,
            NodeEnum::AlterFunctionStmt(alter) => self.alter_function(alter)?,
            NodeEnum::CreatedbStmt(create) => create_database(create)?,
            NodeEnum::DropdbStmt(drop) => Ddl::DropDatabase {
                name: drop.dbname.clone(),
                if_exists: drop.missing_ok,
                // The grammar has no other option.
                force: !drop.options.is_empty(),
            },
            NodeEnum::VacuumStmt(vacuum) => Ddl::Maintain(self.maintenance(vacuum)?),
            _ => return Ok(None),
        }))
    }

    pub fn relation_names(&self, nodes: &[Node]) -> Result<Vec<Name>> {
        nodes.iter().map(|node| self.relation_name(contents!(node, RangeVar)?)).collect()
    }

    fn commented(&self, comment: &ast::CommentStmt) -> Result<Commented> {
        let object = child(&comment.object)?;
        let path = || Ok::<_, Error>(&contents!(object, List)?.items[..]);
        let part = || match path()? {
            [relation @ .., part] if !relation.is_empty() => {
                Ok((self.object_name(relation)?, string(part)?.to_owned()))
            }
            _ => bail!(SYNTAX_ERROR, "column name must be qualified"),
        };
        Ok(match comment.objtype() {
            ObjectType::ObjectColumn => {
                part().map(|(table, name)| Commented::Column(table, name))?
            }
            ObjectType::ObjectTabconstraint => {
                part().map(|(table, name)| Commented::Constraint(table, name))?
            }
            ObjectType::ObjectSchema => Commented::Schema(string(object)?.to_owned()),
            ObjectType::ObjectRole => Commented::Role(string(object)?.to_owned()),
            ObjectType::ObjectDatabase => Commented::Database(string(object)?.to_owned()),
            ObjectType::ObjectFunction => {
                Commented::Function(self.function_ref(contents!(object, ObjectWithArgs)?)?)
            }
            other => {
                Commented::Relation(relation_kind("COMMENT ON", other)?, self.object_name(path()?)?)
            }
        })
    }

    fn drop_objects(&self, drop: &ast::DropStmt) -> Result<Ddl> {
        refuse([(drop.concurrent, "DROP INDEX CONCURRENTLY")])?;
        let dropping = Dropping {
            if_exists: drop.missing_ok,
            cascade: drop.behavior() == ast::DropBehavior::DropCascade,
        };
        let names = || {
            drop.objects
                .iter()
                .map(|object| self.object_name(&contents!(object, List)?.items))
                .collect::<Result<Vec<_>>>()
        };
        match drop.remove_type() {
            ObjectType::ObjectSchema => Ok(Ddl::DropSchemas(strings(&drop.objects)?, dropping)),
            ObjectType::ObjectFunction => {
                let mut functions = Vec::new();
                for object in &drop.objects {
                    functions.push(match self.function_ref(contents!(object, ObjectWithArgs)?) {
                        Err(error) if is_of_absent_type(&error) => Err(error),
                        function => Ok(function?),
                    });
                }
                Ok(Ddl::DropFunctions(functions, dropping))
            }
            other => Ok(Ddl::DropRelations(relation_kind("DROP", other)?, names()?, dropping)),
        }
    }

    fn maintenance(&self, statement: &ast::VacuumStmt) -> Result<Maintenance> {
        let vacuum = statement.is_vacuumcmd;
        let mut work = Maintenance {
            tables: Vec::new(),
            vacuum,
            analyze: !vacuum,
            full: false,
            verbose: false,
        };
        for option in options(&statement.options) {
            match option? {
                ("verbose", option) => work.verbose = flag(option)?,
                ("analyze", option) if vacuum => work.analyze = flag(option)?,
                ("full", option) if vacuum => work.full = flag(option)?,
                // These options ask for more thoroughness, but clean-up is always exact.
                ("freeze" | "disable_page_skipping", option) if vacuum => drop(flag(option)?),
                (other, _) => return Err(Error::unsupported(format_args!("the option {other}"))),
            }
        }
        for relation in &statement.rels {
            let relation = contents!(relation, VacuumRelation)?;
            if !work.analyze && !relation.va_cols.is_empty() {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "ANALYZE option must be specified when a column list is provided"
                );
            }
            work.tables.push((
                self.relation_name(required(&relation.relation)?)?,
                strings(&relation.va_cols)?,
            ));
        }
        Ok(work)
    }
}

/// No function has a parameter of a type that Tarn lacks.
fn is_of_absent_type(error: &Error) -> bool {
    [SqlState::UNDEFINED_OBJECT, SqlState::FEATURE_NOT_SUPPORTED].contains(&error.code)
        && !error.message.contains("%TYPE")
}

/// Accepts the storage parameters that only tune PostgreSQL's pages and its autovacuum.
fn check_storage(parameters: &[Node], tablespace: &str) -> Result<()> {
    refuse([(!matches!(tablespace, "" | "pg_default"), "a tablespace")])?;
    options(parameters).try_for_each(|parameter| match parameter? {
        ("fillfactor", option) => {
            match option.arg.as_deref().map(literal).transpose()?.map(|text| text.parse::<u8>()) {
                Some(Ok(10..=100)) => Ok(()),
                _ => bail!(
                    INVALID_PARAMETER_VALUE,
                    "option \"fillfactor\" must be between 10 and 100"
                ),
            }
        }
        (name, _) if name.starts_with("autovacuum_") => Ok(()),
        (other, _) => Err(Error::unsupported(format_args!("the storage parameter \"{other}\""))),
    })
}

/// Accepts the options that describe the only kind of database there is.
fn create_database(create: &ast::CreatedbStmt) -> Result<Ddl> {
    let mut owner = RoleRef::Current;
    for option in options(&create.options) {
        let (name, option) = option?;
        let Some(value) = option.arg.as_deref().map(literal).transpose()? else { continue };
        let is_possible = match name {
            "encoding" => is_utf8(&value),
            "template" => matches!(&*value, "template0" | "template1"),
            "owner" => {
                owner = RoleRef::Named(value);
                continue;
            }
            "locale" | "lc_collate" | "lc_ctype" => matches!(&*value, "C" | "POSIX"),
            "locale_provider" => value == "libc",
            "tablespace" => value == "pg_default",
            _ => false,
        };
        if !is_possible {
            return Err(Error::unsupported(format_args!(
                "CREATE DATABASE with {name} \"{value}\""
            )));
        }
    }
    Ok(Ddl::CreateDatabase(create.dbname.clone(), owner))
}

/// Refuses to do `verb` to any object that is not a relation.
fn relation_kind(verb: &str, kind: ObjectType) -> Result<RelationKind> {
    match kind {
        ObjectType::ObjectTable => Ok(RelationKind::Table),
        ObjectType::ObjectView => Ok(RelationKind::View),
        ObjectType::ObjectSequence => Ok(RelationKind::Sequence),
        ObjectType::ObjectIndex => Ok(RelationKind::Index),
        other => Err(Error::unsupported(format_args!("{verb} {}", object_noun(other)))),
    }
}

fn object_noun(kind: ObjectType) -> String {
    keywords(format!("{kind:?}").trim_start_matches("Object"))
}
