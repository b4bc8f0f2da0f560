//! From a request to its answer, within limits on size and time.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Path, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use levee_catalog::Accounts;
use levee_txn::Warehouse;
use serde_json::json;

use crate::answers::Asked;
use crate::caller::Caller;
use crate::failure::{Answer, Failure};
use crate::paging::Parameters;

const PATHS: &str = "/api/2.1/unity-catalog/{*path}";
const MAX_BODY_BYTES: usize = 16 << 10;
const ANSWER_TIME: Duration = Duration::from_secs(30);

type Service = (Arc<Warehouse>, Accounts);

/// The API over a warehouse. With no `accounts`, every request is trusted.
pub fn routes(warehouse: Arc<Warehouse>, accounts: Accounts) -> Router {
    Router::new().route(PATHS, any(serve)).with_state((warehouse, accounts))
}

/// What stands in its place for a client without TLS, where the server has a certificate.
pub fn needs_tls() -> Router {
    let refusal =
        || Failure::new(StatusCode::FORBIDDEN, "PERMISSION_DENIED", "This API is served under TLS; use https.");
    Router::new().route(PATHS, any(async move || respond(Err(refusal()))))
}

async fn serve(State(service): State<Service>, Path(path): Path<String>, request: Request) -> Response {
    let late = || Failure::new(StatusCode::GATEWAY_TIMEOUT, "DEADLINE_EXCEEDED", "The request took too long.");
    respond(tokio::time::timeout(ANSWER_TIME, answer(&service, &path, request)).await.unwrap_or_else(|_| Err(late())))
}

async fn answer((warehouse, accounts): &Service, path: &str, request: Request) -> Answer {
    let (head, body) = request.into_parts();
    let authorization = head.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let caller = Caller::of(authorization, accounts, warehouse.names().await?)?;
    let asked = Asked { warehouse, caller, parameters: Parameters::of(head.uri.query()) };
    let (kind, name) = path.split_once('/').unwrap_or((path, ""));
    match (head.method, kind, name) {
        (Method::GET, "catalogs", "") => asked.catalogs(),
        (Method::GET, "catalogs", name) => asked.catalog(name),
        (Method::GET, "schemas", "") => asked.schemas(),
        (Method::GET, "schemas", name) => asked.schema(name),
        (Method::GET, "tables", "") => asked.tables().await,
        (Method::GET, "tables", name) => asked.table(name).await,
        (Method::POST, "temporary-table-credentials", "") => {
            let message = format!("The body has more than {MAX_BODY_BYTES} bytes, or was cut off.");
            let large = |_| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "INVALID_ARGUMENT", message);
            asked.credentials(&to_bytes(body, MAX_BODY_BYTES).await.map_err(large)?).await
        }
        (_, "catalogs" | "schemas" | "tables" | "temporary-table-credentials", _) => Err(Failure::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "UNIMPLEMENTED",
            "Levee serves only the reading half of this API.",
        )),
        _ => Err(Failure::missing("route", path)),
    }
}

fn respond(answer: Answer) -> Response {
    let (status, body) = match answer {
        Ok(body) => (StatusCode::OK, body),
        Err(Failure { status, code, message }) => {
            (status, json!({"error_code": code, "message": message, "details": []}))
        }
    };
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
    (status, challenge, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}
