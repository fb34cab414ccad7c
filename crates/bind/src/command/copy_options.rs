//! The options of a COPY statement, checked as PostgreSQL checks them.

use pg_query::protobuf::DefElem;
use pg_query::{Node, NodeEnum};
use tarn_catalog::LakeOptions;
use tarn_types::Charset;
use tarn_types::{Error, Format, Neutral, Result, Type, bail, err};

use crate::parse::parse;

/// How rows are laid out in COPY data.
#[derive(Clone, Debug)]
pub struct CopyOptions {
    /// `None` for the client's encoding.
    pub encoding: Option<Charset>,
    pub layout: CopyFormat,
    pub delimiter: u8,
    pub null: Vec<u8>,
    pub header: Header,
    /// `None` for the text format.
    pub csv: Option<Csv>,
    pub column_count: usize,
    /// The text that stands for a column's default.
    pub default: Option<Vec<u8>>,
    /// `None` if a value that its type rejects fails the statement.
    pub skipping: Option<Skipping>,
    /// The positions of the columns that name folders. The files do not have these columns, and
    /// the other options do not count them.
    pub partition_by: Vec<usize>,
}

/// ON_ERROR ignore.
#[derive(Clone, Copy, Debug)]
pub struct Skipping {
    /// The most rows that may be skipped.
    pub limit: Option<u64>,
    pub verbosity: Verbosity,
}

/// Which notices tell of skipped rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    Silent,
    Total,
    EachRow,
}

#[derive(Clone, Debug)]
pub enum CopyFormat {
    /// Text or CSV, to which all the other options belong.
    Lines,
    Binary,
    Parquet(LakeOptions),
}

/// The lake interprets these options.
const PARQUET_OPTIONS: [&str; 3] = ["compression", "compression_level", "row_group_size"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// Present, and it must name the columns.
    Match,
}

/// The options of the CSV format. Each list has an entry for every column.
#[derive(Clone, Debug)]
pub struct Csv {
    pub quote: u8,
    pub escape: u8,
    pub force_quote: Vec<bool>,
    pub force_not_null: Vec<bool>,
    pub force_null: Vec<bool>,
}

impl CopyOptions {
    /// Reads the options of a whole COPY statement, without looking for its table.
    pub fn from_sql(statement: &str, columns: &[String]) -> Result<CopyOptions> {
        match parse(statement)?.first().map(|statement| &statement.tree) {
            Some(NodeEnum::CopyStmt(copy)) => {
                CopyOptions::parse(&copy.options, copy.is_from, columns)
            }
            _ => bail!(SYNTAX_ERROR, "the statement is not a COPY"),
        }
    }

    /// Reads the options of a statement that copies `columns`.
    pub fn parse(options: &[Node], is_from: bool, columns: &[String]) -> Result<Self> {
        let given = WrittenOptions::collect(options)?;
        let partition_by = given.partition_by(columns, is_from)?;
        let stored = (0..columns.len()).filter(|at| !partition_by.contains(at));
        let columns = &Vec::from_iter(stored.map(|at| columns[at].clone()));
        let format = given.text("format")?.unwrap_or("text".into());
        let layout = given.layout(&format, is_from)?;
        let skipping = given.skipping(&format, is_from)?;
        let is_csv = format == "csv";
        let encoding = given.text("encoding")?.map(|name| {
            let invalid = || {
                err!(
                    INVALID_PARAMETER_VALUE,
                    "argument to option \"encoding\" must be a valid encoding name"
                )
            };
            Charset::named(&name).ok_or_else(invalid)?.supported()
        });
        let encoding = encoding.transpose()?;
        given.check_applicable(is_csv, is_from)?;

        let delimiter = given.byte("delimiter")?.unwrap_or(if is_csv { b',' } else { b'\t' });
        let null = given.text("null")?.unwrap_or_else(|| if is_csv { "" } else { "\\N" }.into());
        let quote = given.byte("quote")?.unwrap_or(b'"');
        let csv = Csv {
            quote,
            escape: given.byte("escape")?.unwrap_or(quote),
            force_quote: given.columns("force_quote", columns)?,
            force_not_null: given.columns("force_not_null", columns)?,
            force_null: given.columns("force_null", columns)?,
        };
        let options = Self {
            encoding,
            layout,
            delimiter,
            null: null.into_bytes(),
            header: given.header(is_from)?,
            csv: is_csv.then_some(csv),
            column_count: columns.len(),
            default: given.text("default")?.map(String::into_bytes),
            skipping,
            partition_by,
        };
        options.check_unambiguous()?;
        options.check_default(is_from)?;
        Ok(options)
    }

