//! One nameless file that holds all of a pool's output files.
//!
//! It has no name, so nothing stays behind when the host is killed. It is a single file, so a host
//! can keep any number of results without running out of descriptors.
//!
//! A fork of the host shares the file, and a stretch that the parent has freed reads as zeros. So
//! each stretch ends with a mark, which is erased first, and which a fork checks after each read.

use std::fs;
use std::io::{self, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use super::File;
use crate::owner::Owner;

/// Extents start on a block, since only whole blocks can be given back.
const BLOCK: u64 = 4096;
const MARK: [u8; 1] = [1];
/// Freeing this much takes milliseconds, so a thread does it in place of one that may run a loop.
#[cfg(target_os = "linux")]
const SLOW_TO_FREE: u64 = 16 << 20;
const CHUNK: usize = 256 << 10;
/// Once the spool's file is this long, a new one is started, and the old one is closed with its
/// last extent. Only Linux can free part of a file, so elsewhere the files are kept short.
const FULL: u64 = if cfg!(target_os = "linux") { 1 << 40 } else { 64 << 20 };

/// Stores copies of output files. It holds the current file, and the offset of its next extent.
#[derive(Debug, Default)]
pub struct Spool(Mutex<Option<(Arc<fs::File>, u64)>>);

/// A stretch of the spool, whose space is freed when it is dropped.
#[derive(Debug)]
pub struct Extent {
    file: Arc<fs::File>,
    start: u64,
    size: u64,
    reserved: u64,
    owner: Owner,
    pub(super) sha256: std::sync::OnceLock<String>,
}

impl Spool {
    /// An empty extent, with room for `size` bytes.
    pub fn reserve(&self, size: u64) -> io::Result<Extent> {
        let mut slot = self.0.lock();
        let (file, start) = match slot.take().filter(|(_, end)| *end < FULL) {
            Some(current) => current,
            None => (Arc::new(tempfile::tempfile()?), 0),
        };
        let reserved = if size == 0 { 0 } else { (size + 1).next_multiple_of(BLOCK) };
        *slot = Some((file.clone(), start.saturating_add(reserved)));
        drop(slot);
        let extent = Extent {
            file,
            start,
            size: 0,
            reserved,
            owner: Owner::current(),
            sha256: Default::default(),
        };
        extent.mark().map(|mark| write_at(&extent.file, &MARK, mark)).transpose()?;
        Ok(extent)
    }

    /// Copies the first `size` bytes of `source`, or as many as it has, into a new file.
    pub fn store(&self, source: impl Read, size: u64) -> io::Result<File> {
        let (mut extent, mut source) = (self.reserve(size)?, source.take(size));
        let mut buffer = vec![0; CHUNK.min(size as usize)];
        loop {
            match source.read(&mut buffer)? {
                0 => return Ok(extent.into_file()),
                count => extent.append(&buffer[..count])?,
            }
        }
    }
}

impl Extent {
    /// Where a file's bytes lie.
    pub fn of(file: &File) -> &Self {
        &file.0
    }

    /// Turns it into a file, which can no longer change.
    pub fn into_file(self) -> File {
        File(Arc::new(self))
    }

    /// How many bytes have been appended.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Appends bytes. The caller must keep the total within what it reserved.
    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let count = write_at(&self.file, bytes, self.start + self.size)?;
            (bytes, self.size) = (&bytes[count..], self.size + count as u64);
        }
        Ok(())
    }

    /// Reads from `position` into `buffer`, and returns how many bytes that was.
    pub fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let position = position.min(self.size);
        let count = buffer.len().min((self.size - position) as usize);
        fill_at(&self.file, &mut buffer[..count], self.start + position)?;
        if let Some(mark) = self.mark().filter(|_| !self.owner.is_current()) {
            let mut found = [0];
            fill_at(&self.file, &mut found, mark)?;
            if found != MARK {
                return Err(io::Error::other(
                    "the process that ran the script has dropped this file; keep its result there \
                     until the fork has read it, or read or save the file before forking",
                ));
            }
        }
        Ok(count)
    }

    /// Where its mark lies. An empty extent takes no room, and has none.
    fn mark(&self) -> Option<u64> {
        Some(self.start.saturating_add(self.reserved.checked_sub(1)?))
    }

    /// Writes all of it to `target`.
    pub fn copy_to(&self, mut target: &fs::File) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK.min(self.size as usize)];
        (0..self.size).step_by(CHUNK).try_for_each(|position| {
            let count = self.read_at(&mut buffer, position)?;
            target.write_all(&buffer[..count])
        })
    }

    /// Whether `other` starts with the same bytes.
    pub fn matches(&self, other: &fs::File) -> io::Result<bool> {
        let [mut ours, mut theirs] = [(); 2].map(|()| vec![0; CHUNK.min(self.size as usize)]);
        for position in (0..self.size).step_by(CHUNK) {
            let count = self.read_at(&mut ours, position)?;
            let theirs = &mut theirs[..count];
            if fill_at(other, theirs, position).is_err() || *theirs != ours[..count] {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[cfg(target_os = "linux")]
impl Drop for Extent {
    fn drop(&mut self) {
        use rustix::fs::FallocateFlags;

        let Some(mark) = self.mark().filter(|_| self.owner.is_current()) else { return };
        let (file, start, length) = (self.file.clone(), self.start, self.reserved);
        let free = move || {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = write_at(&file, &[0], mark);
            let _ = rustix::fs::fallocate(&file, hole, start, length);
        };
        if self.size < SLOW_TO_FREE || std::thread::Builder::new().spawn(free.clone()).is_err() {
            free();
        }
    }
}

fn fill_at(file: &fs::File, buffer: &mut [u8], start: u64) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match read_at(file, &mut buffer[done..], start + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

fn read_at(file: &fs::File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, position);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, position);
}

fn write_at(file: &fs::File, bytes: &[u8], position: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::write_at(file, bytes, position);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_write(file, bytes, position);
}
