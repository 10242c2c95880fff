//! The `alerter-plugin` world, for any [`Alerter`].

use std::marker::PhantomData;

use bindings::exports::weir::plugin::alerter::{self as wit, Guest};
use chrono::DateTime;

use super::{bindings::weir::plugin::types, start, with_state};
use crate::{Alert, Alerter, Config, Severity};

#[allow(unsafe_code, clippy::all)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "alerter-plugin",
        pub_export_macro: true,
        export_macro_name: "export_alerter",
        with: {
            "weir:plugin/logging@1.0.0": crate::guest::bindings::weir::plugin::logging,
            "weir:plugin/types@1.0.0": crate::guest::bindings::weir::plugin::types,
        },
    });
}

pub struct Plugin<A>(PhantomData<A>);

impl<A: Alerter> Guest for Plugin<A> {
    fn init(config: String) -> Result<(), types::Error> {
        start(|| A::new(A::Config::from_json(&config)?))
    }

    fn notify(alert: wit::Alert) -> Result<(), types::Error> {
        let wit::Alert { pipeline, kind, severity, message, raised, labels } = alert;
        let severity = match severity {
            wit::Severity::Resolved => Severity::Resolved,
            wit::Severity::Warning => Severity::Warning,
            wit::Severity::Critical => Severity::Critical,
        };
        let raised = DateTime::from_timestamp_micros(raised).unwrap_or_default();
        let alert = Alert { pipeline, kind, severity, message, raised, labels };
        with_state(|alerter: &mut A| alerter.notify(&alert))
    }
}
