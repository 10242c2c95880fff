//! All that a session does before it moves a row: claim, open, follow schema changes, plan copies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tracing::{info, warn};
use weir_manifest::{Mode, OnError};
use weir_model::{
    Assignment, Claim, Claimed, Condition, CopyRequest, Entries, Error, Fence, Lookup, Mailbox,
    Obstacle, Opened, Reader, Result, Segment, Shares, SourceTable, Write, Writer,
};

use crate::{
    Letter, Phase, Pipeline, Request, Until, check,
    convert::Conversion,
    evolve::Evolution,
    lanes::Lanes,
    ledger::Ledger,
    letters::{self, Desk, Policy, Post, Replay},
    logic::Reloader,
    sequencer::{Floor, Sequencer},
    stored::{self, Stored, digest},
    transform::{Generation, Transform},
};

/// What lasts from one session to the next.
pub(crate) struct Run {
    pub claim: Claim,
    /// Of the last claim.
    pub fence: Option<Fence>,
    pub reloader: Reloader,
    pub warned: BTreeSet<String>,
}

impl Run {
    /// A session may be one of thousands.
    fn warn_once(&mut self, warnings: &[Error]) {
        let new = warnings.iter().filter(|warning| self.warned.insert(warning.message.clone()));
        new.for_each(|warning| warn!("{warning}"));
    }
}

pub(crate) struct Started {
    pub feed: Feed,
    pub mailbox: Box<dyn Mailbox>,
    pub lookup: Option<Arc<dyn Lookup>>,
    pub conversion: Arc<Conversion>,
    pub generation: Arc<Generation>,
    /// To be held until the session has drained.
    pub shares: Option<Shares>,
    pub sequencer: Sequencer,
}

pub(crate) enum Feed {
    Log(Box<dyn Reader>, Assignment),
    /// The session does nothing but finish this request.
    Letters(Vec<(Segment, Replay)>, Request),
}

pub(crate) async fn start(pipeline: &Pipeline, run: &mut Run) -> Result<Started> {
    let (name, loader) = (&pipeline.name, &*pipeline.loader);
    let (Claimed { fence, checkpoints, foreign }, shares) = claim(pipeline, run).await?;
    let mut mailbox = loader.mailbox(name).await?;
    let request = Request::take(&mut *mailbox).await?;
    let mut stored = Stored::read(checkpoints)?;
    let opened = pipeline.source.open(stored.floor.as_ref()).await?;
    run.warn_once(&opened.warnings);
    let tables = opened.tables.as_deref().unwrap_or_default();
    let (routes, shapes) = (std::mem::take(&mut stored.routes), std::mem::take(&mut stored.shapes));
    let mut ledger = Ledger::new(name, routes, shapes, tables);
    ledger.overlap = Some(opened.overlap.clone()).filter(|it| !opened.start.position.covers(it));

    let mut writer = loader.writer(&fence).await?;
    let position = pipeline.source.spell(&opened.start)?;
    pipeline.progress.reach(position.clone());
    let skipped = stored.skipped(Obstacle::SchemaChange).contains(&position);
    let foreign = foreign.into_iter().map(Stored::read).collect::<Result<Vec<_>>>()?;
    let foreign = foreign.into_iter().flat_map(|other| other.shapes).collect();
    let logic = run.reloader.accepted();
    let mut evolution = Evolution {
        pipeline: name,
        logic,
        writer: &mut *writer,
        ledger: &mut ledger,
        foreign,
        position,
        skipped,
        has_gap: opened.has_gap,
        needs_rows_again: loader.needs_rows_again(),
    };
    for table in &opened.dropped {
        evolution.drop_table(table).await?;
    }
    let entries = first_entries(evolution.ledger, &stored, &opened, request.as_ref())?;
    if !entries.is_empty() {
        evolution.writer.commit(&entries).await?;
    }
    let schemas: Vec<_> = tables.iter().map(|table| table.schema.clone()).collect();
    let transforms = Transform::all(logic, &schemas, Some(loader)).await?;
    evolution.follow(tables, &transforms).await?;

    let replays = match request {
        Some(mut request) => {
            let tables = opened.tables.as_deref().filter(|_| opened.lookup.is_some());
            let letters =
                serve(&mut request, pipeline, shares.as_ref(), &mut *writer, &mut *mailbox).await?;
            let segments = letters
                .map(|letters| letters::segments(&letters, tables, &opened.start))
                .transpose()?;
            segments.map(|segments| Feed::Letters(segments, request))
        }
        None => None,
    };
    drop(writer);
    ledger.is_replaying = replays.is_some();
    let on_error = if replays.is_some() { OnError::DeadLetter } else { pipeline.on_error };
    let policy = Arc::new(Policy::new(on_error, &stored, opened.lookup.is_some()));
    let conversion = Arc::new(Conversion::new(name, policy.clone(), pipeline.limits.message));
    let desk = Desk::open(loader, name, policy.clone()).await?;
    if desk.is_empty() {
        pipeline.progress.conditions.resolve(Condition::DeadLetters);
    }
    let mut lanes = Lanes::new(pipeline, fence, desk, opened.in_step);

    let generation = run.reloader.generation(transforms, &pipeline.loader).await?;
    let bound = generation.all().await;
    check::refuse_loops(tables, bound.iter().flat_map(|table| &table.placements))?;
    if opened.tables.is_some() {
        run.warn_once(&check::warnings(
            &generation.logic,
            &Vec::from_iter(bound.iter().map(|it| &it.transform)),
        ));
    }
    lanes.switch(&generation.logic).await?;
    for table in &bound {
        ledger.adopt(table, &mut lanes).await?;
    }

    let floor = Floor::new(opened.start, opened.in_step);
    let segment_rows = pipeline.controls.segment_rows();
    let feed = replays.unwrap_or_else(|| {
        let assignment = Assignment {
            copies: copies(pipeline, &ledger, tables, stored.floor.is_some()),
            once: pipeline.until != Until::Stopped,
            segment_rows,
            skips: stored.skipped(Obstacle::Event),
        };
        Feed::Log(opened.reader, assignment)
    });
    let sequencer = Sequencer::new(pipeline, ledger, floor, lanes, policy, segment_rows);
    pipeline.progress.enter(Phase::Running);
    Ok(Started { feed, mailbox, lookup: opened.lookup, conversion, generation, shares, sequencer })
}

