//! Puts a session's files into a snapshot, and takes them out again.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use sandcell_backend::files::{Extent, Item, Ledger, Spool, Uploads, check_upload};
use sandcell_backend::{Context, show_size};
use sandcell_remote::transfer::{FileMessage, FileReceiver};
use sandcell_remote::wire::InnerPath;

use super::manifest::{damaged, refusal};
use super::{Chunks, Content, Manifest};
use crate::{Error, File, Result};

/// The files that have been hashed before, so that a save reads only those that have changed.
/// A file never changes, and is known here by its address.
#[derive(Debug, Default)]
pub(crate) struct HashedFiles(HashMap<usize, (File, Content)>);

impl HashedFiles {
    /// Adds the files to a manifest and its chunks, and forgets all others.
    pub(crate) fn list(
        &mut self,
        (ledger, uploads): (&Ledger, &Uploads),
        manifest: &mut Manifest,
        chunks: &mut Chunks,
    ) -> Result<()> {
        let earlier = std::mem::take(&mut self.0);
        let mut content_of = |file: &File| -> Result<Content> {
            let known = earlier.get(&address(file)).map(|(_, content)| Ok(content.clone()));
            let content = known.unwrap_or_else(|| Content::of(file))?;
            chunks.add_file(file, &content);
            self.remember(file, &content);
            Ok(content)
        };
        for (path, item) in &ledger.0 {
            match item {
                Item::Folder => manifest.out.push((InnerPath::of(path), None)),
                Item::File(file, _) => {
                    manifest.out.push((InnerPath::of(path), Some(content_of(file)?)));
                }
                Item::Special(_) => {}
            }
        }
        for (name, file) in uploads {
            manifest.uploads.push((name.clone(), content_of(file)?));
        }
        Ok(())
    }

    /// Copies a manifest's files to `spool`. Their names and sizes are checked as a cell's would be.
    pub(crate) fn unpack(
        &mut self,
        (manifest, chunks): (&Manifest, &Chunks),
        spool: &Arc<Spool>,
        disk: u64,
    ) -> Result<(Ledger, Uploads)> {
        let refused = |error: io::Error| match error.kind() {
            ErrorKind::InvalidData => damaged(),
            ErrorKind::QuotaExceeded => refusal(&format!(
                "its files are too large for Limits.disk, which is {}; raise that",
                show_size(disk)
            )),
            _ => Error::System { step: "copy a snapshot's files", source: error },
        };
        let mut out = FileReceiver::new(spool.clone(), disk);
        for (path, content) in &manifest.out {
            let Some(content) = content else {
                out.take(FileMessage::Folder(path.clone()), &[]).map_err(refused)?;
                continue;
            };
            out.take(FileMessage::File(path.clone(), content.size), &[]).map_err(refused)?;
            for bytes in chunks.read_all(content) {
                out.take(FileMessage::Data, &bytes?).map_err(refused)?;
            }
        }
        let ledger = out.apply_to(&Ledger::default()).map_err(refused)?.ledger;
        // Of two entries with one path, the ledger has the last.
        let contents: HashMap<_, _> = manifest.out.iter().map(|it| (it.0.check(), &it.1)).collect();
        for (path, item) in &ledger.0 {
            if let (Item::File(file, _), Some(Some(content))) =
                (item, contents.get(&Some(path.clone())))
            {
                self.remember(file, content);
            }
        }

        let mut uploads = Uploads::new();
        for (name, content) in &manifest.uploads {
            let others = uploads.iter().map(|(name, file)| (name, file.size()));
            check_upload((name, content.size), others, disk).map_err(Error::Usage)?;
            let file = copy(content, chunks, spool)?;
            self.remember(&file, content);
            uploads.insert(name.clone(), file);
        }
        Ok((ledger, uploads))
    }

    fn remember(&mut self, file: &File, content: &Content) {
        self.0.insert(address(file), (file.clone(), content.clone()));
    }
}

/// Copies `content` to a file of `spool`.
pub(crate) fn copy(content: &Content, chunks: &Chunks, spool: &Spool) -> Result<File> {
    const STEP: &str = "copy a snapshot";
    let mut extent = spool.reserve(content.size).context(STEP)?;
    for bytes in chunks.read_all(content) {
        extent.append(&bytes?).context(STEP)?;
    }
    Ok(extent.into_file())
}

fn address(file: &File) -> usize {
    std::ptr::from_ref(Extent::of(file)).addr()
}
