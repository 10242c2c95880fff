//! What needs a pipeline's source, its target or its rows.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    body::Body,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::runtime::Handle;
use tokio_util::{io::ReaderStream, task::AbortOnDropHandle};
use weir_engine::{Ends, Errand, Phase, Stage, Standing, Tap};
use weir_manifest::{Plan, Role, TablePattern};
use weir_model::{Error, Result};

use super::{
    pipelines::amend,
    status::{self, no_pipeline},
};
use crate::{
    Node, findings,
    http::{Answer, Detail, Refusal, Shared, parse_body},
    node::Definition,
};

const TAP_BUFFER_BYTES: usize = 64 << 10;
const MAX_TAP_RATE: u32 = 1000;
const COPY_POLL: Duration = Duration::from_millis(250);

/// Which of a pipeline's `loaders`. Left out for all, or for the first where only one will do.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    loader: Option<String>,
}

struct Subject {
    node: Arc<Node>,
    ends: Ends,
}

impl Subject {
    async fn open(node: Arc<Node>, name: &str, loader: &Option<String>) -> Answer<Self> {
        let definition = node.cluster.look(|view| Definition::of(view, name));
        let (plan, _) = node.plan(&definition.ok_or_else(|| no_pipeline(name))?).await?;
        Ok(Self { ends: node.runtime.ends(plan.narrowed(loader.as_deref())?), node })
    }

