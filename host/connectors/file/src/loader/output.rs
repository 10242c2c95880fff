//! Where lines go. A file is opened anew each time, so it may be moved away while weir runs.

use std::{
    fs::File,
    io::{self, ErrorKind, IoSlice, Write},
    os::{fd::AsFd, unix::fs::FileExt},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use tracing::warn;
use weir_formats::Lines;
use weir_manifest::{FileLoaderPlan, FileSourcePlan};
use weir_model::{Error, Result, TableName};

const BLOCK_BYTES: u64 = 64 << 10;

pub(super) struct Text {
    /// `None` for standard output.
    pub path: Option<PathBuf>,
    /// What a CSV file must begin with, or else nothing.
    pub header: String,
    pub lines: Lines,
}

pub(super) struct Outputs {
    plan: FileLoaderPlan,
    /// The files that the pipeline reads.
    inputs: Option<glob::Pattern>,
    printed_header: OnceLock<String>,
}

impl Outputs {
    pub(super) fn new(plan: &FileLoaderPlan, source: Option<&FileSourcePlan>) -> Self {
        let inputs =
            source.and_then(|it| glob::Pattern::new(it.path.trim_start_matches("./")).ok());
        Self { plan: plan.clone(), inputs, printed_header: OnceLock::new() }
    }

    pub(super) fn path(&self, table: &TableName) -> Result<Option<PathBuf>> {
        let name = TableName::new(&escape(&table.database), &escape(&table.table));
        let Some(path) = self.plan.path.as_ref().and_then(|it| it.constant_for(&name)) else {
            return Ok(None);
        };
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        if self
            .inputs
            .as_ref()
            .is_some_and(|it| it.matches_with(path.trim_start_matches("./"), options))
        {
            return Err(Error::invalid(format!("the pipeline both reads and writes {path}"))
                .help("give the loader's `path` another folder"));
        }
        let path = self.plan.folder.join(path);
        self.plan.allowance.iter().try_for_each(|it| it.path(&path))?;
        Ok(Some(path))
    }

    /// Returns once the lines are on disk.
    pub(super) fn append(&self, mut texts: Vec<Text>) -> Result<()> {
        texts.sort_by(|a, b| a.path.cmp(&b.path));
        for run in texts.chunk_by(|a, b| (&a.path, &a.header) == (&b.path, &b.header)) {
            let Text { path, header, .. } = &run[0];
            let name = path.as_deref().unwrap_or(Path::new("standard output")).display();
            match path
                .as_ref()
                .map_or_else(|| self.print(header, run), |path| append(path, header, run))
            {
                Ok(true) => {}
                Ok(false) => {
                    return Err(Error::fatal(format!("{name} has another header than `{}`", header.trim_end()))
                        .help("give each table a file, with `{table}` in `path`; after a change of columns, move the old file away"));
                }
                Err(error) if error.kind() == ErrorKind::StorageFull => {
                    return Err(Error::transient(error).within(name));
                }
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    return Err(Error::fatal(format!("the reader of {name} has gone"))
                        .help("the next run goes on from the checkpoint"));
                }
                Err(error) => {
                    return Err(Error::fatal(format!("cannot write {name}: {error}"))
                        .help("check the loader's `path`, and its permissions"));
                }
            }
        }
        Ok(())
    }

    /// As [`append`].
    fn print(&self, header: &str, texts: &[Text]) -> io::Result<bool> {
        // Standard output's own buffer would copy each line, and look for its end.
        let mut locked = io::stdout().lock();
        let mut out =
            locked.flush().and_then(|()| locked.as_fd().try_clone_to_owned()).map(File::from)?;
        match self.printed_header.set(header.to_owned()) {
            Ok(()) => out.write_all(header.as_bytes())?,
            Err(header) if self.printed_header.get() != Some(&header) => return Ok(false),
            Err(_) => {}
        }
        write(texts, &out).map(|()| true)
    }
}

/// Writes nothing, and returns false, if the file has another header.
fn append(path: &Path, header: &str, texts: &[Text]) -> io::Result<bool> {
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    // Another pipeline may write here too.
    file.lock()?;
    let length = mend(&file, path)?;
    match length {
        0 => file.write_all(header.as_bytes()).and_then(|()| File::open(folder)?.sync_all())?,
        length if read(&file, 0, length.min(header.len() as u64))? != header.as_bytes() => {
            return Ok(false);
        }
        _ => {}
    }
    let written = write(texts, &file).and_then(|()| file.sync_data());
    written.inspect_err(|_| drop(file.set_len(length))).map(|()| true)
}

fn write(texts: &[Text], mut out: &File) -> io::Result<()> {
    let mut pieces = Vec::from_iter(texts.iter().flat_map(|it| it.lines.pieces()));
    let mut rest = &mut pieces[..];
    while !rest.is_empty() {
        match out.write_vectored(rest) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Moves away the half line that a crash may leave. Returns the file's length.
fn mend(file: &File, path: &Path) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let (mut end, mut step) = (length, 1);
    while end > 0 {
        let start = end.saturating_sub(std::mem::replace(&mut step, BLOCK_BYTES));
        let newline = read(file, start, end)?.iter().rposition(|&byte| byte == b'\n');
        end = start + newline.map_or(0, |at| at as u64 + 1);
        if newline.is_some() {
            break;
        }
    }
    if end < length {
        let torn = path.with_added_extension("torn");
        File::options()
            .append(true)
            .create(true)
            .open(&torn)?
            .write_all(&[read(file, end, length)?, vec![b'\n']].concat())?;
        file.set_len(end)?;
        warn!("{} ended in half a line, which is now in {}", path.display(), torn.display());
    }
    Ok(end)
}

fn read(file: &File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

/// Keeps a name within one part of a path.
fn escape(name: &str) -> String {
    let escaped = name.char_indices().map(|(at, c)| match c {
        '/' | '\\' | '%' | '\0'..' ' => format!("%{:02X}", c as u8),
        '.' if at == 0 => "%2E".to_owned(),
        _ => c.to_string(),
    });
    if name.is_empty() { "_".to_owned() } else { escaped.collect() }
}
