//! The text of a partition key, of a bound, and of the condition that a bound amounts to.

use tarn_catalog::Collation;
use tarn_catalog::{
    Datum, IndexColumn, IndexKey, PartitionBound, PartitionKey, RangeDatum, Relation,
};
use tarn_types::{Result, Type, Value, quote_identifier};

use super::definition::{class_text, collate_text};
use super::expr::Printer;
use super::{Style, key_expression, show_expr};
use crate::env::BinderEnv;

/// Returns what follows PARTITION BY.
pub fn partition_key_text(env: &dyn BinderEnv, table: &Relation) -> Result<Option<String>> {
    let Some(key) = &table.partition_key else { return Ok(None) };
    let column = |column: &IndexColumn| {
        let value = match &column.key {
            IndexKey::Column(at) => quote_identifier(&table.columns[*at].name).into_owned(),
            IndexKey::Expression(source) => key_expression(env, table, source, Style::Exact)?,
        };
        Ok(value + &collate_text(env, table, column)? + &class_text(env, column)?)
    };
    Ok(Some(format!(
        "{} ({})",
        key.strategy.name().to_uppercase(),
        joined(key.columns.iter().map(column))?
    )))
}

/// Returns what follows the name of a partition in ATTACH PARTITION.
pub fn bound_text(env: &dyn BinderEnv, table: &Relation) -> Result<Option<String>> {
    let Some(place) = &table.partition_of else { return Ok(None) };
    let parent = env.catalog().table(place.parent)?;
    let Some(key) = parent.as_ref().and_then(|parent| parent.partition_key.as_ref()) else {
        return Ok(None);
    };
    let literal = |Datum(value): &Datum, ty: Type| {
        let text = if value.is_null() { String::new() } else { ty.to_text(value, env)? };
        let is_unsigned = text.starts_with(|first: char| first.is_ascii_digit());
        Ok(match value {
            Value::Null => "NULL".to_owned(),
            Value::Bool(truth) => truth.to_string(),
            _ if is_unsigned
                && (ty == Type::INT4 || (ty == Type::NUMERIC && text.contains('.'))) =>
            {
                text
            }
            _ => format!("'{}'", text.replace('\'', "''")),
        })
    };
    let end = |datums: &[RangeDatum]| {
        joined(datums.iter().zip(&key.columns).map(|(datum, column)| match datum {
            RangeDatum::MinValue => Ok("MINVALUE".to_owned()),
            RangeDatum::Value(datum) => literal(datum, column.ty),
            RangeDatum::MaxValue => Ok("MAXVALUE".to_owned()),
        }))
    };
    Ok(Some(match &place.bound {
        PartitionBound::Range { from, to } => {
            format!("FOR VALUES FROM ({}) TO ({})", end(from)?, end(to)?)
        }
        PartitionBound::List(values) => format!(
            "FOR VALUES IN ({})",
            joined(values.iter().map(|datum| literal(datum, key.columns[0].ty)))?
        ),
        PartitionBound::Hash { modulus, remainder } => {
            format!("FOR VALUES WITH (modulus {modulus}, remainder {remainder})")
        }
        PartitionBound::Default => "DEFAULT".to_owned(),
    }))
}

/// Returns the condition that the bounds of a partition and of its ancestors put on its rows.
pub fn partition_constraint_text(env: &dyn BinderEnv, table: &Relation) -> Result<Option<String>> {
    let mut terms = Vec::new();
    let mut place = table.partition_of.clone();
    for parent in env.catalog().ancestors(table)? {
        if let Some((key, place)) = parent.partition_key.as_ref().zip(place) {
            terms.splice(..0, Conditions::new(env, &parent, key)?.of(&place.bound)?);
        }
        place = parent.partition_of.clone();
    }
    Ok((!terms.is_empty()).then(|| combined(terms, "AND")))
}

fn joined(texts: impl Iterator<Item = Result<String>>) -> Result<String> {
    Ok(texts.collect::<Result<Vec<_>>>()?.join(", "))
}

fn combined(terms: Vec<String>, operator: &str) -> String {
    if terms.len() == 1 {
        terms.concat()
    } else {
        format!("({})", terms.join(&format!(" {operator} ")))
    }
}

/// Words the bounds of one table's partitions as conditions.
struct Conditions<'a> {
    printer: Printer<'a>,
    key: &'a PartitionKey,
    /// The text of each column of the key.
    subjects: Vec<String>,
}

impl<'a> Conditions<'a> {
    fn new(env: &'a dyn BinderEnv, table: &'a Relation, key: &'a PartitionKey) -> Result<Self> {
        let subjects = key.columns.iter().map(|column| match &column.key {
            IndexKey::Column(at) => Ok(quote_identifier(&table.columns[*at].name).into_owned()),
            IndexKey::Expression(source) => show_expr(env, table, source, Style::Exact),
        });
        let printer =
            Printer { env, table, style: Style::Exact, subjects: Vec::new(), has_images: false };
        Ok(Conditions { printer, key, subjects: subjects.collect::<Result<_>>()? })
    }

