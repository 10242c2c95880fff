//! Stands between weir and a server on loopback, to cut a connection just as it commits.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use crate::{Server, eventually, link::forward};

const IDLE: u8 = 0;
const CUT_BEFORE: u8 = 1;
const CUT_AFTER: u8 = 2;

/// It reads what passes, so the connections must not use TLS.
pub struct Proxy {
    pub port: u16,
    order: Arc<AtomicU8>,
}

impl Proxy {
    pub fn new(server: &Server) -> Self {
        let order = Arc::new(AtomicU8::new(IDLE));
        let shared = order.clone();
        let port = forward(server.port, move |ends, is_to_server| match is_to_server {
            true => relay(ends, &shared),
            false => relay(ends, &AtomicU8::new(IDLE)),
        });
        Self { port, order }
    }

    /// Returns once a COMMIT has come. Its sender hears nothing more, though it may have arrived.
    #[track_caller]
    pub fn cut_next_commit(&self, lets_it_arrive: bool) {
        self.order.store(if lets_it_arrive { CUT_AFTER } else { CUT_BEFORE }, Relaxed);
        eventually(|| (self.order.load(Relaxed) == IDLE).then_some(()).ok_or("no commit has come"));
    }
}

fn relay([mut from, mut to]: [TcpStream; 2], order: &AtomicU8) {
    const COMMIT_PACKET_BYTES: usize = 16;
    let mut buffer = vec![0; 64 << 10];
    to.set_nodelay(true).unwrap();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &buffer[..length];
        let commits =
            length < COMMIT_PACKET_BYTES && bytes.windows(6).any(|word| word == b"COMMIT");
        let order = if commits { order.swap(IDLE, Relaxed) } else { IDLE };
        if order != IDLE {
            drop(from.shutdown(Shutdown::Both));
        }
        if order == CUT_BEFORE || to.write_all(bytes).is_err() {
            break;
        }
    }
    drop(to.shutdown(Shutdown::Write));
}
