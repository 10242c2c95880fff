//! Requests to the hosts and ports that the manifest's `allow.http` lists.

use crate::{Error, Result};

const SHOWN_BYTES: usize = 500;

#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct Request {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, url: &str) -> Self {
        Self { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// A response of any status is a success. If the server cannot be reached, the error asks for a retry.
    pub fn send(self) -> Result<Response> {
        #[cfg(target_arch = "wasm32")]
        return crate::guest::http::send(self);
        #[cfg(not(target_arch = "wasm32"))]
        Err(Error::fatal("only a plugin that weir runs can send requests"))
    }
}

impl Response {
    /// Any status but 2xx is an error: a retry for 408, 429 and 5xx, and otherwise fatal.
    pub fn check(self) -> Result<Self> {
        let error = match self.status {
            200..300 => return Ok(self),
            408 | 429 | 500.. => Error::retry,
            _ => Error::fatal,
        };
        let body = String::from_utf8_lossy(&self.body[..self.body.len().min(SHOWN_BYTES)]);
        Err(error(format!("the server answered {}: {body}", self.status)))
    }
}
