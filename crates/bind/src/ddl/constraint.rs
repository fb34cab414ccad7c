//! Reading constraints and indexes.

use super::tuning::storage_parameters;
use crate::parse::{option_text, options};
use pg_query::protobuf::ConstrType;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Enforcement, IndexKind, KeyAction, Timing};
use tarn_catalog::{IndexMethod, Name, StorageParameters};
use tarn_types::err;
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
        refuse([(constraint.fk_with_period || constraint.pk_with_period, "PERIOD")])?;
        let columns = |listed: &[Node]| {
            owner.map_or_else(|| strings(listed), |owner| Ok(vec![owner.clone()]))
        };
        let key = |kind| {
            let parameters = storage_parameters(&constraint.options, &constraint.indexspace)?;
            if let Some(index) = named(&constraint.indexname) {
                return Ok(ConstraintKindSpec::KeyOfIndex(kind, index));
            }
            let keys: Vec<_> =
                columns(&constraint.keys)?.into_iter().map(KeySpec::column).collect();
            let (method, exclusion) = match keys.len() {
                _ if !constraint.without_overlaps => (IndexMethod::Btree, Vec::new()),
                ..2 => bail!(
                    SYNTAX_ERROR,
                    "constraint using WITHOUT OVERLAPS needs at least two columns"
                ),
                count => {
                    (IndexMethod::Gist, [vec!["=".into(); count - 1], vec!["&&".into()]].concat())
                }
            };
            Ok::<_, Error>(ConstraintKindSpec::Key(IndexSpec {
                kind,
                keys,
                method,
                exclusion,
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
            ConstrType::ConstrExclusion => ConstraintKindSpec::Key(self.exclusion(constraint)?),
            _ => return Err(malformed()),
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

    fn exclusion(&self, constraint: &ast::Constraint) -> Result<IndexSpec> {
        let method = IndexMethod::named(&constraint.access_method)?;
        let mut keys = Vec::new();
        let mut exclusion = Vec::new();
        for pair in &constraint.exclusions {
            let [key, operator] = &contents!(pair, List)?.items[..] else {
                return Err(malformed());
            };
            keys.push(self.key_spec(method, key)?);
            let missing = |name: &Name| err!(UNDEFINED_FUNCTION, "operator does not exist: {name}");
            exclusion.extend(self.built_in_name(&contents!(operator, List)?.items, missing)?);
        }
        Ok(IndexSpec {
            kind: IndexKind::Plain,
            keys,
            included: strings(&constraint.including)?,
            predicate: constraint
                .where_clause
                .as_deref()
                .map(|clause| self.expr_text(clause))
                .transpose()?,
            nulls_not_distinct: false,
            parameters: storage_parameters(&constraint.options, &constraint.indexspace)?,
            method,
            exclusion,
        })
    }

    pub(crate) fn create_index(&self, create: &ast::IndexStmt) -> Result<Ddl> {
        let method = IndexMethod::named(&create.access_method)?;
        let parameters = storage_parameters(&create.options, &create.table_space)?;
        let included = |node| match self.key_spec(IndexMethod::Btree, node)? {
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
                .map(|param| self.key_spec(method, param))
                .collect::<Result<_>>()?,
            included: create.index_including_params.iter().map(included).collect::<Result<_>>()?,
            predicate: create
                .where_clause
                .as_deref()
                .map(|clause| self.expr_text(clause))
                .transpose()?,
            nulls_not_distinct: create.nulls_not_distinct,
            parameters,
            method,
            exclusion: Vec::new(),
        };
        Ok(Ddl::CreateIndex {
            table: self.table_name(required(&create.relation)?)?,
            name: named(&create.idxname),
            if_not_exists: create.if_not_exists,
            index,
            concurrently: create.concurrent,
        })
    }

    fn key_spec(&self, method: IndexMethod, node: &Node) -> Result<KeySpec> {
        let element = contents!(node, IndexElem)?;
        let has_order = element.ordering() != ast::SortByDir::SortbyDefault
            || element.nulls_ordering() != ast::SortByNulls::SortbyNullsDefault;
        if has_order && method != IndexMethod::Btree {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "access method \"{}\" does not support ASC/DESC options",
                method.name()
            );
        }
        let mut class_parameters = StorageParameters::default();
        for option in options(&element.opclassopts) {
            let (name, option) = option?;
            if class_parameters.0.iter().any(|(earlier, _)| earlier == name) {
                bail!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" specified more than once");
            }
            class_parameters.0.push((name.to_owned(), option_text(option)?));
        }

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
            operator_class: (!element.opclass.is_empty())
                .then(|| self.object_name(&element.opclass))
                .transpose()?,
            class_parameters,
            collation: self.given_collation(&element.collation)?,
        })
    }
}

impl KeySpec {
    pub(super) fn column(name: String) -> KeySpec {
        KeySpec {
            name,
            expr: None,
            order: key::Order::ASCENDING,
            operator_class: None,
            class_parameters: StorageParameters::default(),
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
