//! What a worker sends: its batches, and then a report. An answer without the report is incomplete,
//! however the stream has ended.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tarn_types::{Result, err};

use crate::column::record_batch;
use crate::error::internal;

/// A worker that does not answer a ping in this time is lost.
pub const SILENCE_MAX: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub rows_read: u64,
    pub rows_sent: u64,
    /// The row counts of the fragment's nodes, under EXPLAIN ANALYZE.
    pub counters: Vec<u64>,
    /// The SQLSTATE and the message.
    pub error: Option<(String, String)>,
}

pub enum Message {
    Rows(RecordBatch),
    End(Report),
}

/// The schema on the wire: the columns of a fragment's rows, and a last column that is null except
/// in the report.
#[derive(Clone)]
pub struct Wire {
    pub rows: SchemaRef,
    pub all: SchemaRef,
}

impl Wire {
    pub fn new(rows: SchemaRef) -> Wire {
        let fields = rows
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), field.data_type().clone(), true));
        let all = Vec::from_iter(fields.chain([Field::new("report", DataType::Binary, true)]));
        Wire { rows, all: Arc::new(Schema::new(all)) }
    }

    pub fn encode(&self, message: Message) -> Result<RecordBatch> {
        let (count, mut columns, last): (_, _, ArrayRef) = match message {
            Message::Rows(rows) => (
                rows.num_rows(),
                rows.columns().to_vec(),
                new_null_array(&DataType::Binary, rows.num_rows()),
            ),
            Message::End(report) => {
                let nulls =
                    self.rows.fields().iter().map(|field| new_null_array(field.data_type(), 1));
                (1, nulls.collect(), Arc::new(BinaryArray::from_iter_values([to_json(&report)?])))
            }
        };
        columns.push(last);
        record_batch::new(&self.all, count, columns)
    }

    pub fn decode(&self, batch: RecordBatch) -> Result<Message> {
        let (_, mut columns, count) = batch.into_parts();
        let last = columns.pop();
        match last.as_ref().and_then(|column| column.as_binary_opt::<i32>()?.iter().next()?) {
            Some(report) => from_json(report).map(Message::End),
            None => record_batch::new(&self.rows, count, columns).map(Message::Rows),
        }
    }
}

pub fn to_json(message: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(message).map_err(internal)
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let damaged = |cause| {
        err!(DATA_CORRUPTED, "a message between a server and its worker cannot be decoded: {cause}")
    };
    serde_json::from_slice(bytes).map_err(damaged)
}
