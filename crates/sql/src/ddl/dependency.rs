//! What stands in the way of a DROP, and what CASCADE takes with it.
//!
//! Only defaults and functions depend on other objects. A function does so through an atomic body,
//! or by returning a table's rows.

use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, err, quote_identifier};

use super::Definer;
use crate::catalog::{Dependency, Function, Source, Table};

#[derive(Clone, Copy)]
enum Dependent<'a> {
    Function(&'a Function),
    /// The default of the column at a position.
    Default(&'a Table, usize),
}

/// All the objects of a database.
struct Objects {
    tables: Vec<Table>,
    functions: Vec<Function>,
}

impl Definer<'_> {
    /// Drops what depends on objects that are about to be dropped, or fails without `cascade`.
    pub(super) fn drop_dependents(self, targets: Vec<Dependency>, cascade: bool) -> Result<()> {
        let stored = self.catalog.newest();
        let functions = stored.functions()?;
        // Every dependency has a function at one end, and there may be very many tables.
        if functions.is_empty() {
            return Ok(());
        }
        let objects = Objects { tables: stored.tables()?, functions };
        let dependents = objects.dependents(targets.clone());
        if dependents.is_empty() {
            return Ok(());
        }
        if !cascade {
            return Err(objects.refusal(&targets, &dependents));
        }
        let lines: Vec<_> = dependents
            .iter()
            .map(|(it, _)| format!("drop cascades to {}", it.describe()))
            .collect();
        self.context.connection.notice(match &lines[..] {
            [line] => err!(SUCCESSFUL_COMPLETION, "{line}"),
            _ => err!(SUCCESSFUL_COMPLETION, "drop cascades to {} other objects", lines.len())
                .with_detail(lines.join("\n")),
        });
        dependents.into_iter().try_for_each(|(dependent, _)| self.drop_dependent(dependent))
    }

    fn drop_dependent(self, dependent: Dependent) -> Result<()> {
        match dependent {
            Dependent::Function(function) => match self.lock_function(function)? {
                Some(function) => self.catalog.remove_function(&function),
                None => Ok(()),
            },
            Dependent::Default(table, position) => {
                self.catalog.lock_oid(table.oid, LockMode::AccessExclusive, Wait::Block)?;
                self.edit_table(table.oid, |table| {
                    self.set_default(&mut table.columns[position], None)
                })
            }
        }
    }
}

impl Objects {
    /// Returns all that depends on `doomed`, directly or not, each with what it depends on.
    fn dependents(&self, mut doomed: Vec<Dependency>) -> Vec<(Dependent<'_>, Dependency)> {
        let mut survivors = self.sources(&doomed);
        let mut found = Vec::new();
        while let Some(target) = doomed.pop() {
            let depends = |(_, source): &mut (_, &Source)| {
                source.depends_on.iter().any(|&it| covers(target, it))
            };
            for (dependent, _) in survivors.extract_if(.., depends) {
                found.push((dependent, target));
                if let Dependent::Function(function) = dependent {
                    doomed.push(Dependency::Function(function.oid));
                }
            }
        }
        found
    }

    /// Lists the objects that may depend on others, but for those that go with `doomed` anyway.
    fn sources(&self, doomed: &[Dependency]) -> Vec<(Dependent<'_>, &Source)> {
        let survives = |object| !doomed.iter().any(|&target| covers(target, object));
        let functions = self.functions.iter().filter(|it| survives(Dependency::Function(it.oid)));
        let mut sources: Vec<_> = functions.map(|it| (Dependent::Function(it), &it.body)).collect();
        for table in &self.tables {
            for (position, column) in table.live_columns() {
                if let Some(default) = &column.default
                    && survives(Dependency::Column(table.oid, position))
                {
                    sources.push((Dependent::Default(table, position), default));
                }
            }
        }
        sources
    }

    fn refusal(&self, targets: &[Dependency], dependents: &[(Dependent, Dependency)]) -> Error {
        let (what, it) = match targets {
            [target] => (self.describe(*target), "it"),
            _ => ("desired object(s)".to_owned(), "them"),
        };
        let line = |(dependent, target): &(Dependent, _)| {
            format!("{} depends on {}", dependent.describe(), self.describe(*target))
        };
        err!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop {what} because other objects depend on {it}"
        )
        .with_detail(dependents.iter().map(line).collect::<Vec<_>>().join("\n"))
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
    }

    fn describe(&self, object: Dependency) -> String {
        let table = |oid| self.tables.iter().find(|table| table.oid == oid);
        let described = match object {
            Dependency::Table(oid) => table(oid).map(describe_table),
            Dependency::Column(oid, position) => table(oid).map(|it| describe_column(it, position)),
            Dependency::Function(oid) => {
                let function = self.functions.iter().find(|function| function.oid == oid);
                function.map(|function| Dependent::Function(function).describe())
            }
        };
        described.unwrap_or_default()
    }
}

impl Dependent<'_> {
    fn describe(self) -> String {
        match self {
            Dependent::Function(function) => format!("function {}", function.signature()),
            Dependent::Default(table, position) => {
                format!("default value for {}", describe_column(table, position))
            }
        }
    }
}

/// Returns whether dropping `target` drops `object`.
fn covers(target: Dependency, object: Dependency) -> bool {
    match (target, object) {
        (Dependency::Table(table), Dependency::Column(owner, _)) => table == owner,
        _ => target == object,
    }
}

fn describe_table(table: &Table) -> String {
    format!("table {}", quote_identifier(&table.name))
}

fn describe_column(table: &Table, position: usize) -> String {
    format!("column {} of {}", table.columns[position].name, describe_table(table))
}
