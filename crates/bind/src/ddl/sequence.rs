//! Reading the options of sequences and of identity columns.

use pg_query::{Node, protobuf as ast};
use tarn_catalog::RelationKind;
use tarn_types::{Error, Result, Type, bail};

use crate::binder::Binder;
use crate::command::{Alteration, Ddl, IdentitySpec, SequenceOptions};
use crate::parse::{child, contents, flag, literal, options, required, string};

impl Binder<'_> {
    pub(crate) fn create_sequence(&self, create: &ast::CreateSeqStmt) -> Result<Ddl> {
        let name = required(&create.sequence)?;
        let on_commit = ast::OnCommitAction::OncommitNoop;
        let sequence = self.new_relation(name, create.if_not_exists, on_commit)?;
        Ok(Ddl::CreateSequence(sequence, self.sequence_options(&create.options, false)?))
    }

    pub(crate) fn alter_sequence(&self, alter: &ast::AlterSeqStmt) -> Result<Ddl> {
        Ok(Ddl::Alter {
            is_only: false,
            kind: RelationKind::Sequence,
            name: self.relation_name(required(&alter.sequence)?)?,
            if_exists: alter.missing_ok,
            alterations: vec![Alteration::Sequence(self.sequence_options(&alter.options, false)?)],
        })
    }

    pub(crate) fn identity(&self, constraint: &ast::Constraint) -> Result<IdentitySpec> {
        let options = self.sequence_options(&constraint.options, true)?;
        Ok(IdentitySpec { always: constraint.generated_when == "a", options })
    }

    pub(crate) fn sequence_options(
        &self,
        given: &[Node],
        is_identity: bool,
    ) -> Result<SequenceOptions> {
        let mut read = SequenceOptions::default();
        let mut seen = Vec::new();
        for option in options(given) {
            let (name, option) = option?;
            if seen.contains(&name) || (is_identity && name == "as") {
                bail!(SYNTAX_ERROR, "conflicting or redundant options");
            }
            seen.push(name);
            let parse = |node| Type::INT8.parse(&literal(node)?, self.env)?.as_int();
            let number = || option.arg.as_deref().map(parse).transpose();
            let path = || Ok::<_, Error>(&contents!(child(&option.arg)?, List)?.items[..]);
            match name {
                "as" => {
                    read.ty = Some(self.type_name(contents!(child(&option.arg)?, TypeName)?)?.0)
                }
                "increment" => read.increment = number()?,
                "start" => read.start = number()?,
                "cache" => read.cache = number()?,
                "minvalue" => read.min = Some(number()?),
                "maxvalue" => read.max = Some(number()?),
                "restart" => read.restart = Some(number()?),
                "cycle" => read.cycles = Some(flag(option)?),
                "generated" => read.always = Some(number()? == Some(b'a'.into())),
                "sequence_name" if is_identity => read.name = Some(self.object_name(path()?)?),
                "owned_by" if !is_identity => {
                    read.owner = Some(match path()? {
                        [only] if string(only)? == "none" => None,
                        [table @ .., column] if !table.is_empty() => {
                            Some((self.object_name(table)?, string(column)?.to_owned()))
                        }
                        _ => bail!(SYNTAX_ERROR, "invalid OWNED BY option"),
                    });
                }
                _ => {
                    return Err(Error::unsupported(format_args!(
                        "the sequence option {name} here"
                    )));
                }
            }
        }
        Ok(read)
    }
}
