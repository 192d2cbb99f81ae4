//! Shows a session's progress events as bars, or as a line of log each minute where there is no terminal.

use super::console::BARS;
use crate::progress::{Activity, ProgressEvent, ProgressListener};
use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle, WeakProgressBar};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// A listener that keeps a bar for each task until the task's last event.
pub fn listener() -> ProgressListener {
    let bars = Mutex::new(HashMap::new());
    ProgressListener::new(!BARS.is_hidden(), move |event: ProgressEvent| {
        let mut bars = bars.lock().expect("nothing panics under this lock");
        let bar = bars.entry(event.task).or_insert_with(|| new_bar(event.activity));
        if let Some(total) = event.total.filter(|&total| bar.length() != Some(total)) {
            bar.set_length(total);
        }
        bar.set_position(event.done);
        if event.is_last {
            bars.remove(&event.task);
        }
    })
}

/// Adds a bar in the activity's style. A hidden bar is logged from a thread instead.
fn new_bar(activity: Activity) -> ProgressBar {
    let template = match activity {
        Activity::Verify => "{wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left",
        Activity::Finetune => "{wide_bar} {pos}/{len} epochs, {eta} left",
        Activity::Ingest => "{spinner} {pos} frames, {rate} frames/s",
        _ => "{wide_bar} {pos}/{len} frames, {rate} frames/s, {eta} left",
    };
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        write!(out, "{:.1}", state.per_sec()).unwrap_or_default()
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid").with_key("rate", rate);
    let bar = BARS.add(ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear));
    if bar.is_hidden() {
        let weak = bar.downgrade();
        std::thread::spawn(move || log_progress(&weak, activity.unit()));
    } else {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// Logs a hidden bar's position until the bar is dropped.
fn log_progress(bar: &WeakProgressBar, unit: &str) {
    loop {
        std::thread::sleep(LOG_INTERVAL);
        let Some(bar) = bar.upgrade() else { return };
        let total = bar.length().filter(|&total| total > 0).map(|total| format!(" of {total}"));
        tracing::info!("{}{} {unit} done", bar.position(), total.unwrap_or_default());
    }
}
