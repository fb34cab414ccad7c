//! Binding references to the variables of PL/pgSQL.

use pg_query::{Node, protobuf as ast};
use tarn_catalog::Attribute;
use tarn_plan::{Derivation, Expr, Op};
use tarn_types::{Result, SqlState, Type, bail, err};

use crate::binder::{Binder, NameResolution, before_star};
use crate::code::{Place, Shape, VariableConflict, VariableId, Variables};
use crate::parse::{malformed, string};

impl Binder<'_> {
    /// A view or a default that the statement leads to sees no variables.
    fn variables(&self) -> Option<&Variables> {
        self.signature.variables.as_ref().filter(|_| matches!(self.names, NameResolution::Current))
    }

    /// Returns the variable, or the field of one, that a dotted name stands for.
    pub fn place_named(&self, path: &[&str]) -> Option<Place> {
        let Variables { code, sql, .. } = self.variables()?;
        match code.names.find(code.sql[sql.0].scope, path, &code.variables)? {
            (variable, []) => Some(Place::whole(variable)),
            (variable, [field]) => Some(Place { variable, field: Some((*field).to_owned()) }),
            _ => None,
        }
    }

    /// Binds a name, which may be that of a column or of a variable.
    pub fn column_ref(&mut self, column: &ast::ColumnRef) -> Result<Expr> {
        let Some(conflict) = self.variables().map(|variables| variables.code.conflict) else {
            return self.table_column(column);
        };
        let parts: &[Node] = before_star(&column.fields).unwrap_or(&column.fields);
        let path: Vec<_> = parts.iter().map(string).collect::<Result<_>>()?;
        let Some(place) = self.place_named(&path) else { return self.table_column(column) };
        if conflict == VariableConflict::UseVariable {
            return self.place_value(&place);
        }
        match self.table_column(column) {
            Err(error) if error.code == SqlState::AMBIGUOUS_COLUMN => Err(error),
            Err(_) => self.place_value(&place),
            Ok(_) if conflict == VariableConflict::Error && self.place_value(&place).is_ok() => {
                Err(err!(AMBIGUOUS_COLUMN, "column reference \"{}\" is ambiguous", path.join("."))
                    .with_detail("It could refer to either a PL/pgSQL variable or a table column."))
            }
            found => found,
        }
    }

    pub fn variable_name(&self, id: VariableId) -> String {
        self.variables()
            .map(|variables| variables.code.variables[id.0].column.name.clone())
            .unwrap_or_default()
    }

    pub fn place_value(&mut self, place: &Place) -> Result<Expr> {
        let value = self.variable(place.variable)?;
        let Some(name) = &place.field else { return Ok(value) };
        let Variables { code, .. } = self.variables().ok_or_else(malformed)?;
        let variable = &code.variables[place.variable.0];
        let fields = self.fields(&value).ok_or_else(|| variable.unassigned())?;
        let field = fields.into_iter().find(|field| field.name == name);
        field.map(|field| field.expr).ok_or_else(|| variable.lacks(name))
    }

    fn variable(&mut self, id: VariableId) -> Result<Expr> {
        self.draft.variables.insert(id);
        let Variables { code, shapes, .. } = self.variables().cloned().ok_or_else(malformed)?;
        let Attribute { ty, typmod, collation, domain, .. } = code.variables[id.0].column;
        let (ty, typmod) = match &shapes[id.0] {
            Shape::Unassigned => (ty, typmod),
            Shape::Type(actual) => (*actual, -1),
            Shape::Fields(fields) => {
                let shape = fields.iter().map(|field| (field.name.clone(), field.ty, -1, None));
                (ty, self.shape_number(shape.collect()))
            }
        };
        let Expr { op, .. } = self.parameter_of(id.0, ty);
        Ok(Expr::typed(op, Vec::new(), ty, typmod)
            .collated(Derivation::of_column(ty, collation.or(code.collation)))
            .declared_as(domain))
    }

    /// Binds `$1`, which in PL/pgSQL is another name of a variable.
    pub(super) fn numbered_variable(&mut self, number: i32) -> Result<Option<Expr>> {
        if self.variables().is_none() {
            return Ok(None);
        }
        match self.place_named(&[&format!("${number}")]) {
            Some(place) => self.place_value(&place).map(Some),
            None => bail!(UNDEFINED_PARAMETER, "there is no parameter ${number}"),
        }
    }

    /// Returns the name of the cursor that WHERE CURRENT OF means.
    pub(super) fn cursor_name(&mut self, written: &str) -> Result<Expr> {
        let variable = self.place_named(&[written]).map(|place| self.place_value(&place));
        Ok(match variable.transpose()? {
            Some(Expr {
                op: op @ (Op::Parameter(_) | Op::Const(_)), ty: Type::REFCURSOR, ..
            }) => Expr::new(op, Vec::new(), Type::TEXT),
            _ => Expr::constant(written, Type::TEXT),
        })
    }
}
