//! Who may use the viewer. Other users of the machine can reach its port, and so can any page in the user's browser.

use axum::extract::{Query, Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use std::fmt;

/// A page on another name that resolves to loopback, as in DNS rebinding, must get nothing. The port may be any, since a
/// tunnel can change it.
const HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// These go with every reply, so that no other page can frame or embed it, and no cache or link keeps the token.
const HEADERS: [(HeaderName, &str); 5] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// A secret that is new with each start. It is never put in a cookie, which a browser would send to every port.
#[derive(Clone, Copy)]
pub struct Token(u128);

#[derive(Deserialize)]
struct TokenQuery {
    token: String,
}

impl Token {
    pub fn new() -> Self {
        Self(rand::random())
    }

    /// Compares the hashes, whose equality takes constant time.
    fn matches(self, given: &str) -> bool {
        blake3::hash(given.as_bytes()) == blake3::hash(self.to_string().as_bytes())
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// The middleware that every request passes.
pub async fn guard(State(token): State<Token>, request: Request, next: Next) -> Response {
    let mut response = match check(token, &request) {
        Ok(()) => next.run(request).await,
        Err(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Says why a request is refused, if it is.
fn check(token: Token, request: &Request) -> Result<(), &'static str> {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_loopback = |host: &Authority| HOSTS.contains(&host.host()) && !host.as_str().contains('@');
    let host = host.filter(is_loopback).ok_or("The viewer answers only as 127.0.0.1 or localhost.")?;
    if request.headers().get_all(header::ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
        return Err("The viewer answers only its own page.");
    }
    match Query::<TokenQuery>::try_from_uri(request.uri()) {
        Ok(query) if token.matches(&query.token) => Ok(()),
        _ => Err("The token is missing or wrong. Open the address that `framelake view` printed when it last started."),
    }
}
