//! The hidden commands by which the Python package sends and gets arrays, each as an Arrow stream on stdin or stdout.

use super::ingest::VideoOptions;
use super::{import, ingest, status};
use crate::session::{SETTABLE_COLUMNS, Session};
use crate::transfer::import::ImportTarget;
use crate::transfer::streams::{self, FrameServer};
use anyhow::Result;
use arrow::ipc::writer::StreamWriter;
use framelake_formats::video::Source;
use std::fs::File;
use std::io::BufWriter;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::task::block_in_place;

/// This name stands for the file of a video that came as an array.
const ARRAY_SOURCE: &str = "(array)";

#[derive(clap::Subcommand)]
pub enum Arrays {
    /// Store the frames on stdin as a video
    Ingest {
        name: String,
        #[command(flatten)]
        options: VideoOptions,
    },
    /// Store the masks on stdin in a column
    Import {
        column: String,
        /// Store them as its corrections
        #[arg(long)]
        correct: bool,
    },
    /// Answer each line on stdin, which is a frame's number, with that frame's cell of a column
    Frames { video: String, column: String },
    /// Run an ONNX graph on the tensor on stdin, and give all its outputs
    Infer { graph: PathBuf },
}

/// Stdin or stdout with no buffer, which would copy each frame once more.
fn unbuffered(stream: impl AsFd) -> Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

impl Arrays {
    pub async fn run(self, session: &Session) -> Result<()> {
        let input = || unbuffered(std::io::stdin());
        let output = || unbuffered(std::io::stdout()).map(BufWriter::new);
        match self {
            Self::Ingest { name, options } => {
                let open = Arc::new(move |quantisation| streams::read_frames(input()?, quantisation));
                let source = Source::Stream(ARRAY_SOURCE.into(), open);
                ingest::print(session.ingest_source(&name, source, &options.checked()?).await?, true)?;
                status::warn_of_dependents(session, &SETTABLE_COLUMNS).await
            }
            Self::Import { column, correct } => {
                let masks = block_in_place(|| streams::read_masks(input()?))?;
                let target = if correct { ImportTarget::Corrections } else { ImportTarget::Column };
                import::report(session, &column, session.import_masks(&column, masks, target).await?).await
            }
            Self::Frames { video, column } => {
                let snapshot = session.snapshot().await?;
                let mut server = FrameServer::open(&snapshot, &video, &column).await?;
                let mut writer = StreamWriter::try_new(output()?, &server.schema())?;
                writer.flush()?;
                for line in std::io::stdin().lines() {
                    writer.write(&server.cell(line?.parse()?).await?)?;
                    writer.flush()?;
                }
                Ok(())
            }
            Self::Infer { graph } => block_in_place(|| streams::infer(&graph, input()?, output()?)),
        }
    }
}
