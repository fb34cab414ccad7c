//! Binding EXPLAIN.

use pg_query::protobuf as ast;
use tarn_types::{Error, Result};

use super::Binder;
use super::syntax::{child, flag, literal, options};
use crate::command::Command;
use crate::plan::ExplainOptions;

impl Binder<'_> {
    pub fn explain(&mut self, explain: &ast::ExplainStmt) -> Result<Command> {
        let mut costs = true;
        for option in options(&explain.options) {
            match option? {
                ("costs", option) => costs = flag(option)?,
                ("format", option) if literal(child(&option.arg)?)? == "text" => {}
                ("format", _) => {
                    return Err(Error::unsupported("EXPLAIN in a format other than text"));
                }
                (_, option) if !flag(option)? => {}
                (name, _) => {
                    return Err(Error::unsupported(format_args!(
                        "EXPLAIN {}",
                        name.to_uppercase()
                    )));
                }
            }
        }
        Ok(Command::Explain {
            program: self.inner_program(&explain.query)?,
            options: ExplainOptions { costs },
        })
    }
}
