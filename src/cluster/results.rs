//! Serves the results of an executor's tasks, and no other file.

use super::server_streaming_route;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{Action, Ticket};
use axum::Router;
use ballista_core::serde::decode_protobuf;
use ballista_core::serde::scheduler::Action::FetchPartition;
use ballista_executor::flight_service::BallistaFlightService;
use tonic::{Request, Status};

/// The two Arrow Flight calls with which Ballista fetches a partition from `work_dir`.
pub(super) fn routes(work_dir: String) -> Router {
    let files = BallistaFlightService::new(work_dir);
    let get = async |files: BallistaFlightService, request: Request<Ticket>| {
        check_job_id(&request.get_ref().ticket)?;
        files.do_get(request).await
    };
    let act = async |files: BallistaFlightService, request: Request<Action>| {
        check_job_id(&request.get_ref().body)?;
        files.do_action(request).await
    };
    Router::new()
        .route("/arrow.flight.protocol.FlightService/DoGet", server_streaming_route(files.clone(), get))
        .route("/arrow.flight.protocol.FlightService/DoAction", server_streaming_route(files, act))
}

/// Refuses a job id that could lead out of the folder, since Ballista joins the id into a path unchecked.
fn check_job_id(ticket: &[u8]) -> Result<(), Status> {
    match decode_protobuf(ticket) {
        Ok(FetchPartition { job_id, .. }) if job_id.as_str().chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            Ok(())
        }
        _ => Err(Status::invalid_argument("the ticket names no job")),
    }
}
