//! Cuts what a consumer fetches into segments.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use rdkafka::{
    Message as _,
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode as Code,
    message::{BorrowedMessage, Headers},
};
use tokio_util::sync::CancellationToken;
use weir_model::{
    Bookmark, Content, Error, Message, Messages, Rest, Result, Segment, TransactionId,
};

use crate::{
    client::{self, TIMEOUT, Witness},
    partition::{self, Offsets, Partition},
};

const SEGMENT_BYTES: usize = 2 << 20;
const ARENA_BYTES: usize = 256 << 10;
const IDLE_WAIT: Duration = Duration::from_millis(50);

pub(super) struct Fetcher<'a> {
    consumer: &'a BaseConsumer<Witness>,
    /// In order.
    tracks: Vec<Track>,
    /// The end of the last segment, and when that last moved.
    end: Bookmark,
    moved: Instant,
    /// Holds the bytes of many messages, which saves an allocation for each.
    arena: BytesMut,
}

struct Track {
    partition: Partition,
    name: Arc<str>,
    topic: Arc<str>,
    has_rivals: bool,
    next: i64,
}

impl<'a> Fetcher<'a> {
    /// `all` has the other processes' partitions too, in order.
    pub(super) fn new(
        consumer: &'a BaseConsumer<Witness>,
        start: Bookmark,
        offsets: &Offsets,
        all: &[Partition],
    ) -> Result<Self> {
        consumer
            .assign(&partition::at(offsets))
            .map_err(|error| consumer.context().explain(error))?;
        let track = |(partition, &next): (&Partition, &i64)| Track {
            name: partition.to_string().into(),
            topic: partition.topic.as_str().into(),
            has_rivals: all.binary_search(&Partition { number: 1, ..partition.clone() }).is_ok(),
            partition: partition.clone(),
            next,
        };
        Ok(Self {
            consumer,
            tracks: offsets.iter().map(track).collect(),
            end: start,
            moved: Instant::now(),
            arena: BytesMut::new(),
        })
    }

    /// Sends segments of at most so many messages, until it is halted or has reached the `ends`.
    pub(super) fn run(
        mut self,
        ends: Option<Offsets>,
        most: usize,
        halt: &CancellationToken,
        send: impl Fn(Segment),
    ) -> Result<Rest> {
        while !halt.is_cancelled() {
            if ends.as_ref().map_or(Ok(false), |ends| self.has_reached(ends))? {
                return Ok(Rest::None);
            }
            self.next(most)?.into_iter().for_each(&send);
        }
        Ok(Rest::AfterReopening)
    }

    /// Fails if they are not coming nearer.
    fn has_reached(&self, ends: &Offsets) -> Result<bool> {
        let is_behind = |it: &&Track| ends.get(&it.partition).is_some_and(|&end| it.next < end);
        match self.tracks.iter().find(is_behind) {
            Some(track) if self.moved.elapsed() > 3 * TIMEOUT => {
                Err(Error::transient(format!("Kafka sends nothing of {}", track.name)))
            }
            behind => Ok(behind.is_none()),
        }
    }

    /// `None` if nothing has come for a moment.
    fn next(&mut self, most: usize) -> Result<Option<Segment>> {
        let (mut messages, mut bytes) = (Vec::new(), 0);
        while bytes < SEGMENT_BYTES && messages.len() < most {
            let wait = if messages.is_empty() { IDLE_WAIT } else { Duration::ZERO };
            let Some(fetched) = self.consumer.poll(wait) else { break };
            match fetched {
                Ok(fetched) => {
                    // rdkafka panics at a header whose name is not UTF-8.
                    let taken = catch_unwind(AssertUnwindSafe(|| {
                        take(&fetched, &mut self.tracks, &mut self.arena)
                    }));
                    let Some(message) = taken.map_err(|_| unnamed_header(&fetched))? else {
                        continue;
                    };
                    let headers =
                        message.headers.iter().map(|(name, value)| name.len() + value.len());
                    bytes += size_of::<Message>()
                        + fetched.key_len()
                        + fetched.payload_len()
                        + headers.sum::<usize>();
                    messages.push(message);
                }
                // librdkafka turns to another broker by itself.
                Err(error)
                    if matches!(
                        client::code(&error),
                        Code::BrokerTransportFailure | Code::Resolve
                    ) => {}
                Err(error) => return Err(self.consumer.context().explain(error)),
            }
        }
        // The consumer has also passed the marks that end transactions, and what they aborted.
        let passed = partition::from_list(
            &self.consumer.position().map_err(|error| self.consumer.context().explain(error))?,
        );
        let earlier = self.end.clone();
        for Track { partition, name, next, .. } in &mut self.tracks {
            *next = passed.get(partition).map_or(*next, |&passed| passed.max(*next));
            self.end.position.insert(name, 0..=next.cast_unsigned());
        }
        if self.end == earlier {
            return Ok(None);
        }
        self.moved = Instant::now();
        let cut = Arc::new(move |read: &[Message]| {
            let mut earlier = earlier.clone();
            read.iter().for_each(|it| earlier.position.insert(&it.id.partition, 0..=it.id.number));
            Ok(earlier)
        });
        let content =
            Content::Messages(Messages { messages, spell: partition::spell_message, cut });
        Ok(Some(Segment { end: self.end.clone(), open: None, bytes, content }))
    }
}

fn unnamed_header(fetched: &BorrowedMessage<'_>) -> Error {
    let (topic, partition, offset) = (fetched.topic(), fetched.partition(), fetched.offset());
    Error::fatal(format!("a header's name is not UTF-8 (topic {topic}, partition {partition}, offset {offset})")).help(format!(
        "send the message again without it; once `weir position FILE` shows that offset, `--set {topic}/{partition}:{}` passes this one",
        offset + 1
    ))
}

fn take(
    fetched: &BorrowedMessage<'_>,
    tracks: &mut [Track],
    arena: &mut BytesMut,
) -> Option<Message> {
    let place = (fetched.topic(), fetched.partition());
    let track = &mut tracks
        [tracks.binary_search_by(|it| (&*it.topic, it.partition.number).cmp(&place)).ok()?];
    track.next = fetched.offset() + 1;
    let mut keep = |bytes: &[u8]| -> Bytes {
        if arena.capacity() < bytes.len() {
            *arena = BytesMut::with_capacity(bytes.len().max(ARENA_BYTES));
        }
        arena.extend_from_slice(bytes);
        arena.split().freeze()
    };
    let headers = fetched.headers().into_iter().flat_map(Headers::iter);
    Some(Message {
        id: TransactionId { partition: track.name.clone(), number: track.next.cast_unsigned() },
        origin: track.topic.clone(),
        headers: headers
            .map(|it| (it.key.to_owned(), keep(it.value.unwrap_or_default())))
            .collect(),
        key: fetched.key().map(&mut keep),
        value: fetched.payload().map(&mut keep),
        has_rivals: track.has_rivals,
    })
}
