//! Reading constraints and indexes.

use super::tuning::storage_parameters;
use pg_query::protobuf::ConstrType;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Enforcement, IndexKind, KeyAction, Timing};
use tarn_types::{Error, Result, bail, key};

use crate::binder::Binder;
use crate::command::{ConstraintKindSpec, ConstraintSpec, Ddl, ForeignKeySpec, IndexSpec, KeySpec};
use crate::expr::column_name;
use crate::parse::{child, contents, malformed, named, refuse, required, strings};
use crate::query::key_order;

impl Binder<'_> {
    /// Reads a constraint of a table, or of the column `owner`.
    pub(crate) fn constraint_spec(
        &self,
        constraint: &ast::Constraint,
        owner: Option<&String>,
    ) -> Result<ConstraintSpec> {
        refuse([
            (constraint.without_overlaps, "WITHOUT OVERLAPS"),
            (constraint.fk_with_period || constraint.pk_with_period, "PERIOD"),
        ])?;
        let columns = |listed: &[Node]| {
            owner.map_or_else(|| strings(listed), |owner| Ok(vec![owner.clone()]))
        };
        let key = |kind| {
            let parameters = storage_parameters(&constraint.options, &constraint.indexspace)?;
            if let Some(index) = named(&constraint.indexname) {
                return Ok(ConstraintKindSpec::KeyOfIndex(kind, index));
            }
            Ok::<_, Error>(ConstraintKindSpec::Key(IndexSpec {
                kind,
                keys: columns(&constraint.keys)?.into_iter().map(KeySpec::column).collect(),
                included: strings(&constraint.including)?,
                predicate: None,
                nulls_not_distinct: constraint.nulls_not_distinct,
                parameters,
            }))
        };
        let kind = match constraint.contype() {
            ConstrType::ConstrNotnull => {
                refuse([(constraint.skip_validation, "NOT NULL .. NOT VALID")])?;
                ConstraintKindSpec::NotNull(columns(&constraint.keys)?.pop().ok_or_else(malformed)?)
            }
            ConstrType::ConstrCheck => {
                ConstraintKindSpec::Check(self.expr_text(child(&constraint.raw_expr)?)?)
            }
            ConstrType::ConstrPrimary => key(IndexKind::PrimaryKey)?,
            ConstrType::ConstrUnique => key(IndexKind::UniqueConstraint)?,
            ConstrType::ConstrForeign => ConstraintKindSpec::ForeignKey(ForeignKeySpec {
                columns: columns(&constraint.fk_attrs)?,
                parent: self.relation_name(required(&constraint.pktable)?)?,
                parent_columns: strings(&constraint.pk_attrs)?,
                match_full: constraint.fk_matchtype == "f",
                on_update: key_action(&constraint.fk_upd_action),
                on_delete: key_action(&constraint.fk_del_action),
                cleared: strings(&constraint.fk_del_set_cols)?,
            }),
            _ => return Err(Error::unsupported("an exclusion constraint")),
        };
        let enforcement = match kind {
            ConstraintKindSpec::Check(_) | ConstraintKindSpec::ForeignKey(_)
                if !constraint.is_enforced =>
            {
                Enforcement::NotEnforced
            }
            _ if constraint.skip_validation => Enforcement::NotValid,
            _ => Enforcement::Valid,
        };
        let timing = timing(constraint.deferrable, constraint.initdeferred);
        Ok(ConstraintSpec {
            name: named(&constraint.conname),
            kind,
            timing,
            enforcement,
            no_inherit: constraint.is_no_inherit,
        })
    }

    pub(crate) fn create_index(&self, create: &ast::IndexStmt) -> Result<Ddl> {
        refuse([(create.access_method != "btree", "an index method other than btree")])?;
        let parameters = storage_parameters(&create.options, &create.table_space)?;
        let included = |node| match self.key_spec(node)? {
            spec if spec == KeySpec::column(spec.name.clone()) => Ok(spec.name),
            KeySpec { expr: None, .. } => bail!(
                INVALID_OBJECT_DEFINITION,
                "including column does not support a collation, an operator class or an order"
            ),
            _ => bail!(FEATURE_NOT_SUPPORTED, "expressions are not supported in included columns"),
        };
        let index = IndexSpec {
            kind: if create.unique { IndexKind::Unique } else { IndexKind::Plain },
            keys: create
                .index_params
                .iter()
                .map(|param| self.key_spec(param))
                .collect::<Result<_>>()?,
            included: create.index_including_params.iter().map(included).collect::<Result<_>>()?,
            predicate: create
                .where_clause
                .as_deref()
                .map(|clause| self.expr_text(clause))
                .transpose()?,
            nulls_not_distinct: create.nulls_not_distinct,
            parameters,
        };
        Ok(Ddl::CreateIndex {
            table: self.relation_name(required(&create.relation)?)?,
            name: named(&create.idxname),
            if_not_exists: create.if_not_exists,
            index,
            concurrently: create.concurrent,
        })
    }

    fn key_spec(&self, node: &Node) -> Result<KeySpec> {
        let element = contents!(node, IndexElem)?;
        refuse([(!element.opclassopts.is_empty(), "a parameter of an operator class")])?;

        let (name, expr) = match element.expr.as_deref() {
            None => (&*element.name, None),
            Some(expr) => {
                let is_nameless = matches!(expr.node, Some(NodeEnum::AExpr(_)))
                    || column_name(expr).starts_with('?');
                (if is_nameless { "expr" } else { column_name(expr) }, Some(self.expr_text(expr)?))
            }
        };
        Ok(KeySpec {
            name: name.to_owned(),
            expr,
            order: key_order(element.ordering(), element.nulls_ordering()),
            operator_class: self.operator_class_name(&element.opclass)?,
            collation: self.given_collation(&element.collation)?,
        })
    }
}

