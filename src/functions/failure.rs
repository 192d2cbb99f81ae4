//! Carries a failure through DataFusion with its meaning: a frame's fault, or the whole task's.

use crate::model::DeviceUnavailable;
use datafusion::error::DataFusionError;
use framelake_analysis::messages::describe;
use framelake_infer::DeviceFailure;
use framelake_lake::StoreFailure;
use std::fmt;

/// The model of this name could not be loaded here, so no frame would do better.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the model '{0}'")]
pub struct LoadFailure(pub String);

/// The part of the system whose failure ends a whole task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureSource {
    Store,
    /// The device, or the loading of a model on it.
    ModelRuntime,
}

/// A task's failure inside a `DataFusionError`.
#[derive(thiserror::Error)]
#[error("{message}")]
struct TaskFailure {
    blamed: FailureSource,
    message: String,
}

/// Ballista passes errors on in their debugging form, so that form is just the quoted message.
impl fmt::Debug for TaskFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.message)
    }
}

/// What is to blame for an error, even if it has come through DataFusion in this process.
pub fn failure_source(error: &anyhow::Error) -> Option<FailureSource> {
    if error.is::<StoreFailure>() {
        return Some(FailureSource::Store);
    }
    if error.is::<LoadFailure>() || error.is::<DeviceFailure>() || error.is::<DeviceUnavailable>() {
        return Some(FailureSource::ModelRuntime);
    }
    let carried = match error.downcast_ref::<DataFusionError>()?.find_root() {
        DataFusionError::IoError(error) => error.get_ref()?,
        DataFusionError::External(error) => error.as_ref(),
        _ => return None,
    };
    carried.downcast_ref::<TaskFailure>().map(|failure| failure.blamed)
}

/// Converts an error so that `failure_source` and `fails_the_task` can still tell its kind.
pub fn to_datafusion(error: anyhow::Error) -> DataFusionError {
    let message = describe(&error);
    match failure_source(&error) {
        // A failure that has been converted once keeps its form.
        Some(_) if error.is::<DataFusionError>() => error.downcast().unwrap_or(DataFusionError::Execution(message)),
        // An I/O error is the only kind that Ballista retries.
        Some(blamed @ FailureSource::Store) => {
            DataFusionError::IoError(std::io::Error::other(TaskFailure { blamed, message }))
        }
        Some(blamed) => DataFusionError::External(Box::new(TaskFailure { blamed, message })),
        None => error.downcast().unwrap_or(DataFusionError::Execution(message)),
    }
}

/// Whether an error met while evaluating frames is the whole task's failure, and no fault of those frames.
pub fn fails_the_task(error: &DataFusionError) -> bool {
    matches!(
        error.find_root(),
        DataFusionError::IoError(_) | DataFusionError::External(_) | DataFusionError::ResourcesExhausted(_)
    )
}
