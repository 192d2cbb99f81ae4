//! The interactive SQL shell.

use super::console;
use super::output::{self, Format};
use crate::session::SqlContext;
use anyhow::{Result, anyhow};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

/// Reads and runs statements until the user leaves. Ctrl-C or an error ends only the current statement.
pub async fn run(context: &SqlContext, format: Format) -> Result<()> {
    let mut editor = DefaultEditor::new()?;
    let history = dirs::data_local_dir().map(|folder| folder.join("framelake/history"));
    if let Some(history) = &history {
        // There is no history before the first use.
        let _ = editor.load_history(history);
    }
    eprintln!("End a statement with a semicolon. SHOW TABLES; lists the tables, and Ctrl-D leaves.");
    let mut script = String::new();
    loop {
        match editor.readline(if script.is_empty() { "framelake> " } else { "       ... " }) {
            Ok(line) if script.is_empty() && matches!(line.trim().trim_end_matches(';'), "exit" | "quit" | "\\q") => {
                return Ok(());
            }
            Ok(line) => script = format!("{script}\n{line}").trim_start().into(),
            Err(ReadlineError::Interrupted) => script.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if script.trim_end().ends_with(';') {
            editor.add_history_entry(&script)?;
            if let Some(Err(error)) = history.as_deref().map(|history| save(&mut editor, history)) {
                tracing::warn!("the history is not saved: {error}");
            }
            let outcome = tokio::select! {
                outcome = execute(context, &script, format) => outcome,
                _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
            };
            outcome.unwrap_or_else(|error| console::report(&error));
            script.clear();
        }
    }
}

/// Appends the new entries to the history file.
fn save(editor: &mut DefaultEditor, history: &std::path::Path) -> Result<()> {
    std::fs::create_dir_all(history.parent().unwrap_or(history))?;
    Ok(editor.append_history(history)?)
}

/// Runs each statement of `script`, and prints its rows.
async fn execute(context: &SqlContext, script: &str, format: Format) -> Result<()> {
    for statement in SqlContext::parse(script)? {
        output::print(context.execute(statement).await?, format).await?;
    }
    Ok(())
}
