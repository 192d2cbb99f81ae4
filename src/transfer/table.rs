//! Writes a query's result as a text table, CSV, JSON, Parquet or an Arrow file.

use anyhow::{Result, bail};
use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use arrow::json::writer::{JsonArray, WriterBuilder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::execution::SendableRecordBatchStream;
use framelake_formats::extension;
use framelake_formats::output::OutputKind;
use framelake_formats::spreadsheet::guard;
use framelake_lake::cells::{image, mask};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

const ROW_GROUP_BYTES: usize = 128 << 20;

/// The file format of a query's result.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    Parquet,
    Arrow,
    /// Arrow's streaming format, for a reader that takes each batch as it comes
    ArrowStream,
}

impl Format {
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Parquet | Self::Arrow | Self::ArrowStream)
    }

    /// The kind of output file, which decides what existing file may be overwritten.
    pub fn kind(self) -> OutputKind {
        match self {
            Self::Table => OutputKind::TextTable,
            Self::Csv => OutputKind::Csv,
            Self::Json => OutputKind::Json,
            Self::Parquet => OutputKind::Parquet,
            Self::Arrow | Self::ArrowStream => OutputKind::Arrow,
        }
    }

    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Option<Self> {
        match extension(path).as_str() {
            "parquet" => Some(Self::Parquet),
            "arrow" => Some(Self::Arrow),
            "csv" => Some(Self::Csv),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// Writes all of `batches` to `out`. Only Parquet and Arrow hold images and masks whole; the other formats show a
/// summary of each.
pub async fn write(mut batches: SendableRecordBatchStream, format: Format, out: impl Write + Send) -> Result<()> {
    let schema = batches.schema();
    let mut out = BufWriter::new(out);
    if schema.fields().is_empty() {
        return Ok(batches.try_for_each(async |_| Ok(())).await?);
    }
    if !matches!(format, Format::Table | Format::Csv)
        && let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next()
    {
        bail!("two columns are called '{name}', and a reader would keep only one: rename one with AS");
    }
    if format == Format::Parquet {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        let mut writer = ArrowWriter::try_new(&mut out, schema, Some(properties.build()))?;
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch)?;
        }
        writer.close()?;
        return Ok(out.flush()?);
    }
    if format == Format::Arrow {
        let mut writer = FileWriter::try_new(&mut out, &schema)?;
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch)?;
        }
        writer.finish()?;
        return Ok(out.flush()?);
    }
    if format == Format::ArrowStream {
        let mut writer = StreamWriter::try_new(&mut out, &schema)?;
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch)?;
            writer.flush()?;
        }
        writer.finish()?;
        return Ok(out.flush()?);
    }
    let header = summarised(&RecordBatch::new_empty(schema))?;
    let mut batches = batches.map(|batch| summarised(&batch?));
    match format {
        Format::Csv => {
            // Nothing is printed for a query that fails before its first rows.
            let mut next = batches.try_next().await?;
            let mut writer = csv::Writer::from_writer(&mut out);
            writer.write_record(header.schema().fields().iter().map(|field| guard(field.name()).into_owned()))?;
            while let Some(batch) = next {
                write_csv(&mut writer, &batch)?;
                next = batches.try_next().await?;
            }
            writer.flush()?;
        }
        Format::Json => {
            let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(&mut out);
            while let Some(batch) = batches.try_next().await? {
                writer.write(&batch)?;
            }
            writer.finish()?;
            writeln!(out)?;
        }
        _ => {
            let all = [vec![header], batches.try_collect().await?].concat();
            writeln!(out, "{}", pretty_format_batches_with_options(&all, &FormatOptions::new().with_null("NULL"))?)?;
        }
    }
    Ok(out.flush()?)
}

/// Writes a batch's rows, with text guarded so that a spreadsheet does not take it for a formula.
fn write_csv(writer: &mut csv::Writer<impl Write>, batch: &RecordBatch) -> Result<()> {
    let options = FormatOptions::new();
    let formatters: Vec<_> =
        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options)).try_collect()?;
    let is_text = |data_type: &DataType| {
        data_type.is_string() || matches!(data_type, DataType::Dictionary(_, values) if values.is_string())
    };
    for row in 0..batch.num_rows() {
        for (formatter, column) in formatters.iter().zip(batch.columns()) {
            let cell = formatter.value(row).try_to_string()?;
            writer.write_field(
                if is_text(column.data_type()) { guard(&cell) } else { cell.as_str().into() }.as_bytes(),
            )?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(())
}

/// `batch` with each image and mask replaced by a line of text.
fn summarised(batch: &RecordBatch) -> Result<RecordBatch> {
    let (fields, columns) = summarise_all(batch.schema().fields(), batch.columns())?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

/// Summarises the columns of a batch or a struct, and gives their new fields.
fn summarise_all(fields: &Fields, columns: &[ArrayRef]) -> Result<(Fields, Vec<ArrayRef>)> {
    let columns: Vec<ArrayRef> = columns.iter().map(summarise).try_collect()?;
    Ok((
        fields
            .iter()
            .zip(&columns)
            .map(|(field, column)| Field::new(field.name(), column.data_type().clone(), true))
            .collect(),
        columns,
    ))
}

/// Replaces each image and mask in `array`, at any depth, by a line of text.
fn summarise(array: &ArrayRef) -> Result<ArrayRef> {
    let texts = |text: &dyn Fn(usize) -> Result<Option<String>>| {
        anyhow::Ok(Arc::new((0..array.len()).map(text).collect::<Result<StringArray>>()?) as ArrayRef)
    };
    match array.data_type() {
        cell if *cell == image::data_type() => {
            texts(&|row| Ok(image::encoded(array, row)?.map(|(shape, _)| format!("image {shape}"))))
        }
        cell if *cell == mask::data_type() => texts(&|row| {
            Ok(mask::get(array, row)?.map(|mask| {
                let instances =
                    if mask.has_instances() { format!(" in {} instances", mask.parts.len()) } else { String::new() };
                let classes = Some(mask.classes().join(", ")).filter(|list| !list.is_empty());
                let classes = classes.map(|list| format!(", of class {list}")).unwrap_or_default();
                format!("mask {}x{} {} px{instances}{classes}", mask.width, mask.height, mask.area())
            }))
        }),
        DataType::Struct(fields) => {
            let (fields, columns) = summarise_all(fields, array.as_struct().columns())?;
            Ok(Arc::new(StructArray::try_new_with_length(fields, columns, array.nulls().cloned(), array.len())?))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let items = summarise(list.values())?;
            Ok(Arc::new(ListArray::try_new(
                Arc::new(Field::new_list_field(items.data_type().clone(), true)),
                list.offsets().clone(),
                items,
                list.nulls().cloned(),
            )?))
        }
        _ => Ok(array.clone()),
    }
}
