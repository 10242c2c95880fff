//! Changes to what the cluster runs that come from more than one place.

mod files;

use std::time::Duration;

pub use files::Submission;
use weir_cluster::{Origin, PipelineRecord, View};
use weir_manifest::{Outline, Plan};
use weir_model::{Condition, Result, Severity};

use crate::Node;

/// Longer than a run takes to drain.
const STOP_TIME: Duration = Duration::from_secs(25);

/// An uploaded plugin has one name, with or without the ending of its file.
pub(crate) fn plugin_name(text: &str) -> Result<String> {
    weir_manifest::plain_name(text.strip_suffix(".wasm").unwrap_or(text))
}

/// Gives a record what others need to know of its plan without reading the manifest.
pub(crate) fn describe(record: &mut PipelineRecord, plan: &Plan) {
    (record.source, record.loaders) = (Outline::of_source(plan), Outline::of_loaders(plan));
    record.spread = plan.spread.clone();
}

pub(crate) fn revise(record: &mut PipelineRecord, manifest: &str) {
    if record.manifest != manifest {
        (record.manifest, record.revision) = (manifest.to_owned(), record.revision + 1);
    }
}

fn pinned_hashes(record: &PipelineRecord) -> Vec<String> {
    match &record.origin {
        Origin::File(origin) => origin.plugins.values().map(|it| it.hash.clone()).collect(),
        _ => Vec::new(),
    }
}

impl Node {
    /// Removes a pipeline if `decide` says so. Its checkpoints and dead letters stay.
    pub(crate) async fn delete_pipeline(
        &self,
        name: &str,
        decide: impl Fn(&mut PipelineRecord) -> bool,
    ) -> Result<()> {
        let open = self.conditions_of(name);
        let removed = self.cluster.update(name, |slot| Ok(slot.take_if(&decide))).await?;
        let Some(record) = removed else { return Ok(()) };
        for (kind, ..) in open.into_iter().map(Condition::describe) {
            self.tell(name, kind, Severity::Resolved, "the pipeline has been deleted".to_owned());
        }
        let replicas = |view: &View| Vec::from_iter(view.reports_of(name).map(|it| it.0.clone()));
        for replica in self.cluster.look(replicas) {
            self.forget_replica(&replica).await?;
        }
        self.cluster.release_blobs(pinned_hashes(&record)).await
    }

    fn conditions_of(&self, pipeline: &str) -> Vec<Condition> {
        let own =
            self.run_of(pipeline).map(|run| run.overview.conditions.all()).unwrap_or_default();
        let is_reported = |it: &Condition| {
            let (kind, ..) = it.describe();
            self.cluster.look(|view| {
                view.reports_of(pipeline).any(|(_, it)| it.conditions.contains_key(kind))
            })
        };
        Condition::ALL.into_iter().filter(|it| own.contains_key(it) || is_reported(it)).collect()
    }

    /// Waits a while for every node to let a pipeline go, and says whether they have.
    pub(crate) async fn until_stopped(&self, pipeline: &str) -> bool {
        let mut changes = self.cluster.subscribe();
        let stopped = changes.wait_for(|view| view.leases_of(pipeline).next().is_none());
        tokio::time::timeout(STOP_TIME, stopped).await.is_ok()
    }
}
