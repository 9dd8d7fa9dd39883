//! Sends and receives the changes to `out/`, as the difference between two ledgers.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandcell_backend::files::{Changes, Extent, File, Item, Ledger, Spool, Stamp, weight_of_path};
use sandcell_protocol::MAX_FILES;
use serde::{Deserialize, Serialize};

use crate::wire::{CHUNK, InnerPath};

/// One step of a transfer.
#[derive(Debug, Serialize, Deserialize)]
pub enum FileMessage {
    /// This file or folder was removed.
    Gone(InnerPath),
    /// This folder was made.
    Folder(InnerPath),
    /// This file was written, and has this size. Its bytes follow as `Data`.
    File(InnerPath, u64),
    /// The body is the next part of that file.
    Data,
}

/// Sends the messages that turn `earlier` into `ledger`.
pub fn send_changes(
    ledger: &Ledger,
    earlier: &Ledger,
    mut send: impl FnMut(FileMessage, Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    for path in earlier.0.keys() {
        if transferable(earlier, path).is_some() && transferable(ledger, path).is_none() {
            send(FileMessage::Gone(InnerPath::of(path)), Vec::new())?;
        }
    }
    for (path, item) in &ledger.0 {
        match (item, earlier.0.get(path)) {
            (Item::Special(_), _) | (Item::Folder, Some(Item::Folder)) => {}
            (Item::File(new, _), Some(Item::File(old, _)))
                if std::ptr::eq(Extent::of(new), Extent::of(old)) => {}
            (Item::Folder, _) => send(FileMessage::Folder(InnerPath::of(path)), Vec::new())?,
            (Item::File(file, _), _) => {
                send(FileMessage::File(InnerPath::of(path), file.size()), Vec::new())?;
                send_data(file, &mut send)?;
            }
        }
    }
    Ok(())
}

/// Sends a file's bytes.
pub(crate) fn send_data(
    file: &File,
    mut send: impl FnMut(FileMessage, Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    (0..file.size()).step_by(CHUNK).try_for_each(|start| {
        let mut chunk = vec![0; (file.size() - start).min(CHUNK as u64) as usize];
        file.read_at(&mut chunk, start)?;
        send(FileMessage::Data, chunk)
    })
}

fn transferable<'a>(ledger: &'a Ledger, path: &Path) -> Option<&'a Item> {
    ledger.0.get(path).filter(|item| !matches!(item, Item::Special(_)))
}

/// Receives changes from a sender that cannot be trusted. It fails with `QuotaExceeded` past the
/// limits on a cell's files, and with `InvalidData` for anything that no cell could have left.
#[derive(Debug)]
pub struct FileReceiver {
    spool: Arc<Spool>,
    limit: u64,
    room: u64,
    entries: u64,
    /// `None` for what is gone.
    items: BTreeMap<PathBuf, Option<Item>>,
    /// The file that is arriving: its path, its bytes so far, and its full size.
    arriving: Option<(PathBuf, Extent, u64)>,
}

impl FileReceiver {
    /// Stores the files in `spool`, up to the disk `limit`.
    pub fn new(spool: Arc<Spool>, limit: u64) -> Self {
        // Allow twice the limit, since the paths of removed files count too, and may have filled
        // the limit by themselves.
        Self { spool, limit, room: 2 * limit, entries: 0, items: BTreeMap::new(), arriving: None }
    }

    /// Takes the next message.
    pub fn take(&mut self, message: FileMessage, body: &[u8]) -> io::Result<()> {
        match (message, &mut self.arriving) {
            (FileMessage::Data, Some((_, extent, size)))
                if (1..=*size - extent.size()).contains(&(body.len() as u64)) =>
            {
                extent.append(body)?;
            }
            (FileMessage::Data, _) | (_, Some(_)) => return Err(ErrorKind::InvalidData.into()),
            (FileMessage::Gone(path), None) => {
                let path = self.admit(&path, 0)?;
                self.items.insert(path, None);
            }
            (FileMessage::Folder(path), None) => {
                let path = self.admit(&path, 0)?;
                self.items.insert(path, Some(Item::Folder));
            }
            (FileMessage::File(path, size), None) => {
                self.arriving = Some((self.admit(&path, size)?, self.spool.reserve(size)?, size));
            }
        }
        if let Some((path, extent, _)) = self.arriving.take_if(|(_, it, size)| it.size() == *size) {
            self.items.insert(path, Some(Item::File(extent.into_file(), Stamp::default())));
        }
        Ok(())
    }

    fn admit(&mut self, path: &InnerPath, size: u64) -> io::Result<PathBuf> {
        let path = path.check().ok_or(ErrorKind::InvalidData)?;
        self.entries += 1;
        let fits = size <= self.limit && self.entries <= 2 * MAX_FILES;
        let left = self.room.checked_sub(size.saturating_add(weight_of_path(&path)));
        self.room = left.filter(|_| fits).ok_or(ErrorKind::QuotaExceeded)?;
        Ok(path)
    }

    /// Applies all that was received to `earlier`, and checks the result.
    pub fn apply_to(self, earlier: &Ledger) -> io::Result<Changes> {
        let (mut ledger, mut written) = (earlier.clone(), BTreeMap::new());
        for (path, item) in self.items {
            if let Some(Item::File(file, _)) = &item {
                written.insert(path.clone(), file.clone());
            }
            match item {
                Some(item) => ledger.0.insert(path, item),
                None => ledger.0.remove(&path),
            };
        }
        let in_a_folder = |path: &PathBuf| {
            let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            parent.is_none_or(|parent| matches!(ledger.0.get(parent), Some(Item::Folder)))
        };
        if self.arriving.is_some() || !ledger.0.keys().all(in_a_folder) {
            return Err(ErrorKind::InvalidData.into());
        }
        let weigh = |(path, item): (&PathBuf, &Item)| match item {
            Item::File(file, _) => weight_of_path(path) + file.size(),
            _ => weight_of_path(path),
        };
        if ledger.0.len() as u64 > MAX_FILES || ledger.0.iter().map(weigh).sum::<u64>() > self.limit
        {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        Ok(Changes { ledger, written })
    }
}
