//! What a worker sends: its batches, and then a report. Without that report the answer is not whole,
//! however the stream has ended.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use tarn_types::Result;

use crate::bulk::stage;
use crate::catalog::{decode, encode};

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub rows_read: u64,
    pub rows_sent: u64,
    /// Those of the fragment's steps, under EXPLAIN ANALYZE.
    pub counters: Vec<u64>,
    /// The SQLSTATE and the message.
    pub error: Option<(String, String)>,
}

pub enum Message {
    Rows(RecordBatch),
    End(Report),
}

/// The columns of a fragment's rows, and one more that is null in all but the report.
#[derive(Clone)]
pub struct Wire {
    pub rows: SchemaRef,
    pub all: SchemaRef,
}

impl Wire {
    pub fn new(rows: SchemaRef) -> Wire {
        let fields =
            rows.fields().iter().map(|it| Field::new(it.name(), it.data_type().clone(), true));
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
                let nulls = self.rows.fields().iter().map(|it| new_null_array(it.data_type(), 1));
                (1, nulls.collect(), Arc::new(BinaryArray::from_iter_values([encode(&report)?])))
            }
        };
        columns.push(last);
        stage::batch(&self.all, count, columns)
    }

    pub fn decode(&self, batch: RecordBatch) -> Result<Message> {
        let (_, mut columns, count) = batch.into_parts();
        let last = columns.pop();
        match last.as_ref().and_then(|it| it.as_binary_opt::<i32>()?.iter().next()?) {
            Some(report) => decode(report).map(Message::End),
            None => stage::batch(&self.rows, count, columns).map(Message::Rows),
        }
    }
}
