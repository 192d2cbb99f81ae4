//! Prints query results and small tables on stdout.

use super::console::{self, Results};
pub use crate::transfer::table::{Format, write};
use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::util::pretty::pretty_format_batches;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use std::sync::Arc;

/// Writes to stdout, and stops the query when nobody reads any more.
pub async fn print(batches: SendableRecordBatchStream, format: Format) -> Result<()> {
    let wanted = RecordBatchStreamAdapter::new(
        batches.schema(),
        batches.take_while(|_| std::future::ready(Results::are_wanted())),
    );
    write(Box::pin(wanted), format, Results).await
}

/// Prints a bordered table of text, or nothing if there are no rows.
pub fn print_table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let column = |i: usize| Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[i]))) as ArrayRef;
    console::print(pretty_format_batches(&[RecordBatch::try_from_iter(headings.into_iter().zip((0..N).map(column)))?])?)
}
