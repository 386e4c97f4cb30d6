//! The address of a listening socket.

use anyhow::{Context, Result};
use std::net::{Ipv4Addr, SocketAddr};

/// Parses `8080`, `localhost:8080`, `0.0.0.0:8080` or `[::1]:8080`. Without an address it is loopback.
pub fn parse_listen_address(text: &str) -> Result<SocketAddr> {
    let port = text
        .strip_prefix("localhost:")
        .or(text.strip_prefix(':'))
        .unwrap_or(text);
    port.parse()
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .context("expected a port such as 8080, or an IP address and port such as 0.0.0.0:8080")
}
