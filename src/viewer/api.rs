//! The viewer's routes. Each call is a POST to `/api/NAME` with its arguments as JSON. None takes a path or SQL, so none
//! can reach anything but the lake.

use super::state::ViewerState;
use super::{editing, frames, lake, models, shots};
use crate::display::page::PageKind;
use crate::session;
use anyhow::{Result, bail};
use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use framelake_analysis::messages::describe;
use serde_json::{Value, from_slice, json};
use std::sync::Arc;

pub async fn page() -> Html<String> {
    Html(PageKind::Viewer.html(&Value::Null))
}

/// Answers a call on a thread of its own, where it may compute, and where it finishes even if its page has gone.
pub async fn call(State(state): State<Arc<ViewerState>>, Path(name): Path<String>, body: Bytes) -> Response {
    let runtime = tokio::runtime::Handle::current();
    match tokio::task::spawn_blocking(move || runtime.block_on(answer(&state, &name, &body))).await {
        Ok(Ok(response)) => response,
        Ok(Err(error)) => {
            let is_conflict = matches!(error.downcast_ref(), Some(session::Error::Conflict(_)));
            let status = if is_conflict { StatusCode::CONFLICT } else { StatusCode::UNPROCESSABLE_ENTITY };
            (status, describe(&error)).into_response()
        }
        Err(panic) => (StatusCode::INTERNAL_SERVER_ERROR, panic.to_string()).into_response(),
    }
}

async fn answer(state: &ViewerState, name: &str, body: &[u8]) -> Result<Response> {
    let value = match name {
        "pixels" => return frames::pixels(state, from_slice(body)?).await,
        "temperatures" => return frames::temperatures(state, from_slice(body)?).await,
        "overlay" => return Ok(Json(frames::overlay(state, from_slice(body)?).await?).into_response()),
        "preview" => return Ok(Json(models::preview(state, from_slice(body)?).await?).into_response()),
        "landmarks" => frames::landmarks(state, from_slice(body)?).await?,
        "object" => frames::object(state, from_slice(body)?).await?,
        "status" => lake::status(state).await?,
        "lake" => lake::contents(state, from_slice(body)?).await?,
        "outdated" => lake::outdated(state, from_slice(body)?).await?,
        "history" => lake::history(state).await?,
        "decide" => lake::decide(state, from_slice(body)?).await?,
        "undo" => lake::undo(state, from_slice(body)?).await?,
        "editable" => editing::editable(state, from_slice(body)?).await?,
        "correct" => editing::correct(state, from_slice(body)?).await?,
        "delete_track" => editing::delete_track(state, from_slice(body)?).await?,
        "to_annotate" => editing::picks(state, from_slice(body)?).await?,
        "finetune" => models::finetune(state, from_slice(body)?)?,
        "relabel" => models::relabel(state, from_slice(body)?).await?,
        "task" => json!(state.task.latest()),
        "stop" => {
            state.task.stop();
            Value::Null
        }
        "shots" => shots::table(state, from_slice(body)?).await?,
        "comparison" => shots::comparison(state, from_slice(body)?).await?,
        "fragments" => shots::fragments(state, from_slice(body)?).await?,
        _ => bail!("the viewer has no call '{name}'"),
    };
    Ok(Json(value).into_response())
}
