//! A way to a server on loopback that can go silent, as a broken network does.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

pub struct Link {
    pub port: u16,
    is_cut: Arc<AtomicBool>,
}

impl Link {
    pub fn to(port: u16) -> Self {
        let is_cut = Arc::<AtomicBool>::default();
        let shared = is_cut.clone();
        let port = forward(port, move |ends, _| relay(ends, &shared));
        Self { port, is_cut }
    }

    pub fn cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Relaxed);
    }
}

/// Returns a new port that leads to `port`. Each way of each connection has a thread, in which
/// `relay` gets the ends to read and to write, and whether it is the way to the server.
pub(crate) fn forward(
    port: u16,
    relay: impl Fn([TcpStream; 2], bool) + Clone + Send + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            for (ends, is_to_server) in [([&client, &server], true), ([&server, &client], false)] {
                let (ends, relay) = (ends.map(|it| it.try_clone().unwrap()), relay.clone());
                std::thread::spawn(move || relay(ends, is_to_server));
            }
        }
    });
    own_port
}

/// A connection that has lost bytes passes no more.
fn relay([mut from, mut to]: [TcpStream; 2], is_cut: &AtomicBool) {
    let (mut buffer, mut has_lost) = (vec![0; 64 << 10], false);
    to.set_nodelay(true).unwrap();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        has_lost |= is_cut.load(Relaxed);
        if !has_lost && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    drop(to.shutdown(Shutdown::Write));
}
