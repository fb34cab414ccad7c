//! The rows of JSON_TABLE.
//!
//! A row is an array with two elements for each of the table's paths: the item that the path gave, and that item's
//! number. Both are null in the rows of the path's siblings. The binder computes the columns from these.

use super::eval::Context;
use super::item::Zones;
use super::{Found, is_silent, variables};
use crate::error::Result;
use crate::function::{Call, Rows};
use crate::jsonpath::Path;
use crate::size::check_size;

use crate::value::{Jsonb, Value};

/// The arguments are the document, the paths, the variables, whether an error gives no rows, and
/// for each path but the first the position of its parent, which comes before it.
pub(super) fn rows(call: &Call) -> Result<Rows> {
    let paths = call.array(1)?.elements().iter().map(|path| Path::parse(path.as_str()?));
    let paths = paths.collect::<Result<Vec<_>>>()?;
    let mut children = vec![Vec::new(); paths.len()];
    for (child, parent) in (1..).zip(call.array(4)?.elements()) {
        children[parent.as_int()? as usize].push(child);
    }
    let mut row = vec![Value::Null; 2 * paths.len()];
    let context = Context { variables: &variables(call)?, zones: Zones::Allowed, env: call.env };
    let table = Table { paths, children, context, is_silent: is_silent(call) };
    let mut rows = Vec::new();
    table.expand(0, call.jsonb(0)?, &mut row, &mut rows)?;
    Ok(Box::new(rows.into_iter().map(Value::array).map(Ok)))
}

struct Table<'a> {
    paths: Vec<Path>,
    children: Vec<Vec<usize>>,
    context: Context<'a>,
    is_silent: bool,
}

impl Table<'_> {
    /// Adds the rows of one path, in which `row` has the elements of its ancestors.
    fn expand(
        &self,
        path: usize,
        document: &Jsonb,
        row: &mut [Value],
        rows: &mut Vec<Vec<Value>>,
    ) -> Result<()> {
        let items = match Found::by(&self.paths[path], document, &self.context)? {
            Found { error: None, items, .. } => items,
            Found { error: Some(error), .. } if !self.is_silent => return Err(error),
            _ => Vec::new(),
        };
        for (number, item) in (1_i64..).zip(items) {
            row[2 * path] = item.json.clone().into();
            row[2 * path + 1] = Jsonb::Number(number.into()).into();
            let before = rows.len();
            for &child in &self.children[path] {
                self.expand(child, &item.json, row, rows)?;
            }
            if rows.len() == before {
                check_size(rows.len() * size_of_val(row))?;
                rows.push(row.to_vec());
            }
        }
        row[2 * path..][..2].fill(Value::Null);
        Ok(())
    }
}
