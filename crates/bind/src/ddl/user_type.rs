//! Reading CREATE and ALTER of an enum or a domain, and CREATE of a composite type.

use tarn_catalog::Enforcement;
use tarn_catalog::Name;
use tarn_types::{Result, bail};

use crate::binder::Binder;
use crate::command::{ConstraintKindSpec, ConstraintSpec, Ddl, TypeChange, TypeDdl};
use crate::parse::{child, contents, inner, named, required, strings};
use pg_query::protobuf::{self as ast, ConstrType, ObjectType};
use pg_query::{Node, NodeEnum};

impl Binder<'_> {
    pub(super) fn type_ddl(&self, tree: &NodeEnum) -> Result<Option<Ddl>> {
        let is_type = |kind| matches!(kind, ObjectType::ObjectType | ObjectType::ObjectDomain);
        let alter = |kind, name, change| {
            Ddl::Type(kind != ObjectType::ObjectType, TypeDdl::Alter(name, change))
        };
        Ok(Some(match tree {
            NodeEnum::CreateEnumStmt(create) => Ddl::Type(
                false,
                TypeDdl::CreateEnum(self.object_name(&create.type_name)?, strings(&create.vals)?),
            ),
            NodeEnum::CompositeTypeStmt(create) => {
                let columns = create
                    .coldeflist
                    .iter()
                    .map(|node| self.column_type(contents!(node, ColumnDef)?));
                Ddl::Type(
                    false,
                    TypeDdl::CreateComposite(
                        self.relation_name(required(&create.typevar)?)?,
                        columns.collect::<Result<_>>()?,
                    ),
                )
            }
            NodeEnum::CreateRangeStmt(create) => Ddl::Type(
                false,
                TypeDdl::CreateRange(
                    self.object_name(&create.type_name)?,
                    self.range_spec(&create.params)?.into(),
                ),
            ),
            NodeEnum::CreateDomainStmt(create) => Ddl::Type(true, self.create_domain(create)?),
            NodeEnum::AlterEnumStmt(change) => alter(
                ObjectType::ObjectType,
                self.object_name(&change.type_name)?,
                label_change(change),
            ),
            NodeEnum::AlterDomainStmt(change) => alter(
                ObjectType::ObjectDomain,
                self.object_name(&change.type_name)?,
                self.domain_change(change)?,
            ),
            NodeEnum::RenameStmt(rename) if is_type(rename.rename_type()) => alter(
                rename.rename_type(),
                self.name_of_type(child(&rename.object)?)?,
                TypeChange::Rename(rename.newname.clone()),
            ),
            NodeEnum::RenameStmt(rename)
                if rename.rename_type() == ObjectType::ObjectDomconstraint =>
            {
                alter(
                    ObjectType::ObjectDomain,
                    self.name_of_type(child(&rename.object)?)?,
                    TypeChange::RenameConstraint(rename.subname.clone(), rename.newname.clone()),
                )
            }
            NodeEnum::AlterObjectSchemaStmt(set) if is_type(set.object_type()) => alter(
                set.object_type(),
                self.name_of_type(child(&set.object)?)?,
                TypeChange::SetSchema(set.newschema.clone()),
            ),
            _ => return Ok(None),
        }))
    }

    pub(super) fn name_of_type(&self, node: &Node) -> Result<Name> {
        match inner(node)? {
            NodeEnum::TypeName(name) => self.object_name(&name.names),
            _ => self.object_name(&contents!(node, List)?.items),
        }
    }

    fn create_domain(&self, create: &ast::CreateDomainStmt) -> Result<TypeDdl> {
        let column = ast::ColumnDef {
            colname: "value".into(),
            type_name: create.type_name.clone(),
            coll_clause: create.coll_clause.clone(),
            ..Default::default()
        };
        let base = self.column_type(&column)?;
        if base.ty.is_pseudo() {
            bail!(DATATYPE_MISMATCH, "\"{}\" is not a valid base type for a domain", base.ty);
        }
        let mut changes = Vec::new();
        let mut is_nullable = false;
        for node in &create.constraints {
            let constraint = contents!(node, Constraint)?;
            match constraint.contype() {
                ConstrType::ConstrNull => is_nullable = true,
                ConstrType::ConstrDefault
                    if changes.iter().any(|change| matches!(change, TypeChange::Default(_))) =>
                {
                    bail!(SYNTAX_ERROR, "multiple default expressions")
                }
                ConstrType::ConstrDefault => changes
                    .push(TypeChange::Default(Some(self.expr_text(child(&constraint.raw_expr)?)?))),
                _ => changes.push(self.domain_constraint(constraint)?),
            }
        }
        if is_nullable
            && changes.iter().any(|change| {
                matches!(
                    change,
                    TypeChange::AddConstraint(ConstraintSpec {
                        kind: ConstraintKindSpec::NotNull(_),
                        ..
                    })
                )
            })
        {
            bail!(SYNTAX_ERROR, "conflicting NULL/NOT NULL constraints");
        }
        Ok(TypeDdl::CreateDomain(self.object_name(&create.domainname)?, base.into(), changes))
    }

    fn domain_constraint(&self, constraint: &ast::Constraint) -> Result<TypeChange> {
        let kind = match constraint.contype() {
            ConstrType::ConstrNotnull => ConstraintKindSpec::NotNull("value".into()),
            ConstrType::ConstrCheck if !constraint.is_no_inherit => {
                ConstraintKindSpec::Check(self.expr_text(child(&constraint.raw_expr)?)?)
            }
            ConstrType::ConstrCheck => bail!(
                INVALID_OBJECT_DEFINITION,
                "check constraints for domains cannot be marked NO INHERIT"
            ),
            ConstrType::ConstrAttrEnforced | ConstrType::ConstrAttrNotEnforced => bail!(
                INVALID_OBJECT_DEFINITION,
                "specifying constraint enforceability not supported for domains"
            ),
            ConstrType::ConstrGenerated | ConstrType::ConstrIdentity => {
                bail!(FEATURE_NOT_SUPPORTED, "specifying GENERATED not supported for domains")
            }
            kind if kind >= ConstrType::ConstrAttrDeferrable => bail!(
                FEATURE_NOT_SUPPORTED,
                "specifying constraint deferrability not supported for domains"
            ),
            _ => bail!(SYNTAX_ERROR, "a domain can have only NOT NULL and CHECK constraints"),
        };
        let enforcement =
            if constraint.skip_validation { Enforcement::NotValid } else { Enforcement::Valid };
        Ok(TypeChange::AddConstraint(ConstraintSpec {
            name: named(&constraint.conname),
            enforcement,
            ..ConstraintSpec::new(kind)
        }))
    }

    fn domain_change(&self, alter: &ast::AlterDomainStmt) -> Result<TypeChange> {
        Ok(match &*alter.subtype {
            "T" => TypeChange::Default(
                alter.def.as_deref().map(|expr| self.expr_text(expr)).transpose()?,
            ),
            "N" => TypeChange::DropNotNull,
            "O" => TypeChange::AddConstraint(ConstraintSpec::new(ConstraintKindSpec::NotNull(
                "value".into(),
            ))),
            "C" => self.domain_constraint(contents!(child(&alter.def)?, Constraint)?)?,
            "X" => {
                TypeChange::DropConstraint { name: alter.name.clone(), if_exists: alter.missing_ok }
            }
            _ => TypeChange::ValidateConstraint(alter.name.clone()),
        })
    }
}

fn label_change(alter: &ast::AlterEnumStmt) -> TypeChange {
    match named(&alter.old_val) {
        Some(old) => TypeChange::RenameLabel(old, alter.new_val.clone()),
        None => TypeChange::AddLabel {
            label: alter.new_val.clone(),
            neighbour: named(&alter.new_val_neighbor),
            is_after: alter.new_val_is_after,
            if_not_exists: alter.skip_if_new_val_exists,
        },
    }
}
