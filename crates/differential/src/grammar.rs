//! Reads the types, values and productions in `grammar/`. Each file's header gives its form.

use std::collections::BTreeMap;

type Text = &'static str;

const PRODUCTIONS: &[Text] = &[
    include_str!("../grammar/operands.txt"),
    include_str!("../grammar/search.txt"),
    include_str!("../grammar/numbers.txt"),
    include_str!("../grammar/text.txt"),
    include_str!("../grammar/datetime.txt"),
    include_str!("../grammar/containers.txt"),
    include_str!("../grammar/aggregates.txt"),
    include_str!("../grammar/built_in.txt"),
    include_str!("../grammar/user_types.txt"),
];

/// A type, by the one word that the grammar has for it.
pub(crate) type Type = Text;

#[derive(Clone, Copy)]
pub(crate) struct Production {
    /// A type or a variable. Empty where it does not matter.
    pub result: Text,
    pub sql: Text,
}

#[derive(Default)]
pub(crate) struct Grammar {
    /// The lists of values, by section and name.
    lists: BTreeMap<(Text, Text), Vec<Text>>,
    /// The productions, by section.
    productions: BTreeMap<Text, Vec<Production>>,
}

impl Grammar {
    pub fn load() -> Grammar {
        let mut grammar = Grammar::default();
        for (section, line) in lines(include_str!("../grammar/values.txt")) {
            let (name, items) = line.split_once(": ").expect("a list has a name");
            grammar.lists.entry((section, name)).or_default().extend(items.split(" ; "));
        }
        for (section, line) in PRODUCTIONS.iter().copied().flat_map(lines) {
            let (result, sql) = line.split_once(" <- ").unwrap_or(("", line));
            grammar.productions.entry(section).or_default().push(Production { result, sql });
        }
        grammar
    }

    /// A list of values, which is empty if the grammar has no such list.
    pub fn list(&self, section: Text, name: Text) -> &[Text] {
        self.lists.get(&(section, name)).map_or(&[], Vec::as_slice)
    }

    /// The types that a variable stands for.
    pub fn variable(&self, name: Text) -> &[Type] {
        self.list("variables", name)
    }

    pub fn sql_name(&self, ty: Type) -> Text {
        self.list("names", ty).first().unwrap_or(&ty)
    }

    pub fn productions(&self, section: Text) -> &[Production] {
        &self.productions[section]
    }

    pub fn can_yield(&self, production: &Production, ty: Type) -> bool {
        production.result == ty || self.variable(production.result).contains(&ty)
    }
}

/// Each line that says something, with its section.
fn lines(file: Text) -> impl Iterator<Item = (Text, Text)> {
    let mut section = "";
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(move |line| {
        match line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(name) => section = name,
            None => return Some((section, line)),
        }
        None
    })
}
