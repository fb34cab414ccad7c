//! The named arguments of the functions that read files.

use tarn_catalog::{Attribute, FileFormat, FileRequest};
use tarn_types::{Charset, Error, Neutral, Result, Type, bail, err};

use super::literal::DateOrder;

const SAMPLE_ROWS: usize = 20_480;

const FOR_ALL: &[&str] = &["filename", "hive_partitioning"];
const FOR_TEXT: &[&str] = &["all_varchar", "date_order", "encoding", "sample_size"];
const FOR_CSV: &[&str] =
    &["decimal_separator", "delim", "escape", "header", "nullstr", "quote", "skip"];

/// `None` leaves a matter to be guessed.
#[derive(Default)]
pub struct Options {
    pub filename: bool,
    pub hive_partitioning: Option<bool>,
    pub all_varchar: bool,
    pub date_order: Option<DateOrder>,
    pub encoding: Option<Charset>,
    pub sample_rows: usize,
    pub decimal_separator: Option<u8>,
    pub delimiter: Option<u8>,
    pub escape: Option<u8>,
    pub header: Option<bool>,
    pub null: String,
    /// `Some(None)` if nothing is quoted.
    pub quote: Option<Option<u8>>,
    pub skip: Option<usize>,
    pub declared: Vec<Attribute>,
}

impl Options {
    pub fn of(request: &FileRequest) -> Result<Options> {
        let known = match request.format {
            FileFormat::Parquet => FOR_ALL.to_vec(),
            FileFormat::Json => [FOR_ALL, FOR_TEXT].concat(),
            FileFormat::Csv => [FOR_ALL, FOR_TEXT, FOR_CSV].concat(),
        };
        let declared = request.declared.clone();
        let mut options = Options { sample_rows: SAMPLE_ROWS, declared, ..Options::default() };
        for (name, value) in &request.options {
            let name = if matches!(&**name, "delimiter" | "sep") { "delim" } else { name };
            if !known.contains(&name) {
                let function = request.format.function();
                let hint = format!("The options of {function} are {} and types.", known.join(", "));
                return Err(err!(INVALID_PARAMETER_VALUE, "option \"{name}\" not recognized")
                    .with_hint(hint));
            }
            options.set(name, value)?;
        }
        if options.delimiter.is_some()
            && [options.quote.flatten(), options.escape].contains(&options.delimiter)
        {
            bail!(
                INVALID_PARAMETER_VALUE,
                "the delimiter must differ from the quote and the escape"
            );
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let invalid = |hint: &str| -> Error {
            err!(INVALID_PARAMETER_VALUE, "invalid value for option \"{name}\": \"{value}\"")
                .with_hint(hint)
        };
        let flag = || {
            let flag = Type::BOOL.parse(value, &Neutral).and_then(|flag| flag.as_bool());
            flag.map_err(|_| invalid("Use true or false."))
        };
        let byte = || match value.as_bytes() {
            b"\\t" => Ok(b'\t'),
            &[byte] if !matches!(byte, b'\r' | b'\n') => Ok(byte),
            _ => Err(invalid("Use one ASCII character that does not end a line.")),
        };
        match name {
            "filename" => self.filename = flag()?,
            "hive_partitioning" => self.hive_partitioning = Some(flag()?),
            "all_varchar" => self.all_varchar = flag()?,
            "header" => self.header = Some(flag()?),
            "delim" => self.delimiter = Some(byte()?),
            "escape" => self.escape = Some(byte()?),
            "quote" => self.quote = Some((!value.is_empty()).then(byte).transpose()?),
            "nullstr" => self.null = value.to_owned(),
            "skip" => {
                self.skip = Some(value.parse().map_err(|_| invalid("Use a number of lines."))?)
            }
            "decimal_separator" if matches!(value, "." | ",") => {
                self.decimal_separator = Some(byte()?)
            }
            "decimal_separator" => return Err(invalid("Use '.' or ','.")),
            "date_order" => {
                self.date_order = Some(match &*value.to_ascii_lowercase() {
                    "dmy" => DateOrder::DayFirst,
                    "mdy" => DateOrder::MonthFirst,
                    _ => return Err(invalid("Use 'dmy' or 'mdy'.")),
                });
            }
            "encoding" => {
                let charset =
                    Charset::named(value).ok_or_else(|| invalid("Use a name such as 'win1252'."));
                self.encoding = Some(charset?.supported()?);
            }
            _ => {
                self.sample_rows = match value.parse::<isize>() {
                    Ok(-1) => usize::MAX,
                    Ok(rows @ 1..) => rows.unsigned_abs(),
                    _ => return Err(invalid("Use a number of rows, or -1 for all.")),
                };
            }
        }
        Ok(())
    }

    /// Finds the type that was given for one of the `names`. Case is ignored unless another column
    /// has exactly the name that was given.
    pub fn declared(&self, name: &str, names: &[String]) -> Option<&Attribute> {
        let is_meant = |given: &&Attribute| {
            given.name == name
                || (given.name.eq_ignore_ascii_case(name) && !names.contains(&given.name))
        };
        self.declared.iter().find(is_meant)
    }
}