    /// Returns the terms that must all hold.
    fn of(&self, bound: &PartitionBound) -> Result<Vec<String>> {
        let Printer { env, table, .. } = self.printer;
        Ok(match bound {
            PartitionBound::Range { from, to } => {
                [self.not_null(), self.within(from, to)?].concat()
            }
            PartitionBound::List(values) => self.among(values)?,
            PartitionBound::Hash { modulus, remainder } => {
                vec![format!(
                    "satisfies_hash_partition('{}'::oid, {modulus}, {remainder}, {})",
                    table.oid,
                    self.subjects.join(", ")
                )]
            }
            PartitionBound::Default => {
                let mut others = env.catalog().newest().partition_bounds(table.oid)?;
                others.sort_by(|a, b| a.1.cmp(&b.1));
                let mut values = Vec::new();
                let mut ranges = Vec::new();
                for (_, other) in others {
                    match other {
                        PartitionBound::List(listed) => values.extend(listed),
                        PartitionBound::Range { from, to } => {
                            ranges.push(combined(self.within(&from, &to)?, "AND"))
                        }
                        PartitionBound::Hash { .. } | PartitionBound::Default => {}
                    }
                }
                values.sort();
                let taken = match (values.is_empty(), ranges.is_empty()) {
                    (true, true) => return Ok(Vec::new()),
                    (true, false) => [self.not_null(), vec![combined(ranges, "OR")]].concat(),
                    (false, _) => self.among(&values)?,
                };
                vec![format!("(NOT {})", combined(taken, "AND"))]
            }
        })
    }

    fn not_null(&self) -> Vec<String> {
        self.subjects.iter().map(|subject| format!("({subject} IS NOT NULL)")).collect()
    }

    fn constant(&self, column: usize, Datum(value): &Datum) -> Result<String> {
        let IndexColumn { ty, collation, .. } = self.key.columns[column];
        let typmod = self.key.columns[column]
            .position()
            .map_or(-1, |at| self.printer.table.columns[at].typmod);
        let catalog = self.printer.env.catalog();
        let named = collation.filter(|collation| collation.oid != Collation::oid_for(ty, None));
        let name = named.map_or(Ok(None), |collation| catalog.collation_name(collation.oid))?;
        Ok(self.printer.constant(value, ty, typmod)?
            + &name.map_or(String::new(), |name| format!(" COLLATE {name}")))
    }

    /// Returns a column of the key as the operand of a comparison.
    fn operand(&self, column: usize) -> String {
        let subject = &self.subjects[column];
        if self.key.columns[column].ty == Type::VARCHAR {
            format!("({subject})::text")
        } else {
            subject.clone()
        }
    }

    fn compare(&self, column: usize, operator: &str, datum: &Datum) -> Result<String> {
        Ok(format!("({} {operator} {})", self.operand(column), self.constant(column, datum)?))
    }

    fn among(&self, values: &[Datum]) -> Result<Vec<String>> {
        let present: Vec<_> = values.iter().filter(|datum| !datum.0.is_null()).collect();
        let test = match present[..] {
            [] => None,
            [only] => Some(self.compare(0, "=", only)?),
            _ => Some(format!(
                "({} = ANY (ARRAY[{}]))",
                self.operand(0),
                joined(present.iter().map(|datum| self.constant(0, datum)))?
            )),
        };
        Ok(match present.len() < values.len() {
            true => vec![combined(
                [format!("({} IS NULL)", self.subjects[0])].into_iter().chain(test).collect(),
                "OR",
            )],
            false => self.not_null().into_iter().chain(test).collect(),
        })
    }

    fn within(&self, from: &[RangeDatum], to: &[RangeDatum]) -> Result<Vec<String>> {
        let mut terms = Vec::new();
        while let RangeDatum::Value(datum) = &from[terms.len()]
            && from[terms.len()] == to[terms.len()]
        {
            terms.push(self.compare(terms.len(), "=", datum)?);
        }
        let first = terms.len();
        for (end, is_lower) in [(from, true), (to, false)] {
            let mut arms = Vec::new();
            let mut equal = Vec::new();
            for (column, datum) in end.iter().enumerate().skip(first) {
                let RangeDatum::Value(datum) = datum else { break };
                let operator = match (is_lower, end.get(column + 1)) {
                    (true, None | Some(RangeDatum::MinValue)) => ">=",
                    (true, _) => ">",
                    (false, Some(RangeDatum::MaxValue)) => "<=",
                    (false, _) => "<",
                };
                arms.push(combined(
                    [&equal[..], &[self.compare(column, operator, datum)?]].concat(),
                    "AND",
                ));
                equal.push(self.compare(column, "=", datum)?);
            }
            terms.extend((!arms.is_empty()).then(|| combined(arms, "OR")));
        }
        Ok(if terms.is_empty() { vec!["true".to_owned()] } else { terms })
    }
}
