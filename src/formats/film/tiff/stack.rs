//! What a TIFF's description says of its pages: ImageJ's, OME's or tifffile's.

use serde::Deserialize;

#[derive(Debug, Default, PartialEq)]
pub struct Stack {
    /// The frames in this file, or 0 if it does not say.
    pub frames: u64,
    /// Whether the pages run through channels, or through both depth and time.
    pub interleaved: bool,
}

impl Stack {
    /// `channels` is the number of samples in one page's pixel, which with `in_planes` come before its rows.
    pub fn describe(description: &str, channels: u64, in_planes: bool) -> Self {
        let several = |sizes: &[u64]| sizes.iter().filter(|&&size| size > 1).count() > 1;
        if description.starts_with("ImageJ") {
            let count = |key: &str| {
                description
                    .lines()
                    .find_map(|line| line.strip_prefix(key)?.strip_prefix('=')?.trim().parse().ok())
                    .unwrap_or(0)
            };
            return Self {
                frames: count("images"),
                interleaved: count("channels") > 1 || several(&[count("slices"), count("frames")]),
            };
        }
        if let Ok(document) = roxmltree::Document::parse(description)
            && let Some(pixels) = document.descendants().find(|node| node.tag_name().name() == "Pixels")
        {
            // An OME set can span files, so its sizes do not say how many frames are here.
            let count = |key: &str| pixels.attribute(key).and_then(|size| size.parse().ok()).unwrap_or(0);
            return Self {
                frames: 0,
                interleaved: count("SizeC") > channels || several(&[count("SizeZ"), count("SizeT")]),
            };
        }
        #[derive(Deserialize)]
        struct Shaped {
            shape: Vec<u64>,
        }
        let mut shape = serde_json::from_str::<Shaped>(description).map(|shaped| shaped.shape).unwrap_or_default();
        shape.pop_if(|&mut last| last == channels && !in_planes);
        shape.truncate(shape.len().saturating_sub(2));
        shape.pop_if(|&mut last| last == channels && in_planes);
        Self { frames: shape.iter().copied().max().unwrap_or(0), interleaved: several(&shape) }
    }
}
