//! Reading DDL into plain descriptions. Names are resolved later, when the statement runs.

use pg_query::protobuf::{self as ast, AlterTableType, ConstrType, ObjectType};
use pg_query::{Node, NodeEnum};
use tarn_types::{Error, Result, bail, key};

use super::Binder;
use super::coerce::require_collatable;
use super::select::key_order;
use super::syntax::{
    child, contents, describe, flag, inner, keywords, literal, named, options, required, strings,
};
use crate::catalog::{Attribute, IndexKind, Name};
use crate::ddl::{Alteration, ColumnSpec, Ddl, Dropping, IndexSpec, Maintenance};
use crate::error::refuse;

impl Binder<'_> {
    pub fn ddl(&mut self, tree: &NodeEnum) -> Result<Option<Ddl>> {
        Ok(Some(match tree {
            NodeEnum::CreateStmt(create) => self.create_table(create)?,
            NodeEnum::CreateSchemaStmt(create) => {
                refuse([
                    (!create.schema_elts.is_empty(), "CREATE SCHEMA with objects"),
                    (create.authrole.is_some(), "AUTHORIZATION"),
                ])?;
                Ddl::CreateSchema {
                    name: create.schemaname.clone(),
                    if_not_exists: create.if_not_exists,
                }
            }
            NodeEnum::RenameStmt(it) if it.rename_type() == ObjectType::ObjectSchema => {
                Ddl::RenameSchema { name: it.subname.clone(), new_name: it.newname.clone() }
            }
            NodeEnum::IndexStmt(create) => self.create_index(create)?,
            NodeEnum::AlterTableStmt(alter) => self.alter_table(alter)?,
            NodeEnum::DropStmt(drop) => self.drop_objects(drop)?,
            // Without sequences or foreign keys, RESTART IDENTITY and CASCADE have nothing to do.
            NodeEnum::TruncateStmt(truncate) => {
                Ddl::Truncate(self.relation_names(&truncate.relations)?)
            }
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

    fn create_table(&self, create: &ast::CreateStmt) -> Result<Ddl> {
        let relation = required(&create.relation)?;
        refuse([
            (relation.relpersistence == "t", "a temporary table"),
            (relation.relpersistence == "u", "an unlogged table"),
            (create.partspec.is_some() || create.partbound.is_some(), "partitioning"),
            (!create.inh_relations.is_empty(), "INHERITS"),
            (create.of_typename.is_some(), "a typed table"),
            (create.oncommit() > ast::OnCommitAction::OncommitNoop, "ON COMMIT"),
            (
                !matches!(&*create.access_method, "" | "heap"),
                "a table access method other than heap",
            ),
        ])?;
        check_storage(&create.options, &create.tablespacename)?;
        let (mut columns, mut indexes) = (Vec::new(), Vec::new());
        for element in &create.table_elts {
            match inner(element)? {
                NodeEnum::ColumnDef(column) => {
                    columns.push(self.column_spec(column, &mut indexes)?)
                }
                NodeEnum::Constraint(constraint) => indexes.push(key_constraint(constraint, None)?),
                NodeEnum::TableLikeClause(_) => {
                    return Err(Error::unsupported("CREATE TABLE .. LIKE"));
                }
                other => return Err(Error::unsupported(describe(other))),
            }
        }
        Ok(Ddl::CreateTable {
            name: self.relation_name(relation)?,
            if_not_exists: create.if_not_exists,
            columns,
            indexes,
        })
    }

    /// Reads a column, and adds the indexes that its constraints need.
    fn column_spec(
        &self,
        column: &ast::ColumnDef,
        indexes: &mut Vec<IndexSpec>,
    ) -> Result<ColumnSpec> {
        refuse([
            (!column.compression.is_empty(), "COMPRESSION"),
            (!column.storage_name.is_empty(), "STORAGE"),
            (!column.fdwoptions.is_empty(), "OPTIONS on a column"),
        ])?;

        let (name, type_name) = (&column.colname, required(&column.type_name)?);
        let (ty, typmod) = self.type_name(type_name)?;
        if ty.is_pseudo() || type_name.setof {
            bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {ty}");
        }
        if let Some(clause) = &column.coll_clause {
            self.check_collation(&clause.collname)?;
            require_collatable(ty)?;
        }
        let (mut not_null, mut not_null_name, mut default) = (None, None, None);
        let mut declare_not_null = |wanted: bool| {
            if not_null.replace(wanted) == Some(!wanted) {
                bail!(SYNTAX_ERROR, "conflicting NULL/NOT NULL declarations for column \"{name}\"");
            }
            Ok::<_, Error>(())
        };
        for constraint in &column.constraints {
            let constraint = contents!(constraint, Constraint)?;
            match constraint.contype() {
                ConstrType::ConstrNull => declare_not_null(false)?,
                ConstrType::ConstrNotnull => {
                    declare_not_null(true)?;
                    not_null_name = not_null_name.or(named(&constraint.conname));
                }
                ConstrType::ConstrPrimary => {
                    declare_not_null(true)?;
                    indexes.push(key_constraint(constraint, Some(name))?);
                }
                ConstrType::ConstrDefault => {
                    if default.replace(self.expr_text(child(&constraint.raw_expr)?)?).is_some() {
                        bail!(
                            SYNTAX_ERROR,
                            "multiple default values specified for column \"{name}\""
                        );
                    }
                }
                ConstrType::ConstrAttrNotDeferrable | ConstrType::ConstrAttrImmediate => {}
                _ => indexes.push(key_constraint(constraint, Some(name))?),
            }
        }
        let (name, not_null) = (name.clone(), not_null.unwrap_or(false));
        let attribute = Attribute {
            name,
            ty,
            typmod,
            not_null,
            not_null_name,
            default: None,
            missing: Vec::new(),
            dropped: false,
        };
        Ok(ColumnSpec { attribute, default })
    }

    fn create_index(&self, create: &ast::IndexStmt) -> Result<Ddl> {
        refuse([
            (create.concurrent, "CREATE INDEX CONCURRENTLY"),
            (create.where_clause.is_some(), "a partial index"),
            (!create.index_including_params.is_empty(), "INCLUDE"),
            (create.access_method != "btree", "an index method other than btree"),
        ])?;
        check_storage(&create.options, &create.table_space)?;
        let index = IndexSpec {
            name: named(&create.idxname),
            kind: if create.unique { IndexKind::Unique } else { IndexKind::Plain },
            columns: create
                .index_params
                .iter()
                .map(|it| self.index_column(it))
                .collect::<Result<_>>()?,
            nulls_not_distinct: create.nulls_not_distinct,
        };
        Ok(Ddl::CreateIndex {
            table: self.relation_name(required(&create.relation)?)?,
            if_not_exists: create.if_not_exists,
            index,
        })
    }

    pub fn index_column(&self, node: &Node) -> Result<(String, key::Order)> {
        let element = contents!(node, IndexElem)?;
        refuse([
            (element.expr.is_some(), "an index on an expression"),
            (!element.opclass.is_empty(), "an operator class"),
        ])?;
        if !element.collation.is_empty() {
            self.check_collation(&element.collation)?;
        }
        Ok((element.name.clone(), key_order(element.ordering(), element.nulls_ordering())))
    }

    fn alter_table(&self, alter: &ast::AlterTableStmt) -> Result<Ddl> {
        if alter.objtype() != ObjectType::ObjectTable {
            return Err(unsupported_on("ALTER", alter.objtype()));
        }
        let alterations =
            alter.cmds.iter().map(|it| self.alteration(contents!(it, AlterTableCmd)?));
        Ok(Ddl::AlterTable {
            table: self.relation_name(required(&alter.relation)?)?,
            if_exists: alter.missing_ok,
            alterations: alterations.collect::<Result<_>>()?,
        })
    }

    fn alteration(&self, command: &ast::AlterTableCmd) -> Result<Alteration> {
        let (name, if_exists) = (command.name.clone(), command.missing_ok);
        let cascade = command.behavior() == ast::DropBehavior::DropCascade;
        Ok(match command.subtype() {
            AlterTableType::AtAddColumn => {
                let mut indexes = Vec::new();
                let column =
                    self.column_spec(contents!(child(&command.def)?, ColumnDef)?, &mut indexes)?;
                Alteration::AddColumn { column, indexes, if_not_exists: command.missing_ok }
            }
            AlterTableType::AtDropColumn => {
                Alteration::DropColumn { name, dropping: Dropping { if_exists, cascade } }
            }
            AlterTableType::AtAddConstraint => Alteration::AddKey(key_constraint(
                contents!(child(&command.def)?, Constraint)?,
                None,
            )?),
            AlterTableType::AtDropConstraint => Alteration::DropConstraint { name, if_exists },
            AlterTableType::AtColumnDefault => Alteration::SetDefault(
                name,
                command.def.as_deref().map(|it| self.expr_text(it)).transpose()?,
            ),
            AlterTableType::AtSetNotNull => Alteration::SetNotNull(name, true),
            AlterTableType::AtDropNotNull => Alteration::SetNotNull(name, false),
            other => {
                let what = keywords(format!("{other:?}").trim_start_matches("At"));
                return Err(Error::unsupported(format_args!("ALTER TABLE .. {what}")));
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
                .map(|it| self.object_name(&contents!(it, List)?.items))
                .collect::<Result<Vec<_>>>()
        };
        match drop.remove_type() {
            ObjectType::ObjectSchema => Ok(Ddl::DropSchemas(strings(&drop.objects)?, dropping)),
            ObjectType::ObjectTable => Ok(Ddl::DropTables(names()?, dropping)),
            ObjectType::ObjectIndex => Ok(Ddl::DropIndexes(names()?, dropping)),
            ObjectType::ObjectFunction => {
                let functions =
                    drop.objects.iter().map(|it| self.function_ref(contents!(it, ObjectWithArgs)?));
                Ok(Ddl::DropFunctions(functions.collect::<Result<_>>()?, dropping))
            }
            other => Err(unsupported_on("DROP", other)),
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
                // These ask for more thoroughness, and clean-up is always exact.
                ("freeze" | "disable_page_skipping", _) if vacuum => {}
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

/// Reads a PRIMARY KEY or UNIQUE constraint of a table, or of the column `owner`.
fn key_constraint(constraint: &ast::Constraint, owner: Option<&String>) -> Result<IndexSpec> {
    let kind = match constraint.contype() {
        ConstrType::ConstrPrimary => IndexKind::PrimaryKey,
        ConstrType::ConstrUnique => IndexKind::UniqueConstraint,
        other => {
            return Err(Error::unsupported(match other {
                ConstrType::ConstrCheck => "a CHECK constraint",
                ConstrType::ConstrForeign => "a foreign key",
                ConstrType::ConstrExclusion => "an exclusion constraint",
                ConstrType::ConstrIdentity => "an identity column",
                ConstrType::ConstrGenerated => "a generated column",
                ConstrType::ConstrNotnull => "NOT NULL as a table constraint",
                ConstrType::ConstrAttrDeferrable | ConstrType::ConstrAttrDeferred => {
                    "a deferrable constraint"
                }
                _ => "ENFORCED or NOT ENFORCED",
            }));
        }
    };
    refuse([
        (constraint.deferrable || constraint.initdeferred, "a deferrable constraint"),
        (!constraint.including.is_empty(), "INCLUDE"),
        (constraint.without_overlaps, "WITHOUT OVERLAPS"),
        (!constraint.indexname.is_empty(), "USING INDEX"),
    ])?;
    check_storage(&constraint.options, &constraint.indexspace)?;
    let columns = owner.cloned().into_iter().chain(strings(&constraint.keys)?);
    Ok(IndexSpec {
        name: named(&constraint.conname),
        kind,
        columns: columns.map(|name| (name, key::Order::ASCENDING)).collect(),
        nulls_not_distinct: constraint.nulls_not_distinct,
    })
}

/// Accepts the storage parameters that only tune PostgreSQL's pages and its autovacuum.
fn check_storage(parameters: &[Node], tablespace: &str) -> Result<()> {
    refuse([(!matches!(tablespace, "" | "pg_default"), "a tablespace")])?;
    options(parameters).try_for_each(|parameter| match parameter? {
        ("fillfactor", option) => {
            match option.arg.as_deref().map(literal).transpose()?.map(|it| it.parse::<u8>()) {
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
    for option in options(&create.options) {
        let (name, option) = option?;
        let Some(value) = option.arg.as_deref().map(literal).transpose()? else { continue };
        let is_possible = match name {
            "encoding" => crate::settings::is_utf8(&value),
            "template" => matches!(&*value, "template0" | "template1"),
            "owner" => value == crate::cluster::ROLE,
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
    Ok(Ddl::CreateDatabase(create.dbname.clone()))
}

fn unsupported_on(verb: &str, kind: ObjectType) -> Error {
    Error::unsupported(format_args!(
        "{verb} {}",
        keywords(format!("{kind:?}").trim_start_matches("Object"))
    ))
}
