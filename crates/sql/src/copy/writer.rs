//! Writes rows as lines of COPY data, in text or CSV format.

use tarn_bind::{CopyOptions, Csv, Header};

/// Builds one line at a time, in a buffer that it reuses.
pub struct LineWriter {
    options: CopyOptions,
    line: Vec<u8>,
    /// How many fields the line has so far.
    fields: usize,
}

impl LineWriter {
    pub fn new(options: &CopyOptions) -> Self {
        Self { options: options.clone(), line: Vec::new(), fields: 0 }
    }

    /// Returns the header line, if the options ask for one.
    pub fn header(&mut self, columns: &[String]) -> Option<&[u8]> {
        if self.options.header == Header::Absent {
            return None;
        }
        for column in columns {
            self.append(Some(column.as_bytes()), false);
        }
        Some(self.end_line())
    }

    /// Adds the next field of a row. `None` is null.
    pub fn field(&mut self, value: Option<&[u8]>) {
        let force_quote = self.options.csv.as_ref().is_some_and(|csv| csv.force_quote[self.fields]);
        self.append(value, force_quote);
    }

    /// Returns the finished line, with its ending.
    pub fn end_line(&mut self) -> &[u8] {
        if std::mem::take(&mut self.fields) == 0 {
            self.line.clear();
        }
        self.line.push(b'\n');
        &self.line
    }

    fn append(&mut self, value: Option<&[u8]>, force_quote: bool) {
        let CopyOptions { delimiter, ref null, ref csv, column_count, .. } = self.options;
        match self.fields {
            0 => self.line.clear(),
            _ => self.line.push(delimiter),
        }
        self.fields += 1;
        match (value, csv) {
            (None, _) => self.line.extend_from_slice(null),
            (Some(value), None) => write_escaped(value, delimiter, &mut self.line),
            (Some(value), Some(csv)) => {
                let is_special = |byte| [delimiter, csv.quote, b'\n', b'\r'].contains(byte);
                // Readers before PostgreSQL 18 take a bare `\.` for the end of the data.
                let is_marker = column_count == 1 && value == b"\\.";
                if force_quote || value == null || is_marker || value.iter().any(is_special) {
                    write_quoted(value, csv, &mut self.line);
                } else {
                    self.line.extend_from_slice(value);
                }
            }
        }
    }
}

fn write_escaped(mut value: &[u8], delimiter: u8, out: &mut Vec<u8>) {
    let is_special = |&byte: &u8| matches!(byte, 0x08..=0x0d | b'\\') || byte == delimiter;
    while let Some(at) = value.iter().position(is_special) {
        let letter = match value[at] {
            control @ 0x08..=0x0d => b"btnvfr"[usize::from(control - 0x08)],
            other => other,
        };
        out.extend_from_slice(&value[..at]);
        out.extend_from_slice(&[b'\\', letter]);
        value = &value[at + 1..];
    }
    out.extend_from_slice(value);
}

fn write_quoted(value: &[u8], csv: &Csv, out: &mut Vec<u8>) {
    out.push(csv.quote);
    let mut written = 0;
    for at in memchr::memchr2_iter(csv.quote, csv.escape, value) {
        out.extend_from_slice(&value[written..at]);
        out.push(csv.escape);
        written = at;
    }
    out.extend_from_slice(&value[written..]);
    out.push(csv.quote);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::copy::fixtures::{columns, options};

    fn write(clause: &str, rows: &[[Option<&str>; 2]]) -> String {
        let mut writer = LineWriter::new(&options(&format!("TO STDOUT {clause}")).unwrap());
        let mut data = writer.header(&columns()).unwrap_or_default().to_vec();
        for row in rows {
            row.iter().for_each(|field| writer.field(field.map(str::as_bytes)));
            data.extend_from_slice(writer.end_line());
        }
        String::from_utf8(data).unwrap()
    }

    #[test]
    fn text() {
        let rows = [[None, Some("")], [Some("\\N|"), Some("\x08\t\n\x0b\x0c\r")]];
        assert_eq!(write("(delimiter '|')", &rows), "\\N|\n\\\\N\\||\\b\\t\\n\\v\\f\\r\n");
    }

    #[test]
    fn csv() {
        let rows = [[None, Some("")], [Some("x"), Some("\"\\,")]];
        assert_eq!(write("CSV", &rows), ",\"\"\nx,\"\"\"\\,\"\n");
        assert_eq!(
            write("CSV HEADER ESCAPE '\\' FORCE QUOTE a", &rows),
            "a,b\n,\"\"\n\"x\",\"\\\"\\\\,\"\n"
        );
    }
}