    pub fn format(&self) -> Format {
        if let CopyFormat::Lines = self.layout { Format::Text } else { Format::Binary }
    }

    fn check_default(&self, is_from: bool) -> Result<()> {
        let Some(default) = &self.default else { return Ok(()) };
        if default.contains(&b'\r') || default.contains(&b'\n') {
            bail!(
                INVALID_PARAMETER_VALUE,
                "COPY default representation cannot use newline or carriage return"
            );
        }
        let problem = if !is_from {
            "COPY DEFAULT cannot be used with COPY TO"
        } else if default.contains(&self.delimiter) {
            "COPY delimiter character must not appear in the DEFAULT specification"
        } else if self.csv.as_ref().is_some_and(|csv| default.contains(&csv.quote)) {
            "CSV quote character must not appear in the DEFAULT specification"
        } else if *default == self.null {
            "NULL specification and DEFAULT specification cannot be the same"
        } else {
            return Ok(());
        };
        Err(err!(FEATURE_NOT_SUPPORTED, "{problem}"))
    }

    fn check_unambiguous(&self) -> Result<()> {
        let Self { delimiter, null, .. } = self;
        let quote = self.csv.as_ref().map(|csv| csv.quote);
        let problem = if b"\r\n".contains(delimiter) {
            "COPY delimiter cannot be newline or carriage return"
        } else if null.contains(&b'\r') || null.contains(&b'\n') {
            "COPY null representation cannot use newline or carriage return"
        } else if quote.is_none() && matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') {
            &format!("COPY delimiter cannot be \"{}\"", char::from(*delimiter))
        } else if quote == Some(*delimiter) {
            "COPY delimiter and quote must be different"
        } else if null.contains(delimiter) {
            "COPY delimiter character must not appear in the NULL specification"
        } else if quote.is_some_and(|quote| null.contains(&quote)) {
            "CSV quote character must not appear in the NULL specification"
        } else {
            return Ok(());
        };
        Err(err!(INVALID_PARAMETER_VALUE, "{problem}"))
    }
}

/// The options as they were written: known ones, each at most once.
struct WrittenOptions<'a>(Vec<&'a DefElem>);

impl<'a> WrittenOptions<'a> {
    fn collect(options: &'a [Node]) -> Result<Self> {
        let mut given = Self(Vec::new());
        for option in options {
            let Some(NodeEnum::DefElem(option)) = &option.node else {
                return Err(Error::internal("a COPY option is not a definition"));
            };
            match option.defname.as_str() {
                "format" | "delimiter" | "null" | "header" | "quote" | "escape" | "force_quote"
                | "force_not_null" | "force_null" | "encoding" | "freeze" => {}
                name if PARQUET_OPTIONS.contains(&name) => {}
                "default" | "on_error" | "reject_limit" | "log_verbosity" | "partition_by" => {}
                name => bail!(SYNTAX_ERROR, "option \"{name}\" not recognized"),
            }
            if given.argument(&option.defname).is_some() {
                bail!(SYNTAX_ERROR, "conflicting or redundant options");
            }
            given.0.push(option);
        }
        Ok(given)
    }