/// Claims the target: all of it, or else for the partitions that are this process's.
async fn claim(pipeline: &Pipeline, run: &mut Run) -> Result<(Claimed, Option<Shares>)> {
    // One process numbers a history's rows.
    let has_history = run.reloader.accepted().rules.iter().any(|rule| rule.mode == Mode::Append);
    let may_share = pipeline.until == Until::Stopped && pipeline.loader.can_share() && !has_history;
    let shares = if may_share { pipeline.source.share().await? } else { None };
    // A partition's own name may be too long for the target.
    run.claim.shares =
        shares.as_ref().map(|it| it.partitions.iter().map(|name| digest([name])).collect());
    pipeline.controls.tenure.require()?;
    let claimed = pipeline.loader.claim(&run.claim).await?;
    (run.claim.renewal, run.fence) = (true, Some(claimed.fence.clone()));
    Ok((claimed, shares))
}

/// Until the floor is stored, a restart would choose a later start and miss what lies between. It
/// may pass over changes that unused routes lack, so they are retired with it.
fn first_entries(
    ledger: &mut Ledger,
    stored: &Stored,
    opened: &Opened,
    request: Option<&Request>,
) -> Result<Entries> {
    let mut entries = stored::floor(stored.floor.as_ref(), &opened.start)?;
    if let Some(tables) = &opened.tables {
        let sources: BTreeSet<_> =
            tables.iter().map(|table| table.schema.name.to_string()).collect();
        entries.extend(ledger.retire(|route| !sources.contains(&route.source))?);
    }
    if let Some(request) = request {
        entries.extend(ledger.request(&request.resync)?);
    }
    entries.extend(stored.stop.as_ref().map(|_| stored::stop(None)).transpose()?);
    Ok(entries)
}

/// Does what is left of a request whose resyncs are stored, but for the letters that it returns,
/// which are yet to be replayed. Those of another process's partitions are left to that.
async fn serve(
    request: &mut Request,
    pipeline: &Pipeline,
    shares: Option<&Shares>,
    writer: &mut dyn Writer,
    mailbox: &mut dyn Mailbox,
) -> Result<Option<Vec<Letter>>> {
    if request.replay.is_empty() && request.discard.is_empty() {
        return request.finish(mailbox).await.map(|()| None);
    }
    let mut post = Post::new(&pipeline.name);
    request.discard.iter().for_each(|id| post.remove(id.clone()));
    let discards = post.finish()?;
    writer.prepare(&discards.schema).await?;
    writer.write(&[Write::Changes(discards)]).await?;
    writer.commit(&Entries::new()).await?;

    let wanted =
        |letter: &Letter| request.replay.contains(&letter.id) && letter.message().is_none();
    let letters = Letter::list(&*pipeline.loader, &pipeline.name, wanted).await?;
    let is_own = |letter: &Letter| {
        let partition = letter.position.rsplit_once(':').map(|(partition, _)| partition.to_owned());
        shares.zip(partition).is_none_or(|(shares, partition)| !shares.others.contains(&partition))
    };
    let (own, others): (Vec<_>, Vec<_>) = letters.into_iter().partition(is_own);
    others.iter().for_each(|letter| _ = request.replay.remove(&letter.id));
    if own.is_empty() {
        return request.finish(mailbox).await.map(|()| None);
    }
    Ok(Some(own))
}

fn copies(
    pipeline: &Pipeline,
    ledger: &Ledger,
    tables: &[SourceTable],
    resumed: bool,
) -> Vec<CopyRequest> {
    let (mut copies, mut estimates) = (Vec::new(), BTreeMap::new());
    for table in tables {
        if let Some(request) = ledger.copy_request(&table.schema.name) {
            estimates.insert(request.table.clone(), table.estimated_rows);
            copies.push(request);
        }
    }
    match (copies.len(), resumed) {
        (0, false) => info!("started"),
        (0, true) => info!("started from the checkpoint"),
        (1, _) => info!("started, with 1 table to copy"),
        (count, _) => info!("started, with {count} tables to copy"),
    }
    pipeline.progress.begin_snapshot(estimates);
    copies
}
