//! What a TIFF's description says of its pages: ImageJ's, OME's or tifffile's.

#[derive(Debug, Default, PartialEq)]
pub struct Stack {
    /// The frames in this file, or 0 if it does not say.
    pub frames: u64,
    /// Whether the pages run through channels or series, or through both depth and time.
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
            let named = |name: &str| document.descendants().filter(|node| node.tag_name().name() == name).count();
            let has_series = named("Pixels") > 1 && named("UUID") == 0;
            return Self {
                frames: 0,
                interleaved: has_series || count("SizeC") > channels || several(&[count("SizeZ"), count("SizeT")]),
            };
        }
        // It is not parsed as JSON, since Python writes NaN there.
        let listed =
            description.strip_prefix("shape=(").or(description.split_once(r#""shape": ["#).map(|(_, rest)| rest));
        let sizes = listed.and_then(|rest| rest.split([']', ')']).next()).unwrap_or_default();
        let mut shape: Vec<u64> = sizes.split(',').filter_map(|size| size.trim().parse().ok()).collect();
        shape.pop_if(|&mut last| last == channels && !in_planes);
        shape.truncate(shape.len().saturating_sub(2));
        shape.pop_if(|&mut last| last == channels && in_planes);
        Self { frames: shape.iter().copied().max().unwrap_or(0), interleaved: several(&shape) }
    }
}
