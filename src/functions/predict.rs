//! Gets a model's predictions for rows that may be NULL: for ready inputs, or for frames that are named by their video
//! and number and read from the lake.
//!
//! A model may take a stack, which is several frames as one input. A volume is a video whose frames are the slices of
//! one 3D image.

use anyhow::Result;
use framelake_infer::{Background, Input, Prediction, PredictionKind, Runner, Stacker};
use framelake_lake::pixels::FrameReader;
use itertools::Itertools;
use tokio::runtime::Handle;

/// Inputs are gathered up to this size, and then run side by side.
const MAX_GATHERED_BYTES: usize = 256 << 20;

/// The prediction for each video and frame. The call blocks, so it must not run on one of the runtime's own threads.
/// `background` is that of all the frames.
pub fn for_frames(
    runner: &Runner,
    reader: &mut FrameReader<'_>,
    frame_ids: &[Option<(&str, i64)>],
    background: &Background,
    wanted: PredictionKind,
) -> Result<Vec<Option<Prediction>>> {
    let mut predictions = Vec::new();
    for of_video in frame_ids.chunk_by(|a, b| a.map(|id| id.0) == b.map(|id| id.0)) {
        let mut stacker = runner.pipeline().stacker();
        let mut inputs = Vec::new();
        let mut bytes = 0;
        for &id in of_video {
            let input = id.map(|id| read_input(runner, reader, &mut stacker, id)).transpose()?.flatten();
            bytes += input.as_ref().map_or(0, Input::bytes);
            inputs.push(input.map(|input| input.with_background(background.clone())));
            if bytes >= MAX_GATHERED_BYTES {
                predictions.extend(for_inputs(runner, std::mem::take(&mut inputs), wanted)?);
                bytes = 0;
            }
        }
        predictions.extend(for_inputs(runner, inputs, wanted)?);
    }
    Ok(predictions)
}

/// Reads the frame, or the stack around it. A volume has an input only at its first frame.
fn read_input(
    runner: &Runner,
    reader: &mut FrameReader<'_>,
    stacker: &mut Stacker,
    (video, frame): (&str, i64),
) -> Result<Option<Input>> {
    let runtime = Handle::current();
    let Some(stack) = runner.pipeline().card().stack else {
        return Ok(Some(runtime.block_on(reader.frame(video, frame))?.into()));
    };
    let length = runtime.block_on(reader.length(video))?;
    let numbers = stack.frames(frame, length)?;
    numbers.map(|numbers| stacker.stack(&numbers, |number| runtime.block_on(reader.frame(video, number)))).transpose()
}

/// The prediction for each input. A row with no input has no prediction.
pub(super) fn for_inputs(
    runner: &Runner,
    inputs: Vec<Option<Input>>,
    wanted: PredictionKind,
) -> Result<Vec<Option<Prediction>>> {
    let present = inputs.iter().flatten().cloned().collect_vec();
    let mut predictions = runner.run(&present, wanted)?.into_iter();
    Ok(inputs.iter().map(|input| input.as_ref().and_then(|_| predictions.next())).collect())
}
