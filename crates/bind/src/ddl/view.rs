//! Binding CREATE VIEW.

use crate::command::CreateAs;
use crate::parse::refuse;
use pg_query::Node;
use pg_query::protobuf as ast;
use tarn_catalog::Attribute;
use tarn_catalog::CheckOption;
use tarn_catalog::Persistence;
use tarn_catalog::StoredSql;
use tarn_plan::{Column, Verb};
use tarn_types::{Result, Type, bail, err};

use crate::binder::{Binder, Signature};
use crate::command::{Ddl, ViewOptions};
use crate::parse::{child, contents, inner, option_text, options, required, strings};
use crate::query::CACHED_MARK;

impl Binder<'_> {
    pub fn create_view(&mut self, create: &ast::ViewStmt) -> Result<Ddl> {
        let name = required(&create.view)?;
        let query = child(&create.query)?;
        let select = contents!(query, SelectStmt)?;
        if select.into_clause.is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "views must not contain SELECT INTO");
        }
        if name.relpersistence == "u" {
            bail!(SYNTAX_ERROR, "views cannot be unlogged because they do not have storage");
        }
        let (source, columns) = self.recorded_query(query, &strings(&create.aliases)?)?;
        let mut options = self.view_options(&create.options, true)?;
        options.is_cached = options.is_cached.or(Some(self.is_marked_cached(create)?));
        options.check = options.check.or(match create.with_check_option() {
            ast::ViewCheckOption::LocalCheckOption => Some(Some(CheckOption::Local)),
            ast::ViewCheckOption::CascadedCheckOption => Some(Some(CheckOption::Cascaded)),
            _ => None,
        });
        Ok(Ddl::CreateView {
            view: self.new_relation(name, false, ast::OnCommitAction::OncommitNoop)?,
            columns,
            query: source,
            options,
            replace: create.replace,
        })
    }

    pub(super) fn create_materialized_view(
        &mut self,
        create: &ast::CreateTableAsStmt,
    ) -> Result<Ddl> {
        let into = required(&create.into)?;
        let CreateAs { table, names, with_data } =
            self.table_to_fill(into, create.if_not_exists, false)?;
        refuse([
            (table.lake.is_some(), "a materialized view in the lake"),
            (
                table.persistence != Persistence::Permanent,
                "a temporary or unlogged materialized view",
            ),
        ])?;
        let (query, columns) = self.recorded_query(child(&create.query)?, &names)?;
        Ok(Ddl::CreateMaterializedView { view: table, columns, query, with_data })
    }

    fn recorded_query(
        &mut self,
        query: &Node,
        aliases: &[String],
    ) -> Result<(StoredSql, Vec<Attribute>)> {
        let select = contents!(query, SelectStmt)?;
        let mut signature = Signature::default();
        let mut binder = Binder::new(self.env, self.text, &mut signature, None);
        let (source, program) = binder.recording(&self.source_text(inner(query)?)?, |binder| {
            let selected = binder.select(select)?;
            binder.finish(Verb::Select, selected)
        })?;
        self.draft.tables.append(&mut binder.draft.tables);
        if program.changes_rows() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "views must not contain data-modifying statements in WITH"
            );
        }
        let results = program.columns.as_deref().unwrap_or_default();
        if aliases.len() > results.len() {
            bail!(SYNTAX_ERROR, "CREATE VIEW specifies more column names than columns");
        }
        let columns = Column::attributes(results, aliases);
        columns.iter().try_for_each(|column| self.env.catalog().require_usage(column))?;
        Ok((source, columns))
    }

    /// Looks for the mark where `pg_dump` puts it.
    fn is_marked_cached(&self, create: &ast::ViewStmt) -> Result<bool> {
        let rest = self.text.get(required(&create.view)?.location as usize..).unwrap_or_default();
        Ok(rest
            .split_once(" AS\n ")
            .is_some_and(|(name, query)| !name.contains(';') && query.starts_with(CACHED_MARK)))
    }

    /// Reads a list of options to set, or else to reset.
    pub(super) fn view_options(&self, given: &[Node], sets: bool) -> Result<ViewOptions> {
        let mut all = ViewOptions::default();
        for option in options(given) {
            let (name, option) = option?;
            let value = if option.arg.is_some() { option_text(option)? } else { sets.to_string() };
            let invalid = |kind| {
                err!(INVALID_PARAMETER_VALUE, "invalid value for {kind} option \"{name}\": {value}")
            };
            let flag = || match Type::BOOL.parse(&value, self.env) {
                Ok(flag) => Ok(Some(flag == true.into())),
                Err(_) => Err(invalid("boolean")),
            };
            match (name, &*value.to_lowercase()) {
                ("check_option", _) if !sets => all.check = Some(None),
                ("check_option", "local") => all.check = Some(Some(CheckOption::Local)),
                ("check_option", "cascaded") => all.check = Some(Some(CheckOption::Cascaded)),
                ("check_option", _) => return Err(invalid("enum")),
                ("cached", _) => all.is_cached = flag()?,
                ("security_barrier", _) => all.is_barrier = flag()?,
                ("security_invoker", _) => all.checks_invoker = flag()?,
                _ if !sets => {}
                _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\""),
            }
        }
        Ok(all)
    }
}

/// Returns whether a list of options is one for a view. ALTER TABLE may name a view too.
pub(super) fn has_view_options(given: &[Node]) -> bool {
    let names = ["check_option", "cached", "security_barrier", "security_invoker"];
    options(given).any(|option| option.is_ok_and(|(name, _)| names.contains(&name)))
}
