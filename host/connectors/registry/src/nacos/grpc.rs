//! Nacos's two gRPC methods, on one HTTP/2 connection.
//!
//! A server ties registrations to the TCP connection, so a client that reconnected by itself, as
//! general ones do, would lose them unnoticed.

use std::collections::HashMap;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::{
    RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use prost::Message;
use serde_json::Value as Json;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use crate::http::MAX_REPLY_BYTES;

pub(super) const UNARY: &str = "/Request/request";
pub(super) const STREAM: &str = "/BiRequestStream/requestBiStream";
const WINDOW: u32 = 16 << 20;
/// A flag for compression, and a length.
const PREFIX: usize = 5;

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Message)]
struct Payload {
    #[prost(message, optional, tag = "2")]
    metadata: Option<Metadata>,
    #[prost(message, optional, tag = "3")]
    body: Option<Any>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "3")]
    kind: String,
    #[prost(map = "string, string", tag = "7")]
    headers: HashMap<String, String>,
    #[prost(string, tag = "8")]
    client_ip: String,
}

#[derive(Message)]
struct Any {
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

pub(super) struct Channel {
    requests: SendRequest<Bytes>,
    authority: String,
    client_ip: String,
    _connection: AbortOnDropHandle<Result<(), h2::Error>>,
}

impl Channel {
    pub(super) async fn open(authority: String) -> Result<Self, Failure> {
        let socket = TcpStream::connect(&authority).await?;
        socket.set_nodelay(true)?;
        let client_ip = socket.local_addr()?.ip().to_string();
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(WINDOW).initial_connection_window_size(WINDOW);
        let (requests, connection) = builder.handshake(socket).await?;
        Ok(Self {
            requests,
            authority,
            client_ip,
            _connection: AbortOnDropHandle::new(tokio::spawn(connection)),
        })
    }

    pub(super) async fn start(&self, method: &str) -> Result<(Outgoing, Incoming), Failure> {
        let request = http::Request::post(format!("http://{}{method}", self.authority))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        let (response, stream) =
            self.requests.clone().ready().await?.send_request(request, false)?;
        let incoming = Incoming { response: Some(response), body: None, buffer: BytesMut::new() };
        Ok((Outgoing { stream, client_ip: self.client_ip.clone() }, incoming))
    }
}

pub(super) struct Outgoing {
    stream: SendStream<Bytes>,
    client_ip: String,
}

impl Outgoing {
    pub(super) fn send(
        &mut self,
        kind: &str,
        body: &Json,
        token: Option<&str>,
        is_last: bool,
    ) -> Result<(), Failure> {
        let headers =
            token.into_iter().map(|it| ("accessToken".to_owned(), it.to_owned())).collect();
        let payload = Payload {
            metadata: Some(Metadata {
                kind: kind.to_owned(),
                headers,
                client_ip: self.client_ip.clone(),
            }),
            body: Some(Any { value: body.to_string().into() }),
        };
        let mut frame = BytesMut::with_capacity(PREFIX + payload.encoded_len());
        frame.put_u8(0);
        frame.put_u32(payload.encoded_len().try_into()?);
        payload.encode(&mut frame)?;
        Ok(self.stream.send_data(frame.freeze(), is_last)?)
    }
}

pub(super) struct Incoming {
    response: Option<ResponseFuture>,
    body: Option<RecvStream>,
    buffer: BytesMut,
}

impl Incoming {
    /// A message's type, and its body.
    pub(super) async fn next(&mut self) -> Result<(String, Json), Failure> {
        if let Some(response) = self.response.take() {
            let (head, body) = response.await?.into_parts();
            if let Some(message) = head.headers.get("grpc-message") {
                return Err(String::from_utf8_lossy(message.as_bytes()).into());
            }
            self.body = Some(body);
        }
        self.fill(PREFIX).await?;
        let (_, length) = (self.buffer.get_u8(), self.buffer.get_u32() as usize);
        if length > MAX_REPLY_BYTES {
            return Err(format!("a reply is over {} MiB", MAX_REPLY_BYTES >> 20).into());
        }
        self.fill(length).await?;
        let Payload { metadata, body } = Payload::decode(self.buffer.split_to(length).freeze())?;
        Ok((
            metadata.unwrap_or_default().kind,
            serde_json::from_slice(&body.unwrap_or_default().value)?,
        ))
    }

    /// Waits for the trailers, since to drop the call before them would be to cancel it.
    pub(super) async fn finish(mut self) {
        if let Some(body) = &mut self.body {
            drop(body.trailers().await);
        }
    }

    async fn fill(&mut self, length: usize) -> Result<(), Failure> {
        while self.buffer.len() < length {
            let body = self.body.as_mut().ok_or("the call has failed")?;
            let chunk = body.data().await.ok_or("the server has ended the call")??;
            body.flow_control().release_capacity(chunk.len())?;
            self.buffer.extend_from_slice(&chunk);
        }
        Ok(())
    }
}
