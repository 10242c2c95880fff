//! The alerter role.

use async_trait::async_trait;
use weir_model::{Alert, Alerter, Result, Severity};

use crate::{
    bindings::alerter::{AlerterPlugin, AlerterPluginPre, exports::weir::plugin::alerter as wit},
    instance,
    pool::{Pool, guest, refusal},
};

guest!(Alerter, AlerterPlugin, AlerterPluginPre, weir_plugin_alerter);

#[async_trait]
impl Alerter for Pool<AlerterPlugin> {
    fn identity(&self) -> &str {
        &self.identity
    }

    async fn notify(&self, alert: &Alert) -> Result<()> {
        let notified = async {
            let mut instance = self.take().await?;
            let (guest, alert) = (instance.guest.weir_plugin_alerter(), lower(alert.clone()));
            let call = instance::call(&mut instance.store, async |store| {
                guest.call_notify(store, &alert).await
            });
            let outcome = call.await?;
            self.give_back(instance);
            outcome.map_err(refusal)
        };
        notified.await.map_err(|error| error.within(self.subject()))
    }
}

fn lower(Alert { pipeline, kind, severity, message, raised }: Alert) -> wit::Alert {
    let severity = match severity {
        Severity::Resolved => wit::Severity::Resolved,
        Severity::Warning => wit::Severity::Warning,
        Severity::Critical => wit::Severity::Critical,
    };
    wit::Alert { pipeline, kind: kind.to_owned(), severity, message, raised, labels: Vec::new() }
}
