//! Transposes a block of 32 numbers to and from its bit planes, each of which has one bit of every number.
//!
//! The `bitpacking` crate has blocks of 128 or 256 instead, in which one edge widens far more numbers.

pub const BLOCK: usize = 32;
pub const MAX_PLANES: usize = u16::BITS as usize;

pub type Block = [u16; BLOCK];
/// The first number's bit is the lowest of the first byte.
pub type BitPlane = [u8; BLOCK / 8];
/// The planes of a block, from the lowest bit.
pub type BitPlanes = [BitPlane; MAX_PLANES];

const LOWEST_BITS: u64 = u64::from_le_bytes([1; 8]);

/// For each byte, its eight bits as the lowest bits of eight bytes.
static SPREAD: [u64; 256] = {
    let mut table = [0; 256];
    let mut byte = 1;
    while byte < table.len() {
        table[byte] = table[byte / 2] << 8 | byte as u64 & 1;
        byte += 1;
    }
    table
};

/// Appends the lowest `width` planes of a block to `data`.
#[inline(always)]
pub fn pack(block: &Block, width: u32, data: &mut Vec<u8>) {
    let mut planes = BitPlanes::default();
    for (half, planes) in planes.as_chunks_mut::<8>().0.iter_mut().enumerate().take(width.div_ceil(8) as usize) {
        let mut bytes = [0; BLOCK];
        for lane in 0..BLOCK {
            bytes[lane] = (block[lane] >> (8 * half)) as u8;
        }
        for (group, bytes) in bytes.as_chunks().0.iter().enumerate() {
            for (bit, plane) in planes.iter_mut().enumerate() {
                // The product has the lowest bits of all eight bytes in its highest byte.
                let lowest_bits = u64::from_le_bytes(*bytes) >> bit & LOWEST_BITS;
                plane[group] = (lowest_bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
            }
        }
    }
    let end = data.len() + width as usize * size_of::<BitPlane>();
    data.extend_from_slice(planes.as_flattened());
    data.truncate(end);
}

/// The block whose planes are the lowest `width` of these. Eight planes are taken at a time, and the surplus is masked
/// off, since the end of a loop over `width` would be mispredicted.
#[inline(always)]
pub fn unpack(planes: &BitPlanes, width: u8) -> Block {
    let bytes = |planes: &[BitPlane]| {
        let mut groups = [[0; 8]; BLOCK / 8];
        for (group, bytes) in groups.iter_mut().enumerate() {
            let word = planes.iter().rev().fold(0, |word, plane| 2 * word + SPREAD[usize::from(plane[group])]);
            *bytes = word.to_le_bytes();
        }
        groups
    };
    let low = bytes(&planes[..8]);
    let high = if width > 8 { bytes(&planes[8..]) } else { Default::default() };
    let mut block = [0; BLOCK];
    for ((number, &low), &high) in block.iter_mut().zip(low.as_flattened()).zip(high.as_flattened()) {
        *number = (u16::from(low) | u16::from(high) << 8) & mask(width);
    }
    block
}

/// [`unpack`] in vector instructions that the compiler does not find.
#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use super::{BitPlane, BitPlanes, Block, MAX_PLANES, mask};
    use std::arch::x86_64::*;

    /// Each plane is the mask of one instruction.
    #[target_feature(enable = "avx512bw")]
    #[inline]
    pub fn unpack_avx512(planes: &BitPlanes, width: u8) -> Block {
        let mut numbers = _mm512_setzero_si512();
        let mut add = |bit: usize| {
            let lanes = u32::from_le_bytes(planes[bit]);
            numbers = _mm512_mask_add_epi16(numbers, lanes, numbers, _mm512_set1_epi16(1 << bit));
        };
        (0..8).for_each(&mut add);
        if width > 8 {
            (8..MAX_PLANES).for_each(add);
        }
        // SAFETY: both types are 64 bytes of integers.
        unsafe { std::mem::transmute(_mm512_and_si512(numbers, _mm512_set1_epi16(mask(width).cast_signed()))) }
    }

    /// Each lane gets its byte of a plane, and tests its own bit of that.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn unpack_avx2(planes: &BitPlanes, width: u8) -> Block {
        const EACH_BYTE: i64 = i64::from_le_bytes([1; 8]);
        // The middle quarters are swapped, since the instructions that interleave bytes swap them back.
        let own_byte = _mm256_setr_epi64x(0, 2 * EACH_BYTE, EACH_BYTE, 3 * EACH_BYTE);
        let own_bit = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
        let bytes = |planes: &[BitPlane]| {
            planes.iter().rev().fold(_mm256_setzero_si256(), |bytes, &plane| {
                let spread = _mm256_shuffle_epi8(_mm256_set1_epi32(i32::from_le_bytes(plane)), own_byte);
                let minus_bits = _mm256_cmpeq_epi8(_mm256_and_si256(spread, own_bit), own_bit);
                _mm256_sub_epi8(_mm256_add_epi8(bytes, bytes), minus_bits)
            })
        };
        let low = bytes(&planes[..8]);
        let high = if width > 8 { bytes(&planes[8..]) } else { _mm256_setzero_si256() };
        let mask = _mm256_set1_epi16(mask(width).cast_signed());
        let first = _mm256_and_si256(_mm256_unpacklo_epi8(low, high), mask);
        let second = _mm256_and_si256(_mm256_unpackhi_epi8(low, high), mask);
        // SAFETY: both types are 64 bytes of integers.
        unsafe { std::mem::transmute([first, second]) }
    }
}

/// The number that has its lowest `width` bits set.
#[inline(always)]
fn mask(width: u8) -> u16 {
    !(u32::MAX << width) as u16
}
