//! The TLS listener of the webhooks.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::io::BufReader;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::certificate::Credentials;

/// rustls reads 4 KiB at a time, and most reviews are larger.
const READ_SIZE: usize = 16 << 10;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the API server waits for any review.
const DRAIN_DEADLINE: Duration = Duration::from_secs(12);

/// Each new connection gets whichever certificate is current, so a new one needs no restart.
///
/// Serves until `draining`, then finishes the requests that are under way.
pub async fn serve(
    listener: TcpListener,
    credentials: watch::Receiver<Arc<Credentials>>,
    routes: Router,
    draining: CancellationToken,
) {
    let connections = GracefulShutdown::new();
    while let Some(accepted) = draining.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Most likely out of file descriptors, which trying at once would not mend.
                warn!(%error, "failed to accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        drop(stream.set_nodelay(true));
        let acceptor = TlsAcceptor::from(credentials.borrow().tls.clone());
        let (handshake, watcher) =
            (acceptor.accept(BufReader::with_capacity(READ_SIZE, stream)), connections.watcher());
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(async move {
            let stream = match timeout(HANDSHAKE_DEADLINE, handshake).await {
                Ok(Ok(stream)) => TokioIo::new(stream),
                Ok(Err(error)) => return debug!(%error, "failed to shake hands"),
                Err(_) => return,
            };
            let mut http = auto::Builder::new(TokioExecutor::new());
            // The API server keeps an idle connection for 90 s, and must be the one to close it.
            http.http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_mins(2));
            drop(watcher.watch(http.serve_connection(stream, service)).await);
        });
    }
    drop(listener);
    drop(timeout(DRAIN_DEADLINE, connections.shutdown()).await);
}
