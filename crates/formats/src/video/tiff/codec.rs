//! Decompresses a TIFF's strips and tiles, for the lossless methods.

use anyhow::{Result, bail};
use std::io::Read;
use tiff::tags::CompressionMethod;

/// The most bytes that one LZW code of 12 bits can stand for.
const MAX_LZW_EXPANSION: usize = 4096;

/// Decompresses up to `wanted` bytes. Memory follows what the data holds, and not what a header claims.
pub fn decompress(method: CompressionMethod, data: Vec<u8>, wanted: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match method {
        CompressionMethod::None => bytes = data,
        CompressionMethod::LZW => bytes = decode_lzw(&data, wanted)?,
        CompressionMethod::PackBits => bytes = decode_pack_bits(&data, wanted),
        CompressionMethod::Deflate | CompressionMethod::OldDeflate => {
            flate2::read::ZlibDecoder::new(&data[..]).take(wanted as u64).read_to_end(&mut bytes)?;
        }
        CompressionMethod::ZSTD => {
            zstd::Decoder::new(&data[..])?.take(wanted as u64).read_to_end(&mut bytes)?;
        }
        other => {
            bail!("its compression, number {}, is not supported: save it with none, LZW or Deflate", other.to_u16())
        }
    }
    bytes.truncate(wanted);
    Ok(bytes)
}

fn decode_lzw(mut data: &[u8], wanted: usize) -> Result<Vec<u8>> {
    let mut decoder = weezl::decode::Decoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8);
    let mut bytes = vec![0; wanted.min(data.len() * MAX_LZW_EXPANSION)];
    let mut filled = 0;
    while filled < bytes.len() {
        let step = decoder.decode_bytes(data, &mut bytes[filled..]);
        data = &data[step.consumed_in..];
        filled += step.consumed_out;
        if filled < bytes.len() && !matches!(step.status?, weezl::LzwStatus::Ok) {
            break;
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}

fn decode_pack_bits(data: &[u8], wanted: usize) -> Vec<u8> {
    let mut data = data.iter().copied();
    let mut bytes = Vec::new();
    while let Some(header) = data.next().filter(|_| bytes.len() < wanted) {
        match header {
            ..128 => bytes.extend(data.by_ref().take(usize::from(header) + 1)),
            128 => {}
            _ => bytes.extend(data.next().into_iter().cycle().take(257 - usize::from(header))),
        }
    }
    bytes
}
