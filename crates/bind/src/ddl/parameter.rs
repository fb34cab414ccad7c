//! Binding the parameters and the result type of a function.

use pg_query::protobuf::FunctionParameterMode;
use pg_query::{Node, protobuf as ast};
use tarn_catalog::{
    Attribute, Dependency, Function, Language, Name, Oid, ParameterMode, RelationRef, no_relation,
};
use tarn_types::{Result, Type, bail, err};

use crate::binder::Binder;
use crate::expr::array_of;
use crate::parse::{contents, required, string};
use crate::stored::record_parameter_default;

const PARAMETERS_MAX: usize = 100;

impl Binder<'_> {
    pub(super) fn add_parameters(&self, function: &mut Function, nodes: &[Node]) -> Result<()> {
        let mut outputs = Vec::new();
        let mut declared: Vec<(&str, ParameterMode)> = Vec::new();
        for node in nodes {
            let parameter = contents!(node, FunctionParameter)?;
            let mode = match parameter.mode() {
                FunctionParameterMode::FuncParamOut => ParameterMode::Out,
                FunctionParameterMode::FuncParamInout => ParameterMode::InOut,
                FunctionParameterMode::FuncParamVariadic => ParameterMode::Variadic,
                FunctionParameterMode::FuncParamTable => ParameterMode::Table,
                _ => ParameterMode::In,
            };
            let name = &parameter.name;
            let type_name = required(&parameter.arg_type)?;
            let column = Attribute { name: name.clone(), ..self.usable_type(type_name)? };
            if type_name.setof {
                bail!(
                    INVALID_FUNCTION_DEFINITION,
                    "{}s cannot accept set arguments",
                    function.noun()
                );
            }
            check_order(function, &declared, &column, mode)?;
            match &parameter.defexpr {
                Some(_) if !mode.is_input() => {
                    bail!(
                        INVALID_FUNCTION_DEFINITION,
                        "only input parameters can have default values"
                    )
                }
                Some(default) => {
                    let sql = self.expr_text(default)?;
                    function.defaults.push(record_parameter_default(self.env, &sql, &column)?);
                }
                None if function.defaults.is_empty() => {}
                None if mode.is_input() => bail!(
                    INVALID_FUNCTION_DEFINITION,
                    "input parameters after one with a default value must also have defaults"
                ),
                None if function.is_procedure => bail!(
                    INVALID_FUNCTION_DEFINITION,
                    "procedure OUT parameters cannot appear after one with a default value"
                ),
                None => {}
            }
            if mode.is_input() {
                function
                    .domains
                    .extend(column.domain.map(|oid| (function.parameter_types.len(), oid)));
                function.parameter_names.push(name.clone());
                function.parameter_types.push(column.ty);
            }
            outputs.extend(mode.is_output().then_some(column));
            declared.push((name, mode));
        }
        if function.parameter_types.len() > PARAMETERS_MAX {
            bail!(TOO_MANY_ARGUMENTS, "functions cannot have more than {PARAMETERS_MAX} arguments");
        }
        outputs.into_iter().for_each(|column| add_result(function, column));
        let modes =
            declared.iter().map(|(_, mode)| *mode).filter(|&mode| mode != ParameterMode::Table);
        if modes.clone().any(|mode| mode != ParameterMode::In) {
            function.modes = modes.collect();
        }
        Ok(())
    }

    pub(super) fn usable_type(&self, name: &ast::TypeName) -> Result<Attribute> {
        let declared = self.signature_type(name)?;
        self.env.catalog().require_usage(&declared).map(|()| declared)
    }

    /// Reads the name of a type in a function's signature, which may be `table.column%TYPE`.
    pub(super) fn signature_type(&self, name: &ast::TypeName) -> Result<Attribute> {
        let (true, [table @ .., column]) = (name.pct_type, &name.names[..]) else {
            return self.declared_type(name);
        };
        let column = self.type_of_column(&self.object_name(table)?, string(column)?)?;
        let ty = if name.array_bounds.is_empty() { column.ty } else { array_of(column.ty)? };
        Ok(Attribute { domain: column.domain, ..Attribute::new("", ty, -1) })
    }

    pub fn type_of_column(&self, table: &Name, name: &str) -> Result<Attribute> {
        let relation = self.env.catalog().find(table)?.ok_or_else(|| no_relation(table))?;
        let column = match &relation {
            RelationRef::System(system) => {
                let found = system.columns.iter().find(|column| column.0 == name);
                found.map(|&(name, ty)| Attribute::new(name, ty, -1))
            }
            _ => relation.definition().and_then(|table| {
                table
                    .live_columns()
                    .find(|(_, column)| column.name == name)
                    .map(|(_, column)| column.bare())
            }),
        };
        column.ok_or_else(|| {
            err!(
                UNDEFINED_COLUMN,
                "column \"{name}\" of relation \"{}\" does not exist",
                table.name
            )
        })
    }

    /// Reads RETURNS, which the output parameters may have decided already.
    pub(super) fn add_results(
        &self,
        function: &mut Function,
        name: Option<&ast::TypeName>,
    ) -> Result<()> {
        let Some(name) = name else {
            if function.results.is_empty() && !function.is_procedure {
                bail!(INVALID_FUNCTION_DEFINITION, "function result type must be specified");
            } else if function.results.is_empty() {
                add_result(function, Attribute::new("", Type::VOID, -1));
            }
            return Ok(());
        };
        let column = self.usable_type(name)?;
        if !function.results.is_empty() {
            let wanted = match function.results.len() {
                1 => function.result_oid(0),
                _ => Oid(Type::RECORD.oid()),
            };
            if column.type_oid() != wanted {
                let wanted = self.env.catalog().type_name(wanted)?.unwrap_or_default();
                bail!(
                    INVALID_FUNCTION_DEFINITION,
                    "function result type must be {wanted} because of OUT parameters"
                );
            }
        } else if column.ty.is_composite()
            && column.domain.is_none()
            && let Some(table) = self.env.catalog().table(Oid(column.ty.oid()))?
            && table.has_rows()
        {
            let columns = table.live_columns().map(|(_, column)| (column.name.clone(), column.ty));
            function.results.extend(columns);
            function.row_type = Some(table.oid);
            function.body.depends_on.insert(Dependency::Table(table.oid));
        } else {
            add_result(function, column);
        }
        Ok(())
    }
}

