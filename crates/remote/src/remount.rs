//! Finds the mounts that have changed since a server's cell got them, and sends them again.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use sandcell_backend::{CancelCheck, Mounts};
use sandcell_protocol as protocol;

use crate::Link;
use crate::upload::{Hashes, Upload};
use crate::wire::{Hash, Refusal, Response};

/// The version of each mount that a cell has.
#[derive(Debug)]
pub(crate) struct SentMounts {
    manifests: HashMap<String, Hash>,
    hashes: Arc<Hashes>,
}

impl SentMounts {
    pub(crate) fn new(uploads: &[Upload], hashes: Arc<Hashes>) -> Self {
        let mut sent = Self { manifests: HashMap::new(), hashes };
        uploads.iter().for_each(|upload| sent.note_sent(upload));
        sent
    }

    pub(crate) fn note_sent(&mut self, upload: &Upload) {
        let (name, hash, _) = upload.offer();
        self.manifests.insert(name, hash);
    }

    /// Lists the mount, and gives it if it differs from what the cell has. The error is a clause
    /// for the model, and so names none of the host's paths.
    pub(crate) fn changes(
        &self,
        name: &str,
        path: &Path,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<Option<Upload>, String> {
        let mount = Mounts::from([(name.to_owned(), path.to_owned())]);
        let listed = Upload::survey(&mount, &self.hashes, keep_waiting).ok();
        let upload = listed.and_then(|mut it| it.pop()).ok_or("it cannot be read and sent")?;
        Ok((self.manifests.get(name) != Some(&upload.offer().1)).then_some(upload))
    }
}

/// Sends what the server asks for of a mount that it has been offered, and returns its verdict.
/// Each request is answered at most once, so a server cannot keep this going.
pub(crate) fn send(
    upload: &Upload,
    link: &mut Link,
    keep_waiting: CancelCheck<'_>,
) -> io::Result<Result<(), Refusal>> {
    let mut response = link.receive(keep_waiting)?.0;
    if let Response::Describe(_) = response {
        upload.describe(link, keep_waiting)?;
        response = link.receive(keep_waiting)?.0;
    }
    if let Response::Missing(files) = response {
        upload.send(&files, link, keep_waiting)?;
        response = link.receive(keep_waiting)?.0;
    }
    match response {
        Response::Ready => Ok(Ok(())),
        Response::Refused(refusal) => Ok(Err(refusal)),
        _ => Err(link.violation(protocol::Error::Malformed)),
    }
}
