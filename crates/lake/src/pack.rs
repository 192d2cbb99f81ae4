//! Small-file compaction: joins many small sidecars, which each hold one column's values for one segment (a chunk of
//! consecutive frames), into larger Parquet files called packs. A query over a whole column then takes few requests.

use super::batch_cache::MAX_DECODED_BYTES;
use super::entries::Sidecar;
use super::sidecar::{PACK_EXTENSION, SidecarValues};
use super::store::FileRef;
use super::writer::Writer;
use anyhow::Result;
use arrow::array::Array;
use arrow::compute::concat;
use futures::StreamExt;
use itertools::Itertools;

/// The largest sidecar that goes into a pack. A larger one is worth a request of its own.
const MAX_MEMBER_BYTES: i64 = 512 << 10;

/// Copies the small ones among `sidecars` into packs, in order, and points them there.
pub async fn compact(writer: &Writer, sidecars: &mut [Sidecar]) -> Result<()> {
    let is_small = |sidecar: &&mut Sidecar| sidecar.failed == 0 && sidecar.file.size <= MAX_MEMBER_BYTES;
    let small = sidecars.iter_mut().filter(is_small).map(|sidecar| &mut sidecar.file).collect_vec();
    let reads = small.into_iter().map(async |file| (SidecarValues::read(writer.store(), file).await, file));
    let mut reads = futures::stream::iter(reads).buffered(writer.store().small_reads_at_once());
    let mut members = Vec::new();
    let mut bytes = 0;
    while let Some((values, file)) = reads.next().await {
        let values = values?;
        // A pack holds values alone.
        if values.checked.is_some() {
            continue;
        }
        let size = values.values.to_data().get_slice_memory_size()?;
        if bytes + size > MAX_DECODED_BYTES {
            write(writer, std::mem::take(&mut members)).await?;
            bytes = 0;
        }
        bytes += size;
        members.push((values, file));
    }
    write(writer, members).await
}

/// Stores `members` as one pack, and points their file references into it. A single member stays where it is.
async fn write(writer: &Writer, members: Vec<(SidecarValues, &mut FileRef)>) -> Result<()> {
    if members.len() < 2 {
        return Ok(());
    }
    let values = concat(&members.iter().map(|(member, _)| member.values.as_ref()).collect_vec())?;
    let pack = writer.put("sidecars", PACK_EXTENSION, SidecarValues::without_errors(values).to_bytes()?, 0).await?;
    let mut first_row = 0;
    for (_, file) in members {
        *file = FileRef { first_row, rows: file.rows, ..pack.clone() };
        first_row += file.rows;
    }
    Ok(())
}
