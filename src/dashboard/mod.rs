//! The web front end, an HTTP server that is a client of the API. The pages' source is in `web/`.

mod actions;
mod assets;
pub mod devices;
mod feed;
mod guard;
mod http;
pub mod instances;
mod metrics;
mod openapi;
mod outcomes;
mod queries;
mod replay;
mod routes;
mod socket;
mod watching;
mod wire;

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::Result;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;

use self::devices::Devices;
pub use self::feed::Source;
use self::feed::{Feed, Feeder};
use self::outcomes::Outcomes;
use crate::model::error::{ApiResult, ErrorKind};
use crate::model::time::Timestamp;
use crate::settings::reload::LiveSettings;
use crate::system::{runtime, signals};

const MAX_SOCKETS: usize = 64;
const MAX_CONNECTIONS: usize = 128;
/// How long a client has to send a request, or to accept data that is being written to it.
const IO_TIMEOUT: Duration = Duration::from_secs(10);

/// What every request shares.
struct App {
    feed: Feed,
    /// The device stores that are searched for a token or a pairing code. A demo has its own store
    /// and then the real one. A device can list and revoke only the devices in its own store.
    stores: Vec<Devices>,
    read_only: bool,
    sockets: Arc<Semaphore>,
    wrong_codes: Mutex<Vec<Timestamp>>,
    outcomes: Outcomes,
}

pub struct Server {
    feeder: Feeder,
    accepting: tokio::task::JoinHandle<()>,
    stopped: mpsc::Receiver<()>,
}

impl Server {
    pub fn start(
        settings: LiveSettings,
        source: Source,
        stores: Vec<Devices>,
        read_only: bool,
        listener: std::net::TcpListener,
    ) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let on_signal = stop.clone();
        signals::on(&signals::STOPPING, move |_| _ = on_signal.send(()))?;
        let sockets = Arc::new(Semaphore::new(MAX_SOCKETS));
        let watched = Arc::clone(&sockets);
        let (feed, feeder) = feed::start(
            settings,
            source,
            move || watched.available_permits() < MAX_SOCKETS,
            move || _ = stop.send(()),
        )?;
        let app = Arc::new(App {
            feed,
            stores,
            read_only,
            sockets,
            wrong_codes: Mutex::default(),
            outcomes: Outcomes::default(),
        });
        let _inside = runtime::handle().enter();
        listener.set_nonblocking(true)?;
        let accepting =
            tokio::spawn(accept(TcpListener::from_std(listener)?, routes::router(&app)));
        Ok(Self { feeder, accepting, stopped })
    }

    /// Blocks until a stop signal arrives or the embedded engine fails, and then stops the server.
    pub fn wait(self) {
        let _ = self.stopped.recv();
        self.accepting.abort();
        self.feeder.stop();
    }
}

async fn accept(listener: TcpListener, router: axum::Router) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(200)).await;
            continue;
        };
        // Turn off Nagle's algorithm, which would delay the small packet that echoes a typed key.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(IO_TIMEOUT));
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(async move {
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IO_TIMEOUT).max_buf_size(64 * 1024);
            let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), service);
            let _ = connection.with_upgrades().await;
            drop(permit);
        });
    }
}

/// Runs `work` on the blocking thread pool, because API calls would stall the async runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    let failed =
        |_| ErrorKind::OutcomeUnknown.because("that failed because of a bug in agent-watchdog");
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}
