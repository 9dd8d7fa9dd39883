//! The files that the host gives a session while it is open.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use sandcell_backend::files::{UPLOADS, Uploads, check_upload};
use sandcell_backend::{CancelCheck, Context, show_size};

use super::Engine;
use super::state::SessionCell;
use crate::{Error, File, Result, text};

impl Engine {
    /// Lets scripts read the `size` bytes of `content` as `uploads/NAME`, in the place of any
    /// earlier upload of that name. It waits for the cell.
    pub fn add_file(
        &self,
        name: &str,
        (content, size): (impl Read, u64),
        keep_waiting: CancelCheck<'_>,
    ) -> Result<()> {
        let turn = self.wait_for_turn(keep_waiting)?;
        self.prepare_cell(&turn, Some(keep_waiting))?;
        let uploads = self.uploads();
        let others = uploads.iter().map(|(name, file)| (name, file.size()));
        check_upload((name, size), others, self.0.context.limits.disk).map_err(Error::Usage)?;
        let file = self.0.pool.spool().store(content, size).context("copy an upload")?;

        let mut cell = self.0.state.lock().take_cell()?;
        let added = self.upload(&mut cell, name, &file, keep_waiting);
        let mut state = self.0.state.lock();
        *state.idle()? = Some(cell);
        added?;
        let size = show_size(file.size());
        let note = |verb| format!("The user has {verb} {UPLOADS}/{name} ({size}).");
        if state.uploads.insert(name.into(), file).is_some() {
            state.notes.push(note("replaced"));
        }
        self.save_soon(&mut state);
        Ok(())
    }

    /// As [`add_file`](Self::add_file), with a copy of the file at `path`.
    pub fn add_file_at(
        &self,
        name: &str,
        path: &Path,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<()> {
        // Opening a named pipe would wait for its writer, so the kind is checked first.
        let file = path.metadata().and_then(|found| match found.is_file() {
            true => Ok((fs::File::open(path)?, found.len())),
            false => Err(io::Error::other("it is not a regular file")),
        });
        let refusal = |why| {
            Error::Usage(format!(
                "cannot upload {}: {why}",
                text::clip(&path.to_string_lossy(), 200)
            ))
        };
        self.add_file(name, file.map_err(refusal)?, keep_waiting)
    }

    /// The uploads, by their names.
    pub fn uploads(&self) -> Uploads {
        self.0.state.lock().uploads.clone()
    }

    pub(super) fn upload(
        &self,
        SessionCell { cell, .. }: &mut SessionCell,
        name: &str,
        file: &File,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<()> {
        if self.0.policy.mounts().contains_key(UPLOADS) {
            let why =
                format!("uploads need the name {UPLOADS:?}, which a mount has; rename the mount");
            return Err(Error::Policy(why));
        }
        if cell.is_on_old_server() {
            return Err(old_server());
        }
        cell.add_upload(name, file, keep_waiting)
            .context("put the file in uploads/, where a script may have made a folder of its own")
    }
}

pub(super) fn old_server() -> Error {
    Error::Server(
        "the server is too old for conversations, snapshots and uploads; upgrade it".into(),
    )
}
