//! Keeping the names that a text's columns and tables took from a function which has been renamed.

use tarn_types::quote_identifier;

use super::Patch;

/// What can follow an item of a select list.
const AFTER_RESULT: [&str; 18] = [
    "",
    ",",
    ")",
    ";",
    "from",
    "where",
    "group",
    "having",
    "window",
    "order",
    "limit",
    "offset",
    "fetch",
    "for",
    "union",
    "intersect",
    "except",
    "on",
];

impl Patch<'_> {
    fn is(&self, token: usize, word: &str) -> bool {
        self.text(token).eq_ignore_ascii_case(word)
    }

    /// Returns the first token, from `first` on, that is outside any brackets or CASE and passes a test.
    fn find_outer(&self, first: usize, test: impl Fn(usize) -> bool) -> usize {
        let mut depth = 0;
        let is_found = |&token: &usize| {
            let is_outer = depth == 0;
            depth += i32::from(["(", "[", "case"].iter().any(|word| self.is(token, word)));
            depth -= i32::from([")", "]", "end"].iter().any(|word| self.is(token, word)));
            is_outer && test(token)
        };
        (first..self.tokens.len()).find(is_found).unwrap_or(self.tokens.len())
    }

    /// Puts an alias after a token, unless binding the text twice has done so already.
    fn add_alias(&mut self, token: usize, keyword: &str, name: &str) {
        let alias = format!("{keyword} {}", quote_identifier(name));
        let suffix = self.suffixes.entry(self.tokens[token].end as usize).or_default();
        if !suffix.ends_with(&alias) {
            suffix.push_str(&alias);
        }
    }

    pub(super) fn name_result(&mut self, first: usize, name: &str) {
        if self.old_names.contains(&name) {
            let ends = |token| {
                AFTER_RESULT.iter().any(|word| self.is(token, word))
                    && !self.is(token - 1, "within")
            };
            self.add_alias(self.find_outer(first, ends) - 1, " AS", name);
        }
    }

    pub(super) fn name_call(&mut self, first: usize, name: &str) {
        if !self.old_names.contains(&name) {
            return;
        }
        // Under ROWS FROM, the alias follows the whole list.
        let is_listed = first >= 3 && self.is(first - 3, "rows") && self.is(first - 1, "(");
        let open = if is_listed { first - 1 } else { self.name_at(first).0 + 1 };
        let mut last = self.find_outer(open, |token| token > open) - 1;
        // A call that shows its table's old columns has been given its alias.
        if self.edits.contains_key(&(self.tokens[last].start as usize)) {
            return;
        }
        if self.is(last + 1, "with") && self.is(last + 2, "ordinality") {
            last += 2;
        }
        self.add_alias(last + usize::from(self.is(last + 1, "as")), "", name);
    }
}
