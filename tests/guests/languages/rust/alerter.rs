use weir_sdk::{Alert, Alerter, Result, http::Request};

#[derive(serde::Deserialize)]
struct Post {
    url: String,
}

impl Alerter for Post {
    type Config = Self;

    fn new(config: Self) -> Result<Self> {
        Ok(config)
    }

    fn notify(&self, alert: &Alert) -> Result<()> {
        let Alert { pipeline, kind, message, .. } = alert;
        let (severity, second) = (format!("{:?}", alert.severity), alert.raised.timestamp());
        let line = format!("{second} {pipeline} {kind} {} {message}", severity.to_lowercase());
        Request::new("POST", &self.url).body(line).send()?.check().map(drop)
    }
}

weir_sdk::alerter!(Post);
