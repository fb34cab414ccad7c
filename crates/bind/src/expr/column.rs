//! Binding references to columns, to whole rows and to `*`.

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_plan::Expr;
use tarn_types::{Error, Result, bail, err};

use crate::binder::{
    Binder, EnclosingClause, FromItem, Scope, TargetEntry, before_star, unambiguous,
};
use crate::parse::{child, malformed, qualified_name, string};

impl Binder<'_> {
    pub(super) fn table_column(&mut self, column: &ast::ColumnRef) -> Result<Expr> {
        if self.scope().clause == EnclosingClause::DEFAULT {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use column reference in DEFAULT expression");
        }
        if self.scope().clause == EnclosingClause::BOUND {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot use column reference in partition bound expression"
            );
        }
        if let Some(path) = before_star(&column.fields) {
            let relation = self.starred_relation(path)?.clone();
            return self.whole_row(relation);
        }
        let parts: Vec<_> = column.fields.iter().map(string).collect::<Result<_>>()?;
        let (qualifier, name) = match parts[..] {
            [.., qualifier, name] => (Some(qualifier), name),
            _ => (None, parts.first().copied().unwrap_or_default()),
        };
        let relation = match qualifier {
            Some(_) => self.qualified_relation(&parts[..parts.len() - 1])?,
            None => None,
        };
        let found = match (qualifier, relation) {
            (_, Some(relation)) => unambiguous(relation.find(name), name)?,
            (Some(_), None) => None,
            (None, _) => self
                .scopes
                .iter()
                .rev()
                .find_map(|scope| scope.column(name).transpose())
                .transpose()?,
        };
        if let (None, None) = (&found, qualifier)
            && let Some(relation) = self.qualified_relation(&[name])?
        {
            return self.whole_row(relation.clone());
        }
        if let Some(expr) = found.or_else(|| self.named_parameter(qualifier, name)) {
            return Ok(expr);
        }
        let relation = relation.cloned();
        if let (None, [path @ .., _]) = (&relation, &parts[..])
            && let Some(row) = self.row_parameter(path)
        {
            return self.field(&row, name);
        }
        if let Some(relation) = &relation {
            let row = self.whole_row(relation.clone())?;
            if let Some(call) = self.attribute_call(name, row) {
                return Ok(call);
            }
        }
        Err(match (qualifier, relation) {
            (Some(qualifier), None) => self.no_relation(qualifier),

            (Some(qualifier), _) => {
                err!(UNDEFINED_COLUMN, "column {qualifier}.{name} does not exist")
            }
            (None, _) => err!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"),
        })
    }

    /// Returns the relation that a reference names, unless it names a column.
    pub fn whole_relation(&self, reference: &ast::ColumnRef) -> Result<Option<FromItem>> {
        if let Some(path) = before_star(&reference.fields) {
            return Ok(self.starred_relation(path).ok().cloned());
        }
        let [name] = &reference.fields[..] else { return Ok(None) };
        let name = string(name)?;
        if self.scopes.iter().any(|scope| !matches!(scope.column(name), Ok(None))) {
            return Ok(None);
        }
        Ok(self.qualified_relation(&[name])?.cloned())
    }

    /// Returns a parameter of the function whose body this is.
    fn named_parameter(&self, qualifier: Option<&str>, name: &str) -> Option<Expr> {
        let (function, _) = self.signature.function.as_ref()?;
        let index = function.parameter_names.iter().position(|parameter| parameter == name)?;
        let parameter = self.parameter_of(index, function.parameter_types[index]);
        qualifier.is_none_or(|qualifier| qualifier == function.name).then_some(parameter)
    }

    /// Returns the parameter that `p` or `f.p` names, if it has fields.
    fn row_parameter(&self, path: &[&str]) -> Option<Expr> {
        let (name, qualifier) = path.split_last().filter(|_| path.len() <= 2)?;
        self.named_parameter(qualifier.first().copied(), name)
            .filter(|parameter| parameter.ty.is_composite())
    }

    /// Returns the columns that a select-list item stands for, if it ends in `*`.
    pub fn star(&mut self, node: &Node) -> Result<Option<Vec<TargetEntry>>> {
        match &node.node {
            Some(NodeEnum::ColumnRef(ast::ColumnRef { fields, location })) => {
                let columns = match before_star(fields) {
                    None => return Ok(None),
                    Some([]) if self.scope().relations.is_empty() => {
                        Err(err!(SYNTAX_ERROR, "SELECT * with no tables specified is not valid"))
                    }
                    Some([]) => Ok(self.scope().all_columns(0)),
                    Some(path) => match self.starred_relation(path) {
                        Ok(relation) => Ok(relation.columns.clone()),
                        Err(error) => {
                            let path: Vec<_> = path.iter().map(string).collect::<Result<_>>()?;
                            match self.place_named(&path).filter(|place| place.field.is_none()) {
                                Some(place) => self.place_value(&place),
                                None => self.row_parameter(&path).ok_or(error),
                            }
                            .and_then(|row| self.all_fields(&row))
                        }
                    },
                };
                columns.map(Some).map_err(|error| self.locate(error, *location))
            }
            Some(NodeEnum::AIndirection(selection)) => {
                let Some(path) = before_star(&selection.indirection) else { return Ok(None) };
                let record = self.indirection(child(&selection.arg)?, path)?;
                self.all_fields(&record).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn starred_relation(&self, path: &[Node]) -> Result<&FromItem> {
        let path: Vec<_> = path.iter().map(string).collect::<Result<_>>()?;
        let name = path.last().ok_or_else(malformed)?;
        self.qualified_relation(&path)?.ok_or_else(|| self.no_relation(name))
    }

    /// Finds the relation that the parts before a column's name stand for.
    fn qualified_relation(&self, path: &[&str]) -> Result<Option<&FromItem>> {
        if let [name] = path {
            let count =
                |scope: &Scope| scope.visible().iter().filter(|item| item.name == *name).count();
            if self.scopes.iter().rev().map(count).find(|&count| count > 0) > Some(1) {
                bail!(AMBIGUOUS_ALIAS, "table reference \"{name}\" is ambiguous");
            }
            return Ok(self.find_relation(name));
        }
        let name = qualified_name(path, &self.env.catalog().database().name)?;
        let schema = self.qualifying_schema(name.schema.as_deref().unwrap_or_default())?;
        let Some(schema) = schema else { return Ok(None) };
        let mut visible = self.scopes.iter().rev().flat_map(Scope::visible);
        Ok(visible.find(|relation| relation.name == name.name && relation.schema == Some(schema)))
    }

    fn find_relation(&self, name: &str) -> Option<&FromItem> {
        self.scopes.iter().rev().flat_map(Scope::visible).find(|relation| relation.name == name)
    }

    fn no_relation(&self, name: &str) -> Error {
        let is_hidden =
            self.scopes.iter().flat_map(|scope| &scope.relations).any(|item| item.name == name)
                || self.draft.uses.iter().any(|source| source.table.name == name);
        if is_hidden {
            err!(UNDEFINED_TABLE, "invalid reference to FROM-clause entry for table \"{name}\"")
        } else {
            err!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{name}\"")
        }
    }
}
