//! Binding the SQL standard's syntax for JSON, as calls of the functions that do the same.

use pg_query::protobuf::JsonBehaviorType::*;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::Attribute;
use tarn_plan::Expr;
use tarn_types::{Error, Result, Type, bail};

use crate::binder::{Binder, TargetEntry};
use crate::parse::{child, contents, describe, refuse, required};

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
            NodeEnum::JsonArrayAgg(aggregate) => {
                let name = if aggregate.absent_on_null { "agg_strict" } else { "agg" };
                let value = required(&aggregate.arg)?;
                self.json_aggregate(name, None, value, required(&aggregate.constructor)?)
            }
            NodeEnum::JsonObjectAgg(aggregate) => {
                let unique = if aggregate.unique { "_unique" } else { "" };
                let name = format!(
                    "object_agg{unique}{}",
                    if aggregate.absent_on_null { "_strict" } else { "" }
                );
                let ast::JsonKeyValue { key, value } = &**required(&aggregate.arg)?;
                self.json_aggregate(
                    &name,
                    key.as_deref(),
                    required(value)?,
                    required(&aggregate.constructor)?,
                )
            }
            NodeEnum::JsonFuncExpr(query) => self.json_query(query),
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
            NodeEnum::JsonSerializeExpr(serialize) => self.json_serialize(serialize),
            other => Err(Error::unsupported(describe(other))),
        }
    }

    fn json_serialize(&mut self, serialize: &ast::JsonSerializeExpr) -> Result<Expr> {
        let value = self.json_value(required(&serialize.expr)?)?;
        let json = self.explicit(value, Type::JSON, -1)?;
        let text = self.explicit(json, Type::TEXT, -1)?;
        match self.json_output(serialize.output.as_ref(), Type::TEXT)? {
            (Type::BYTEA, _) => {
                self.builtin("convert_to", vec![text, Expr::constant("UTF8", Type::NAME)])
            }
            (ty, typmod) if ty.category() == 'S' => {
                self.assignment(text, &Attribute::new("", ty, typmod), "expression")
            }
            (ty, _) => bail!(
                DATATYPE_MISMATCH,
                "cannot use type {ty} in RETURNING clause of JSON_SERIALIZE()"
            ),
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

    fn json_aggregate(
        &mut self,
        suffix: &str,
        key: Option<&Node>,
        value: &ast::JsonValueExpr,
        syntax: &ast::JsonAggConstructor,
    ) -> Result<Expr> {
        refuse([(is_formatted(value), "FORMAT JSON in an aggregate")])?;
        refuse([(
            syntax.over.is_some() && syntax.output.is_none(),
            "OVER without RETURNING in a JSON aggregate",
        )])?;
        let name = |sval: String| Node { node: Some(NodeEnum::String(ast::String { sval })) };
        let json = self.call(&ast::FuncCall {
            funcname: vec![name("pg_catalog".into()), name(format!("json_{suffix}"))],
            args: key.into_iter().chain([child(&value.raw_expr)?]).cloned().collect(),
            agg_order: syntax.agg_order.clone(),
            agg_filter: syntax.agg_filter.clone(),
            over: syntax.over.clone(),
            ..Default::default()
        })?;
        let aggregates =
            self.scope().aggregates.iter().filter(|aggregate| Some(aggregate.0) == json.as_slot());
        let has_jsonb =
            aggregates.flat_map(|entry| &entry.1.call.args).any(|arg| arg.ty == Type::JSONB);
        let (ty, typmod) = self.json_output(syntax.output.as_ref(), json_type(has_jsonb))?;
        self.explicit(json, ty, typmod)
    }

    /// JSON_EXISTS, JSON_VALUE and JSON_QUERY.
    fn json_query(&mut self, query: &ast::JsonFuncExpr) -> Result<Expr> {
        let document = self.json_document(required(&query.context_item)?)?;
        let path = self.expr(child(&query.pathspec)?)?;
        let variables = self.json_variables(&query.passing)?;
        self.json_query_on(query, document, path, variables)
    }

    pub fn json_document(&mut self, value: &ast::JsonValueExpr) -> Result<Expr> {
        let document = self.json_value(value)?;
        self.explicit(document, Type::JSONB, -1)
    }

    /// Binds PASSING, as a record with a field for each variable.
    pub fn json_variables(&mut self, passing: &[Node]) -> Result<Expr> {
        let mut variables = Vec::new();
        for node in passing {
            let variable = contents!(node, JsonArgument)?;
            let expr = self.json_value(required(&variable.val)?)?;
            variables.push(TargetEntry { name: variable.name.as_str().into(), expr });
        }
        self.record(variables)
    }

    /// Binds a query whose document, path and variables are bound already.
    pub fn json_query_on(
        &mut self,
        query: &ast::JsonFuncExpr,
        document: Expr,
        path: Expr,
        variables: Expr,
    ) -> Result<Expr> {
        use ast::JsonExprOp::{JsonExistsOp, JsonValueOp};
        let is_unquoted = query.quotes() == ast::JsonQuotes::JsQuotesOmit;
        let (form, usual) = match (query.op(), query.wrapper()) {
            (JsonExistsOp, _) => ("exists", Type::BOOL),
            (JsonValueOp, _) => ("value", Type::TEXT),
            (_, ast::JsonWrapper::JswConditional | ast::JsonWrapper::JswUnconditional)
                if is_unquoted =>
            {
                bail!(
                    SYNTAX_ERROR,
                    "SQL/JSON QUOTES behavior must not be specified when WITH WRAPPER is used"
                )
            }
            (_, ast::JsonWrapper::JswConditional) => ("wrapped if many", Type::JSONB),
            (_, ast::JsonWrapper::JswUnconditional) => ("wrapped", Type::JSONB),
            _ => (if is_unquoted { "unquoted" } else { "quoted" }, Type::JSONB),
        };
        let (ty, typmod) = self.json_output(query.output.as_ref(), usual)?;
        let mut args = vec![document, self.explicit(path, Type::JSONPATH, -1)?, variables];
        for behavior in [&query.on_error, &query.on_empty] {
            let (is_given, result) = match behavior {
                Some(behavior) => (behavior.btype() != JsonBehaviorError, self.fallback(behavior)?),
                None if form == "exists" => (true, flag(false)),
                None => (true, Expr::null(ty)),
            };
            // A truth value becomes anything but an integer through its text.
            let is_spelled = form == "exists" && !matches!(ty, Type::BOOL | Type::INT4);
            let result = if is_spelled { self.explicit(result, Type::TEXT, -1)? } else { result };
            let result = self.explicit(result, ty, -1)?;
            let fitted = self.assignment(result, &Attribute::new("", ty, typmod), "expression")?;
            args.extend([flag(is_given), fitted]);
        }
        args.extend([Expr::constant(typmod, Type::INT4), Expr::constant(form, Type::TEXT)]);
        Ok(Expr { typmod, ..self.builtin("JSON query", args)? })
    }

    /// The result that comes before ON ERROR or ON EMPTY.
    fn fallback(&mut self, behavior: &ast::JsonBehavior) -> Result<Expr> {
        Ok(match behavior.btype() {
            JsonBehaviorDefault => self.expr(child(&behavior.expr)?)?,
            truth @ (JsonBehaviorTrue | JsonBehaviorFalse) => flag(truth == JsonBehaviorTrue),
            JsonBehaviorEmpty | JsonBehaviorEmptyArray => Expr::constant("[]", Type::UNKNOWN),
            JsonBehaviorEmptyObject => Expr::constant("{}", Type::UNKNOWN),
            _ => Expr::null(Type::UNKNOWN),
        })
    }

    fn json_output(&self, output: Option<&ast::JsonOutput>, usual: Type) -> Result<(Type, i32)> {
        output.map_or(Ok((usual, -1)), |output| self.built_in_type(required(&output.type_name)?))
    }

    fn json_value(&mut self, value: &ast::JsonValueExpr) -> Result<Expr> {
        let expr = self.expr(child(&value.raw_expr)?)?;
        if is_formatted(value) && expr.ty != Type::JSONB {
            self.explicit(expr, Type::JSON, -1)
        } else {
            Ok(expr)
        }
    }

    fn construct(
        &mut self,
        function: &str,
        args: Vec<Expr>,
        output: Option<&ast::JsonOutput>,
    ) -> Result<Expr> {
        let has_jsonb = args.iter().any(|arg| arg.ty == Type::JSONB);
        let (ty, typmod) = self.json_output(output, json_type(has_jsonb))?;
        let json = self.builtin(function, args)?;
        self.explicit(json, ty, typmod)
    }
}

fn flag(is_set: bool) -> Expr {
    Expr::constant(is_set, Type::BOOL)
}

/// Unless RETURNING says otherwise, a result is `jsonb` only if one of its parts is.
fn json_type(has_jsonb: bool) -> Type {
    if has_jsonb { Type::JSONB } else { Type::JSON }
}

fn is_formatted(value: &ast::JsonValueExpr) -> bool {
    value
        .format
        .as_ref()
        .is_some_and(|format| format.format_type() == ast::JsonFormatType::JsFormatJson)
}