fn add_result(function: &mut Function, column: Attribute) {
    let position = function.parameter_types.len() + function.results.len();
    function.domains.extend(column.domain.map(|oid| (position, oid)));
    function.results.push((column.name, column.ty));
}

/// Checks a parameter against the earlier ones.
fn check_order(
    function: &Function,
    earlier: &[(&str, ParameterMode)],
    Attribute { name, ty, .. }: &Attribute,
    mode: ParameterMode,
) -> Result<()> {
    let follows_variadic = earlier.iter().any(|(_, mode)| *mode == ParameterMode::Variadic);
    if follows_variadic && (mode.is_input() || function.is_procedure) {
        let noun = if mode.is_input() { "input parameter" } else { "parameter" };
        bail!(INVALID_FUNCTION_DEFINITION, "VARIADIC parameter must be the last {noun}");
    }
    let is_array = ty.element().is_some()
        || [Type::ANYARRAY, Type::ANYCOMPATIBLEARRAY, Type::ANY].contains(ty);
    if mode == ParameterMode::Variadic && !is_array {
        bail!(INVALID_FUNCTION_DEFINITION, "VARIADIC parameter must be an array");
    }
    let clashes = |(other, other_mode): &(&str, ParameterMode)| {
        other == name
            && ((mode.is_input() && other_mode.is_input())
                || (mode.is_output() && other_mode.is_output()))
    };
    if !name.is_empty() && earlier.iter().any(clashes) {
        bail!(INVALID_FUNCTION_DEFINITION, "parameter name \"{name}\" used more than once");
    }
    Ok(())
}

/// Checks that the language can handle the pseudo-types of a function, and that a call can tell what
/// its polymorphic results are.
pub(super) fn check_pseudo_types(function: &Function) -> Result<()> {
    let is_sql = function.language == Language::Sql;
    let is_odd = |ty: Type| ty.is_pseudo() && !ty.is_polymorphic() && ty != Type::RECORD_ARRAY;
    for &(_, ty) in &function.results {
        if ty.is_polymorphic() && !function.parameter_types.iter().any(|&input| decides(input, ty))
        {
            let error = err!(INVALID_FUNCTION_DEFINITION, "cannot determine result data type");
            return Err(error
                .with_detail(format!("A result of type {ty} requires an input that decides it.")));
        }
        match ty {
            _ if !is_odd(ty) || ty == Type::VOID || ty == Type::RECORD => {}
            _ if is_sql => {
                bail!(INVALID_FUNCTION_DEFINITION, "SQL functions cannot return type {ty}")
            }
            Type::TRIGGER if function.parameter_types.is_empty() => {}
            Type::TRIGGER => {
                bail!(
                    INVALID_FUNCTION_DEFINITION,
                    "trigger functions cannot have declared arguments"
                )
            }
            _ => bail!(FEATURE_NOT_SUPPORTED, "PL/pgSQL functions cannot return type {ty}"),
        }
    }
    for &ty in function.parameter_types.iter().filter(|&&ty| is_odd(ty)) {
        if is_sql {
            bail!(INVALID_FUNCTION_DEFINITION, "SQL functions cannot have arguments of type {ty}");
        } else if ty != Type::RECORD {
            bail!(FEATURE_NOT_SUPPORTED, "PL/pgSQL functions cannot accept type {ty}");
        }
    }
    if function.is_atomic && function.is_polymorphic() {
        bail!(
            INVALID_FUNCTION_DEFINITION,
            "SQL function with unquoted function body cannot have polymorphic arguments"
        );
    }
    Ok(())
}

/// Returns whether an input's type tells what a polymorphic result's is. Several range types can have one
/// subtype, so only a range tells a range.
pub(super) fn decides(input: Type, result: Type) -> bool {
    let is_compatible = |ty: Type| ty.name().starts_with("anycompatible");
    let is_range = |ty: Type| ty.name().ends_with("range");
    input.is_polymorphic()
        && is_compatible(input) == is_compatible(result)
        && (is_range(input) || !is_range(result))
}