impl KeySpec {
    fn column(name: String) -> KeySpec {
        KeySpec {
            name,
            expr: None,
            order: key::Order::ASCENDING,
            operator_class: None,
            collation: None,
        }
    }
}

pub(crate) fn timing(is_deferrable: bool, is_deferred: bool) -> Timing {
    match (is_deferrable, is_deferred) {
        (_, true) => Timing::InitiallyDeferred,
        (true, _) => Timing::InitiallyImmediate,
        _ => Timing::NotDeferrable,
    }
}

/// Among a column's constraints, a clause such as DEFERRABLE is a node after the one that it is
/// about.
pub(crate) fn apply_attribute(
    attribute: ConstrType,
    last: Option<&mut ConstraintSpec>,
) -> Result<()> {
    let clause = match attribute {
        ConstrType::ConstrAttrDeferrable => "DEFERRABLE",
        ConstrType::ConstrAttrNotDeferrable => "NOT DEFERRABLE",
        ConstrType::ConstrAttrDeferred => "INITIALLY DEFERRED",
        ConstrType::ConstrAttrImmediate => "INITIALLY IMMEDIATE",
        ConstrType::ConstrAttrEnforced => "ENFORCED",
        _ => "NOT ENFORCED",
    };
    let fits = |spec: &&mut ConstraintSpec| match spec.kind {
        ConstraintKindSpec::ForeignKey(_) => true,
        ConstraintKindSpec::Check(_) => attribute >= ConstrType::ConstrAttrEnforced,
        ConstraintKindSpec::Key(_) => attribute < ConstrType::ConstrAttrEnforced,
        _ => false,
    };
    let Some(last) = last.filter(fits) else { bail!(SYNTAX_ERROR, "misplaced {clause} clause") };
    match attribute {
        ConstrType::ConstrAttrDeferrable if last.timing == Timing::NotDeferrable => {
            last.timing = Timing::InitiallyImmediate;
        }
        ConstrType::ConstrAttrNotDeferrable if last.timing != Timing::NotDeferrable => {
            bail!(SYNTAX_ERROR, "constraint declared INITIALLY DEFERRED must be DEFERRABLE")
        }
        ConstrType::ConstrAttrDeferred => last.timing = Timing::InitiallyDeferred,
        ConstrType::ConstrAttrNotEnforced => last.enforcement = Enforcement::NotEnforced,
        _ => {}
    }
    Ok(())
}

fn key_action(letter: &str) -> KeyAction {
    match letter {
        "r" => KeyAction::Restrict,
        "c" => KeyAction::Cascade,
        "n" => KeyAction::SetNull,
        "d" => KeyAction::SetDefault,
        _ => KeyAction::NoAction,
    }
}
