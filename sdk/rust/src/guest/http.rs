//! The `http` import. The linker drops it from a plugin that sends nothing.

use bindings::weir::plugin::http as wit;

use super::bindings::weir::plugin::types;
use crate::{
    Error, Result,
    http::{Request, Response},
};

#[allow(unsafe_code, clippy::all)]
mod bindings {
    wit_bindgen::generate!({
        inline: "package weir:sdk; world http { import weir:plugin/http@1.0.0; }",
        path: "wit",
        world: "weir:sdk/http",
        with: {
            "weir:plugin/http@1.0.0": generate,
            "weir:plugin/types@1.0.0": crate::guest::bindings::weir::plugin::types,
        },
    });
}

pub(crate) fn send(Request { method, url, headers, body }: Request) -> Result<Response> {
    match wit::send(&wit::Request { method, url, headers, body }) {
        Ok(wit::Response { status, headers, body }) => Ok(Response { status, headers, body }),
        Err(types::Error::Retry(message)) => Err(Error::retry(message)),
        Err(types::Error::Reject(message) | types::Error::Fatal(message)) => {
            Err(Error::fatal(message))
        }
    }
}
