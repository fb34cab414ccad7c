//! Scanning a row table.

use std::sync::Arc;

use futures::stream::{self, StreamExt};
use tarn_sql::lake::batch::TableScan;

use super::parts::{Parts, ScanShape};

pub fn table_parts(table: Box<dyn TableScan>, shape: ScanShape) -> Parts {
    let table = Arc::new(table);
    let parts = (0..table.parts()).map(move |part| {
        let table = table.clone();
        let shape = shape.clone();
        let mut from = Some(0);
        let batches = std::iter::from_fn(move || table.read(part, &mut from).transpose());
        Ok(stream::iter(batches).map(move |columns| shape.pack(columns?)).boxed())
    });
    stream::iter(parts).boxed()
}
