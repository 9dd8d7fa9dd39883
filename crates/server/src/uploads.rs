//! Takes a session's uploads from its client, which cannot be trusted to keep to their limits.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use sandcell_backend::files::{File, Spool, check_upload};
use sandcell_protocol as protocol;
use sandcell_remote::Link;
use sandcell_remote::transfer::FileMessage;
use sandcell_remote::wire::ToRelay;

use crate::session::STALL_TIMEOUT;

#[derive(Debug)]
pub(crate) struct UploadReceiver {
    spool: Arc<Spool>,
    disk: u64,
    sizes: HashMap<String, u64>,
}

impl UploadReceiver {
    pub(crate) fn new(spool: Arc<Spool>, disk: u64) -> Self {
        Self { spool, disk, sizes: HashMap::new() }
    }

    /// Waits for the bytes of the upload that the client has announced.
    pub(crate) fn receive(&mut self, name: &str, size: u64, link: &mut Link) -> io::Result<File> {
        let others = self.sizes.iter().map(|(name, size)| (name, *size));
        check_upload((name, size), others, self.disk).map_err(|why| link.cut(&why))?;
        self.sizes.insert(name.into(), size);
        link.set_timeout(STALL_TIMEOUT);
        let mut extent = self.spool.reserve(size)?;
        while extent.size() < size {
            match link.receive(&mut || true)? {
                (ToRelay::File(FileMessage::Data), body)
                    if (1..=size - extent.size()).contains(&(body.len() as u64)) =>
                {
                    extent.append(&body)?;
                }
                _ => return Err(link.violation(protocol::Error::Malformed)),
            }
        }
        Ok(extent.into_file())
    }
}
