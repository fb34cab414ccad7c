//! The text that would define an index or a constraint, as PostgreSQL words it.

use tarn_types::{Result, Type, quote_identifier};

use super::{
    Catalog, Constraint, Enforcement, ForeignKey, Function, Index, IndexKey, IndexKind, KeyAction,
    Name, Rule, Table, Timing, system,
};
use crate::bind::{Style, show_expr};

impl Catalog<'_> {
    pub fn index_text(self, table: &Table, index: &Index, style: Style) -> Result<String> {
        let mut keys = Vec::new();
        for (position, column) in index.columns.iter().enumerate() {
            let order = match (column.order.descending, column.order.nulls_first) {
                (false, false) => "",
                (false, true) => " NULLS FIRST",
                (true, false) => " DESC NULLS LAST",
                (true, true) => " DESC",
            };
            let class = column.operator_class.as_ref().map_or(String::new(), |it| format!(" {it}"));
            keys.push(format!("{}{class}{order}", self.key_text(table, index, position, style)?));
        }
        let on = match style {
            Style::Exact => self.qualified_name(table)?,
            Style::Pretty => {
                system::object_name(self, Type::REGCLASS, table.oid)?.unwrap_or_default()
            }
        };
        let unique = if index.kind > IndexKind::Plain { "UNIQUE " } else { "" };
        let (name, keys) = (quote_identifier(&index.name), keys.join(", "));
        let mut text = format!(
            "CREATE {unique}INDEX {name} ON {on} USING btree ({keys}){}",
            included(table, index)
        );
        text += nulls_clause(index);
        if let Some(predicate) = &index.predicate {
            text += &format!(" WHERE {}", show_expr(self.0, table, predicate, style)?);
        }
        Ok(text)
    }

    /// Returns one column of an index's key. Only a call can do without parentheses.
    pub fn key_text(
        self,
        table: &Table,
        index: &Index,
        position: usize,
        style: Style,
    ) -> Result<String> {
        match &index.columns[position].key {
            IndexKey::Column(at) => Ok(quote_identifier(&table.columns[*at].name).into_owned()),
            IndexKey::Expression(source) => {
                let text = show_expr(self.0, table, source, style)?;
                Ok(if is_call(&text) { text } else { format!("({text})") })
            }
        }
    }

    pub fn constraint_text(
        self,
        table: &Table,
        constraint: &Constraint,
        style: Style,
    ) -> Result<String> {
        let text = match &constraint.rule {
            Rule::NotNull(position) => format!("NOT NULL {}", names(table, &[*position])),
            Rule::Check(source) => format!("CHECK ({})", show_expr(self.0, table, source, style)?),
            Rule::ForeignKey(key) => self.foreign_key_text(table, key)?,
            Rule::Key(oid) => {
                table.indexes.iter().find(|it| it.oid == *oid).map_or(String::new(), |index| {
                    let kind =
                        if index.kind == IndexKind::PrimaryKey { "PRIMARY KEY" } else { "UNIQUE" };
                    let keys = names(table, &index.positions().collect::<Vec<_>>());
                    format!("{kind}{} ({keys}){}", nulls_clause(index), included(table, index))
                })
            }
        };
        let timing = match constraint.timing {
            Timing::NotDeferrable => "",
            Timing::InitiallyImmediate => " DEFERRABLE",
            Timing::InitiallyDeferred => " DEFERRABLE INITIALLY DEFERRED",
        };
        let enforcement = match constraint.enforcement {
            Enforcement::Valid => "",
            Enforcement::NotValid => " NOT VALID",
            Enforcement::NotEnforced => " NOT ENFORCED",
        };
        Ok(text + timing + enforcement)
    }

    fn foreign_key_text(self, table: &Table, key: &ForeignKey) -> Result<String> {
        let name = system::object_name(self, Type::REGCLASS, key.parent)?.unwrap_or_default();
        let theirs =
            self.table(key.parent)?.map(|it| names(&it, &key.parent_columns)).unwrap_or_default();
        let mut text =
            format!("FOREIGN KEY ({}) REFERENCES {name}({theirs})", names(table, &key.columns));
        text += if key.match_full { " MATCH FULL" } else { "" };
        for (event, action) in [("UPDATE", key.on_update), ("DELETE", key.on_delete)] {
            if action != KeyAction::NoAction {
                text += &format!(" ON {event} {}", action.keywords());
            }
        }
        if !key.cleared.is_empty() {
            text += &format!(" ({})", names(table, &key.cleared));
        }
        Ok(text)
    }

    pub fn qualified_name(self, table: &Table) -> Result<String> {
        let schema = self.schema_name(table.schema)?.unwrap_or_default();
        Ok(format!("{}.{}", quote_identifier(&schema), quote_identifier(&table.name)))
    }

    /// Returns a function's name, with its schema unless the search path finds it.
    pub fn function_name(self, function: &Function) -> Result<String> {
        if function.schema.is_built_in_schema()
            && self.full_search_path()?.contains(&function.schema)
        {
            return Ok(quote_identifier(&function.name).into_owned());
        }
        let found = self.functions(&Name { schema: None, name: function.name.clone() })?;
        let first = found.iter().find(|it| it.parameter_types == function.parameter_types);
        let name = quote_identifier(&function.name);
        Ok(match self.schema_name(function.schema)? {
            Some(schema) if first.is_none_or(|it| it.oid != function.oid) => {
                format!("{}.{name}", quote_identifier(&schema))
            }
            _ => name.into_owned(),
        })
    }
}

impl KeyAction {
    pub fn keywords(self) -> &'static str {
        match self {
            KeyAction::NoAction => "NO ACTION",
            KeyAction::Restrict => "RESTRICT",
            KeyAction::Cascade => "CASCADE",
            KeyAction::SetNull => "SET NULL",
            KeyAction::SetDefault => "SET DEFAULT",
        }
    }
}

/// Returns whether the first parenthesis follows a name, and closes at the very end.
fn is_call(text: &str) -> bool {
    let Some((name, rest)) = text.split_once('(') else { return false };
    let mut depths = rest.chars().scan(1, |depth, letter| {
        *depth += i32::from(letter == '(') - i32::from(letter == ')');
        Some(*depth)
    });
    !name.is_empty()
        && !name.contains([' ', ':', '[', '\''])
        && depths.any(|depth| depth == 0)
        && depths.next().is_none()
}

fn names(table: &Table, positions: &[usize]) -> String {
    positions
        .iter()
        .map(|&at| quote_identifier(&table.columns[at].name))
        .collect::<Vec<_>>()
        .join(", ")
}

fn included(table: &Table, index: &Index) -> String {
    if index.included.is_empty() {
        String::new()
    } else {
        format!(" INCLUDE ({})", names(table, &index.included))
    }
}

fn nulls_clause(index: &Index) -> &'static str {
    if index.nulls_not_distinct { " NULLS NOT DISTINCT" } else { "" }
}
