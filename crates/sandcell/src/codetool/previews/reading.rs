//! Has a cell read the files.

use std::time::Duration;

use sandcell_backend::CancelCheck;
use sandcell_tables::{Bounds, Preview};
use serde_json::json;

use super::files::MountedFile;
use crate::codetool::own_script;
use crate::tools::python::dumps;
use crate::{Policy, Pool};

/// The work that all files share, whatever their size. See [`Bounds::bytes`].
const BYTES: usize = 4 << 20;
/// What is kept of each file.
pub(super) const BOUNDS: Bounds = Bounds {
    bytes: 0,
    tables: 16,
    rows: 30,
    columns: 200,
    cell_chars: 200,
    text_chars: 4_000,
    splits_stacks: true,
};
/// The most bytes in a cell's answer about one file.
const ANSWER_BYTES: usize = 256 << 10;
/// A pool may be full, and a server may first need the mounts. The context does not wait for that.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A file that kills its cell costs the files after it nothing, unless several do so.
const MOST_CELLS: usize = 3;

/// The mounts of `session` and nothing else that it may touch. No limit that a server has a ceiling
/// on is higher than the session's.
pub(super) fn policy(session: &Policy) -> Option<Policy> {
    let mut limits = *session.limits();
    limits.seconds = limits.seconds.min(10.0);
    limits.memory = limits.memory.min(512 << 20);
    (limits.output, limits.processes) = (4 << 20, 0);
    let mounts = session.mounts().iter();
    mounts.fold(Policy::builder(), |it, (name, at)| it.mount(name, at)).limits(limits).build().ok()
}

/// The previews of the first of `files`, which are all of them unless no cell could be had. They are
/// a part of `among` files that share the work.
pub(super) fn read(
    pool: &Pool,
    policy: &Policy,
    files: &[&MountedFile],
    among: usize,
    keep_waiting: CancelCheck<'_>,
) -> Vec<Preview> {
    let (bounds, mut previews) = (Bounds { bytes: BYTES / among, ..BOUNDS }, Vec::new());
    for _ in 0..MOST_CELLS {
        let Some(rest) = files.get(previews.len()..).filter(|it| !it.is_empty()) else { break };
        let paths: Vec<_> = rest.iter().map(|it| (&it.path, it.suffix)).collect();
        // JSON inside a JSON string is a literal of Python's, whatever the files are called.
        let request = dumps(&dumps(&json!([paths, bounds, ANSWER_BYTES])).into());
        let code = format!("{}\nmain(*json.loads({request}))", include_str!("script.py"));
        let ran = own_script::run(pool, policy.clone(), code, Some(LONGEST_WAIT), keep_waiting);
        let Some(outcome) = ran.ok().filter(|it| !it.disconnected) else { return previews };
        previews.extend(answers(&outcome.stdout).take(rest.len()));
        if outcome.failure.is_none() {
            break;
        }
        let problem = Some("reading it took too much time or memory".into());
        previews.push(Preview { problem, ..Preview::default() });
    }
    previews.resize_with(files.len(), Preview::default);
    previews
}

/// The script prints a line for each file as soon as it has read it, so that a crash loses none.
fn answers(printed: &str) -> impl Iterator<Item = Preview> {
    let lines = printed.split_inclusive('\n').take_while(|line| line.ends_with('\n'));
    lines.map(|line| {
        let parsed = (line.len() <= ANSWER_BYTES + 1).then(|| serde_json::from_str(line).ok());
        parsed.flatten().unwrap_or_default()
    })
}
