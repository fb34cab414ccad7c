//! Binding row values: constructors, whole rows, their fields, and comparisons between them.
//!
//! The type `record` says nothing about the fields. As in PostgreSQL, the typmod of an expression
//! of that type is the number of its [`Shape`], if the binder knows it.

use pg_query::protobuf::AExprKind;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_plan::Derivation;
use tarn_plan::{Expr, Op};
use tarn_types::Sensitivity;
use tarn_types::{Comparison, Field, Record, Result, Type, Value, bail};

use crate::binder::{Binder, Shape, TargetEntry, check_target_count};
use crate::parse::{child, contents, malformed, string};

/// A shorter list of rows is tested one by one.
const SEARCHED_ROWS_MIN: usize = 8;

impl Binder<'_> {
    /// Returns the typmod that stands for a shape.
    pub fn shape_number(&mut self, shape: Shape) -> i32 {
        self.draft.shapes.insert_full(shape).0 as i32
    }

    /// Binds the items of `ROW(..)`, whose types may still be open.
    pub fn row_items(&mut self, row: &ast::RowExpr) -> Result<Vec<Expr>> {
        self.items(&row.args)
    }

    /// Binds a list in which `name.*` stands for several items.
    pub fn items(&mut self, nodes: &[Node]) -> Result<Vec<Expr>> {
        let mut items = Vec::with_capacity(nodes.len());
        for node in nodes {
            match self.star(node)? {
                Some(columns) => items.extend(columns.into_iter().map(|column| column.expr)),
                None => items.push(self.expr(node)?),
            }
            check_target_count(items.len())?;
        }
        Ok(items)
    }

    pub fn row(&mut self, items: Vec<Expr>) -> Result<Expr> {
        let name = |(number, expr)| TargetEntry { name: format!("f{number}").into(), expr };
        self.record((1..).zip(items).map(name).collect())
    }

    pub fn record(&mut self, columns: Vec<TargetEntry>) -> Result<Expr> {
        let mut shape = Shape::new();
        let mut args = Vec::new();
        for TargetEntry { name, expr } in columns {
            let expr = self.known(expr)?;
            shape.push((name.into(), expr.ty, expr.typmod, expr.collation().named()));
            args.push(expr);
        }
        let fields = shape.iter().map(|(name, ty, ..)| Field::new(name, *ty)).collect();
        Ok(Expr::typed(Op::Row(fields), args, Type::RECORD, self.shape_number(shape)))
    }

    /// Returns an expression for each field of a record, if its shape is known.
    pub fn fields(&self, record: &Expr) -> Option<Vec<TargetEntry>> {
        if let Some(composite) = record.ty.as_composite() {
            return Some(self.members(record, composite));
        }
        let number = usize::try_from(record.typmod).ok().filter(|_| record.ty == Type::RECORD)?;
        let fields = self.draft.shapes.get_index(number)?.iter().enumerate();
        let field =
            |(position, (name, ty, typmod, collation)): (usize, &(String, Type, i32, _))| {
                let expr = match record.op {
                    Op::Row(_) => record.args[position].clone(),
                    _ => {
                        let op = Op::Field(position);
                        let args = vec![record.clone()];
                        Expr::typed(op, args, *ty, *typmod)
                            .collated(Derivation::of_column(*ty, *collation))
                    }
                };
                TargetEntry { name: name.into(), expr }
            };
        Some(fields.map(field).collect())
    }

    pub fn field(&mut self, record: &Expr, name: &str) -> Result<Expr> {
        let ty = record.ty;
        match self
            .fields(record)
            .into_iter()
            .flatten()
            .enumerate()
            .find(|(_, field)| field.name == name)
        {
            Some((position, field)) => {
                self.note_field(record, position);
                self.note_member(ty, position)?;
                Ok(field.expr)
            }
            None if let Some(call) = self.attribute_call(name, record.clone()) => Ok(call),
            None if ty.is_composite() => {
                bail!(UNDEFINED_COLUMN, "column \"{name}\" not found in data type {ty}")
            }
            None if ty == Type::RECORD => {
                bail!(UNDEFINED_COLUMN, "could not identify column \"{name}\" in record data type")
            }
            None => bail!(
                WRONG_OBJECT_TYPE,
                "column notation .{name} applied to type {ty}, which is not a composite type"
            ),
        }
    }

    /// Returns the fields of a record. Leaves out the fields that are newer than the text, which
    /// has no name for them.
    pub fn all_fields(&mut self, record: &Expr) -> Result<Vec<TargetEntry>> {
        match self.fields(record) {
            Some(mut fields) => {
                (0..fields.len()).for_each(|position| self.note_field(record, position));
                (0..fields.len()).try_for_each(|position| self.note_member(record.ty, position))?;
                self.note_all_members(record.ty)?;
                fields.retain(|field| !field.name.is_empty());
                Ok(fields)
            }
            None if record.ty == Type::RECORD => {
                bail!(WRONG_OBJECT_TYPE, "record type has not been registered")
            }
            None => bail!(WRONG_OBJECT_TYPE, "type {} is not composite", record.ty),
        }
    }

    pub fn null_test(&mut self, test: &ast::NullTest) -> Result<Expr> {
        let is_null = test.nulltesttype() == ast::NullTestType::IsNull;
        Ok(match self.expr(child(&test.arg)?)? {
            row if row.ty.is_row() => Expr::boolean(Op::FieldsAreNull(is_null), vec![row]),
            value if is_null => value.null_test(),
            value => value.null_test().negated(),
        })
    }

    /// Binds an operation on row constructors, which works pair by pair.
    pub fn row_operation(&mut self, operation: &ast::AExpr) -> Result<Option<Expr>> {
        let Some(left) = operation.lexpr.as_deref().and_then(as_row) else { return Ok(None) };
        let right = child(&operation.rexpr)?;
        let kind = operation.kind();
        let symbol = string(operation.name.last().ok_or_else(malformed)?)?;
        let list = contents!(right, List).ok().map(|list| &list.items[..]);
        let rows: Option<Vec<_>> =
            list.unwrap_or(std::slice::from_ref(right)).iter().map(as_row).collect();
        let Some(rows) = rows else {
            return match &right.node {
                Some(NodeEnum::SubLink(link))
                    if kind == AExprKind::AexprOp
                        && link.sub_link_type() == ast::SubLinkType::ExprSublink =>
                {
                    self.row_against_subquery(symbol, left, link).map(Some)
                }
                _ => Ok(None),
            };
        };
        let left = self.row_items(left)?;
        let mut compare = |symbol, right| {
            let right = self.row_items(right)?;
            self.compare_rows(symbol, left.clone(), right)
        };
        Ok(Some(match (kind, &rows[..]) {
            (AExprKind::AexprOp, [right]) => compare(symbol, right)?,
            (AExprKind::AexprIn, _) => {
                let tests: Vec<_> =
                    rows.iter().map(|row| compare("=", row)).collect::<Result<_>>()?;
                let is_in = self.row_list(&tests)?.unwrap_or_else(|| Expr::boolean(Op::Or, tests));
                if symbol == "=" { is_in } else { is_in.negated() }
            }
            (AExprKind::AexprBetween | AExprKind::AexprNotBetween, [low, high]) => {
                let within =
                    Expr::boolean(Op::And, vec![compare(">=", low)?, compare("<=", high)?]);
                if kind == AExprKind::AexprBetween { within } else { within.negated() }
            }
            (AExprKind::AexprDistinct | AExprKind::AexprNotDistinct, [right]) => {
                let right = self.row_items(right)?;
                let [left, right] = self.comparable("=", left, right)?;
                let same = |(a, b)| Expr::boolean(Op::Same, vec![a, b]);
                let same = Expr::boolean(Op::And, left.into_iter().zip(right).map(same).collect());
                if kind == AExprKind::AexprDistinct { same.negated() } else { same }
            }
            _ => return Ok(None),
        }))
    }

    /// Turns the tests of one row against many constant ones into a binary search.
    fn row_list(&mut self, tests: &[Expr]) -> Result<Option<Expr>> {
        if tests.len() < SEARCHED_ROWS_MIN {
            return Ok(None);
        }
        let items: Vec<_> = tests[0].args.iter().map(|pair| pair.args[0].clone()).collect();
        let fields = Field::numbered(items.iter().map(|item| item.ty));
        let mut firsts = Vec::new();
        let mut rows = Vec::new();
        for test in tests {
            let value = |(pair, item): (&Expr, &Expr)| {
                pair.args[1]
                    .as_const()
                    .filter(|constant| pair.args[0] == *item && !constant.is_null())
                    .cloned()
            };
            let values = test.args.iter().zip(&items).map(value).collect::<Option<Vec<_>>>();
            let Some(values) = values else { return Ok(None) };
            firsts.push(values[0].clone());
            rows.push(Record::new(fields.clone(), values)?.into());
        }
        let list = |mut values: Vec<Value>, ty| {
            values.sort_unstable();
            values.dedup();
            Expr::constant(Value::array(values), ty)
        };
        // The test of the first column follows from the whole, and an index can answer it.
        let mut tests = Vec::new();
        if let (true, Some(ty)) = (items[0].is_leaf(), items[0].ty.array()) {
            tests.push(Expr::boolean(
                Op::In { sorted: true },
                vec![items[0].clone(), list(firsts, ty)],
            ));
        }
        let op = Op::QuantifiedRows { all: false, comparison: Comparison::Eq };
        tests.push(Expr::boolean(op, vec![self.row(items)?, list(rows, Type::RECORD_ARRAY)]));
        Ok(Expr::all(tests))
    }

    fn compare_rows(&mut self, symbol: &str, left: Vec<Expr>, right: Vec<Expr>) -> Result<Expr> {
        if left.is_empty() && right.is_empty() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot compare rows of zero length");
        }
        let [left, right] = self.comparable(symbol, left, right)?;
        let compare = |comparison, a, b| Expr::boolean(Op::Compare(comparison), vec![a, b]);
        let comparison = row_comparison(symbol)?;
        let loose = match comparison {
            Comparison::Eq | Comparison::Ne => {
                let tests = left.into_iter().zip(right).map(|(a, b)| compare(comparison, a, b));
                let op = if comparison == Comparison::Eq { Op::And } else { Op::Or };
                return Ok(Expr::boolean(op, tests.collect()));
            }
            Comparison::Lt | Comparison::Le => Comparison::Le,
            Comparison::Gt | Comparison::Ge => Comparison::Ge,
        };
        // The test of the first pair follows from the whole, and an index can answer it.
        let mut tests = Vec::new();
        let is_plain = |item: &Expr| item.as_sort_key().map_or(item, |key| key.0).is_leaf();
        if is_plain(&left[0]) && is_plain(&right[0]) {
            tests.push(compare(loose, left[0].clone(), right[0].clone()));
        }
        let rows = vec![self.row(left)?, self.row(right)?];
        tests.push(Expr::boolean(Op::CompareRows(comparison), rows));
        Ok(Expr::boolean(Op::And, tests))
    }

    /// Converts each pair of items so that their values compare as the operator would have them.
    pub fn comparable(
        &mut self,
        symbol: &str,
        left: Vec<Expr>,
        right: Vec<Expr>,
    ) -> Result<[Vec<Expr>; 2]> {
        if left.len() != right.len() {
            bail!(SYNTAX_ERROR, "unequal number of entries in row expressions");
        }
        let mut sides = [Vec::new(), Vec::new()];
        for (left, right) in left.into_iter().zip(right) {
            let mut pair = vec![left, right];
            match self.operator(symbol, pair.clone())? {
                Expr { op: Op::Compare(_), args, .. } => pair = args,
                Expr { ty: Type::BOOL, .. } => {
                    self.unify("row comparison", &mut pair)?;
                    let part = if matches!(symbol, "=" | "<>") {
                        Sensitivity::Equality
                    } else {
                        Sensitivity::Order
                    };
                    self.compare_by_keys(&mut pair, part)?;
                }
                Expr { ty, .. } => bail!(
                    DATATYPE_MISMATCH,
                    "row comparison operator must yield type boolean, not type {ty}"
                ),
            }
            sides.iter_mut().zip(pair).for_each(|(side, item)| side.push(item));
        }
        Ok(sides)
    }
}

pub(crate) fn as_row(node: &Node) -> Option<&ast::RowExpr> {
    contents!(node, RowExpr).ok().map(|row| &**row)
}

pub(crate) fn row_comparison(symbol: &str) -> Result<Comparison> {
    use Comparison::*;
    match [Eq, Ne, Lt, Le, Gt, Ge].into_iter().find(|comparison| comparison.symbol() == symbol) {
        Some(comparison) => Ok(comparison),
        None => bail!(
            FEATURE_NOT_SUPPORTED,
            "could not determine interpretation of row comparison operator {symbol}"
        ),
    }
}
