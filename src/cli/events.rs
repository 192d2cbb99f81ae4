//! The events by which the Python package follows a command: with `--events`, each line on stderr is a JSON object.
//!
//! A log has `level` and `message`, and an error also a `kind`. Other events have the one key `progress` or `result`.

use super::signals;
use crate::progress::{Activity, ProgressEvent, ProgressListener};
use serde_json::{Value, json};
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

static ARE_ON: AtomicBool = AtomicBool::new(false);

/// Turns events on, and ends the process as soon as their reader has gone, even if that was killed.
pub fn start() {
    ARE_ON.store(true, Ordering::Relaxed);
    std::thread::spawn(|| {
        let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: 0, revents: 0 };
        // SAFETY: the call gets one valid entry. With no event asked for, it waits for an error or a signal.
        while unsafe { libc::poll(&raw mut stderr, 1, -1) } < 1 {}
        signals::terminate();
    });
}

fn send(event: &Value) {
    // With stderr gone there is no one left to tell.
    let _ = std::io::stderr().write_all(format!("{event}\n").as_bytes());
}

/// Sends what a command has made, beside the text that it prints.
pub fn result(value: Value) {
    if ARE_ON.load(Ordering::Relaxed) {
        send(&json!({ "result": value }));
    }
}

/// A listener that sends each task's last event, and at intervals others.
pub fn listener() -> ProgressListener {
    let last_sent = Mutex::new(Instant::now());
    ProgressListener::new(true, move |ProgressEvent { task, activity, done, total, is_last }| {
        let mut last_sent = last_sent.lock().expect("nothing panics under this lock");
        if is_last || last_sent.elapsed() >= PROGRESS_INTERVAL {
            *last_sent = Instant::now();
            let unit = Activity::unit(activity);
            send(
                &json!({ "progress": { "task": task, "unit": unit, "done": done, "total": total, "is_last": is_last } }),
            );
        }
    })
}
