//! The names under which operators can be called as functions, such as `int4pl` for `+`.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{Function, Registry};
use crate::ty::Type;

/// Each line of the file has a function, its operator, and the types of the operands. A prefix
/// operator has `-` for the left one.
fn all() -> impl Iterator<Item = (&'static str, &'static str, Vec<Type>)> {
    include_str!("operator_names.txt").lines().filter_map(|line| {
        let mut words = line.split(' ');
        let name = words.next()?;
        let symbol = words.next()?;
        Some((name, symbol, words.filter_map(|ty| Type::from_name(ty).ok()).collect()))
    })
}

pub(super) fn register(r: &mut Registry) {
    for (name, symbol, operands) in all() {
        let fits = |function: &&Function| function.signature.arguments == operands;
        let Some(&operator) = r.operators.get(symbol).into_iter().flatten().find(fits) else {
            continue;
        };
        let overloads = r.functions.entry(name).or_default();
        if !overloads.iter().any(|known| fits(&known)) {
            overloads.push(Function { name, ..operator });
        }
    }
}

/// Returns the name of the function behind an operator.
pub fn operator_function(operator: &Function) -> Option<&'static str> {
    type Names = HashMap<(&'static str, Vec<Type>), &'static str>;
    static NAMES: LazyLock<Names> = LazyLock::new(|| {
        all().map(|(name, symbol, operands)| ((symbol, operands), name)).collect()
    });
    NAMES.get(&(operator.name, operator.signature.arguments.to_vec())).copied()
}
