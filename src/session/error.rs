//! A session's errors, by what a caller can do about them.

use crate::engine::NoVideoMatches;
use crate::functions::failure::{FailureSource, failure_source};
use crate::transfer::decisions::Conflict;
use datafusion::error::DataFusionError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the session was cancelled")]
    Cancelled,
    /// Labelling the described segment (a file of consecutive frames) has passed its timeout in this process. Its
    /// thread cannot be stopped, so the session is of no more use, and its owner should end the process.
    #[error("{0}")]
    Hung(String),
    /// The lake's store could not be read or written. A later try may work.
    #[error(transparent)]
    Store(anyhow::Error),
    /// The device could not start or has failed, or a model could not be loaded on it.
    #[error(transparent)]
    ModelRuntime(anyhow::Error),
    /// A predicate over `videos` holds for no video.
    #[error(transparent)]
    NoVideoMatches(anyhow::Error),
    /// A decision would overwrite a change that was committed after the version it was made on.
    #[error(transparent)]
    Conflict(anyhow::Error),
    /// Anything else, such as bad input. A cluster's failures are all of this kind, since they arrive as text.
    #[error(transparent)]
    Other(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        match failure_source(&error) {
            Some(FailureSource::Store) => Self::Store(error),
            Some(FailureSource::ModelRuntime) => Self::ModelRuntime(error),
            None if error.is::<NoVideoMatches>() => Self::NoVideoMatches(error),
            None if error.is::<Conflict>() => Self::Conflict(error),
            None => Self::Other(error),
        }
    }
}

/// Gives a type to an error from a query's stream of rows.
impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match &error {
            DataFusionError::External(cause) if matches!(cause.downcast_ref(), Some(Self::Cancelled)) => {
                Self::Cancelled
            }
            _ => anyhow::Error::from(error).into(),
        }
    }
}
