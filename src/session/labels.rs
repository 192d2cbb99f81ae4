//! The session's methods that compute, import, correct and export columns of the `frames` table. A correction is a
//! user's label that shows in place of a column's own.

use super::{Result, Session};
use crate::engine::label::{LabelOutcome, LabelRequest};
use crate::progress::Activity;
use crate::transfer::FrameId;
use crate::transfer::corrections::{self, Edit};
use crate::transfer::export::{self, Exported};
use crate::transfer::import::{self, FrameMask, ImportTarget, Imported};
use framelake_formats::classes::Classes;
use framelake_lake::{Snapshot, remove};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub struct ExportRequest<'a> {
    pub column: &'a str,
    /// A condition on `videos` that picks those to export.
    pub predicate: Option<&'a str>,
    /// A table of the only frames to export.
    pub frames: Option<&'a Path>,
    pub out: &'a Path,
    /// Pictures go in one folder, with the video in their names.
    pub flat: bool,
    pub format: export::Format,
}

impl Session {
    /// Computes a column from a SQL expression, or brings it up to date. Frames that fail are counted in the outcome.
    pub async fn label(&self, request: &LabelRequest<'_>) -> Result<LabelOutcome> {
        self.cancellable(async {
            let engine = self.engine(&self.open_to_write(false).await?).await?;
            let prepared = engine.prepare(request).await?;
            engine.label(prepared, &self.start_task(Activity::Label)).await
        })
        .await
    }

    /// Stores the labels in a file or folder, as a column or as its corrections. With `classes`, masks are stored with
    /// those classes.
    pub async fn import_files(
        &self,
        column: &str,
        path: &Path,
        format: import::Format,
        classes: Option<Classes>,
        target: ImportTarget<'_>,
    ) -> Result<Imported> {
        self.cancellable(async {
            import::import(self.open_to_write(false).await?, column, path, format, classes, target).await
        })
        .await
    }

    /// Stores masks from memory, as a column or as its corrections. If one does not fit its frame, none is stored.
    pub async fn import_masks(
        &self,
        column: &str,
        masks: Vec<FrameMask>,
        target: ImportTarget<'_>,
    ) -> Result<Imported> {
        self.cancellable(async { import::import_masks(&self.open_to_write(false).await?, column, masks, target).await })
            .await
    }

    /// Commits edits of single frames, which their user made while looking at the version `seen`. Returns the new
    /// version, or `None` if they change nothing.
    pub async fn edit(
        &self,
        seen: i64,
        column: &str,
        edits: &BTreeMap<FrameId, Edit>,
    ) -> Result<Option<Arc<Snapshot>>> {
        self.cancellable(async { corrections::edit(&self.open_to_write(false).await?, seen, column, edits).await })
            .await
    }

    /// Removes a column's corrections in the videos for which a predicate holds, or in all. Returns how many it
    /// removed.
    pub async fn undo_corrections(&self, column: &str, predicate: Option<&str>) -> Result<i64> {
        self.cancellable(async {
            let snapshot = self.open_to_write(false).await?;
            let videos = self.embedded_engine(&snapshot).await?.select_videos(predicate).await?;
            remove::corrections(&snapshot, column, &videos).await
        })
        .await
    }

    /// Writes a column to files that other programs read, and logs a warning if it is outdated.
    pub async fn export(&self, request: ExportRequest<'_>) -> Result<Exported> {
        let ExportRequest { column, predicate, frames, out, flat, format } = request;
        self.cancellable(async {
            let snapshot = self.open().await?;
            let engine = self.embedded_engine(&snapshot).await?;
            let videos = engine.select_videos(predicate).await?;
            if let Some(warning) = engine.outdated_warning(column, |video| videos.contains(video)).await? {
                tracing::warn!("{warning}");
            }
            let request = export::ExportOptions { column, videos, frames, out, flat, format };
            export::export(&snapshot, &request, &self.start_task(Activity::Export)).await
        })
        .await
    }
}
