//! Runs the `.slt` files in `tests/sql`, and checks the generated function reference.

use crate::lakes::{self, add_video, squares};
use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use framelake::engine::label::LabelRequest;
use framelake::session::{Session, SqlContext, VideoEdit};
use framelake::transfer::import::ImportTarget;
use framelake::transfer::settings::Setting;
use framelake_analysis::messages::describe;
use futures::TryStreamExt;
use itertools::Itertools;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use std::path::Path;

struct Database(SqlContext);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failure(String);

impl Database {
    async fn batches(&self, sql: &str) -> anyhow::Result<Vec<RecordBatch>> {
        Ok(self.0.execute(SqlContext::parse(sql)?.remove(0)).await?.try_collect().await?)
    }
}

#[async_trait]
impl AsyncDB for Database {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let options = FormatOptions::new().with_null("NULL");
        let mut rows = Vec::new();
        for batch in self.batches(sql).await.map_err(|error| Failure(describe(&error)))? {
            let columns: Vec<_> =
                batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
            rows.extend(
                (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()),
            );
        }
        Ok(DBOutput::Rows { types: vec![], rows })
    }

    async fn shutdown(&mut self) {}
}

/// Fills the lake that every `.slt` file reads. `tests/sql/README.md` describes it.
async fn fill(session: &Session, folder: &Path) {
    add_video(session, folder, "shot", 10, 1000).await;
    add_video(session, folder, "blank", 2, 2000).await;
    let settings = ["fps=1000", "mm_per_px=0.5", "campaign=spring"].map(|setting| Setting::parse(setting).unwrap());
    session.edit_videos(VideoEdit::Video("shot", settings.into())).await.unwrap();
    let masks = (0..10).map(|frame| squares("shot", frame.into(), &[[4 + 5 * frame, 6, 4], [2 + 5 * frame, 30, 6]]));
    session.import_masks("mask", masks.collect(), ImportTarget::Column).await.unwrap();
    session
        .label(&LabelRequest { column: "boxes", expression: "boxes_from_mask(mask, 'spot')", predicate: None })
        .await
        .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn each_slt_file_gives_its_rows() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::new(lakes::settings(folder.path()));
    fill(&session, folder.path()).await;
    let files = std::fs::read_dir("tests/sql").unwrap().map(|entry| entry.unwrap().path());
    let files =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "slt")).sorted().collect_vec();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let mut runner = Runner::new(|| async { Ok::<_, Failure>(Database(session.sql().await.unwrap())) });
        failures.extend(runner.run_file_async(file).await.err());
    }
    assert!(failures.is_empty(), "{}", failures.iter().join("\n"));
}

#[test]
fn the_function_reference_is_current() {
    assert_eq!(
        std::fs::read_to_string("docs/functions.md").unwrap(),
        framelake::functions::reference(),
        "run `make docs`"
    );
}
