//! Limits the number and the idle time of connections, so that clients cannot exhaust the descriptors.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// Beyond this, a new connection displaces the most idle one.
const MAX_CONNECTIONS: usize = 128;
/// A connection is closed when it has been sent nothing for this long. Event streams send every 15 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(40);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A listener for `axum::serve`.
pub struct LimitedListener {
    listener: TcpListener,
    free_slots: Arc<Semaphore>,
    connections: Vec<Weak<Mutex<ConnectionState>>>,
}

/// Received bytes are no activity, or a request that never ends would keep its connection.
struct ConnectionState {
    stream: TcpStream,
    has_response: bool,
    last_write_time: Instant,
    _slot: OwnedSemaphorePermit,
}

impl LimitedListener {
    pub fn new(listener: TcpListener) -> Self {
        Self {
            listener,
            free_slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            connections: Vec::new(),
        }
    }

    /// Closes the connections that have timed out and, if `needs_slot`, the most idle of the rest.
    fn close_idle_connections(&mut self, needs_slot: bool) {
        let mut connections: Vec<_> = self
            .connections
            .drain(..)
            .filter_map(|weak| weak.upgrade())
            .map(Connection)
            .collect();
        connections.sort_by_cached_key(|connection| {
            connection.access_state(|state| (state.has_response, state.last_write_time))
        });
        for (index, connection) in connections.iter().enumerate() {
            connection.access_state(|state| {
                if (needs_slot && index == 0) || state.last_write_time.elapsed() > IDLE_TIMEOUT {
                    // The server's next read or write fails, and it drops the connection.
                    let _ = socket2::SockRef::from(&state.stream).shutdown(Shutdown::Both);
                } else {
                    self.connections.push(Arc::downgrade(&connection.0));
                }
            });
        }
    }
}

impl axum::serve::Listener for LimitedListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (stream, address) = loop {
            let accepted = timeout(
                SWEEP_INTERVAL,
                axum::serve::Listener::accept(&mut self.listener),
            )
            .await;
            self.close_idle_connections(
                accepted.is_ok() && self.free_slots.available_permits() == 0,
            );
            if let Ok(accepted) = accepted {
                break accepted;
            }
        };
        let state = Arc::new(Mutex::new(ConnectionState {
            stream,
            has_response: false,
            _slot: self
                .free_slots
                .clone()
                .acquire_owned()
                .await
                .expect("the semaphore is never closed"),
            last_write_time: Instant::now(),
        }));
        self.connections.push(Arc::downgrade(&state));
        (Connection(state), address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

pub struct Connection(Arc<Mutex<ConnectionState>>);

impl Connection {
    fn access_state<T>(&self, access: impl FnOnce(&mut ConnectionState) -> T) -> T {
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.access_state(|state| Pin::new(&mut state.stream).poll_read(context, buffer))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.access_state(|state| {
            let result = Pin::new(&mut state.stream).poll_write(context, bytes);
            if result.is_ready() {
                (state.has_response, state.last_write_time) = (true, Instant::now());
            }
            result
        })
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.access_state(|state| Pin::new(&mut state.stream).poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.access_state(|state| Pin::new(&mut state.stream).poll_shutdown(context))
    }
}
