//! Appends messages to files. They are gathered until a flush, or until they are many.

mod output;

use std::{fs::File, sync::Arc};

use async_trait::async_trait;
use output::{Outputs, Text};
use weir_formats::{Encoded, Encoder};
use weir_keeper::Destination;
use weir_manifest::{FileLoaderPlan, FileSourcePlan};
use weir_model::{Result, Sink, Unwritable, Write};

/// Each flush to a file waits for the disk. One to standard output waits for nothing.
const MAX_PENDING_BYTES: usize = 8 << 20;
const MAX_UNPRINTED_BYTES: usize = 1 << 20;

pub struct Files {
    plan: FileLoaderPlan,
    outputs: Arc<Outputs>,
}

impl Files {
    /// `source` is what the pipeline reads.
    pub fn new(plan: FileLoaderPlan, source: Option<&FileSourcePlan>) -> Self {
        Self { outputs: Arc::new(Outputs::new(&plan, source)), plan }
    }
}

impl Destination for Files {
    /// Messages are several times the size of their rows.
    const MAX_WRITE_BYTES: usize = 1 << 20;

    fn address(&self) -> String {
        serde_json::json!(self.plan.path).to_string()
    }

    fn unwritable(&self) -> Unwritable {
        self.plan.encoding.unwritable()
    }

    fn keeps_tables_apart(&self) -> bool {
        self.plan.path.as_ref().is_some_and(|path| path.has_table())
    }

    fn open(&self, pipeline: &str, lock: Arc<File>) -> Option<Box<dyn Sink>> {
        let encoder = Encoder::new(self.plan.encoding, pipeline, false);
        let outputs = self.outputs.clone();
        let most = if self.plan.path.is_some() { MAX_PENDING_BYTES } else { MAX_UNPRINTED_BYTES };
        let (pending, pending_bytes) = Default::default();
        Some(Box::new(FileSink { encoder, outputs, pending, pending_bytes, most, lock }))
    }
}

struct FileSink {
    encoder: Encoder,
    outputs: Arc<Outputs>,
    pending: Vec<Text>,
    pending_bytes: usize,
    most: usize,
    lock: Arc<File>,
}

#[async_trait]
impl Sink for FileSink {
    async fn send(&mut self, writes: &[Write]) -> Result<()> {
        let mut texts = Vec::new();
        for write in writes {
            if let Some(Encoded { table, header, messages }) = self.encoder.encode_lines(write)? {
                texts.push(Text { path: self.outputs.path(&table)?, header, lines: messages });
            }
        }
        self.pending_bytes += texts.iter().map(|text| text.lines.bytes_held()).sum::<usize>();
        self.pending.append(&mut texts);
        if self.pending_bytes > self.most { self.flush().await } else { Ok(()) }
    }

    fn abandon(&mut self) {
        (self.pending, self.pending_bytes) = Default::default();
    }

    async fn flush(&mut self) -> Result<()> {
        let (texts, outputs, lock) =
            (std::mem::take(&mut self.pending), self.outputs.clone(), self.lock.clone());
        self.pending_bytes = 0;
        tokio::task::spawn_blocking(move || {
            let _held_even_if_cancelled = lock;
            outputs.append(texts)
        })
        .await?
    }
}
