//! SQL identifiers for the columns that another program has named.

use std::collections::{BTreeMap, BTreeSet};

const IDENTIFIER_BYTES_MAX: usize = 63;

/// Makes distinct identifiers of another program's names for columns. A name that is fit for SQL
/// stays as it is.
///
/// SQL cuts a long name short. If several long names would be cut to the same identifier, none of
/// them gets it. Otherwise a query that spells out one of the names would read another column.
pub fn of_names(names: &[&str]) -> Vec<String> {
    let cut = |name: &str, bytes: usize| name[..name.floor_char_boundary(bytes)].replace('\0', "_");
    let stem = |at: usize| match names[at] {
        "" => "column".to_owned(),
        name => cut(name, IDENTIFIER_BYTES_MAX),
    };
    let mut claimants = BTreeMap::<_, Vec<_>>::new();
    (0..names.len()).for_each(|at| claimants.entry(stem(at)).or_default().push(at));
    let mut taken: BTreeSet<_> = claimants.keys().cloned().collect();
    let mut identifiers = vec![String::new(); names.len()];
    for (stem, mut group) in claimants {
        // The outcome must not depend on the order of a file's columns.
        group.sort_by_key(|&at| (names[at] != stem, names[at]));
        let first = names[group[0]];
        let mut numbers = 1..;
        let is_plain =
            first == stem || (!first.is_empty() && group.iter().all(|&at| names[at] == first));
        for (rank, at) in group.into_iter().enumerate() {
            let numbered = |number: usize| {
                let suffix = format!("_{number}");
                cut(&stem, IDENTIFIER_BYTES_MAX - suffix.len()) + &suffix
            };
            let mut free = numbers.by_ref().map(numbered).filter(|name| taken.insert(name.clone()));
            identifiers[at] =
                if is_plain && rank == 0 { stem.clone() } else { free.next().unwrap_or_default() };
        }
    }
    identifiers
}
