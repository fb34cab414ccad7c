//! Reading CREATE TABLE, and the definitions of columns.

use super::tuning::{check_tablespace, check_tuning, compression, storage, table_parameters};
use pg_query::protobuf::{ConstrType, OnCommitAction};
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::StorageParameters;
use tarn_catalog::{Attribute, LakeOptions, OnCommit, Persistence, TEMPORARY_ALIAS};
use tarn_plan::Verb;
use tarn_types::{Error, Result, Type, bail};

use super::constraint::apply_attribute;
use crate::binder::Binder;
use crate::command::{
    ColumnSpec, ColumnValue, Command, ConstraintKindSpec, ConstraintSpec, CreateAs, Ddl, Element,
    Executed, Like, NewRelation,
};
use crate::parse::{
    Subtree, child, contents, describe, inner, option_text, options, refuse, required, string,
    strings,
};

/// The bits of `TableLikeClause::options`.
const LIKE_COMMENTS: u32 = 1 << 0;
const LIKE_COMPRESSION: u32 = 1 << 1;
const LIKE_CONSTRAINTS: u32 = 1 << 2;
const LIKE_DEFAULTS: u32 = 1 << 3;
const LIKE_GENERATED: u32 = 1 << 4;
const LIKE_IDENTITY: u32 = 1 << 5;
const LIKE_INDEXES: u32 = 1 << 6;
const LIKE_STATISTICS: u32 = 1 << 7;
const LIKE_STORAGE: u32 = 1 << 8;

