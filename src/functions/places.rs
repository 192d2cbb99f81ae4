//! Runs a model on frames that are named by their video and number, which it reads from the lake itself.

use anyhow::Result;
use framelake_infer::{Input, Prediction, PredictionKind, Runner, Stacker};
use framelake_lake::pixels::FrameReader;
use itertools::Itertools;
use tokio::runtime::Handle;

/// Inputs are gathered up to this size, and then run side by side.
const BYTES_AT_ONCE: usize = 256 << 20;

/// The prediction for each video and frame. It blocks, so it must not run on one of the runtime's own threads.
pub fn map(
    runner: &Runner,
    reader: &mut FrameReader<'_>,
    places: &[Option<(&str, i64)>],
    wanted: PredictionKind,
) -> Result<Vec<Option<Prediction>>> {
    let mut predictions = Vec::new();
    for of_video in places.chunk_by(|a, b| a.map(|place| place.0) == b.map(|place| place.0)) {
        let mut stacker = runner.pipeline().stacker();
        let mut inputs = Vec::new();
        let mut bytes = 0;
        for &place in of_video {
            let input = place.map(|place| read(runner, reader, &mut stacker, place)).transpose()?.flatten();
            bytes += input.as_ref().map_or(0, Input::bytes);
            inputs.push(input);
            if bytes >= BYTES_AT_ONCE {
                predictions.extend(run(runner, std::mem::take(&mut inputs), wanted)?);
                bytes = 0;
            }
        }
        predictions.extend(run(runner, inputs, wanted)?);
    }
    Ok(predictions)
}

/// A volume has an input only at its first frame.
fn read(
    runner: &Runner,
    reader: &mut FrameReader<'_>,
    stacker: &mut Stacker,
    (video, frame): (&str, i64),
) -> Result<Option<Input>> {
    let runtime = Handle::current();
    let Some(stack) = runner.pipeline().card().stack else {
        return Ok(Some(runtime.block_on(reader.frame(video, frame))?.into()));
    };
    let numbers = stack.frames(frame, runtime.block_on(reader.length(video))?)?;
    numbers.map(|numbers| stacker.stack(&numbers, |number| runtime.block_on(reader.frame(video, number)))).transpose()
}

/// A row with no input has no prediction.
pub(super) fn run(
    runner: &Runner,
    inputs: Vec<Option<Input>>,
    wanted: PredictionKind,
) -> Result<Vec<Option<Prediction>>> {
    let mut predictions = runner.run(&inputs.iter().flatten().cloned().collect_vec(), wanted)?.into_iter();
    Ok(inputs.iter().map(|input| input.as_ref().and_then(|_| predictions.next())).collect())
}
