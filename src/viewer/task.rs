//! The viewer's one long task, a fine-tuning or a relabel. It outlasts the page that started it, and any page sees it.

use crate::progress::{ProgressEvent, ProgressListener};
use crate::session::{self, Session};
use anyhow::{Result, ensure};
use framelake_analysis::messages::describe;
use serde::Serialize;
use serde_json::Value;
use std::sync::{Arc, Mutex, MutexGuard};

/// The latest task, which may have ended.
#[derive(Clone, Default)]
pub struct TaskSlot(Arc<Mutex<Option<Task>>>);

/// The front end's `Task`.
#[derive(Clone, Serialize)]
pub struct Task {
    kind: &'static str,
    model: String,
    done: u64,
    total: Option<u64>,
    /// While the task runs, it has neither an outcome nor an error.
    outcome: Option<Value>,
    error: Option<String>,
    #[serde(skip)]
    session: Session,
}

impl TaskSlot {
    fn lock(&self) -> MutexGuard<'_, Option<Task>> {
        self.0.lock().expect("nothing panics under this lock")
    }

    pub fn latest(&self) -> Option<Task> {
        self.lock().clone()
    }

    /// Starts `work` on a thread of its own, with a session that [`Self::stop`] cancels.
    pub fn start(
        &self,
        session: &Session,
        kind: &'static str,
        model: &str,
        work: impl AsyncFnOnce(Session) -> session::Result<Value> + Send + 'static,
    ) -> Result<()> {
        let mut slot = self.lock();
        let has_ended = |task: &Task| task.outcome.is_some() || task.error.is_some();
        ensure!(slot.as_ref().is_none_or(has_ended), "a fine-tuning or a relabel is under way: wait, or stop it");
        let watched = self.clone();
        let session = session.child(ProgressListener::new(true, move |event: ProgressEvent| {
            watched.update(|task| (task.done, task.total) = (event.done, event.total));
        }));
        *slot = Some(Task {
            kind,
            model: model.into(),
            done: 0,
            total: None,
            outcome: None,
            error: None,
            session: session.clone(),
        });
        let runtime = tokio::runtime::Handle::current();
        let running = tokio::task::spawn_blocking(move || runtime.block_on(work(session)));
        let watched = self.clone();
        tokio::spawn(async move {
            let ended = running.await;
            watched.update(|task| match ended {
                Ok(Ok(outcome)) => task.outcome = Some(outcome),
                Ok(Err(session::Error::Cancelled)) => task.error = Some("It was stopped.".into()),
                Ok(Err(error)) => task.error = Some(describe(&error.into())),
                Err(panic) => task.error = Some(panic.to_string()),
            });
        });
        Ok(())
    }

    pub fn stop(&self) {
        self.update(|task| task.session.cancel());
    }

    fn update(&self, change: impl FnOnce(&mut Task)) {
        if let Some(task) = self.lock().as_mut() {
            change(task);
        }
    }
}
