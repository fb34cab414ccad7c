//! Binding the definitions of functions, and the results of their bodies.

use pg_query::protobuf::FunctionParameterMode;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Access, Attribute, Dependency, Function, Oid, StoredSql};
use tarn_types::{Error, Result, Type, Volatility, bail, err};

use crate::binder::Binder;
use crate::command::{Ddl, FunctionOptions, FunctionRef};
use crate::parse::{child, contents, flag, literal, options, refuse, required, string};

impl Binder<'_> {
    pub fn create_function(&mut self, create: &ast::CreateFunctionStmt) -> Result<Ddl> {
        refuse([(create.is_procedure, "CREATE PROCEDURE")])?;
        let name = self.object_name(&create.funcname)?;
        let mut language = None;
        let mut quoted = None;
        let mut rest = Vec::new();
        for option in options(&create.options) {
            match option? {
                ("language", option) => {
                    language = Some(literal(child(&option.arg)?)?.to_lowercase())
                }
                ("as", option) => {
                    let [body] = &contents!(child(&option.arg)?, List)?.items[..] else {
                        bail!(
                            INVALID_FUNCTION_DEFINITION,
                            "only one AS item needed for language \"sql\""
                        );
                    };
                    quoted = Some(string(body)?);
                }
                other => rest.push(Ok(other)),
            }
        }
        let options = self.function_options(rest.into_iter())?;
        let sql = match (language.as_deref(), quoted, &create.sql_body) {
            (None, _, None) => bail!(INVALID_FUNCTION_DEFINITION, "no language specified"),
            (Some(other), ..) if other != "sql" => {
                return Err(Error::unsupported(format_args!("LANGUAGE {other}")));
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
            ..Function::new(&name.name, Access::of(self.env.auth().role()))
        };
        create
            .parameters
            .iter()
            .try_for_each(|parameter| self.add_parameter(&mut function, parameter))?;
        if function.results.is_empty() {
            let no_type =
                || err!(INVALID_FUNCTION_DEFINITION, "function result type must be specified");
            self.add_results(&mut function, create.return_type.as_ref().ok_or_else(no_type)?)?;
        }
        options.apply(&mut function)?;
        Ok(Ddl::CreateFunction { name, function, replace: create.replace })
    }

    fn add_parameter(&self, function: &mut Function, node: &Node) -> Result<()> {
        let parameter = contents!(node, FunctionParameter)?;
        let name = parameter.name.clone();
        let Attribute { ty, domain, .. } = self.usable_type(required(&parameter.arg_type)?)?;
        // The results come last.
        let position = function.parameter_types.len() + function.results.len();
        function.domains.extend(domain.map(|oid| (position, oid)));
        if required(&parameter.arg_type)?.setof {
            bail!(INVALID_FUNCTION_DEFINITION, "functions cannot accept set arguments");
        }
        refuse([
            (parameter.defexpr.is_some(), "a default for a parameter"),
            (ty.is_pseudo(), "a parameter of a pseudo-type"),
        ])?;
        match parameter.mode() {
            FunctionParameterMode::FuncParamIn | FunctionParameterMode::FuncParamDefault => {
                if !name.is_empty() && function.parameter_names.contains(&name) {
                    bail!(
                        INVALID_FUNCTION_DEFINITION,
                        "parameter name \"{name}\" used more than once"
                    );
                }
                function.parameter_names.push(name);
                function.parameter_types.push(ty);
            }
            FunctionParameterMode::FuncParamTable => function.results.push((name, ty)),
            _ => return Err(Error::unsupported("an OUT, INOUT or VARIADIC parameter")),
        }
        Ok(())
    }

    fn usable_type(&self, name: &ast::TypeName) -> Result<Attribute> {
        let declared = self.declared_type(name)?;
        self.env.catalog().require_usage(&declared).map(|()| declared)
    }

    fn add_results(&self, function: &mut Function, name: &ast::TypeName) -> Result<()> {
        let Attribute { ty, domain, .. } = self.usable_type(name)?;
        if ty.is_composite()
            && domain.is_none()
            && let Some(table) = self.env.catalog().table(Oid(ty.oid()))?
            && table.has_rows()
        {
            function
                .results
                .extend(table.live_columns().map(|(_, column)| (column.name.clone(), column.ty)));
            function.row_type = Some(table.oid);
            function.body.depends_on.insert(Dependency::Table(table.oid));
            return Ok(());
        }
        function.domains.extend(domain.map(|oid| (function.parameter_types.len(), oid)));
        refuse([(ty.is_pseudo() && ty != Type::VOID, "a result of a pseudo-type")])?;
        function.results.push((String::new(), ty));
        Ok(())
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
            if seen.contains(&name) {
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
                "security" if !flag(option)? => {}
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
        refuse([(alter.objtype() == ast::ObjectType::ObjectProcedure, "ALTER PROCEDURE")])?;
        Ok(Ddl::AlterFunction(
            self.function_ref(required(&alter.func)?)?,
            self.function_options(options(&alter.actions))?,
        ))
    }

    pub fn function_ref(&self, function: &ast::ObjectWithArgs) -> Result<FunctionRef> {
        let types = function
            .objargs
            .iter()
            .map(|node| Ok(self.declared_type(contents!(node, TypeName)?)?.type_oid()));
        let types =
            (!function.args_unspecified).then(|| types.collect::<Result<_>>()).transpose()?;
        Ok(FunctionRef { name: self.object_name(&function.objname)?, types })
    }
}
