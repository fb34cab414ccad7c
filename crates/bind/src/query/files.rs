//! Binding `read_parquet`, `read_csv` and `read_json`. Their arguments are worked out as those of
//! `tarn.as_of` are.

use std::sync::Arc;

use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{Attribute, FileFormat, FileRequest, Oid, Relation, denied_to};
use tarn_types::{Error, Result, Type, Value, bail, err};

use crate::binder::Binder;
use crate::parse::{inner, parse, required};

/// The longest list of columns in the option `types`.
const TYPES_BYTES_MAX: usize = 256 << 10;

impl Binder<'_> {
    pub(super) fn file_table(
        &mut self,
        call: &ast::FuncCall,
        format: FileFormat,
    ) -> Result<Arc<Relation>> {
        let function = format.function();
        let names = call.args.iter().map(|arg| match &arg.node {
            Some(NodeEnum::NamedArgExpr(named)) => Some(named.name.as_str()),
            _ => None,
        });
        let names: Vec<_> = names.collect();
        if names.first() != Some(&None) || names[1..].contains(&None) {
            bail!(UNDEFINED_FUNCTION, "{function} takes a path, and then options by name")
        }
        if !self.env.auth().authority_of(self.accessor())?.includes(Oid::READ_SERVER_FILES) {
            return Err(denied_to(
                "read a file",
                format_args!("privileges of the \"pg_read_server_files\" role"),
            ));
        }
        let paths = self.argument(call, 0, Type::TEXT_ARRAY)?;
        let paths = paths.required(&format!("{function} needs its path as a constant"))?;
        let mut request = FileRequest::new(format, path_list(&paths)?);
        for (position, name) in names.into_iter().enumerate() {
            let Some(name) = name else { continue };
            let value = self.argument(call, position, Type::TEXT)?;
            let value = value.required(&format!("option \"{name}\" needs a constant"))?;
            if request.options.insert(name.to_owned(), value.as_str()?.to_owned()).is_some() {
                bail!(SYNTAX_ERROR, "argument name \"{name}\" used more than once");
            }
        }
        if let Some(list) = request.options.remove("types") {
            request.declared = self.declared_columns(&list)?;
        }
        self.env.table_of_files(&request).map(Arc::new)
    }

    /// Reads a list such as `zip text, amount numeric(12, 2)`.
    fn declared_columns(&self, list: &str) -> Result<Vec<Attribute>> {
        let invalid = || {
            err!(INVALID_PARAMETER_VALUE, "invalid value for option \"types\"")
                .with_hint("List names and types, as in 'zip text, amount numeric(12, 2)'.")
        };
        if list.len() > TYPES_BYTES_MAX {
            return Err(invalid());
        }
        let statements = parse(&format!("CREATE TYPE t AS ({list})")).map_err(|_| invalid())?;
        let [statement] = &statements[..] else { return Err(invalid()) };
        let NodeEnum::CompositeTypeStmt(definition) = &statement.tree else {
            return Err(invalid());
        };
        let column = |node| match inner(node)? {
            NodeEnum::ColumnDef(column) if column.coll_clause.is_none() => {
                // The position of an error would be one in the text that was made above.
                let name = ast::TypeName { location: -1, ..required(&column.type_name)?.clone() };
                let (ty, typmod) = self.type_name(&name)?;
                Ok(Attribute::new(&column.colname, ty, typmod))
            }
            _ => Err(invalid()),
        };
        definition.coldeflist.iter().map(column).collect()
    }
}

fn path_list(value: &Value) -> Result<Vec<String>> {
    let paths = value.as_array().map_or(std::slice::from_ref(value), |list| list.elements());
    if paths.is_empty() || paths.iter().any(Value::is_null) {
        return Err(no_path());
    }
    paths.iter().map(|path| path.as_str().map(str::to_owned)).collect()
}

fn no_path() -> Error {
    err!(INVALID_PARAMETER_VALUE, "the list of paths is empty, or has a null")
}
