//! The name that a run's data folder and its lease share: the version that the run started from, and the run's id.
//!
//! A run is one command's work on the lake. Its lease is the file that keeps garbage collection from its work.

/// Builds the name from that version and that id.
pub fn format(started_from: i64, run_id: &str) -> String {
    format!("{started_from:012}-{run_id}")
}

/// The version that a run started from and its id, from the path of its lease, its folder or a file in that.
pub fn parse(path: &str) -> Option<(i64, &str)> {
    let (version, run_id) = path.split('/').nth(1)?.split_once('-')?;
    Some((version.parse().ok()?, run_id))
}
