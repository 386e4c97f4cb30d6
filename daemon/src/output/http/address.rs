//! The `Host` header check.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::{IpAddr, SocketAddr};

/// Prevents DNS rebinding: a web site can resolve its own name to 127.0.0.1, but the request then
/// carries that name in `Host`. A server bound to loopback therefore accepts only loopback names.
pub async fn check_host(State(bound): State<SocketAddr>, request: Request, next: Next) -> Response {
    let hosts = request.headers().get_all(header::HOST);
    if is_loopback(bound.ip()) && !hosts.iter().all(|host| is_loopback_host(host.as_bytes())) {
        let reason =
            "this server listens on loopback, and answers only to localhost, 127.0.0.1 and [::1]\n";
        return (StatusCode::FORBIDDEN, reason).into_response();
    }
    next.run(request).await
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn is_loopback_host(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
    })
}
