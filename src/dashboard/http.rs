//! Extractors for the parts of a request, and the one JSON shape that every failure has.

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;

use super::IO_TIMEOUT;
use super::wire::{Refusal, TicketOutcome};
use crate::model::error::{ApiError, ErrorKind};
use crate::model::reply::Preview;

const MAX_BODY: usize = 1 << 20;

pub struct Failure(StatusCode, Refusal);

pub type JsonResult<T> = Result<Json<T>, Failure>;

impl Failure {
    pub fn new(status: StatusCode, reason: impl std::fmt::Display) -> Self {
        let kind = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::Forbidden,
            StatusCode::NOT_FOUND => ErrorKind::NotFound,
            _ => ErrorKind::Refused,
        };
        Self(status, Refusal { error: kind.because(reason), preview: None, outcome: None })
    }

    pub fn bad(reason: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    #[must_use]
    pub fn with_outcome(mut self, outcome: TicketOutcome) -> Self {
        self.1.outcome = Some(outcome.into());
        self
    }

    pub fn by_gate(preview: Preview) -> Self {
        let error = ApiError::refused(preview.refusal.as_deref().unwrap_or_default());
        Self(StatusCode::CONFLICT, Refusal { error, preview: Some(preview.into()), outcome: None })
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let status = match error.kind {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Ambiguous | ErrorKind::Refused => StatusCode::CONFLICT,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Failed => StatusCode::FAILED_DEPENDENCY,
            ErrorKind::Unavailable | ErrorKind::OtherRelease => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::OutcomeUnknown => StatusCode::GATEWAY_TIMEOUT,
        };
        Self(status, Refusal { error, preview: None, outcome: None })
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, Json(self.1)).into_response()
    }
}

/// A body parsed as JSON whatever its `Content-Type`. The token and `Origin` keep other sites out.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let read = axum::body::to_bytes(request.into_body(), MAX_BODY);
        let Ok(read) = tokio::time::timeout(IO_TIMEOUT, read).await else {
            return Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "the body took too long"));
        };
        let json = read.map_err(|_| {
            Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 1 MiB")
        })?;
        let parsed =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&json));
        parsed.map(Self).map_err(|error| {
            Failure::bad(format!("the body is not what this route takes: {error}"))
        })
    }
}

pub struct QueryParams<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(|error| Failure::bad(error.body_text()))
    }
}

pub struct PathParam(pub String);

impl<S: Send + Sync> FromRequestParts<S> for PathParam {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| Failure::bad(error.body_text()))
    }
}
