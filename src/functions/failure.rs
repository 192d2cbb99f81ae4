//! Carries a failure through DataFusion with its meaning: a frame's fault, or the whole task's.

use datafusion::error::DataFusionError;
use framelake_analysis::words::describe;
use framelake_infer::DeviceFailure;
use framelake_lake::StoreFailure;

/// The model could not be loaded here, so no frame would do better.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the model '{0}'")]
pub struct LoadFailure(pub String);

pub fn to_datafusion(error: anyhow::Error) -> DataFusionError {
    let message = describe(&error);
    if error.is::<StoreFailure>() {
        // The only kind that Ballista tries again.
        DataFusionError::IoError(std::io::Error::other(message))
    } else if error.is::<LoadFailure>() || error.is::<DeviceFailure>() {
        DataFusionError::External(message.into())
    } else {
        error.downcast().unwrap_or(DataFusionError::Execution(message))
    }
}

/// Whether an error met while evaluating frames would have been met with any others.
pub fn fails_the_task(error: &DataFusionError) -> bool {
    matches!(
        error.find_root(),
        DataFusionError::IoError(_) | DataFusionError::External(_) | DataFusionError::ResourcesExhausted(_)
    )
}
