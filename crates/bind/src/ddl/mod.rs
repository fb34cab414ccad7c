//! Reading DDL into plain descriptions. Names are resolved later, when the statement runs.

mod access;
mod aggregate;
mod alter;
mod cast;
mod constraint;
mod drop;
mod function;
mod locale;
mod operator;
mod parameter;
mod partition;
mod policy;
mod range_type;
mod schema;
mod sequence;
mod statistics;
mod table;
mod trigger;
mod tuning;
mod user_type;
mod view;

pub(crate) use self::function::language_named;
pub use self::tuning::{check_tuning, refuse_toast};

use crate::command::{CollationDdl, ExtensionDdl, Reindexed};
use crate::parse::option_text;
use pg_query::protobuf::ObjectType;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Name, RelationKind};
use tarn_types::{Error, Result, bail};

use crate::binder::Binder;
use crate::command::{Commented, Ddl, Maintenance};
use crate::parse::{
    child, contents, flag, keywords, malformed, named, options, required, string, strings,
};

impl Binder<'_> {
    pub fn ddl(&mut self, tree: &NodeEnum) -> Result<Option<Ddl>> {
        if let NodeEnum::AlterOwnerStmt(alter) = tree
            && alter.object_type() == ObjectType::ObjectCollation
        {
            let name = self.collation_name(child(&alter.object)?)?;
            return Ok(Some(Ddl::Collation(CollationDdl::SetOwner(
                name,
                access::role(required(&alter.newowner)?),
            ))));
        }
        if let Some(ddl) = self.operator_ddl(tree)? {
            return Ok(Some(Ddl::Operator(ddl)));
        }
        if let Some(ddl) = self.trigger_ddl(tree)? {
            return Ok(Some(Ddl::Trigger(ddl)));
        }
        if let Some(ddl) = self.type_ddl(tree)? {
            return Ok(Some(ddl));
        }
        if let Some(ddl) = self.move_function(tree)? {
            return Ok(Some(ddl));
        }
        if let Some(ddl) = self.statistics_ddl(tree)? {
            return Ok(Some(Ddl::Statistics(ddl)));
        }
        if let Some(ddl) = self.policy_ddl(tree)? {
            return Ok(Some(Ddl::Policy(ddl)));
        }
        if let Some(ddl) = self.access_ddl(tree)? {
            return Ok(Some(Ddl::Access(ddl)));
        }
        Ok(Some(match tree {
            NodeEnum::CreateStmt(create) => self.create_table(create)?,
            NodeEnum::ViewStmt(create) => self.create_view(create)?,
            NodeEnum::CreateSeqStmt(create) => self.create_sequence(create)?,
            NodeEnum::IndexStmt(create) => self.create_index(create)?,
            NodeEnum::CreateSchemaStmt(create) => self.create_schema(create)?,
            NodeEnum::AlterTableStmt(alter) => self.alter_table(alter)?,
            NodeEnum::AlterSeqStmt(alter) => self.alter_sequence(alter)?,
            NodeEnum::RenameStmt(rename) => self.rename(rename)?,
            NodeEnum::AlterObjectSchemaStmt(alter) => self.set_schema(alter)?,
            NodeEnum::CommentStmt(comment) => {
                Ddl::Comment(self.commented(comment)?, named(&comment.comment))
            }
            NodeEnum::ReindexStmt(reindex) => self.reindex(reindex)?,
            NodeEnum::DefineStmt(define) if define.kind() == ObjectType::ObjectCollation => {
                Ddl::Collation(self.create_collation(define)?)
            }
            // Indexes follow a change of the Unicode tables by themselves.
            NodeEnum::AlterCollationStmt(alter) => Ddl::Collation(CollationDdl::Move {
                name: self.object_name(&alter.collname)?,
                schema: None,
                new_name: None,
            }),
            NodeEnum::CreateExtensionStmt(create) => Ddl::Extension(ExtensionDdl::Create {
                name: create.extname.clone(),
                schema: option_named(&create.options, "schema")?,
                version: option_named(&create.options, "new_version")?,
                if_not_exists: create.if_not_exists,
            }),
            NodeEnum::AlterExtensionStmt(alter) => Ddl::Extension(ExtensionDdl::Update {
                name: alter.extname.clone(),
                version: option_named(&alter.options, "new_version")?,
            }),
            NodeEnum::RefreshMatViewStmt(refresh) => Ddl::Refresh {
                view: self.relation_name(required(&refresh.relation)?)?,
                concurrently: refresh.concurrent,
                with_data: !refresh.skip_data,
            },
            NodeEnum::DropStmt(drop) => self.drop_objects(drop)?,
            NodeEnum::TruncateStmt(truncate) => Ddl::Truncate {
                tables: self.table_names(&truncate.relations)?,
                restart: truncate.restart_seqs,
                cascade: truncate.behavior() == ast::DropBehavior::DropCascade,
            },
            NodeEnum::CreateFunctionStmt(create) => self.create_function(create)?,
            NodeEnum::AlterFunctionStmt(alter) => self.alter_function(alter)?,
            NodeEnum::CreatedbStmt(create) => locale::create_database(create)?,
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
                Ok::<_, Error>((self.object_name(relation)?, string(part)?.to_owned()))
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
            ObjectType::ObjectCollation => Commented::Collation(self.object_name(path()?)?),
            ObjectType::ObjectExtension => Commented::Extension(string(object)?.to_owned()),
            ObjectType::ObjectType | ObjectType::ObjectDomain => {
                Commented::Type(self.name_of_type(object)?)
            }
            ObjectType::ObjectDomconstraint => {
                let [domain, name] = path()? else { return Err(malformed()) };
                Commented::DomainConstraint(self.name_of_type(domain)?, string(name)?.to_owned())
            }
            ObjectType::ObjectStatisticExt => Commented::Statistics(self.object_name(path()?)?),
            ObjectType::ObjectRole => Commented::Role(string(object)?.to_owned()),
            ObjectType::ObjectDatabase => Commented::Database(string(object)?.to_owned()),
            noun if function::routine_kind(noun).is_some() => {
                Commented::Function(self.routine_ref(noun, contents!(object, ObjectWithArgs)?)?)
            }
            other => {
                Commented::Relation(relation_kind("COMMENT ON", other)?, self.object_name(path()?)?)
            }
        })
    }

    fn reindex(&self, reindex: &ast::ReindexStmt) -> Result<Ddl> {
        let mut concurrently = false;
        for option in options(&reindex.params) {
            match option? {
                ("concurrently", option) => concurrently = flag(option)?,
                ("verbose", option) => _ = flag(option)?,
                ("tablespace", option) => tuning::check_tablespace(&option_text(option)?)?,
                (other, _) => bail!(SYNTAX_ERROR, "unrecognized REINDEX option \"{other}\""),
            }
        }
        let relation = |kind| {
            self.relation_name(required(&reindex.relation)?)
                .map(|name| Reindexed::Relation(kind, name))
        };
        let target = match reindex.kind() {
            ast::ReindexObjectType::ReindexObjectIndex => relation(RelationKind::Index)?,
            ast::ReindexObjectType::ReindexObjectTable => relation(RelationKind::Table)?,
            ast::ReindexObjectType::ReindexObjectSchema => Reindexed::Schema(reindex.name.clone()),
            _ if !["", &self.env.catalog().database().name].contains(&&*reindex.name) => {
                bail!(FEATURE_NOT_SUPPORTED, "can only reindex the currently open database")
            }
            ast::ReindexObjectType::ReindexObjectSystem => Reindexed::System,
            _ => Reindexed::Database,
        };
        Ok(Ddl::Reindex { target, concurrently })
    }

    fn maintenance(&self, statement: &ast::VacuumStmt) -> Result<Maintenance> {
        let vacuum = statement.is_vacuumcmd;
        let mut work = Maintenance {
            tables: Vec::new(),
            vacuum,
            analyze: !vacuum,
            full: false,
            verbose: false,
            skips_locked: false,
        };
        for option in options(&statement.options) {
            match option? {
                ("verbose", option) => work.verbose = flag(option)?,
                ("analyze", option) if vacuum => work.analyze = flag(option)?,
                ("full", option) if vacuum => work.full = flag(option)?,
                // These options ask for more thoroughness, but clean-up is always exact.
                ("freeze" | "disable_page_skipping", option) if vacuum => _ = flag(option)?,
                // These steer parts of PostgreSQL's VACUUM that Tarn's does not have.
                (
                    "index_cleanup"
                    | "truncate"
                    | "process_toast"
                    | "parallel"
                    | "skip_database_stats"
                    | "only_database_stats"
                    | "buffer_usage_limit",
                    _,
                ) => {}
                ("process_main", option) if flag(option)? => {}
                ("skip_locked", option) => work.skips_locked = flag(option)?,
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
                self.table_name(required(&relation.relation)?)?,
                strings(&relation.va_cols)?,
            ));
        }
        Ok(work)
    }
}

/// Returns the value of an option, if a list has it.
fn option_named(list: &[Node], name: &str) -> Result<Option<String>> {
    let found =
        options(list).find(|option| option.as_ref().map_or(true, |option| option.0 == name));
    found.map(|option| option_text(option?.1)).transpose()
}

/// Refuses to do `verb` to any object that is not a relation.
fn relation_kind(verb: &str, kind: ObjectType) -> Result<RelationKind> {
    match kind {
        ObjectType::ObjectTable => Ok(RelationKind::Table),
        ObjectType::ObjectView => Ok(RelationKind::View),
        ObjectType::ObjectMatview => Ok(RelationKind::MaterializedView),
        ObjectType::ObjectType => Ok(RelationKind::Composite),
        ObjectType::ObjectSequence => Ok(RelationKind::Sequence),
        ObjectType::ObjectIndex => Ok(RelationKind::Index),
        other => Err(Error::unsupported(format_args!("{verb} {}", object_noun(other)))),
    }
}

fn object_noun(kind: ObjectType) -> String {
    keywords(format!("{kind:?}").trim_start_matches("Object"))
}
