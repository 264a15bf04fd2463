//! Signals, delivered to a closure on a thread of their own.

use std::io;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};

pub const STOPPING: [SignalKind; 3] =
    [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];

/// The handlers are in place by the time this returns.
pub fn on(
    kinds: &[SignalKind],
    handle: impl Fn(SignalKind) + Send + Sync + 'static,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let handle = Arc::new(handle);
    for &kind in kinds {
        let _inside = runtime.enter();
        let (mut arrivals, handle) = (signal(kind)?, Arc::clone(&handle));
        runtime.spawn(async move {
            while arrivals.recv().await.is_some() {
                handle(kind);
            }
        });
    }
    std::thread::Builder::new()
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .map(drop)
}