    async fn ask(&self, errands: &[Errand<'_>]) -> Result<()> {
        for (operator, request) in errands {
            operator.leave(request).await?;
        }
        self.node.run_of(&self.ends.plan.name).inspect(|run| run.controls.bell.send_replace(()));
        Ok(())
    }

    /// Does `work` while no node runs the pipeline, and leaves it paused only if it was.
    async fn while_paused<T>(&self, work: impl Future<Output = Result<T>>) -> Answer<T> {
        let (node, Plan { name, spread, .. }) = (&self.node, &self.ends.plan);
        if spread.is_vital && node.cluster.look(|view| view.leases_of(name).next().is_some()) {
            return Err(Refusal::conflict(
                "this needs a pause, which would withdraw what this pipeline serves",
            )
            .help("pause it first, if that is what you want"));
        }
        let _in_turn = node.pausing.lock().await;
        let was_paused = amend(node, name, |it| std::mem::replace(&mut it.paused, true)).await?;
        let done = match node.until_stopped(name).await {
            true => work.await,
            false => Err(Error::transient("the pipeline has not stopped yet").help("try again")),
        };
        amend(node, name, |it| it.paused = was_paused).await?;
        Ok(done?)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resync {
    #[serde(default)]
    tables: Vec<String>,
    #[serde(default)]
    from_now: bool,
}

pub(super) async fn resync(
    State(node): Shared,
    Path(name): Path<String>,
    Query(Which { loader }): Query<Which>,
    body: String,
) -> Answer<Response> {
    let (Resync { tables, from_now }, subject) =
        (parse_body(&body)?, Subject::open(node, &name, &loader).await?);
    if subject.ends.plan.reads_messages() {
        return Err(Error::invalid("a source of messages has no tables to read again").into());
    } else if from_now && !tables.is_empty() {
        return Err(Error::invalid("`from_now` resyncs every table")
            .help("leave `tables` out")
            .into());
    } else if from_now {
        subject.while_paused(subject.ends.give_up_checkpoints()).await?;
    } else {
        let patterns: Vec<_> =
            tables.iter().map(|it| TablePattern::parse(it)).collect::<Result<_>>()?;
        subject.ask(&subject.ends.resync(&patterns).await?).await?;
    }
    Ok((StatusCode::ACCEPTED, Extension(Detail(body)), Json(json!({}))).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

pub(super) async fn verify(
    State(node): Shared,
    Path(name): Path<String>,
    Query(Which { loader }): Query<Which>,
    body: String,
) -> Answer {
    parse_body::<NoOptions>(&body)?;
    while status::is_beginning(&node, &name) {
        tokio::time::sleep(COPY_POLL).await;
    }
    let Subject { node, ends } = Subject::open(node, &name, &loader).await?;
    let (ends, mut ok, mut tables) = (Arc::new(ends), true, Vec::new());
    for (index, branch) in ends.plan.branches.iter().enumerate() {
        if branch.is_unverifiable_in(&ends.plan) {
            continue;
        }
        let (ends, logic) = (ends.clone(), node.runtime.logic(&branch.logic).await?);
        // It sorts on disk, so it has a thread of its own.
        let verify = move || Handle::current().block_on(ends.verification(index, logic).run());
        let comparisons = tokio::task::spawn_blocking(verify).await.map_err(Error::from)?;
        for comparison in comparisons.map_err(|it| branch.blame(it))? {
            ok &= comparison.different == 0 && comparison.rejected == 0;
            tables.push(findings::comparison(&comparison, branch));
        }
    }
    Ok(Json(json!({ "ok": ok, "tables": tables })))
}

pub(super) async fn position(
    State(node): Shared,
    Path(name): Path<String>,
    Query(Which { loader }): Query<Which>,
) -> Answer {
    let Subject { ends, .. } = Subject::open(node, &name, &loader).await?;
    let Standing { position, stop, skips } = ends.operator(0).standing().await?;
    Ok(Json(json!({ "position": position, "stop": stop, "skips": skips })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Move {
    position: Option<String>,
    /// The position of what has stopped the pipeline.
    skip: Option<String>,
}

pub(super) async fn set_position(
    State(node): Shared,
    Path(name): Path<String>,
    Query(Which { loader }): Query<Which>,
    body: String,
) -> Answer<Response> {
    let (Move { position, skip }, subject) =
        (parse_body(&body)?, Subject::open(node, &name, &loader).await?);
    let (position, stale) = match (position, skip) {
        (Some(position), None) => subject.while_paused(subject.ends.seek(&position)).await?,
        (None, Some(at)) => (subject.while_paused(subject.ends.skip(&at)).await?.blocker.at, false),
        _ => return Err(Error::invalid("the body needs either `position` or `skip`").into()),
    };
    Ok((Extension(Detail(body)), Json(json!({ "position": position, "stale": stale })))
        .into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
    loader: Option<String>,
}

pub(super) async fn letters(
    State(node): Shared,
    Path(name): Path<String>,
    Query(page): Query<Page>,
) -> Answer<Response> {
    #[derive(Serialize)]
    struct Listed<T> {
        total: usize,
        dead_letters: Vec<T>,
    }
    let Subject { ends, .. } = Subject::open(node, &name, &page.loader).await?;
    let letters = ends.letters(None).await?;
    let shown =
        letters.iter().skip(page.offset).take(page.limit.unwrap_or(100)).map(|it| ends.listing(it));
    Ok(Json(Listed { total: letters.len(), dead_letters: shown.collect() }).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    /// Left out for all.
    ids: Option<Vec<String>>,
}

pub(super) async fn replay(
    State(node): Shared,
    Path(name): Path<String>,
    Query(Which { loader }): Query<Which>,
    body: String,
) -> Answer<Response> {
    dispose(Subject::open(node, &name, &loader).await?, true, body).await
}

pub(super) async fn discard(
    State(node): Shared,
    Path(name): Path<String>,
    Query(Which { loader }): Query<Which>,
    body: String,
) -> Answer<Response> {
    dispose(Subject::open(node, &name, &loader).await?, false, body).await
}

/// Waits for it to be done if the pipeline is running here, and otherwise leaves it for the next run.
async fn dispose(subject: Subject, replays: bool, body: String) -> Answer<Response> {
    let (Choice { ids }, Subject { node, ends }) = (parse_body(&body)?, &subject);
    let letters = ends.letters(ids.as_deref()).await?;
    if let Some(id) = ids.iter().flatten().find(|id| letters.iter().all(|it| it.1.id != **id)) {
        return Err(Refusal::absent(format!("there is no dead letter `{id}`")));
    }
    let errands = ends.dispose(&letters, replays).await?;
    subject.ask(&errands).await?;
    let run = node.run_of(&ends.plan.name).filter(|run| !run.overview.has_failed());
    if run.is_some() {
        for (operator, _) in &errands {
            operator.wait().await?;
        }
    }
    let left = ends.letters(None).await?.len();
    let status = if run.is_some() { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Extension(Detail(body)), Json(json!({ "total": left }))).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Watch {
    stage: Option<String>,
    table: Option<String>,
    rate: Option<u32>,
    loader: Option<String>,
}

pub(super) async fn tap(
    State(node): Shared,
    Path(name): Path<String>,
    Query(watch): Query<Watch>,
) -> Answer<Response> {
    let run = node.run_of(&name).ok_or_else(|| {
        match node.cluster.look(|view| view.pipelines.contains_key(&name)) {
            true => Refusal::conflict("this pipeline is not running, or its node has no address"),
            false => no_pipeline(&name),
        }
    })?;
    watch.table.as_deref().map(TablePattern::parse).transpose()?;
    let tap = Tap {
        stage: watch.stage.as_deref().unwrap_or("source").parse()?,
        tables: Vec::from_iter(watch.table),
        rate: watch.rate.unwrap_or(20),
    };
    let mut loaders = run.overview.loaders();
    let labels = loaders.iter().map(|it| it.label.as_deref());
    let progress =
        loaders.swap_remove(weir_manifest::choose_loader(labels, watch.loader.as_deref())?);
    let filters = progress.plugins().iter().filter(|(role, _)| *role == Role::Filter).count();
    if !(1..=MAX_TAP_RATE).contains(&tap.rate) {
        return Err(Error::invalid(format!("`rate` takes 1 to {MAX_TAP_RATE}")).into());
    } else if matches!(tap.stage, Stage::Filtered(count) if count > filters)
        && matches!(progress.phase(), Phase::Running)
    {
        return Err(Error::invalid(format!("`stage` is past the last filter, of {filters}")).into());
    }
    let (lines, reader) = tokio::io::duplex(TAP_BUFFER_BYTES);
    let serving = AbortOnDropHandle::new(tokio::spawn(async move {
        run.ended.run_until_cancelled(tap.serve(&progress, lines)).await
    }));
    // The tap lasts as long as the reply.
    let body = ReaderStream::new(reader).inspect(move |_| _ = &serving);
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(body)).into_response())
}
