//! Serves the results of an executor's tasks, and no other file.

use super::streaming;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{Action, Ticket};
use axum::Router;
use ballista_core::serde::decode_protobuf;
use ballista_core::serde::scheduler::Action::FetchPartition;
use ballista_executor::flight_service::BallistaFlightService;
use tonic::{Request, Status};

pub(super) fn routes(work_dir: String) -> Router {
    let files = BallistaFlightService::new(work_dir);
    let get = async |files: BallistaFlightService, request: Request<Ticket>| {
        check(&request.get_ref().ticket)?;
        files.do_get(request).await
    };
    let act = async |files: BallistaFlightService, request: Request<Action>| {
        check(&request.get_ref().body)?;
        files.do_action(request).await
    };
    Router::new()
        .route("/arrow.flight.protocol.FlightService/DoGet", streaming(files.clone(), get))
        .route("/arrow.flight.protocol.FlightService/DoAction", streaming(files, act))
}

/// Ballista joins the job's id into a path as it comes.
fn check(ticket: &[u8]) -> Result<(), Status> {
    match decode_protobuf(ticket) {
        Ok(FetchPartition { job_id, .. }) if job_id.as_str().chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            Ok(())
        }
        _ => Err(Status::invalid_argument("the ticket names no job")),
    }
}
