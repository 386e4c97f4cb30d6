//! SIGINT, SIGTERM and SIGHUP, which cancel a run, and SIGUSR1, which resets the baselines.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The exit status that shells report for SIGINT.
const INTERRUPTED_EXIT_STATUS: i32 = 130;

/// Calls `cancel` at the first signal. A later signal exits the process, in case an output is blocked.
///
/// Returns a flag that SIGUSR1 sets.
pub fn install_handlers(cancel: Arc<dyn Fn() + Send + Sync>) -> io::Result<Arc<AtomicBool>> {
    let baseline_reset = Arc::<AtomicBool>::default();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut signals = runtime.block_on(async { Signals::new() })?;
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut requests = runtime.block_on(async { signal(SignalKind::user_defined1()) })?;
        let flag = baseline_reset.clone();
        runtime.spawn(async move {
            while requests.recv().await.is_some() {
                flag.store(true, std::sync::atomic::Ordering::Relaxed);
            }
        });
    }
    std::thread::spawn(move || {
        runtime.block_on(async {
            signals.wait_for_signal().await;
            cancel();
            // `timeout` and some supervisors signal both the process and its group: debounce them.
            let debounce_deadline =
                tokio::time::Instant::now() + std::time::Duration::from_millis(500);
            while tokio::time::timeout_at(debounce_deadline, signals.wait_for_signal())
                .await
                .is_ok()
            {}
            signals.wait_for_signal().await;
            std::process::exit(INTERRUPTED_EXIT_STATUS)
        })
    });
    Ok(baseline_reset)
}

/// Returns a function that blocks until a signal arrives after this call.
pub fn create_signal_waiter() -> io::Result<impl FnOnce()> {
    let (sender, signal) = std::sync::mpsc::channel();
    install_handlers(Arc::new(move || sender.send(()).unwrap_or_default()))?;
    Ok(move || signal.recv().unwrap_or_default())
}

#[cfg(unix)]
struct Signals(Vec<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let hangup = (!is_hangup_ignored()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()]
            .into_iter()
            .chain(hangup);
        kinds.map(signal).collect::<io::Result<_>>().map(Self)
    }

    async fn wait_for_signal(&mut self) {
        std::future::poll_fn(|context| {
            let has_arrived = self
                .0
                .iter_mut()
                .any(|signal| signal.poll_recv(context).is_ready());
            if has_arrived {
                std::task::Poll::Ready(())
            } else {
                std::task::Poll::Pending
            }
        })
        .await;
    }
}

/// Whether the process was started to survive a hangup, as by `nohup`, which a handler would undo.
#[cfg(unix)]
fn is_hangup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    match status.lines().find_map(|line| line.strip_prefix("SigIgn:")) {
        // SIGHUP is the lowest bit of the hexadecimal mask.
        Some(mask) => mask.ends_with(['1', '3', '5', '7', '9', 'b', 'd', 'f']),
        // Without /proc: `nohup` always redirects stderr away from a terminal.
        None => !io::IsTerminal::is_terminal(&io::stderr()),
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn wait_for_signal(&mut self) {
        self.0.recv().await;
    }
}