    fn layout(&self, format: &str, is_from: bool) -> Result<CopyFormat> {
        let mut for_parquet = LakeOptions::new();
        for name in PARQUET_OPTIONS {
            for_parquet.extend(self.text(name)?.map(|value| (name.to_owned(), value)));
        }
        if let Some(name) = for_parquet.keys().next().filter(|_| is_from || format != "parquet") {
            bail!(SYNTAX_ERROR, "option \"{name}\" is only for COPY TO with FORMAT parquet");
        }
        let layout = match format {
            "text" | "csv" => return Ok(CopyFormat::Lines),
            "binary" => CopyFormat::Binary,
            "parquet" => CopyFormat::Parquet(for_parquet),
            other => bail!(INVALID_PARAMETER_VALUE, "COPY format \"{other}\" not recognized"),
        };
        let misplaced = |name: &str| {
            format!("cannot specify {} in {} mode", name.to_uppercase(), format.to_uppercase())
        };
        if let Some(name) =
            ["delimiter", "null", "default"].into_iter().find(|name| self.argument(name).is_some())
        {
            bail!(SYNTAX_ERROR, "{}", misplaced(name));
        }
        if self.header(is_from)? != Header::Absent {
            bail!(FEATURE_NOT_SUPPORTED, "{}", misplaced("header"));
        }
        Ok(layout)
    }

