//! A sound plugin of another role, for tests to offer where a filter belongs.

#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "the generated bindings")]

use exports::weir::plugin::alerter::{Alert, Error, Guest};
use weir::plugin::logging::{Level, log};

wit_bindgen::generate!({ path: "../../../wit", world: "alerter-plugin" });

struct Logger;

impl Guest for Logger {
    fn init(_config: String) -> Result<(), Error> {
        Ok(())
    }

    fn notify(alert: Alert) -> Result<(), Error> {
        log(Level::Warn, &alert.message);
        Ok(())
    }
}

export!(Logger);
