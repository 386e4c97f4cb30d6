//! Receives datagrams, and counts those that are dropped.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use tokio::net::UdpSocket;

use super::{QueueWriter, Received};
use crate::input::source::PayloadKind;

/// The maximum size of a datagram.
const MAX_DATAGRAM_BYTES: usize = 64 << 10;
/// The requested size of the kernel's receive buffer, which absorbs bursts.
const RECEIVE_BUFFER_BYTES: usize = 8 << 20;
const DROP_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub async fn bind_socket(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address).await?;
    // Linux clamps the size to its own limit, and other systems reject it and keep their default.
    let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER_BYTES);
    Ok(socket)
}

/// Runs until the process exits, so that the socket's drop count stays readable.
pub async fn receive_datagrams(socket: UdpSocket, writer: QueueWriter, drop_count: Arc<AtomicU64>) {
    let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let Ok((length, sender)) = socket.recv_from(&mut buffer).await else {
            continue;
        };
        // Many senders use a new port for each datagram, so a stream is a host.
        let received = Received::Payload(PayloadKind::Message, buffer[..length].to_vec());
        if !writer.try_send_item(sender.ip().to_string().into(), received) {
            drop_count.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// Counts the datagrams dropped by the listener's queue and, on Linux, by the kernel's.
pub struct DropCounter {
    pub queue_drop_count: Arc<AtomicU64>,
    /// The inode number of the socket.
    inode: Option<String>,
    kernel_drop_count: u64,
    /// `None` after the last poll.
    poll_time: Option<Instant>,
    is_closed: bool,
}

impl DropCounter {
    pub fn new(socket: &UdpSocket) -> Self {
        Self {
            queue_drop_count: Arc::default(),
            inode: get_socket_inode(socket).map(|inode| inode.to_string()),
            kernel_drop_count: 0,
            poll_time: Some(Instant::now()),
            is_closed: false,
        }
    }

    pub fn schedule_last_poll(&mut self) {
        (self.poll_time, self.is_closed) = (Some(Instant::now()), true);
    }

    /// Returns the drops since the last poll, or 0 if no poll is due.
    pub fn take_drop_count(&mut self) -> u64 {
        let now = Instant::now();
        if self.poll_time.is_none_or(|time| now < time) {
            return 0;
        }
        self.poll_time = (!self.is_closed).then(|| now + DROP_POLL_INTERVAL);
        let total = self
            .read_kernel_drop_count()
            .unwrap_or(self.kernel_drop_count);
        total.saturating_sub(mem::replace(&mut self.kernel_drop_count, total))
            + self.queue_drop_count.swap(0, Ordering::Relaxed)
    }

    /// In the kernel's socket tables, the tenth column is the inode and the last the drop count.
    fn read_kernel_drop_count(&self) -> Option<u64> {
        let inode = self.inode.as_deref()?;
        ["/proc/net/udp", "/proc/net/udp6"]
            .into_iter()
            .find_map(|path| {
                let table = fs::read_to_string(path).ok()?;
                let row = table
                    .lines()
                    .find(|row| row.split_whitespace().nth(9) == Some(inode))?;
                row.split_whitespace().last()?.parse().ok()
            })
    }
}

#[cfg(target_os = "linux")]
fn get_socket_inode(socket: &UdpSocket) -> Option<u64> {
    use std::os::{fd::AsRawFd, unix::fs::MetadataExt};
    let metadata = fs::metadata(format!("/proc/self/fd/{}", socket.as_raw_fd()));
    metadata.ok().map(|metadata| metadata.ino())
}

#[cfg(not(target_os = "linux"))]
fn get_socket_inode(_: &UdpSocket) -> Option<u64> {
    None
}
