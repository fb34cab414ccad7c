//! Scanning lake tables and outside files alike, as batches or as rows.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tarn_batch::{Form, LakeTables, Parts, ScanShape, ScanShare, record_batch, vector};
use tarn_catalog::Relation;
use tarn_sql::lake::{self as sql, Batch, Host, Test};
use tarn_types::Result;

use super::listing::{ListedScan, Listing};
pub use super::text_scan::Vectors;
use super::text_scan::{BlockDecoder, TextScan};
use crate::error::internal;
use crate::network::wait;
use crate::parquet::read::FileRead;
use crate::read::reader::Reader;

/// A block or a row group that has been fetched, and that any thread can decode.
pub type Part = Box<dyn Iterator<Item = Result<Vectors>> + Send>;

pub struct Tables(pub Reader);

impl LakeTables for Tables {
    type Scan = ListedScan;

    fn list(
        &self,
        host: &Host,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<ListedScan> {
        match Listing::of(table) {
            Some(listing) => listing.scan(table, positions, tests),
            None => Ok(ListedScan::Parquet(Arc::new(self.0.list(host, table, positions, tests)?))),
        }
    }

    fn forms(&self, scan: &ListedScan) -> Result<Vec<Form>> {
        match scan {
            ListedScan::Parquet(plan) => self.0.forms(plan),
            ListedScan::Text(scan) => {
                Ok(scan.columns.iter().map(|column| Form::of_type(column.reading.sql)).collect())
            }
        }
    }

    fn read(&self, scan: Arc<ListedScan>, shape: ScanShape, share: Option<ScanShare>) -> Parts {
        let scan = match &*scan {
            ListedScan::Parquet(plan) => return self.0.read(plan.clone(), shape, share),
            ListedScan::Text(scan) => scan.clone(),
        };
        let blocks = scan.clone().blocks(share);
        let adopt = move |vectors: Result<Vectors>| {
            let (rows, vectors) = vectors?;
            let columns = shape.forms.iter().zip(&scan.columns).zip(&vectors);
            let arrays =
                columns.map(|((form, column), vector)| form.adopt(column.reading.sql, vector));
            record_batch::new(&shape.schema, rows, arrays.collect::<Result<_>>()?)
        };
        blocks.map_ok(move |block| stream::iter(block.map(adopt.clone())).boxed()).boxed()
    }
}

impl ListedScan {
    /// Fetches the parts of a scan that has no tests, in order.
    pub fn parts(self, reader: &Reader) -> BoxStream<'static, Result<Part>> {
        let plan = match self {
            ListedScan::Parquet(plan) => plan,
            ListedScan::Text(scan) => {
                return scan.blocks(None).map_ok(|block| Box::new(block) as Part).boxed();
            }
        };
        let footers = reader.footers.clone();
        let files = stream::iter(0..plan.files.len()).then(move |file| {
            let plan = plan.clone();
            let footers = footers.clone();
            async move { plan.open(&plan.files[file].1, &footers).await }
        });
        let row_groups = |read: Arc<FileRead>| {
            let groups = Vec::from_iter(
                read.footer.groups().enumerate().filter(|(_, rows)| !rows.is_empty()),
            );
            stream::iter(groups).then(move |(group, rows)| {
                let read = read.clone();
                async move {
                    let all = read.candidates(group, rows.clone(), &[])?;
                    let mut decoder = read.fetch(group, rows, &all).await?;
                    Ok(Box::new(std::iter::from_fn(move || decoder.advance().transpose())) as Part)
                }
            })
        };
        files.map_ok(row_groups).try_flatten().boxed()
    }

    /// Runs a scan that nothing else holds on the caller's thread, for the row executor.
    pub fn rows(self, reader: &Reader, host: Host) -> Result<Box<dyn sql::Scan>> {
        Ok(match self {
            ListedScan::Parquet(plan) => {
                let plan = Arc::into_inner(plan).ok_or_else(|| internal("a row scan is shared"))?;
                Box::new(reader.rows(host, plan))
            }
            ListedScan::Text(scan) => {
                Box::new(TextRows { host, blocks: scan.clone().blocks(None), scan, block: None })
            }
        })
    }
}

struct TextRows {
    host: Host,
    scan: Arc<TextScan>,
    blocks: BoxStream<'static, Result<BlockDecoder>>,
    block: Option<BlockDecoder>,
}

impl sql::Scan for TextRows {
    fn advance(&mut self) -> Result<Option<Batch>> {
        loop {
            self.host.env().check()?;
            if let Some((rows, vectors)) =
                self.block.as_mut().and_then(Iterator::next).transpose()?
            {
                let columns = self.scan.columns.iter().zip(&vectors);
                let columns =
                    columns.map(|(column, vector)| vector::to_values(column.reading.sql, vector));
                // Nothing can change or lock these rows, so they need no ids.
                return Ok(Some(Batch {
                    rows: vec![0; rows],
                    columns: columns.collect::<Result<_>>()?,
                }));
            }
            self.block = wait(self.host.env(), self.blocks.try_next())?;
            if self.block.is_none() {
                return Ok(None);
            }
        }
    }
}