    fn partition_by(&self, columns: &[String], is_from: bool) -> Result<Vec<usize>> {
        let names = match self.argument("partition_by") {
            None => return Ok(Vec::new()),
            Some(_) if is_from => {
                bail!(INVALID_PARAMETER_VALUE, "COPY PARTITION_BY cannot be used with COPY FROM")
            }
            Some(Some(NodeEnum::String(name))) => vec![name.sval.clone()],
            Some(Some(NodeEnum::List(list))) => crate::parse::strings(&list.items)?,
            Some(_) => bail!(
                INVALID_PARAMETER_VALUE,
                "argument to option \"partition_by\" must be a list of column names"
            ),
        };
        let mut positions = Vec::new();
        for name in names {
            let Some(position) = columns.iter().position(|column| *column == name) else {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "PARTITION_BY column \"{name}\" not referenced by COPY"
                );
            };
            if positions.contains(&position) {
                bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
            }
            positions.push(position);
        }
        if positions.len() == columns.len() {
            bail!(INVALID_PARAMETER_VALUE, "COPY PARTITION_BY must leave a column for the files");
        }
        Ok(positions)
    }

    fn skipping(&self, format: &str, is_from: bool) -> Result<Option<Skipping>> {
        let on_error = self.text("on_error")?;
        if on_error.is_some() && !is_from {
            bail!(INVALID_PARAMETER_VALUE, "COPY ON_ERROR cannot be used with COPY TO");
        }
        let skips = match on_error {
            None => false,
            Some(word) if word.eq_ignore_ascii_case("stop") => false,
            Some(word) if word.eq_ignore_ascii_case("ignore") => true,
            Some(word) => bail!(INVALID_PARAMETER_VALUE, "COPY ON_ERROR \"{word}\" not recognized"),
        };
        let verbosity = match self.text("log_verbosity")? {
            None => Verbosity::Total,
            Some(word) if word.eq_ignore_ascii_case("default") => Verbosity::Total,
            Some(word) if word.eq_ignore_ascii_case("silent") => Verbosity::Silent,
            Some(word) if word.eq_ignore_ascii_case("verbose") => Verbosity::EachRow,
            Some(word) => {
                bail!(INVALID_PARAMETER_VALUE, "COPY LOG_VERBOSITY \"{word}\" not recognized")
            }
        };
        let limit = self.text("reject_limit")?.map(|text| reject_limit(&text)).transpose()?;
        if skips && !matches!(format, "text" | "csv") {
            bail!(SYNTAX_ERROR, "only ON_ERROR STOP is allowed in {} mode", format.to_uppercase());
        }
        if limit.is_some() && !skips {
            bail!(
                INVALID_PARAMETER_VALUE,
                "COPY REJECT_LIMIT requires ON_ERROR to be set to IGNORE"
            );
        }
        Ok(skips.then_some(Skipping { limit, verbosity }))
    }

    fn check_applicable(&self, is_csv: bool, is_from: bool) -> Result<()> {
        for name in self.0.iter().map(|option| option.defname.as_str()) {
            let (needs_csv, suits_direction) = match name {
                "quote" | "escape" => (true, true),
                "force_quote" => (true, !is_from),
                "force_not_null" | "force_null" => (true, is_from),
                // Only a hint: it saves PostgreSQL a later rewrite that Tarn never makes.
                "freeze" => match self.boolean(name) {
                    Some(freeze) => (false, is_from || !freeze),
                    None => bail!(SYNTAX_ERROR, "freeze requires a Boolean value"),
                },
                _ => continue,
            };
            let name = name.to_uppercase();
            if needs_csv && !is_csv {
                bail!(FEATURE_NOT_SUPPORTED, "COPY {name} requires CSV mode");
            }
            if !suits_direction {
                let direction = if is_from { "FROM" } else { "TO" };
                bail!(INVALID_PARAMETER_VALUE, "COPY {name} cannot be used with COPY {direction}");
            }
        }
        Ok(())
    }

    /// `Some(None)` for an option that is given without an argument.
    fn argument(&self, name: &str) -> Option<Option<&'a NodeEnum>> {
        let option = self.0.iter().find(|option| option.defname == name)?;
        Some(option.arg.as_ref().and_then(|argument| argument.node.as_ref()))
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(Some(match self.argument(name) {
            None => return Ok(None),
            Some(Some(NodeEnum::String(text))) => text.sval.clone(),
            Some(Some(NodeEnum::Integer(number))) => number.ival.to_string(),
            Some(Some(NodeEnum::Float(number))) => number.fval.clone(),
            Some(Some(NodeEnum::AStar(_))) => "*".to_owned(),
            Some(_) => bail!(SYNTAX_ERROR, "{name} requires a parameter"),
        }))
    }

    fn byte(&self, name: &str) -> Result<Option<u8>> {
        match self.text(name)?.as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some(&[byte]) => Ok(Some(byte)),
            Some(_) => {
                bail!(FEATURE_NOT_SUPPORTED, "COPY {name} must be a single one-byte character")
            }
        }
    }

    /// `None` if the argument is not a Boolean.
    fn boolean(&self, name: &str) -> Option<bool> {
        match self.argument(name) {
            None => Some(false),
            Some(None) => Some(true),
            Some(Some(NodeEnum::Boolean(value))) => Some(value.boolval),
            Some(Some(NodeEnum::Integer(number))) if matches!(number.ival, 0 | 1) => {
                Some(number.ival == 1)
            }
            Some(Some(NodeEnum::String(text))) => match text.sval.to_lowercase().as_str() {
                "true" | "on" => Some(true),
                "false" | "off" => Some(false),
                _ => None,
            },
            Some(_) => None,
        }
    }

    fn header(&self, is_from: bool) -> Result<Header> {
        if let Some(present) = self.boolean("header") {
            return Ok(if present { Header::Present } else { Header::Absent });
        }
        match self.text("header")? {
            Some(text) if text.eq_ignore_ascii_case("match") && is_from => Ok(Header::Match),
            Some(text) if text.eq_ignore_ascii_case("match") => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot use \"{text}\" with HEADER in COPY TO")
            }
            _ => bail!(SYNTAX_ERROR, "header requires a Boolean value or \"match\""),
        }
    }

    /// Marks the columns that an option lists.
    fn columns(&self, name: &str, columns: &[String]) -> Result<Vec<bool>> {
        let not_a_list = || {
            err!(
                INVALID_PARAMETER_VALUE,
                "argument to option \"{name}\" must be a list of column names"
            )
        };
        let mut marks = vec![false; columns.len()];
        match self.argument(name) {
            None => {}
            Some(Some(NodeEnum::AStar(_))) => marks.fill(true),
            Some(Some(NodeEnum::List(list))) => {
                for item in &list.items {
                    let Some(NodeEnum::String(column)) = &item.node else {
                        return Err(not_a_list());
                    };
                    let option = name.to_uppercase();
                    let column = &column.sval;
                    let Some(index) = columns.iter().position(|other| other == column) else {
                        bail!(
                            INVALID_COLUMN_REFERENCE,
                            "{option} column \"{column}\" not referenced by COPY"
                        );
                    };
                    if std::mem::replace(&mut marks[index], true) {
                        bail!(DUPLICATE_COLUMN, "column \"{column}\" specified more than once");
                    }
                }
            }
            Some(_) => return Err(not_a_list()),
        }
        Ok(marks)
    }
}

