//! Binding the definitions of functions and procedures.

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Access, Function, Language, StoredSql};
use tarn_types::{Error, Result, Volatility, bail};

use super::parameter::check_pseudo_types;
use crate::binder::Binder;
use crate::command::{Ddl, FunctionOptions, FunctionRef, RoutineKind};
use crate::parse::{child, contents, flag, literal, options, required, string};
use crate::utility::assignment;

impl Binder<'_> {
    pub fn create_function(&mut self, create: &ast::CreateFunctionStmt) -> Result<Ddl> {
        let name = self.object_name(&create.funcname)?;
        let mut language = None;
        let mut quoted = None;
        let mut rest = Vec::new();
        for option in options(&create.options) {
            match option? {
                ("language", _) if language.is_some() => {
                    bail!(SYNTAX_ERROR, "conflicting or redundant options")
                }
                ("language", option) => {
                    language = Some(language_named(&literal(child(&option.arg)?)?)?)
                }
                ("as", option) => {
                    let [body] = &contents!(child(&option.arg)?, List)?.items[..] else {
                        bail!(
                            INVALID_FUNCTION_DEFINITION,
                            "only one AS item needed for this language"
                        );
                    };
                    quoted = Some(string(body)?);
                }
                other => rest.push(Ok(other)),
            }
        }
        let options = self.function_options(rest.into_iter())?;
        let sql = match (language, quoted, &create.sql_body) {
            (None, _, None) => bail!(INVALID_FUNCTION_DEFINITION, "no language specified"),
            (Some(Language::PlPgSql), None, Some(_)) => {
                bail!(
                    INVALID_FUNCTION_DEFINITION,
                    "inline SQL function body only valid for language SQL"
                )
            }
            (_, None, None) => bail!(INVALID_FUNCTION_DEFINITION, "no function body specified"),
            (_, Some(_), Some(_)) => {
                bail!(INVALID_FUNCTION_DEFINITION, "duplicate function body specified")
            }
            (_, Some(quoted), None) => quoted.to_owned(),
            (_, None, Some(body)) => self.body_text(body)?,
        };
        let mut function = Function {
            returns_set: create.return_type.as_ref().is_some_and(|ty| ty.setof),
            body: StoredSql { sql, ..StoredSql::default() },
            is_atomic: create.sql_body.is_some(),
            is_return: matches!(
                create.sql_body.as_deref(),
                Some(Node { node: Some(NodeEnum::ReturnStmt(_)) })
            ),
            language: language.unwrap_or_default(),
            is_procedure: create.is_procedure,
            ..Function::new(&name.name, Access::of(self.env.auth().role()))
        };
        self.add_parameters(&mut function, &create.parameters)?;
        self.add_results(&mut function, create.return_type.as_ref())?;
        check_pseudo_types(&function)?;
        options.apply(&mut function)?;
        Ok(Ddl::CreateFunction { name, function, replace: create.replace })
    }

    /// Returns BEGIN ATOMIC .. END, or RETURN, as plain statements.
    fn body_text(&self, body: &Node) -> Result<String> {
        match &body.node {
            None => Ok(String::new()),
            Some(NodeEnum::List(list)) => Ok(list
                .items
                .iter()
                .map(|item| self.body_text(item))
                .collect::<Result<Vec<_>>>()?
                .join("; ")),
            Some(NodeEnum::ReturnStmt(statement)) => {
                Ok(format!("SELECT {}", self.expr_text(child(&statement.returnval)?)?))
            }
            Some(statement) => self.source_text(statement),
        }
    }

    fn function_options<'a>(
        &self,
        given: impl Iterator<Item = Result<(&'a str, &'a ast::DefElem)>>,
    ) -> Result<FunctionOptions> {
        let mut options = FunctionOptions::default();
        let mut seen = Vec::new();
        for option in given {
            let (name, option) = option?;
            if seen.contains(&name) && name != "set" {
                bail!(SYNTAX_ERROR, "conflicting or redundant options");
            }
            seen.push(name);
            let value = || literal(child(&option.arg)?);
            match name {
                "volatility" => {
                    options.volatility = Some(match value()?.as_str() {
                        "immutable" => Volatility::Immutable,
                        "stable" => Volatility::Stable,
                        _ => Volatility::Volatile,
                    })
                }
                "strict" => options.strict = Some(flag(option)?),
                "cost" | "rows" if !value()?.parse().is_ok_and(|number: f64| number > 0.0) => {
                    bail!(INVALID_PARAMETER_VALUE, "{} must be positive", name.to_uppercase())
                }
                "parallel" if !matches!(&*value()?, "safe" | "restricted" | "unsafe") => {
                    bail!(
                        SYNTAX_ERROR,
                        "parameter \"parallel\" must be SAFE, RESTRICTED, or UNSAFE"
                    )
                }
                "leakproof" if flag(option)? && !self.env.auth().authority()?.is_superuser => {
                    bail!(INSUFFICIENT_PRIVILEGE, "only superuser can define a leakproof function")
                }
                "cost" => options.cost = value()?.parse().ok(),
                "rows" => options.rows = value()?.parse().ok(),
                "parallel" => options.parallel = value()?.chars().next(),
                "leakproof" => options.is_leakproof = Some(flag(option)?),
                "security" => options.is_security_definer = Some(flag(option)?),
                "set" => {
                    let set = contents!(child(&option.arg)?, VariableSetStmt)?;
                    let setting = match set.kind() {
                        ast::VariableSetKind::VarSetCurrent => {
                            Some((set.name.clone(), Some(self.env.show(&set.name)?.1)))
                        }
                        _ => assignment(set)?,
                    };
                    let usual =
                        |name: String| self.env.show(&name).map_or(name, |(usual, _)| usual);
                    options.settings.push(setting.map(|(name, value)| (usual(name), value)));
                }
                _ => {
                    return Err(Error::unsupported(format_args!(
                        "{} on a function",
                        name.to_uppercase()
                    )));
                }
            }
        }
        Ok(options)
    }

    pub fn alter_function(&self, alter: &ast::AlterFunctionStmt) -> Result<Ddl> {
        Ok(Ddl::AlterFunction(
            self.routine_ref(alter.objtype(), required(&alter.func)?)?,
            self.function_options(options(&alter.actions))?,
        ))
    }

    /// Binds RENAME TO and SET SCHEMA, if they are of a function.
    pub(super) fn move_function(&self, tree: &NodeEnum) -> Result<Option<Ddl>> {
        let (noun, object, schema, new_name) = match tree {
            NodeEnum::RenameStmt(rename) => {
                (rename.rename_type(), &rename.object, None, Some(rename.newname.clone()))
            }
            NodeEnum::AlterObjectSchemaStmt(alter) => {
                (alter.object_type(), &alter.object, Some(alter.newschema.clone()), None)
            }
            _ => return Ok(None),
        };
        if routine_kind(noun).is_none() {
            return Ok(None);
        }
        let function = self.routine_ref(noun, contents!(child(object)?, ObjectWithArgs)?)?;
        Ok(Some(Ddl::MoveFunction { function, schema, new_name }))
    }

    pub(super) fn routine_ref(
        &self,
        noun: ast::ObjectType,
        routine: &ast::ObjectWithArgs,
    ) -> Result<FunctionRef> {
        if matches!(&routine.objargs[..], [_, last] if last.node.is_none()) {
            bail!(SYNTAX_ERROR, "postfix operators are not supported");
        }
        Ok(FunctionRef {
            kind: routine_kind(noun).unwrap_or(RoutineKind::Either),
            ..self.function_ref(routine)?
        })
    }

    pub fn function_ref(&self, function: &ast::ObjectWithArgs) -> Result<FunctionRef> {
        let types = function
            .objargs
            .iter()
            // A prefix operator has NONE on its left.
            .filter(|node| node.node.is_some())
            .map(|node| Ok(self.signature_type(contents!(node, TypeName)?)?.type_oid()));
        let types =
            (!function.args_unspecified).then(|| types.collect::<Result<_>>()).transpose()?;
        Ok(FunctionRef {
            name: self.object_name(&function.objname)?,
            types,
            kind: RoutineKind::Function,
        })
    }
}

pub(super) fn routine_kind(noun: ast::ObjectType) -> Option<RoutineKind> {
    match noun {
        ast::ObjectType::ObjectFunction => Some(RoutineKind::Function),
        ast::ObjectType::ObjectProcedure => Some(RoutineKind::Procedure),
        ast::ObjectType::ObjectRoutine => Some(RoutineKind::Either),
        ast::ObjectType::ObjectAggregate => Some(RoutineKind::Aggregate),
        ast::ObjectType::ObjectOperator => Some(RoutineKind::Operator),
        _ => None,
    }
}

pub(crate) fn language_named(name: &str) -> Result<Language> {
    match name.to_lowercase().as_str() {
        "sql" => Ok(Language::Sql),
        "plpgsql" => Ok(Language::PlPgSql),
        "c" | "internal" => Err(Error::unsupported(format_args!("LANGUAGE {name}"))),
        _ => bail!(UNDEFINED_OBJECT, "language \"{name}\" does not exist"),
    }
}