impl Binder<'_> {
    pub(crate) fn create_table(&self, create: &ast::CreateStmt) -> Result<Ddl> {
        refuse([
            (!create.inh_relations.is_empty() && create.partbound.is_none(), "INHERITS"),
            (create.of_typename.is_some(), "a typed table"),
        ])?;
        let partitioning = self.partitioning(create)?;
        let is_in_tree = partitioning.key.is_some() || partitioning.parent.is_some();
        let is_permanent = is_permanent(required(&create.relation)?);
        let method = if (is_in_tree || !is_permanent) && create.access_method.is_empty() {
            "heap"
        } else {
            &create.access_method
        };
        let (lake, parameters) = self.method(method, &create.options, &create.tablespacename)?;
        let name = required(&create.relation)?;
        let mut elements = Vec::new();
        let mut constraints = Vec::new();
        for element in &create.table_elts {
            match inner(element)? {
                NodeEnum::ColumnDef(column) => {
                    let column = self.column_spec(&name.relname, column, &mut constraints)?;
                    elements.push(Element::Column(column.into()));
                }
                NodeEnum::Constraint(constraint) => {
                    constraints.push(self.constraint_spec(constraint, None)?)
                }
                NodeEnum::TableLikeClause(like) => elements.push(Element::Like(Like {
                    table: self.relation_name(required(&like.relation)?)?,
                    comments: like.options & LIKE_COMMENTS != 0,
                    checks: like.options & LIKE_CONSTRAINTS != 0,
                    defaults: like.options & LIKE_DEFAULTS != 0,
                    generated: like.options & LIKE_GENERATED != 0,
                    identity: like.options & LIKE_IDENTITY != 0,
                    indexes: like.options & LIKE_INDEXES != 0,
                    storage: like.options & LIKE_STORAGE != 0,
                    compression: like.options & LIKE_COMPRESSION != 0,
                    statistics: like.options & LIKE_STATISTICS != 0,
                })),
                other => return Err(Error::unsupported(describe(other))),
            }
        }
        let table = self.new_relation(name, create.if_not_exists, create.oncommit())?;
        Ok(Ddl::CreateTable {
            table: NewRelation { lake, parameters, ..table },
            elements,
            constraints,
            partitioning,
        })
    }

    /// Binds CREATE TABLE AS or SELECT INTO, if the statement is one of them.
    pub fn create_as(&mut self, tree: &NodeEnum) -> Result<Option<Command>> {
        match tree {
            NodeEnum::CreateTableAsStmt(create)
                if create.objtype() == ast::ObjectType::ObjectMatview =>
            {
                Ok(Some(Command::Ddl(self.create_materialized_view(create)?)))
            }
            NodeEnum::CreateTableAsStmt(create) => {
                let into =
                    self.table_to_fill(required(&create.into)?, create.if_not_exists, true)?;
                Ok(Some(match inner(child(&create.query)?)? {
                    NodeEnum::ExecuteStmt(execute) => {
                        Command::Execute(execute.name.clone(), Executed::Into(into))
                    }
                    _ => Command::CreateAs(self.inner_program(&create.query)?, into),
                }))
            }
            NodeEnum::SelectStmt(select) => {
                // In a set operation, the clause is in the first query.
                let first = std::iter::successors(Some(select), |query| query.larg.as_ref()).last();
                let Some(into) = first.and_then(|query| query.into_clause.as_deref()) else {
                    return Ok(None);
                };
                let mut query = Subtree::copy(select, self.text);
                let mut part = Some(&mut *query);
                while let Some(select) = part {
                    select.into_clause = None;
                    part = select.larg.as_mut();
                }
                let selected = self.select(&query)?;
                let program = self.finish(Verb::Select, selected)?;
                Ok(Some(Command::CreateAs(program, self.table_to_fill(into, false, true)?)))
            }
            _ => Ok(None),
        }
    }

    /// Only a permanent table, not a materialized view, takes the default access method.
    pub(super) fn table_to_fill(
        &self,
        into: &ast::IntoClause,
        if_not_exists: bool,
        is_table: bool,
    ) -> Result<CreateAs> {
        let is_heap =
            into.access_method.is_empty() && !(is_table && is_permanent(required(&into.rel)?));
        let method = if is_heap { "heap" } else { &into.access_method };
        let (lake, parameters) = self.method(method, &into.options, &into.table_space_name)?;
        let table = self.new_relation(required(&into.rel)?, if_not_exists, into.on_commit())?;
        Ok(CreateAs {
            table: NewRelation { lake, parameters, ..table },
            names: strings(&into.col_names)?,
            with_data: !into.skip_data,
        })
    }

    pub fn new_relation(
        &self,
        name: &ast::RangeVar,
        if_not_exists: bool,
        on_commit: OnCommitAction,
    ) -> Result<NewRelation> {
        let is_temporary = name.relpersistence == "t" || name.schemaname == TEMPORARY_ALIAS;
        let persistence = match on_commit {
            _ if on_commit > OnCommitAction::OncommitNoop && !is_temporary => {
                bail!(INVALID_TABLE_DEFINITION, "ON COMMIT can only be used on temporary tables")
            }
            _ if name.relpersistence == "u" => Persistence::Unlogged,
            _ if !is_temporary => Persistence::Permanent,
            OnCommitAction::OncommitDrop => Persistence::Temporary(OnCommit::Drop),
            OnCommitAction::OncommitDeleteRows => Persistence::Temporary(OnCommit::DeleteRows),
            _ => Persistence::Temporary(OnCommit::PreserveRows),
        };
        Ok(NewRelation {
            name: self.relation_name(name)?,
            persistence,
            if_not_exists,
            lake: None,
            parameters: StorageParameters::default(),
        })
    }

    /// Reads how a table is to be stored. Returns the options of a lake table, or else the storage parameters.
    fn method(
        &self,
        method: &str,
        parameters: &[Node],
        tablespace: &str,
    ) -> Result<(Option<LakeOptions>, StorageParameters)> {
        let default = self.env.show("default_table_access_method")?.1;
        match if method.is_empty() { &default } else { method } {
            "heap" => return Ok((None, table_parameters(parameters, tablespace)?)),
            "lake" => check_tablespace(tablespace)?,
            other => bail!(UNDEFINED_OBJECT, "access method \"{other}\" does not exist"),
        }
        let read = |option: Result<(&str, &ast::DefElem)>| {
            let (name, option) = option?;
            Ok((name.to_owned(), option_text(option)?))
        };
        Ok((
            Some(options(parameters).map(read).collect::<Result<_>>()?),
            StorageParameters::default(),
        ))
    }

    /// Reads a column, and adds its constraints to those of its table.
    pub(crate) fn column_spec(
        &self,
        table: &str,
        column: &ast::ColumnDef,
        constraints: &mut Vec<ConstraintSpec>,
    ) -> Result<ColumnSpec> {
        refuse([(!column.fdwoptions.is_empty(), "OPTIONS on a column")])?;
        let name = &column.colname;
        let serial = column.type_name.as_ref().map_or(Ok(None), serial_type)?;
        let mut attribute = match serial {
            Some(ty) => Attribute::new(name, ty, -1),
            // A column of PARTITION OF has the type that it has in the parent.
            None if column.type_name.is_none() => Attribute::new(name, Type::UNKNOWN, -1),
            None => self.column_type(column)?,
        };
        attribute.tuning.storage = storage(&column.storage_name)?;
        attribute.tuning.compression = compression(&column.compression)?;
        check_tuning(attribute.ty, &attribute.tuning)?;
        let subject = || format!("column \"{name}\" of table \"{table}\"");
        let mut values: Vec<_> = serial.map(|_| ColumnValue::Serial).into_iter().collect();
        let first = constraints.len();
        let mut is_nullable = false;
        let mut follows_constraint = false;
        for constraint in &column.constraints {
            let constraint = contents!(constraint, Constraint)?;
            let count = constraints.len();
            let expr = || self.expr_text(child(&constraint.raw_expr)?);
            match constraint.contype() {
                ConstrType::ConstrNull => is_nullable = true,
                ConstrType::ConstrDefault => values.push(ColumnValue::Default(expr()?)),
                ConstrType::ConstrIdentity => {
                    values.push(ColumnValue::Identity(self.identity(constraint)?.into()))
                }
                ConstrType::ConstrGenerated => {
                    let is_virtual = constraint.generated_kind == "v";
                    values.push(ColumnValue::Generated { sql: expr()?, is_virtual });
                }
                attribute if attribute >= ConstrType::ConstrAttrDeferrable => {
                    apply_attribute(
                        attribute,
                        constraints.last_mut().filter(|_| follows_constraint),
                    )?;
                    continue;
                }
                _ => constraints.push(self.constraint_spec(constraint, Some(name))?),
            }
            follows_constraint = constraints.len() > count;
        }
        match &values[..] {
            [ColumnValue::Serial | ColumnValue::Identity(_)] => {
                constraints.push(ConstraintSpec::new(ConstraintKindSpec::NotNull(name.clone())));
            }
            [a, b, ..] if a.noun() == b.noun() => {
                bail!(SYNTAX_ERROR, "multiple {} values specified for {}", a.noun(), subject())
            }
            [a, b, ..] => {
                let (a, b) = (a.noun().min(b.noun()), a.noun().max(b.noun()));
                bail!(SYNTAX_ERROR, "both {a} and {b} specified for {}", subject())
            }
            _ => {}
        }
        if is_nullable
            && constraints[first..].iter().any(|constraint| {
                constraint.is_primary() || matches!(constraint.kind, ConstraintKindSpec::NotNull(_))
            })
        {
            bail!(SYNTAX_ERROR, "conflicting NULL/NOT NULL declarations for {}", subject());
        }
        Ok(ColumnSpec { attribute, value: values.pop() })
    }
}

fn serial_type(name: &ast::TypeName) -> Result<Option<Type>> {
    let [only] = &name.names[..] else { return Ok(None) };
    let ty = match string(only)? {
        "smallserial" | "serial2" => Type::INT2,
        "serial" | "serial4" => Type::INT4,
        "bigserial" | "serial8" => Type::INT8,
        _ => return Ok(None),
    };
    if !name.array_bounds.is_empty() {
        bail!(FEATURE_NOT_SUPPORTED, "array of serial is not implemented");
    }
    if !name.typmods.is_empty() {
        bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{ty}\"");
    }
    Ok(Some(ty))
}

/// A temporary or unlogged table cannot be in the lake, so it ignores the default access method.
fn is_permanent(name: &ast::RangeVar) -> bool {
    !matches!(&*name.relpersistence, "t" | "u") && name.schemaname != TEMPORARY_ALIAS
}