fn reject_limit(text: &str) -> Result<u64> {
    match Type::INT8.parse(text, &Neutral)?.as_int()? {
        limit @ 1.. => Ok(limit.unsigned_abs()),
        limit => bail!(INVALID_PARAMETER_VALUE, "REJECT_LIMIT ({limit}) must be greater than zero"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(clause: &str) -> Result<CopyOptions> {
        CopyOptions::from_sql(&format!("COPY t {clause}"), &["a".into(), "b".into()])
    }

    #[test]
    fn reads_the_old_syntax_too() {
        let parsed = options("TO STDOUT CSV HEADER QUOTE '|' FORCE QUOTE b").unwrap();
        let csv = parsed.csv.unwrap();
        assert_eq!((parsed.header, parsed.delimiter), (Header::Present, b','));
        assert_eq!((csv.escape, csv.force_quote), (b'|', vec![false, true]));
    }

    #[test]
    fn refuses_what_postgres_refuses() {
        for (clause, code) in [
            ("FROM STDIN (format xml)", "22023"),
            ("FROM STDIN (colour 'red')", "42601"),
            ("FROM STDIN (header, header)", "42601"),
            ("FROM STDIN (header 2)", "42601"),
            ("TO STDOUT (header match)", "0A000"),
            ("TO STDOUT (freeze)", "22023"),
            ("FROM STDIN (delimiter 'é')", "0A000"),
            ("FROM STDIN (delimiter 'n')", "22023"),
            ("FROM STDIN (delimiter 'N')", "22023"),
            ("FROM STDIN (quote '\"')", "0A000"),
            ("FROM STDIN (format csv, quote ',')", "22023"),
            ("FROM STDIN (format csv, force_quote *)", "22023"),
            ("FROM STDIN (format csv, force_null (c))", "42P10"),
            ("FROM STDIN (format binary, null '')", "42601"),
            ("TO STDOUT (format parquet, header)", "0A000"),
            ("TO STDOUT (compression zstd)", "42601"),
            ("FROM STDIN (encoding 'johab')", "0A000"),
            ("FROM STDIN (on_error carry_on)", "22023"),
            ("TO STDOUT (on_error stop)", "22023"),
            ("FROM STDIN (format binary, on_error ignore)", "42601"),
            ("FROM STDIN (reject_limit 1)", "22023"),
            ("FROM STDIN (on_error ignore, reject_limit 0)", "22023"),
            ("FROM STDIN (log_verbosity loud)", "22023"),
            ("TO STDOUT (default 'x')", "0A000"),
            ("FROM STDIN (format csv, default '')", "0A000"),
            ("FROM STDIN (format csv, default 'a,b')", "0A000"),
            ("FROM STDIN (format binary, default 'x')", "42601"),
        ] {
            assert_eq!(options(clause).unwrap_err().code.code(), code, "{clause}");
        }
    }
}
