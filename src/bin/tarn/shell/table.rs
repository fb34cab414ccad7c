//! Lays out a result as psql does.

use std::fmt::{self, Write};

use unicode_width::UnicodeWidthStr;

const TAB_WIDTH: usize = 8;

pub struct Table {
    headings: Vec<String>,
    is_numeric: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Takes each column's name, and whether it holds numbers, which are aligned to the right.
    pub fn new(columns: impl Iterator<Item = (String, bool)>) -> Self {
        let (headings, is_numeric) = columns.map(|(name, flag)| (printable(name), flag)).unzip();
        Self { headings, is_numeric, rows: Vec::new() }
    }

    pub fn push(&mut self, cells: Vec<String>) {
        self.rows.push(cells.into_iter().map(printable).collect());
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = vec![0; self.headings.len()];
        for cells in std::iter::once(&self.headings).chain(&self.rows) {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.split('\n').map(str::width).fold(*width, usize::max);
            }
        }
        widths
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let widths = self.widths();
        write_row(out, &self.headings, &widths, |_, spare| spare / 2)?;
        let rules: Vec<_> = widths.iter().map(|width| "-".repeat(width + 2)).collect();
        writeln!(out, "{}", rules.join("+"))?;
        let indent = |column: usize, spare| if self.is_numeric[column] { spare } else { 0 };
        for cells in &self.rows {
            write_row(out, cells, &widths, indent)?;
        }
        let count = self.rows.len();
        writeln!(out, "({count} {})", if count == 1 { "row" } else { "rows" })
    }
}

/// `indent` says how much of a column's spare width goes in front of its text.
fn write_row(
    out: &mut impl Write,
    cells: &[String],
    widths: &[usize],
    indent: impl Fn(usize, usize) -> usize,
) -> fmt::Result {
    let mut cells: Vec<_> = cells.iter().map(|cell| cell.split('\n').peekable()).collect();
    while cells.iter_mut().any(|lines| lines.peek().is_some()) {
        let pieces = cells.iter_mut().enumerate().map(|(column, lines)| {
            let text = lines.next().unwrap_or_default();
            let spare = widths[column] - text.width();
            let before = indent(column, spare);
            let more = if lines.peek().is_some() { '+' } else { ' ' };
            format!(" {}{text}{}{more}", " ".repeat(before), " ".repeat(spare - before))
        });
        writeln!(out, "{}", pieces.collect::<Vec<_>>().join("|").trim_end())?;
    }
    Ok(())
}

/// Spells out control characters, which would break the layout or command the terminal.
fn printable(text: String) -> String {
    if !text.contains(char::is_control) {
        return text;
    }
    let mut shown = String::new();
    let mut last_tab_stop = 0;
    for character in text.chars() {
        match character {
            '\t' => {
                let spaces = TAB_WIDTH - shown[last_tab_stop..].width() % TAB_WIDTH;
                shown.push_str(&" ".repeat(spaces));
            }
            '\r' => shown.push_str("\\r"),
            _ if character == '\n' || !character.is_control() => shown.push(character),
            _ => shown.push_str(&format!("\\x{:02X}", u32::from(character))),
        }
        if matches!(character, '\t' | '\n') {
            last_tab_stop = shown.len();
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligns_numbers_wide_characters_and_several_lines() {
        let mut table = Table::new([("name".into(), false), ("n".into(), true)].into_iter());
        table.push(vec!["湖\na\tb".into(), "7".into()]);
        table.push(vec!["\x1b".into(), "100".into()]);
        let expected = [
            "   name    |  n",
            "-----------+-----",
            " 湖       +|   7",
            " a       b |",
            " \\x1B      | 100",
            "(2 rows)",
        ];
        assert_eq!(table.to_string().lines().collect::<Vec<_>>(), expected);
    }
}
