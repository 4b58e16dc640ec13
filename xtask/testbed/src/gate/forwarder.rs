//! A stand-in for the Service in front of the replicas.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use anyhow::Result;

use crate::lock;

pub(super) struct Backend {
    address: SocketAddr,
    ready: AtomicBool,
}

impl Backend {
    pub fn new(address: SocketAddr) -> Arc<Self> {
        Arc::new(Self { address, ready: AtomicBool::new(false) })
    }

    pub fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Relaxed);
    }
}

/// Hands each TCP connection to the next ready replica, or failing that to any that listens.
///
/// Like a Service it balances connections, not requests, and the API server keeps its connections
/// open. Use [`Self::drop_connections`] to move it to another replica.
pub struct Forwarder {
    address: SocketAddr,
    routes: Arc<Routes>,
}

#[derive(Default)]
struct Routes {
    backends: Mutex<Vec<Arc<Backend>>>,
    closed: AtomicBool,
    open: Mutex<HashMap<usize, [TcpStream; 2]>>,
}

impl Forwarder {
    pub(super) fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let forwarder = Self { address: listener.local_addr()?, routes: Arc::default() };
        let routes = Arc::clone(&forwarder.routes);
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                if routes.closed.load(Ordering::SeqCst) {
                    break;
                }
                let routes = Arc::clone(&routes);
                thread::spawn(move || routes.forward(turn, &client));
            }
        });
        Ok(forwarder)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Cuts every open connection, with whatever is in flight on it.
    pub fn drop_connections(&self) {
        for stream in lock(&self.routes.open).values().flatten() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub(super) fn add(&self, backend: Arc<Backend>) {
        lock(&self.routes.backends).push(backend);
    }

    pub(super) fn remove_all(&self) {
        lock(&self.routes.backends).clear();
        self.drop_connections();
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.routes.closed.store(true, Ordering::SeqCst);
        // Only a connection wakes the thread that accepts them.
        let _ = TcpStream::connect(self.address);
        self.drop_connections();
    }
}

impl Routes {
    fn forward(&self, turn: usize, client: &TcpStream) -> io::Result<()> {
        let server = TcpStream::connect(self.candidates(turn).as_slice())?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        lock(&self.open).insert(turn, [client.try_clone()?, server.try_clone()?]);
        thread::scope(|scope| {
            scope.spawn(|| pump(client, &server));
            pump(&server, client);
        });
        lock(&self.open).remove(&turn);
        Ok(())
    }

    /// The addresses to try, in order.
    fn candidates(&self, turn: usize) -> Vec<SocketAddr> {
        let backends = lock(&self.backends);
        let (mut ready, unready): (Vec<_>, Vec<_>) =
            backends.iter().partition(|backend| backend.ready.load(Ordering::Relaxed));
        let first = turn.checked_rem(ready.len()).unwrap_or_default();
        ready.rotate_left(first);
        ready.iter().chain(&unready).map(|backend| backend.address).collect()
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let how = match io::copy(&mut from, &mut to) {
        Ok(_) => Shutdown::Write,
        Err(_) => Shutdown::Both,
    };
    let _ = to.shutdown(how);
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;
    use crate::host::Port;

    /// Adds a backend that says its name, and holds the connection open.
    fn add(forwarder: &Forwarder, name: u8, ready: bool) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let backend = Backend::new(listener.local_addr().unwrap());
        backend.set_ready(ready);
        forwarder.add(backend);
        thread::spawn(move || {
            let mut open = Vec::new();
            for mut stream in listener.incoming().flatten() {
                stream.write_all(&[name]).unwrap();
                open.push(stream);
            }
        });
    }

    fn call(forwarder: &Forwarder) -> (u8, TcpStream) {
        let mut stream = TcpStream::connect(forwarder.address()).unwrap();
        let mut name = [0];
        stream.read_exact(&mut name).unwrap();
        (name[0], stream)
    }

    #[test]
    fn takes_turns_among_ready_backends() {
        let forwarder = Forwarder::start().unwrap();
        add(&forwarder, b'a', true);
        add(&forwarder, b'x', false);
        add(&forwarder, b'b', true);
        assert_eq!(&[(); 4].map(|()| call(&forwarder).0), b"abab");
    }

    #[test]
    fn skips_a_dead_backend() {
        let forwarder = Forwarder::start().unwrap();
        let port = Port::claim().unwrap();
        let dead = Backend::new(port.address);
        dead.set_ready(true);
        forwarder.add(dead);
        add(&forwarder, b'a', true);
        assert_eq!(&[(); 2].map(|()| call(&forwarder).0), b"aa");
    }

    #[test]
    fn drops_open_connections_and_takes_new_ones() {
        let forwarder = Forwarder::start().unwrap();
        add(&forwarder, b'a', true);
        let (_, mut stream) = call(&forwarder);
        forwarder.drop_connections();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        assert_eq!(call(&forwarder).0, b'a');
    }
}
