//! Unpacks the samples that camera files store in bytes, in 16-bit words or as packed bits.

use std::sync::LazyLock;

/// How samples are laid out in a file's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Byte,
    LittleEndian16,
    BigEndian16,
    /// Two samples in three bytes, most significant bit first.
    Packed12,
    /// Phantom's P10: four nonlinear codes in five bytes, most significant bit first, which stand for 12 bits.
    Packed10,
    /// Samples of any number of bits up to 16, most significant bit first.
    Bits(u8),
}

impl Packing {
    /// The number of bytes that this many samples take.
    pub fn bytes(self, samples: usize) -> usize {
        let bits = match self {
            Self::Byte => 8,
            Self::LittleEndian16 | Self::BigEndian16 => 16,
            Self::Packed12 => 12,
            Self::Packed10 => 10,
            Self::Bits(bits) => bits.into(),
        };
        (samples * bits).div_ceil(8)
    }

    /// Decodes every whole sample in `bytes`.
    pub fn unpack(self, bytes: &[u8]) -> Vec<u16> {
        match self {
            Self::Byte => bytes.iter().map(|&v| v.into()).collect(),
            Self::LittleEndian16 => bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect(),
            Self::BigEndian16 => bytes.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect(),
            Self::Packed12 => fields::<12>(bytes).collect(),
            Self::Bits(bits) => {
                let bits = usize::from(bits);
                let byte = |at: usize| bytes.get(at).copied().unwrap_or(0);
                let word = |at: usize| u32::from_be_bytes([byte(at), byte(at + 1), byte(at + 2), 0]);
                (0..bytes.len() * 8 / bits)
                    .map(|i| (word(i * bits / 8) << (i * bits % 8) >> (32 - bits)) as u16)
                    .collect()
            }
            Self::Packed10 => {
                let linear = &*P10_TO_LINEAR;
                fields::<10>(bytes).map(|code| linear[usize::from(code)]).collect()
            }
        }
    }
}

/// Fields of 10 or 12 bits, each of which lies within two bytes.
fn fields<const BITS: usize>(bytes: &[u8]) -> impl Iterator<Item = u16> + '_ {
    (0..bytes.len() * 8 / BITS).map(|i| {
        let byte = i * BITS / 8;
        let skipped = i * BITS % 8;
        u16::from_be_bytes([bytes[byte], bytes[byte + 1]]) << skipped >> (16 - BITS)
    })
}

/// The linear count for each P10 code. Codes 64 to 1014 are the ITU-R BT.709 transfer curve of the counts 64 to 4064.
/// Higher codes are saturated.
static P10_TO_LINEAR: LazyLock<[u16; 1024]> = LazyLock::new(|| {
    std::array::from_fn(|code| {
        let signal = (code as f64 - 64.0) / 950.0;
        let light = if signal < 0.081 { signal / 4.5 } else { ((signal + 0.099) / 1.099).powf(1.0 / 0.45) };
        if code > 1014 { 4095 } else { (64.0 + 4000.0 * light).round() as u16 }
    })
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twelve_bits_are_packed_from_the_top() {
        assert_eq!(Packing::Packed12.unpack(&[0xAB, 0xCD, 0xEF]), [0xABC, 0xDEF]);
    }

    #[test]
    fn ten_bit_codes_become_linear_counts() {
        let codes: u64 = 64 << 30 | 512 << 20 | 1014 << 10 | 1015;
        let counts = Packing::Packed10.unpack(&codes.to_be_bytes()[3..]);
        assert_eq!([counts[0], counts[2], counts[3]], [64, 4064, 4095]);
        // The maker's table has 998.
        assert!(counts[1].abs_diff(998) <= 2, "{counts:?}");
    }
}
