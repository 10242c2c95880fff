//! One attempt at running a pipeline: start up, and move rows until there is a reason to end.

use std::num::NonZero;

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use weir_model::{Outlet, Rest, Result};

use crate::{
    Pipeline, Request, Until,
    budget::Budget,
    convert::Turns,
    dispatcher::Dispatcher,
    sequencer::Ended,
    startup::{self, Feed, Run, Started},
};

pub(crate) async fn run(pipeline: &Pipeline, run: &mut Run) -> Result<Ended> {
    let starting = Request::take_during(pipeline, startup::start(pipeline, run));
    let started = pipeline.stop.run_until_cancelled(starting).await;
    let Some(Started {
        feed,
        mut mailbox,
        lookup,
        conversion,
        generation,
        sequencer,
        shares: _shares,
    }) = started.transpose()?
    else {
        return Ok(Ended::Finished);
    };
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let (items, ordered) = mpsc::channel(2 * cores);
    let budget = Budget::new(pipeline.limits.memory / 8);
    let (order, turns) = (pipeline.order, Turns::default());
    let still_open = items.clone();
    let dispatcher = Dispatcher {
        order,
        generation: generation.clone(),
        conversion,
        turns,
        lookup,
        budget,
        items,
        progress: pipeline.progress.clone(),
    };

    // Whichever way a feed ends, it closes `items`, and the sequencer loads what came before.
    let (reader, assignment) = match feed {
        Feed::Log(reader, assignment) => (reader, assignment),
        Feed::Letters(segments, request) => {
            drop(still_open);
            let ended = tokio::select! {
                ended = sequencer.run(ordered, false) => ended?,
                never = dispatcher.replay(segments) => match never {},
            };
            request.finish(&mut *mailbox).await?;
            return Ok(if pipeline.until == Until::Served { ended } else { Ended::ToGoOn });
        }
    };
    let ((outlet, segments), (swaps, proposed)) = (Outlet::new(), mpsc::channel(1));
    let reading =
        AbortOnDropHandle::new(tokio::spawn(reader.read(assignment, outlet).in_current_span()));
    let halt = pipeline.stop.child_token();
    let feed = halt.run_until_cancelled(async {
        // A reader's last segment may come well before its result, which must not be taken for the end.
        let _until_its_result = still_open;
        tokio::select! {
            () = dispatcher.run(segments, proposed) => reading.await?,
            error = run.reloader.run(generation, swaps) => Err(error),
            arrival = Request::arrival(&mut *mailbox, &pipeline.controls.bell) => arrival.map(|()| Rest::AfterReopening),
        }
    });
    let sequence = async {
        let _halt_the_feed = halt.drop_guard_ref();
        sequencer.run(ordered, true).await
    };
    let (fed, sequenced) = tokio::join!(feed, sequence);
    let ended = sequenced?;
    Ok(if fed.transpose()? == Some(Rest::AfterReopening) { Ended::ToGoOn } else { ended })
}
