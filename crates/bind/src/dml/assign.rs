//! Binding SET, and any value that goes into a column or into a part of one.

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::Privileges;
use tarn_catalog::{Attribute, Generation, Intrinsic, Oid};
use tarn_plan::{Assignments, Callee, Expr, OMITTED, Op, Query, SubqueryKind, Verb};
use tarn_types::{Coercion, Error, Result, Type, bail, err};

use super::Destination;
use crate::binder::{Binder, EnclosingClause};
use crate::parse::{child, contents, inner, location, malformed};

/// A value that has been bound, and where its text is. `None` is DEFAULT.
pub(crate) type GivenValue = Option<(Expr, i32)>;

impl Binder<'_> {
    /// Binds a list in which `name.*` stands for several values.
    pub(crate) fn given_list(&mut self, nodes: &[Node]) -> Result<Vec<GivenValue>> {
        let mut values = Vec::with_capacity(nodes.len());
        for node in nodes {
            match self.star(node)? {
                Some(columns) => {
                    values.extend(columns.into_iter().map(|column| Some((column.expr, -1))))
                }
                None => values.push(self.given(node)?),
            }
        }
        Ok(values)
    }

    fn given(&mut self, node: &Node) -> Result<GivenValue> {
        match inner(node)? {
            NodeEnum::SetToDefault(_) => Ok(None),
            other => Ok(Some((self.expr(node)?, location(other)))),
        }
    }

    pub(crate) fn assignments(&mut self, items: &[Node], to: &Destination) -> Result<Assignments> {
        let mut set = Assignments::default();
        let mut row = Vec::new().into_iter();
        let mut whole = Vec::new();
        for item in items {
            let item = contents!(item, ResTarget)?;
            let name = &item.name;
            let node = child(&item.val)?;
            let position = to
                .position(name, Verb::Update)
                .map_err(|error| self.locate(error, item.location))?;
            self.note_written(to, position, Privileges::UPDATE);
            let column = to.column(position);
            let value = self.in_clause(EnclosingClause::plain("UPDATE"), |binder| {
                let given = match inner(node)? {
                    NodeEnum::MultiAssignRef(multiple) => {
                        if multiple.colno == 1 {
                            row = binder.assigned_row(multiple, &mut set)?.into_iter();
                        }
                        row.next().ok_or_else(malformed)?
                    }
                    _ => binder.given(node)?,
                };
                if given.is_some() && is_always_generated(column) {
                    return Err(cannot_give(column, Verb::Update));
                }
                // Assignments to several parts of one column build on each other.
                let earlier = set.values.iter().position(|(at, _)| *at == position);
                if earlier.is_some() && (item.indirection.is_empty() || whole.contains(&position)) {
                    bail!(SYNTAX_ERROR, "multiple assignments to same column \"{name}\"");
                }
                let current = || Expr::column(to.source.column(position), column);
                let base = earlier.map_or_else(current, |at| set.values.remove(at).1);
                binder.stored(given, to, position, &item.indirection, base)
            })?;
            whole.extend(item.indirection.is_empty().then_some(position));
            set.values.push((position, value));
        }
        Ok(set)
    }

    /// Returns the values of `SET (a, b) = ..`.
    fn assigned_row(
        &mut self,
        multiple: &ast::MultiAssignRef,
        set: &mut Assignments,
    ) -> Result<Vec<GivenValue>> {
        let mut values = Vec::new();
        match inner(child(&multiple.source)?)? {
            NodeEnum::RowExpr(row) => values = self.given_list(&row.args)?,
            NodeEnum::SubLink(link) if link.sub_link_type() == ast::SubLinkType::ExprSublink => {
                let Query { plan, outputs } = self.sublink_query(link)?;
                let record = self.row(outputs)?;
                let typmod = record.typmod;
                let query = Query { plan, outputs: vec![record] };
                let mut row =
                    Expr { typmod, ..self.subquery(query, SubqueryKind::Scalar, Type::RECORD) };
                set.rows.push(row.move_to(self.new_slot("", "row")));
                values.extend(
                    self.all_fields(&row)?
                        .into_iter()
                        .map(|field| Some((field.expr, link.location))),
                );
            }
            _ => bail!(
                FEATURE_NOT_SUPPORTED,
                "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression"
            ),
        }
        if values.len() != multiple.ncolumns as usize {
            bail!(SYNTAX_ERROR, "number of columns does not match number of values");
        }
        Ok(values)
    }

    /// Returns a column's new value. With a `path`, that is `base` with one part replaced.
    pub(crate) fn stored(
        &mut self,
        given: GivenValue,
        to: &Destination,
        position: usize,
        path: &[Node],
        base: Expr,
    ) -> Result<Expr> {
        let column = to.column(position);
        match given {
            None if path.is_empty() => {
                self.default_of(to, position, Verb::Update, ast::OverridingKind::OverridingNotSet)
            }
            None => bail!(FEATURE_NOT_SUPPORTED, "cannot set an array element to DEFAULT"),
            Some((value, location)) => {
                let stored = match path {
                    [] => self.assignment(value, column, "expression"),
                    // Only a path with a field reads its base twice.
                    _ if path.iter().all(|node| contents!(node, AIndices).is_ok()) => {
                        self.with_part(base, column, path, value)
                    }
                    _ => self.with_subject(base, |binder, base| {
                        binder.with_part(base.clone(), column, path, value)
                    }),
                };
                stored.map_err(|error| self.locate(error, location))
            }
        }
    }

    fn with_json_part(
        &mut self,
        json: Expr,
        column: &Attribute,
        indices: &[&ast::AIndices],
        value: Expr,
    ) -> Result<Expr> {
        let (starts_with_number, path) = self.json_steps(indices)?;
        let args = [
            json,
            self.assignment(value, column, "expression")?,
            Expr::constant(starts_with_number, Type::BOOL),
        ];
        self.builtin("JSON assignment", args.into_iter().chain(path).collect())
    }

    /// Replaces the member of a composite value that `path` starts with, or a part of that member.
    fn with_field(
        &mut self,
        row: Expr,
        column: &Attribute,
        path: &[Node],
        value: Expr,
    ) -> Result<Expr> {
        let Attribute { name, ty, .. } = column;
        let [first, rest @ ..] = path else { return Err(malformed()) };
        let NodeEnum::String(ast::String { sval: field }) = inner(first)? else {
            bail!(FEATURE_NOT_SUPPORTED, "row expansion via \"*\" is not supported here")
        };
        let refusal = format!("cannot assign to field \"{field}\" of column \"{name}\" because");
        let Some(composite) = ty.as_composite() else {
            bail!(DATATYPE_MISMATCH, "{refusal} its type {ty} is not a composite type")
        };
        let Some(index) = composite.members.iter().position(|member| member.name == *field) else {
            bail!(UNDEFINED_COLUMN, "{refusal} there is no such column in data type {ty}")
        };
        let member = &composite.members[index];
        let part = Attribute::new(field, member.ty, member.typmod);
        self.with_subject(row, |binder, row| {
            let current = binder.field(row, field)?;
            let value = match rest {
                [] => binder.assignment(value, &part, "expression")?,
                _ => binder.with_part(current, &part, rest, value)?,
            };
            let value = binder.in_domain(value, member.domain.map(Oid))?;
            binder.builtin(
                "FIELD assignment",
                vec![row.clone(), Expr::constant(index as i32, Type::INT4), value],
            )
        })
    }

    pub(crate) fn with_part(
        &mut self,
        array: Expr,
        column: &Attribute,
        path: &[Node],
        value: Expr,
    ) -> Result<Expr> {
        let Attribute { name, ty, typmod, .. } = column;
        let indices: Vec<_> = path
            .iter()
            .map_while(|node| contents!(node, AIndices).ok().map(|index| &**index))
            .collect();
        let rest = &path[indices.len()..];
        if indices.is_empty() {
            return self.with_field(array, column, path, value);
        }
        let Some(element) = ty.element() else {
            if *ty == Type::HSTORE && rest.is_empty() {
                let key = self.hstore_key(&indices)?;
                let value =
                    self.assignment(value, &Attribute::new(name, Type::TEXT, -1), "expression")?;
                return self.builtin("HSTORE assignment", vec![array, key, value]);
            }
            if *ty == Type::JSONB && rest.is_empty() {
                return self.with_json_part(array, column, &indices, value);
            }
            bail!(
                DATATYPE_MISMATCH,
                "cannot subscript type {ty} because it does not support subscripting"
            );
        };
        let is_slice = indices.iter().any(|index| index.is_slice);
        let part = Attribute::new(name, if is_slice { *ty } else { element }, *typmod);
        let value = match rest {
            [] => value,
            _ => {
                let current = self.subscripts(array.clone(), &indices)?;
                self.with_field(current, &part, rest, value)?
            }
        };
        let value = self.coerce(value, part.ty, Coercion::Assignment, |from| {
            err!(DATATYPE_MISMATCH, "subscripted assignment to \"{name}\" requires type {} but expression is of type {from}", part.ty)
        })?;
        let mut args = vec![array, self.assignment(value, &part, "expression")?];
        for index in indices {
            // Among slices, `[n]` means `[1:n]`.
            let lower = is_slice.then_some((&index.lidx, if index.is_slice { OMITTED } else { 1 }));
            for (node, otherwise) in lower.into_iter().chain([(&index.uidx, OMITTED)]) {
                let bound = node
                    .as_ref()
                    .map_or(Ok(Expr::constant(otherwise, Type::INT4)), |node| self.expr(node))?;
                let mismatch =
                    |_| err!(DATATYPE_MISMATCH, "array subscript must have type integer");
                args.push(self.coerce(bound, Type::INT4, Coercion::Assignment, mismatch)?);
            }
        }
        let callee = Callee::Session(self.env.built_ins().intrinsic(if is_slice {
            Intrinsic::SetSlice
        } else {
            Intrinsic::SetElement
        }));
        Ok(Expr::typed(
            Op::Call(callee, args.iter().map(|arg| arg.ty).collect()),
            args,
            *ty,
            *typmod,
        ))
    }
}

pub(crate) fn is_always_generated(column: &Attribute) -> bool {
    matches!(
        column.generation,
        Some(Generation::Expression { .. } | Generation::Identity { always: true, .. })
    )
}

/// Makes the error for a value that is given to a column which is always generated.
pub(crate) fn cannot_give(column: &Attribute, verb: Verb) -> Error {
    let name = &column.name;
    let mut error = match verb {
        Verb::Update => err!(GENERATED_ALWAYS, "column \"{name}\" can only be updated to DEFAULT"),
        _ => err!(GENERATED_ALWAYS, "cannot insert a non-DEFAULT value into column \"{name}\""),
    };
    if verb != Verb::Update && !column.is_generated() {
        error = error.with_hint("Use OVERRIDING SYSTEM VALUE to override.");
    }
    let kind = if column.is_generated() {
        "a generated column"
    } else {
        "an identity column defined as GENERATED ALWAYS"
    };
    error.with_detail(format!("Column \"{name}\" is {kind}."))
}
