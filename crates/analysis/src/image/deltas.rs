//! The encoding `row-deltas`: each sample less the one above it, zigzag-coded and bit-packed in blocks of 32.
//! `docs/format.md` is its specification.

use super::bit_planes::{self, BLOCK, BitPlane, BitPlanes, Block, MAX_PLANES};
use super::buffer::Image;
use super::shape::Shape;
use super::simd::{self, vectorised};
use anyhow::{Context, Result, ensure};

/// The highest first byte, which is the number of low bits that are 0 in every sample.
pub(super) const MAX_SHIFT: u8 = 15;

fn blocks_of(shape: Shape) -> usize {
    shape.row_samples().div_ceil(BLOCK) * shape.height as usize
}

pub(super) fn encode(image: &Image) -> Vec<u8> {
    let shape = image.shape;
    let zeros = vec![shape.zero(); shape.row_samples()];
    let rows = || image.samples.chunks_exact(shape.row_samples());
    let mut data = Vec::with_capacity(1 + blocks_of(shape) * (1 + size_of::<BitPlanes>()));
    data.resize(1 + blocks_of(shape), 0);
    vectorised(
        #[inline(always)]
        || {
            // Cameras often leave the low bits of 16 empty.
            let used_bits = image.samples.iter().fold(shape.zero(), |bits, sample| bits | sample);
            let shift = used_bits.trailing_zeros().min(MAX_SHIFT.into());
            data[0] = shift as u8;
            let mut number = 0;
            for (row, above) in rows().zip([&zeros[..]].into_iter().chain(rows())) {
                for (samples, above) in row.chunks(BLOCK).zip(above.chunks(BLOCK)) {
                    let codes = zigzag(&padded(samples), &padded(above), shift);
                    let width = u16::BITS - codes.iter().fold(0, |bits, code| bits | code).leading_zeros();
                    number += 1;
                    data[number] = width as u8;
                    bit_planes::pack(&codes, width, &mut data);
                }
            }
        },
    );
    data.shrink_to_fit();
    data
}

/// Decodes a frame into `samples`, which has the frame's length.
pub(super) fn decode(shape: Shape, data: &[u8], samples: &mut [u16]) -> Result<()> {
    // SAFETY: the processor has the features of this thread's width.
    match simd::width() {
        #[cfg(target_arch = "x86_64")]
        simd::Width::Avx512 => {
            decode_with(shape, data, samples, |planes, width| unsafe { bit_planes::x86::unpack_avx512(planes, width) })
        }
        #[cfg(target_arch = "x86_64")]
        simd::Width::Avx2 => {
            decode_with(shape, data, samples, |planes, width| unsafe { bit_planes::x86::unpack_avx2(planes, width) })
        }
        _ => decode_with(shape, data, samples, bit_planes::unpack),
    }
}

fn decode_with(shape: Shape, data: &[u8], samples: &mut [u16], unpack: impl Fn(&BitPlanes, u8) -> Block) -> Result<()> {
    let misfit = || format!("its data does not have the length of a {shape} frame");
    let (head, planes) = data.split_at_checked(1 + blocks_of(shape)).with_context(misfit)?;
    let shift = u32::from(head[0]);
    let widths = &head[1..];
    // This mask keeps damaged data from giving counts that an 8-bit frame cannot have.
    let mask = u16::MAX >> (8 * (2 - shape.bytes_per_sample()));
    let mut above = vec![[shape.zero(); BLOCK]; shape.row_samples().div_ceil(BLOCK)];
    vectorised(
        #[inline(always)]
        move || {
            let plane_count = widths.iter().map(|&width| u32::from(width)).sum::<u32>() as usize;
            let widest = usize::from(widths.iter().copied().fold(0, u8::max));
            ensure!(planes.len() == plane_count * size_of::<BitPlane>() && widest <= MAX_PLANES, misfit());
            let mut planes = planes.as_chunks().0;
            let mut last = BitPlanes::default();
            for (row, widths) in samples.chunks_exact_mut(shape.row_samples()).zip(widths.chunks_exact(above.len())) {
                for (block, &width) in above.iter_mut().zip(widths) {
                    let own = planes.first_chunk().unwrap_or_else(|| {
                        last[..planes.len()].copy_from_slice(planes);
                        &last
                    });
                    let codes = unpack(own, width);
                    planes = &planes[usize::from(width)..];
                    for lane in 0..BLOCK {
                        let delta = (codes[lane] >> 1) ^ (codes[lane] & 1).wrapping_neg();
                        block[lane] = block[lane].wrapping_add(delta << shift) & mask;
                    }
                }
                row.copy_from_slice(&above.as_flattened()[..row.len()]);
            }
            Ok(())
        },
    )
}

/// Fills up the last block of a row with zeros.
#[inline(always)]
fn padded(samples: &[u16]) -> Block {
    samples.try_into().unwrap_or_else(|_| std::array::from_fn(|lane| samples.get(lane).copied().unwrap_or(0)))
}

/// The codes of the differences between two blocks, in which a small difference of either sign has few bits.
#[inline(always)]
fn zigzag(samples: &Block, above: &Block, shift: u32) -> Block {
    let mut codes = [0; BLOCK];
    for lane in 0..BLOCK {
        let delta = samples[lane].wrapping_sub(above[lane]).cast_signed() >> shift;
        codes[lane] = ((delta << 1) ^ (delta >> 15)).cast_unsigned();
    }
    codes
}
