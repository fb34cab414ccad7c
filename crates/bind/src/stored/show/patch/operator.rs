//! Naming an extension's operator with its schema, as `OPERATOR(public.~~)`.
//!
//! That form has a precedence of its own, and keywords such as LIKE and IN have no such form, so
//! more than the operator may have to change. A stored text is the deparser's, so an operand has the
//! tokens there that it has when it is deparsed alone, perhaps in parentheses.

use tarn_types::{Error, Result};

use super::Patch;
use crate::binder::{OperatorForm, OperatorUse};

impl Patch<'_> {
    pub(super) fn operator(
        &mut self,
        first: usize,
        OperatorUse { name, form, .. }: OperatorUse,
    ) -> Result<()> {
        let is = |at: usize, word: &str| self.text(at).eq_ignore_ascii_case(word);
        let keyword = first + usize::from(is(first, "not"));
        let is_spelled_out = is(first, "operator");
        let last = match form {
            _ if is_spelled_out => self.closing(first + 1),
            OperatorForm::Similar(_) => keyword + 1,
            _ => keyword,
        };
        if !is_spelled_out && !name.starts_with("OPERATOR") {
            return Ok(());
        }
        let quantifier = if keyword == first { "ANY" } else { "ALL" };
        let text = match form {
            OperatorForm::Subquery if is(keyword, "in") => format!("{name} {quantifier}"),
            OperatorForm::Plain | OperatorForm::Subquery => name,
            OperatorForm::Compound(operand) => {
                let end = self.operand_end(last + 1, &operand)?;
                self.append(end, ")");
                format!("{name} (")
            }
            OperatorForm::Similar(arguments) => {
                let mut end = last;
                for (index, argument) in arguments.iter().enumerate() {
                    if index > 0 {
                        end += 1;
                        self.replace(end, end, ",".into());
                    }
                    end = self.operand_end(end + 1, argument)?;
                }
                self.append(end, ")");
                format!("{name} pg_catalog.similar_to_escape(")
            }
            OperatorForm::Between { subject, low, high, at_most } => {
                // The subject is a dotted name.
                let start = (0..first)
                    .rev()
                    .step_by(2)
                    .find(|&at| at == 0 || self.text(at - 1) != ".")
                    .unwrap_or(0);
                let and = self.operand_end(last + 1, &low)? + 1;
                self.append(self.operand_end(and + 1, &high)?, "))");
                self.replace(and, and, format!(") AND {subject} {at_most} ("));
                let opening = if keyword == first { "(" } else { "NOT (" };
                self.replace(start, last, format!("{opening}{subject} {name} ("));
                return Ok(());
            }
            OperatorForm::List(ty) => {
                self.append(last + 1, "ARRAY[");
                self.append(self.closing(last + 1) - 1, &format!("]::{ty}[]"));
                format!("{name} {quantifier}")
            }
        };
        self.replace(first, last, text);
        Ok(())
    }

    /// Returns the last token of an operand.
    fn operand_end(&self, first: usize, operand: &str) -> Result<usize> {
        let tokens =
            pg_query::scan_tokens(operand).map_err(|error| Error::internal(error.to_string()))?;
        let mut texts =
            tokens.iter().map(|token| &operand[token.start as usize..token.end as usize]);
        let is_bare = (first..).zip(&mut texts).all(|(at, text)| self.text(at) == text);
        match self.text(first) {
            _ if is_bare => Ok(first + tokens.len() - 1),
            "(" => Ok(self.closing(first)),
            _ => Err(Error::unsupported("showing this operator with its schema")),
        }
    }

    /// Returns the parenthesis that closes another.
    fn closing(&self, open: usize) -> usize {
        let mut depth = 0;
        let is_closing = |&token: &usize| {
            depth += i32::from(self.text(token) == "(") - i32::from(self.text(token) == ")");
            depth == 0
        };
        (open..self.tokens.len()).find(is_closing).unwrap_or(open)
    }

    fn append(&mut self, token: usize, text: &str) {
        if let Some(token) = self.tokens.get(token) {
            *self.suffixes.entry(token.end as usize).or_default() += text;
        }
    }
}
