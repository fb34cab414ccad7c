//! Binding INSERT.

use std::sync::Arc;
use tarn_catalog::Privileges;

use pg_query::protobuf::OverridingKind;
use pg_query::{Node, protobuf as ast};
use tarn_plan::{Action, Expr, Plan, Recheck, Step, Values, Verb};
use tarn_types::{Result, bail, err};

use super::Destination;
use super::assign::{GivenValue, cannot_give, is_always_generated};
use crate::binder::{Binder, EnclosingClause, Selected};
use crate::parse::contents;
use crate::query::value_lists;

/// Where the values of each row go.
pub(crate) struct InsertColumns<'a> {
    to: &'a Destination,
    /// For each value, a column's position and the subscripts after its name.
    places: Vec<(usize, &'a [Node])>,
    overriding: OverridingKind,
    /// The defaults that have been bound, by position.
    defaults: Vec<Option<Expr>>,
}

/// Values for some of a table's columns, by position.
type Row = Vec<(usize, Expr)>;

impl Binder<'_> {
    pub fn insert(&mut self, insert: &ast::InsertStmt) -> Result<Selected> {
        self.in_scope(|binder| {
            let to = binder.destination(&insert.relation, Verb::Insert)?;
            let (plan, given) = binder.inserted_rows(insert, &to)?;
            let values = binder.with_defaults(&to, given, insert.r#override())?;
            binder.add_destination(&to)?;
            let on_conflict =
                insert.on_conflict_clause.as_ref().map(|clause| binder.on_conflict(clause, &to));
            let action = Action::Insert(values, on_conflict.transpose()?);
            binder.modify(plan, to, action, Recheck::default(), &insert.returning_clause)
        })
    }

    fn inserted_rows(&mut self, insert: &ast::InsertStmt, to: &Destination) -> Result<(Plan, Row)> {
        let Some(select) =
            insert.select_stmt.as_ref().map(|node| contents!(node, SelectStmt)).transpose()?
        else {
            return Ok((Plan::unit(), Vec::new()));
        };
        if !is_plain_values(select) {
            let Selected { plan, targets } = self.select(select)?;
            let mut columns =
                self.insert_columns(to, &insert.cols, targets.len(), insert.r#override())?;
            let given = targets.into_iter().map(|target| Some((target.expr, -1)));
            return Ok((plan, self.insert_row(&mut columns, given.collect())?));
        }
        let lists = value_lists(&select.values_lists)?;
        let clause =
            EnclosingClause { allows_sets: lists.len() == 1, ..EnclosingClause::plain("VALUES") };
        let bind = |list| self.in_clause(clause, |binder| binder.given_list(list));
        let given: Vec<_> = lists.into_iter().map(bind).collect::<Result<_>>()?;
        let width = given[0].len();
        if given.iter().any(|row| row.len() != width) {
            bail!(SYNTAX_ERROR, "VALUES lists must all be the same length");
        }
        let mut columns = self.insert_columns(to, &insert.cols, width, insert.r#override())?;
        let mut rows = Vec::<Vec<_>>::with_capacity(given.len());
        let mut positions = Vec::new();
        for given in given {
            let row = self.insert_row(&mut columns, given)?;
            if clause.allows_sets {
                return Ok((self.expand_sets(Plan::unit())?, row));
            }
            let values;
            (positions, values) = row.into_iter().unzip();
            rows.push(values);
        }
        let slots: Vec<_> =
            positions.iter().map(|&at| self.new_slot("*VALUES*", &to.column(at).name)).collect();
        let given = rows[0].iter().zip(&slots).map(|(expr, &slot)| expr.stored_in(slot));
        let given = positions.into_iter().zip(given).collect();
        Ok((Plan::leaf(Step::Values(Arc::new(Values { slots, rows }))), given))
    }

    /// Reads the list of columns for rows of `width` values. An empty one means the first columns.
    pub(crate) fn insert_columns<'a>(
        &mut self,
        to: &'a Destination,
        listed: &'a [Node],
        width: usize,
        overriding: OverridingKind,
    ) -> Result<InsertColumns<'a>> {
        let mut places: Vec<(usize, &[Node])> = Vec::new();
        for node in listed {
            let ast::ResTarget { name, indirection, location, .. } = &**contents!(node, ResTarget)?;
            let position =
                to.position(name, Verb::Insert).map_err(|error| self.locate(error, *location))?;
            if places
                .iter()
                .any(|(at, path)| *at == position && (path.is_empty() || indirection.is_empty()))
            {
                let error = err!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
                return Err(self.locate(error, *location));
            }
            places.push((position, indirection));
        }
        for column in to.relation.columns.iter().take(if listed.is_empty() { width } else { 0 }) {
            let position = to.position(&column.name, Verb::Insert)?;
            if places.iter().any(|(at, _)| *at == position) {
                bail!(
                    SYNTAX_ERROR,
                    "multiple assignments to same column \"{}\"",
                    to.column(position).name
                );
            }
            places.push((position, &[]));
        }
        if width > places.len() {
            bail!(SYNTAX_ERROR, "INSERT has more expressions than target columns");
        }
        if width < places.len() {
            bail!(SYNTAX_ERROR, "INSERT has more target columns than expressions");
        }
        places
            .iter()
            .for_each(|(position, _)| self.note_written(to, *position, Privileges::INSERT));
        Ok(InsertColumns {
            to,
            places,
            overriding,
            defaults: vec![None; to.source.table.columns.len()],
        })
    }

    pub(crate) fn insert_row(
        &mut self,
        columns: &mut InsertColumns,
        values: Vec<GivenValue>,
    ) -> Result<Row> {
        let to = columns.to;
        let mut row = Row::with_capacity(values.len());
        for (&(position, path), mut given) in columns.places.iter().zip(values) {
            let column = to.column(position);
            match (column.identity_sequence(), columns.overriding, &given) {
                (Some(_), OverridingKind::OverridingSystemValue, _) | (.., None) => {}
                (Some(_), OverridingKind::OverridingUserValue, _) => {
                    // The value is not used, but it gives a parameter its type.
                    self.stored(given.take(), to, position, path, Expr::null(column.ty))?;
                }
                _ if is_always_generated(column) => return Err(cannot_give(column, Verb::Insert)),
                _ => {}
            }
            let is_default = given.is_none() && path.is_empty();
            let value = match &mut columns.defaults[position] {
                Some(known) if is_default => known.clone(),
                unknown if is_default => unknown
                    .insert(self.default_of(to, position, Verb::Insert, columns.overriding)?)
                    .clone(),
                _ => {
                    let earlier =
                        path.first().and_then(|_| row.iter().position(|entry| entry.0 == position));
                    let base = earlier.map_or(Expr::null(column.ty), |at| row.remove(at).1);
                    self.stored(given, to, position, path, base)?
                }
            };
            row.push((position, value));
        }
        Ok(row)
    }

    /// Returns a value for every column: the one that is given, or else its default.
    pub fn with_defaults(
        &mut self,
        to: &Destination,
        given: Row,
        overriding: OverridingKind,
    ) -> Result<Vec<Expr>> {
        let mut values = vec![None; to.source.table.columns.len()];
        given.into_iter().for_each(|(position, expr)| values[position] = Some(expr));
        let value = |(position, value): (usize, Option<Expr>)| {
            value.map_or_else(|| self.default_of(to, position, Verb::Insert, overriding), Ok)
        };
        values.into_iter().enumerate().map(value).collect()
    }
}

fn is_plain_values(select: &ast::SelectStmt) -> bool {
    !select.values_lists.is_empty()
        && select.sort_clause.is_empty()
        && select.locking_clause.is_empty()
        && select.limit_count.is_none()
        && select.limit_offset.is_none()
        && select.with_clause.is_none()
}
