use weir_sdk::{Alert, Alerter, NoConfig, Result};

/// Writes each alert to weir's log.
struct Log;

impl Alerter for Log {
    type Config = NoConfig;

    fn new(_: NoConfig) -> Result<Self> {
        Ok(Self)
    }

    /// `weir_sdk::http` can pass it on.
    fn notify(&self, alert: &Alert) -> Result<()> {
        println!("alert from {}: {}: {}", alert.pipeline, alert.kind, alert.message);
        Ok(())
    }
}

weir_sdk::alerter!(Log);
