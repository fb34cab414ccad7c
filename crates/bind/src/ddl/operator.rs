//! Reading CREATE and ALTER OPERATOR, and the lists of attributes that aggregates have too.

use pg_query::protobuf::ObjectType;
use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{Access, Attribute, Function, Name, Operator};
use tarn_types::{Error, Result, Volatility, bail, err};

use crate::binder::Binder;
use crate::command::{OperatorDdl, OperatorOptions};
use crate::expr::Component;
use crate::parse::{flag, inner, options, required};

impl Binder<'_> {
    pub(super) fn operator_ddl(&self, tree: &NodeEnum) -> Result<Option<OperatorDdl>> {
        Ok(Some(match tree {
            NodeEnum::DefineStmt(define) if define.kind() == ObjectType::ObjectAggregate => {
                self.create_aggregate(define)?
            }
            NodeEnum::DefineStmt(define) if define.kind() == ObjectType::ObjectOperator => {
                self.create_operator(define)?
            }
            NodeEnum::AlterOperatorStmt(alter) => {
                let operator =
                    self.routine_ref(ObjectType::ObjectOperator, required(&alter.opername)?)?;
                let mut changes = OperatorOptions::default();
                for option in options(&alter.options) {
                    match option? {
                        (name @ ("leftarg" | "rightarg" | "function" | "procedure"), _) => {
                            bail!(SYNTAX_ERROR, "operator attribute \"{name}\" cannot be changed")
                        }
                        (_, option) => self.add_option(&mut changes, option)?,
                    }
                }
                if let Some(name) = changes.unknown.first() {
                    bail!(SYNTAX_ERROR, "operator attribute \"{name}\" not recognized");
                }
                OperatorDdl::AlterOperator(operator, changes)
            }
            _ => return self.cast_ddl(tree),
        }))
    }

    fn create_operator(&self, define: &ast::DefineStmt) -> Result<OperatorDdl> {
        let name = self.object_name(&define.defnames)?;
        let mut operands = [None, None];
        let mut function = None;
        let mut rest = OperatorOptions::default();
        for option in options(&define.definition) {
            match option? {
                ("leftarg", option) => operands[0] = Some(self.type_attribute(option)?),
                ("rightarg", option) => operands[1] = Some(self.type_attribute(option)?),
                ("function" | "procedure", option) => function = Some(self.name_attribute(option)?),
                ("sort1" | "sort2" | "ltcmp" | "gtcmp", _) => rest.merges = Some(true),
                (_, option) => self.add_option(&mut rest, option)?,
            }
        }
        let missing = |what| err!(INVALID_FUNCTION_DEFINITION, "operator {what} must be specified");
        let function = function.ok_or_else(|| missing("function"))?;
        match operands {
            [None, None] => return Err(missing("argument types")),
            [_, None] => {
                return Err(missing("right argument type")
                    .with_detail("Postfix operators are not supported."));
            }
            _ => {}
        }
        let mut operator = self.composed_function(&name);
        for (position, operand) in operands.into_iter().flatten().enumerate() {
            operator.parameter_names.push(String::new());
            operator.parameter_types.push(operand.ty);
            operator.domains.extend(operand.domain.map(|domain| (position, domain)));
        }
        let component = self.exact_component(&function, &operator.parameter_oids())?;
        self.set_result(&mut operator, &component)?;
        operator.operator =
            Some(Box::new(Operator { function: Some(component.id), ..Operator::default() }));
        Ok(OperatorDdl::CreateOperator(name, operator.into(), rest))
    }

    fn add_option(&self, options: &mut OperatorOptions, option: &ast::DefElem) -> Result<()> {
        let estimator = |kind: usize| {
            let Some(_) = &option.arg else { return Ok(None) };
            let Name { name, .. } = self.name_attribute(option)?;
            if Operator::ESTIMATORS.iter().all(|twins| twins[kind] != name) {
                bail!(UNDEFINED_FUNCTION, "function {name} does not exist");
            }
            Ok::<_, Error>(Some(name))
        };
        match option.defname.as_str() {
            "commutator" => options.commutator = Some(self.name_attribute(option)?),
            "negator" => options.negator = Some(self.name_attribute(option)?),
            "restrict" => options.restrict = Some(estimator(0)?),
            "join" => options.join = Some(estimator(1)?),
            "hashes" => options.hashes = Some(flag(option)?),
            "merges" => options.merges = Some(flag(option)?),
            other => options.unknown.push(other.to_owned()),
        }
        Ok(())
    }

    /// Returns the start of an aggregate or an operator.
    pub(super) fn composed_function(&self, name: &Name) -> Function {
        let access = Access::of(self.env.auth().role());
        Function { volatility: Volatility::Immutable, ..Function::new(&name.name, access) }
    }

    /// Gives it the result of one of its functions.
    pub(super) fn set_result(&self, function: &mut Function, component: &Component) -> Result<()> {
        let result =
            Attribute { domain: component.domain, ..Attribute::new("", component.returns, -1) };
        self.env.catalog().require_usage(&result)?;
        function
            .domains
            .extend(result.domain.map(|domain| (function.parameter_types.len(), domain)));
        function.results = vec![(String::new(), result.ty)];
        Ok(())
    }

    /// Reads an attribute that names a function or an operator.
    pub(super) fn name_attribute(&self, option: &ast::DefElem) -> Result<Name> {
        match option.arg.as_deref().map(inner).transpose()? {
            Some(NodeEnum::TypeName(name)) => self.object_name(&name.names),
            Some(NodeEnum::List(parts)) => self.object_name(&parts.items),
            Some(NodeEnum::String(text)) => Ok(Name { schema: None, name: text.sval.clone() }),
            _ => bail!(SYNTAX_ERROR, "argument of {} must be a name", option.defname),
        }
    }

    pub(super) fn type_attribute(&self, option: &ast::DefElem) -> Result<Attribute> {
        match option.arg.as_deref().map(inner).transpose()? {
            Some(NodeEnum::TypeName(name)) if name.setof => {
                bail!(INVALID_FUNCTION_DEFINITION, "SETOF type not allowed for {}", option.defname)
            }
            Some(NodeEnum::TypeName(name)) => self.usable_type(name),
            Some(NodeEnum::String(_)) => {
                let names = Vec::from_iter(option.arg.as_deref().cloned());
                self.usable_type(&ast::TypeName { names, typemod: -1, ..Default::default() })
            }
            _ => bail!(SYNTAX_ERROR, "argument of {} must be a type name", option.defname),
        }
    }
}
