//! What a user asks of a report, and what comes back.

/// How many frames a report shows unless the user says otherwise.
pub const DEFAULT_FRAMES: u16 = 120;
pub const MAX_FRAMES: u16 = 2000;

/// What a report is to cover.
pub struct ReportRequest<'a> {
    /// A column of masks or boxes.
    pub column: &'a str,
    /// A condition on `videos`.
    pub predicate: Option<&'a str>,
    /// The column of `videos` by which shots are compared.
    pub by: Option<&'a str>,
    /// The most frames to show.
    pub frames: u16,
}

/// A finished report.
pub struct Page {
    pub html: String,
    /// How many videos the report covers.
    pub shots: usize,
}
