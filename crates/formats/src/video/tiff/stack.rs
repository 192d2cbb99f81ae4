//! Parses what ImageJ and tifffile write in a TIFF's description about its pages.

/// How tifffile begins a description.
pub const TIFFFILE_PREFIX: &str = r#"{"shape""#;

/// The frames and axes that a TIFF's description states.
#[derive(Debug, Default, PartialEq)]
pub struct StackLayout {
    /// The number of frames in this file, or 0 if the description does not say.
    pub frames: u64,
    /// Whether the pages run through more than one of channels, depth and time.
    pub interleaved: bool,
    /// Whether the pages run through channels.
    pub has_channels: bool,
    /// Whether tifffile wrote the file without being told what its axes are.
    pub axes_are_guessed: bool,
}

/// Whether more than one axis is longer than 1.
fn has_several_axes(sizes: &[u64]) -> bool {
    sizes.iter().filter(|&&size| size > 1).count() > 1
}

impl StackLayout {
    /// Parses a description. `channels` is the number of samples in one page's pixel, which with `in_planes` come
    /// before its rows.
    pub fn describe(description: &str, channels: u64, in_planes: bool) -> Self {
        if description.starts_with("ImageJ") {
            return Self::of_imagej(description);
        }
        Self::of_tifffile(description, channels, in_planes)
    }

    fn of_imagej(description: &str) -> Self {
        let count = |key: &str| {
            let value = |line: &str| line.strip_prefix(key)?.strip_prefix('=')?.trim().parse().ok();
            description.lines().find_map(value).unwrap_or(0)
        };
        let sizes = ["channels", "slices", "frames"].map(count);
        Self {
            frames: count("images"),
            interleaved: has_several_axes(&sizes),
            has_channels: sizes[0] > 1,
            ..Self::default()
        }
    }

    /// Reads tifffile's description by searching its text. It is not parsed as JSON, since Python writes NaN there.
    fn of_tifffile(description: &str, channels: u64, in_planes: bool) -> Self {
        let after = |key: &str| description.split_once(key).map(|(_, rest)| rest);
        let listed = description.strip_prefix("shape=(").or(after(r#""shape": ["#));
        let sizes = listed.and_then(|rest| rest.split([']', ')']).next()).unwrap_or_default();
        let mut shape: Vec<u64> = sizes.split(',').filter_map(|size| size.trim().parse().ok()).collect();
        shape.pop_if(|&mut last| last == channels && !in_planes);
        shape.truncate(shape.len().saturating_sub(2));
        shape.pop_if(|&mut last| last == channels && in_planes);
        let axes = after(r#""axes": ""#);
        Self {
            frames: shape.iter().copied().max().unwrap_or(0),
            interleaved: has_several_axes(&shape),
            has_channels: axes.unwrap_or_default().chars().zip(&shape).any(|(axis, &size)| axis == 'C' && size > 1),
            axes_are_guessed: listed.is_some() && axes.is_none(),
        }
    }
}
