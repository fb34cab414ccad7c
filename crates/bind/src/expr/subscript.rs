//! Binding what may follow a value: subscripts, slices and the names of fields.

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::Oid;
use tarn_plan::{Expr, Op};
use tarn_types::{Coercion, Result, Type, bail, err};

use crate::binder::Binder;
use crate::parse::{child, contents, inner};

const SUBSCRIPTS_MAX: usize = 6;

impl Binder<'_> {
    pub fn indirection(&mut self, base: &Node, path: &[Node]) -> Result<Expr> {
        let mut expr = self.selection_base(base)?;
        let is_index = |node: &Node| matches!(node.node, Some(NodeEnum::AIndices(_)));
        for run in path.chunk_by(|a, b| is_index(a) && is_index(b)) {
            expr = match inner(&run[0])? {
                NodeEnum::String(name) => self.field(&expr, &name.sval)?,
                NodeEnum::AStar(_) => {
                    bail!(FEATURE_NOT_SUPPORTED, "row expansion via \"*\" is not supported here")
                }
                _ => {
                    let indices = run.iter().map(|node| Ok(&**contents!(node, AIndices)?));
                    self.subscripts(expr, &indices.collect::<Result<Vec<_>>>()?)?
                }
            };
        }
        Ok(expr)
    }

    pub fn subscripts(&mut self, array: Expr, indices: &[&ast::AIndices]) -> Result<Expr> {
        let ty = array.ty;
        let typmod = array.typmod;
        let count = indices.len();
        let declared = array.declared;
        if ty == Type::JSONB {
            return self.json_path(array, indices);
        }
        if ty == Type::HSTORE {
            let key = self.hstore_key(indices)?;
            return self.operator("->", vec![array, key]);
        }
        let is_slice = indices.iter().any(|index| index.is_slice);
        let is_byte = ty == Type::NAME && count == 1 && !is_slice;
        let Some(element) = ty.element().or(is_byte.then_some(Type::CHAR)) else {
            bail!(
                DATATYPE_MISMATCH,
                "cannot subscript type {ty} because it does not support subscripting"
            );
        };
        if count > SUBSCRIPTS_MAX {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "number of array dimensions ({count}) exceeds the maximum allowed ({SUBSCRIPTS_MAX})"
            );
        }
        let mut args = vec![array];
        for index in indices {
            if is_slice {
                // Among slices, `[n]` means `[1:n]`.
                args.push(self.index(&index.lidx, if index.is_slice { i32::MIN } else { 1 })?);
            }
            args.push(self.index(&index.uidx, i32::MAX)?);
        }
        Ok(match is_slice {
            true => Expr::typed(Op::Slice, args, element.array().unwrap_or(ty), typmod)
                .declared_as(declared.filter(|oid| oid.element_type().is_some())),
            false => Expr::typed(Op::Subscript, args, element, typmod)
                .declared_as(declared.and_then(Oid::element_type)),
        })
    }

    fn index(&mut self, node: &Option<Box<Node>>, omitted: i32) -> Result<Expr> {
        let Some(node) = node else { return Ok(Expr::constant(omitted, Type::INT4)) };
        let index = self.expr(node)?;
        let mismatch = |_| err!(DATATYPE_MISMATCH, "array subscript must have type integer");
        self.coerce(index, Type::INT4, Coercion::Assignment, mismatch)
    }

    fn json_path(&mut self, json: Expr, indices: &[&ast::AIndices]) -> Result<Expr> {
        let (_, path) = self.json_steps(indices)?;
        let path = self.fold(Expr::new(Op::Array { stacked: false }, path, Type::TEXT_ARRAY));
        self.operator("#>", vec![json, path])
    }

    pub fn hstore_key(&mut self, indices: &[&ast::AIndices]) -> Result<Expr> {
        let [ast::AIndices { is_slice: false, uidx, .. }] = indices else {
            bail!(FEATURE_NOT_SUPPORTED, "hstore allows only one subscript")
        };
        let key = self.expr(child(uidx)?)?;
        self.coerce(key, Type::TEXT, Coercion::Assignment, |_| {
            err!(DATATYPE_MISMATCH, "hstore subscript must have type text")
        })
    }

    /// Returns whether the first subscript is an integer, and all of them as text.
    pub fn json_steps(&mut self, indices: &[&ast::AIndices]) -> Result<(bool, Vec<Expr>)> {
        let mut starts_with_number = false;
        let mut path = Vec::new();
        for index in indices {
            if index.is_slice {
                bail!(DATATYPE_MISMATCH, "jsonb subscript does not support slices");
            }
            let step = self.expr(child(&index.uidx)?)?;
            let ty = step.ty;
            if !matches!(ty, Type::UNKNOWN | Type::INT2 | Type::INT4) && ty.category() != 'S' {
                bail!(DATATYPE_MISMATCH, "subscript type {ty} is not supported");
            }
            starts_with_number |= path.is_empty() && ty.category() == 'N';
            path.push(self.explicit(step, Type::TEXT, -1)?);
        }
        Ok((starts_with_number, path))
    }
}
