//! Finding the columns of CSV and JSON files, from the first rows of each.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use tarn_catalog::{FileColumn, FileFormat};
use tarn_sql::lake::Host;
use tarn_types::{Result, bail, err};

use super::dialect::Head;
use super::field::COLUMNS_MAX;
use super::find::FoundFile;
use super::guess::Guess;
use super::options::Options;
use super::records::{Blocks, Key, Layout, RecordReader};
use super::text::Text;
use super::text_scan::TextFile;
use crate::network::wait;
use crate::storage::file::File;

const PARALLEL_FILES: usize = 16;
const BLOCK_BYTES: usize = 32 << 10;
/// The files share the rows of a sample, but each gives at least this many.
const FILE_ROWS_MIN: usize = 100;
/// A file's sample also ends at this many bytes for each row that was asked for.
const ROW_BYTES_MAX: usize = 4 << 10;

/// The columns of some files, in the order in which they first appear.
#[derive(Default)]
pub struct Sample {
    pub keys: Vec<FileColumn>,
    pub guesses: Vec<Guess>,
    pub files: Vec<TextFile>,
    /// An estimate of the rows of all the files.
    pub rows: f64,
    pub has_semicolons: bool,
    known: BTreeMap<String, Vec<usize>>,
    has_header: Option<bool>,
}

impl Sample {
    pub fn take(
        host: &Host,
        format: FileFormat,
        files: &[FoundFile],
        options: &Options,
    ) -> Result<Sample> {
        let rows = match options.sample_rows {
            usize::MAX => usize::MAX,
            rows => (rows / files.len().max(1)).max(FILE_ROWS_MIN.min(rows)),
        };
        let open = |found: &FoundFile| {
            let place = found.place.clone();
            async move {
                let mut text = Text::new(File::open(place, None).await?, options.encoding);
                text.fill(1).await.map(|()| text)
            }
        };
        let mut opened = stream::iter(files).map(open).buffered(PARALLEL_FILES);
        let mut sample = Sample::default();
        while let Some(mut text) = wait(host.env(), opened.try_next())? {
            let (layout, positions) = match format {
                FileFormat::Csv => {
                    let head = wait(host.env(), Head::read(&mut text, options))?;
                    sample.add_header(&text, &head, options)?
                }
                _ => (Layout::Json, Vec::new()),
            };
            let place = text.file.place.clone();
            let identity = text.file.identity.clone();
            let encoding = options.encoding.map(|charset| charset.name().to_owned());
            let file = TextFile { place, identity, encoding, layout, positions };
            sample.add_rows(host, text, &file, rows)?;
            sample.files.push(file);
        }
        Ok(sample)
    }

    /// Returns the position of a column, which is added if it is new.
    pub fn column(&mut self, name: &str, repeat: usize) -> Result<usize> {
        if let Some(&position) = self.known.get(name).and_then(|positions| positions.get(repeat)) {
            return Ok(position);
        }
        if self.keys.len() == COLUMNS_MAX {
            bail!(TOO_MANY_COLUMNS, "the files have more than {COLUMNS_MAX} columns");
        }
        self.known.entry(name.to_owned()).or_default().push(self.keys.len());
        self.keys.push(FileColumn { name: name.to_owned(), repeat });
        self.guesses.push(Guess::default());
        Ok(self.keys.len() - 1)
    }

    fn add_header(
        &mut self,
        text: &Text,
        head: &Head,
        options: &Options,
    ) -> Result<(Layout, Vec<usize>)> {
        let dialect = head.dialect;
        let layout =
            |start, width| Layout::Csv { dialect, start, width, null: options.null.clone() };
        let Some(columns) = head.columns(text, options)? else {
            return Ok((layout(text.bytes.len(), 0), Vec::new()));
        };
        if !columns.names.is_empty()
            && *self.has_header.get_or_insert(columns.has_header) != columns.has_header
        {
            let error = err!(BAD_COPY_FILE_FORMAT, "only some of the files seem to have a header");
            return Err(text.blame(error.with_hint("Pass header => true or false.")));
        }
        self.has_semicolons |= dialect.delimiter == b';';
        let mut repeats = BTreeMap::new();
        let mut positions = Vec::new();
        for name in &columns.names {
            let repeat = *repeats.entry(name).and_modify(|repeat| *repeat += 1).or_insert(0);
            positions.push(self.column(name, repeat).map_err(|error| text.blame(error))?);
        }
        Ok((layout(columns.start, positions.len()), positions))
    }

    fn add_rows(&mut self, host: &Host, text: Text, file: &TextFile, wanted: usize) -> Result<()> {
        let mut blocks = Blocks::new(text, file.layout.clone());
        let mut reader = RecordReader::new(&file.layout);
        let mut rows = 0;
        let mut bytes = 0;
        let is_enough =
            |rows, bytes| rows >= wanted || bytes / ROW_BYTES_MAX > wanted.max(FILE_ROWS_MIN);
        while !is_enough(rows, bytes) {
            host.env().check()?;
            let Some(block) = wait(host.env(), blocks.next(BLOCK_BYTES))? else {
                self.rows += rows as f64;
                return Ok(());
            };
            for record in 0..block.records.len() {
                let read = reader.read(&block, record, |key, field| {
                    let position = match key {
                        Key::Position(at) => file.positions[at],
                        Key::Name(name) => self.column(name, 0)?,
                    };
                    self.guesses[position].add(field);
                    Ok(())
                });
                rows += usize::from(read.map_err(|error| block.blame(error, record, None))?);
                bytes += block.records[record].len() + 1;
                if is_enough(rows, bytes) {
                    break;
                }
            }
        }
        self.rows += rows as f64 * (blocks.text.estimated_bytes() / bytes as f64).max(1.0);
        Ok(())
    }
}
