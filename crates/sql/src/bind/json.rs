//! Binding the SQL standard's syntax for JSON, as calls of the functions that do the same.

use pg_query::NodeEnum;
use pg_query::protobuf as ast;
use tarn_types::{Error, Result, Type, bail};

use super::Binder;
use super::syntax::{child, contents, describe, required};
use crate::error::refuse;
use crate::expr::Expr;

impl Binder<'_> {
    /// Refuses any other kind of expression.
    pub fn json_syntax(&mut self, node: &NodeEnum) -> Result<Expr> {
        match node {
            NodeEnum::JsonIsPredicate(test) => self.is_json(test),
            NodeEnum::JsonObjectConstructor(object) => {
                let mut args = vec![flag(object.absent_on_null), flag(object.unique)];
                for member in &object.exprs {
                    let member = contents!(member, JsonKeyValue)?;
                    args.push(self.expr(child(&member.key)?)?);
                    args.push(self.json_value(required(&member.value)?)?);
                }
                self.construct("JSON object", args, object.output.as_ref())
            }
            NodeEnum::JsonArrayConstructor(array) => {
                let mut args = vec![flag(array.absent_on_null)];
                for element in &array.exprs {
                    args.push(self.json_value(contents!(element, JsonValueExpr)?)?);
                }
                self.construct("JSON array", args, array.output.as_ref())
            }
            NodeEnum::JsonScalarExpr(scalar) => {
                let value = self.expr(child(&scalar.expr)?)?;
                let value = self.known(value)?;
                self.builtin("to_json", vec![value])
            }
            NodeEnum::JsonParseExpr(parse) => {
                refuse([(parse.unique_keys, "JSON(.. WITH UNIQUE KEYS)")])?;
                let text = self.json_value(required(&parse.expr)?)?;
                self.explicit(text, Type::JSON, -1)
            }
            other => Err(Error::unsupported(describe(other))),
        }
    }

    fn is_json(&mut self, test: &ast::JsonIsPredicate) -> Result<Expr> {
        let value = self.expr(child(&test.expr)?)?;
        let text = match value.ty {
            Type::BYTEA => {
                self.builtin("convert_from", vec![value, Expr::constant("UTF8", Type::NAME)])?
            }
            ty if matches!(ty, Type::JSON | Type::JSONB | Type::UNKNOWN)
                || ty.category() == 'S' =>
            {
                self.explicit(value, Type::TEXT, -1)?
            }
            ty => bail!(DATATYPE_MISMATCH, "cannot use type {ty} in IS JSON predicate"),
        };
        let kind = match test.item_type() {
            ast::JsonValueType::JsTypeObject => "object",
            ast::JsonValueType::JsTypeArray => "array",
            ast::JsonValueType::JsTypeScalar => "scalar",
            _ => "value",
        };
        self.builtin(
            "IS JSON",
            vec![text, Expr::constant(kind, Type::TEXT), flag(test.unique_keys)],
        )
    }

    fn json_value(&mut self, value: &ast::JsonValueExpr) -> Result<Expr> {
        let expr = self.expr(child(&value.raw_expr)?)?;
        match value.format.as_ref().map(ast::JsonFormat::format_type) {
            Some(ast::JsonFormatType::JsFormatJson) if expr.ty != Type::JSONB => {
                self.explicit(expr, Type::JSON, -1)
            }
            _ => Ok(expr),
        }
    }

    /// Unless RETURNING says otherwise, the result is `jsonb` only if one of its parts is.
    fn construct(
        &mut self,
        function: &str,
        args: Vec<Expr>,
        output: Option<&ast::JsonOutput>,
    ) -> Result<Expr> {
        let (ty, typmod) = match output {
            Some(output) => self.type_name(required(&output.type_name)?)?,
            None if args.iter().any(|arg| arg.ty == Type::JSONB) => (Type::JSONB, -1),
            None => (Type::JSON, -1),
        };
        let json = self.builtin(function, args)?;
        self.explicit(json, ty, typmod)
    }
}

fn flag(is_set: bool) -> Expr {
    Expr::constant(is_set, Type::BOOL)
}
