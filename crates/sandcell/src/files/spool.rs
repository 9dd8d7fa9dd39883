//! One nameless file that holds all of a pool's output files.
//!
//! Nameless, so that nothing stays behind when the host is killed; one, so that a host can keep
//! any number of results without running out of descriptors.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rustix::fs::FallocateFlags;

use crate::pool::Owner;

/// Extents start on a block, since only whole blocks can be given back.
const BLOCK: u64 = 4096;
const CHUNK: usize = 256 << 10;

#[derive(Debug, Default)]
pub(crate) struct Spool {
    file: OnceLock<Arc<fs::File>>,
    end: AtomicU64,
}

/// A stretch of the spool, whose space is freed when it is dropped.
#[derive(Debug)]
pub(super) struct Extent {
    file: Arc<fs::File>,
    start: u64,
    size: u64,
    reserved: u64,
    owner: Owner,
}

impl Spool {
    /// Copies the first `size` bytes of `source`, or as many as it has.
    pub(super) fn store(&self, source: &fs::File, size: u64) -> io::Result<Extent> {
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let file = tempfile::tempfile()?;
                self.file.get_or_init(|| Arc::new(file))
            }
        };
        let reserved = size.next_multiple_of(BLOCK);
        let start = self.end.fetch_add(reserved, Ordering::Relaxed);
        let mut extent =
            Extent { file: file.clone(), start, size: 0, reserved, owner: Owner::current() };
        each_chunk(source, 0, size, |chunk| {
            file.write_all_at(chunk, start + extent.size)?;
            extent.size += chunk.len() as u64;
            Ok(())
        })?;
        Ok(extent)
    }
}

impl Extent {
    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let position = position.min(self.size);
        let count = buffer.len().min((self.size - position) as usize);
        self.file.read_exact_at(&mut buffer[..count], self.start + position).map(|()| count)
    }

    pub(super) fn copy_to(&self, mut target: &fs::File) -> io::Result<()> {
        each_chunk(&self.file, self.start, self.size, |chunk| target.write_all(chunk))
    }

    /// Whether `other` starts with the same bytes.
    pub(super) fn matches(&self, other: &fs::File) -> io::Result<bool> {
        let (mut position, mut same) = (0, true);
        let mut theirs = Vec::new();
        each_chunk(&self.file, self.start, self.size, |ours| {
            theirs.resize(ours.len(), 0);
            same = same && other.read_exact_at(&mut theirs, position).is_ok() && theirs == ours;
            position += ours.len() as u64;
            Ok(())
        })?;
        Ok(same)
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        if self.reserved > 0 && self.owner.is_current() {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = rustix::fs::fallocate(&self.file, hole, self.start, self.reserved);
        }
    }
}

fn each_chunk(
    file: &fs::File,
    start: u64,
    size: u64,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK.min(size as usize)];
    let mut done = 0;
    while done < size {
        let wanted = buffer.len().min((size - done) as usize);
        match file.read_at(&mut buffer[..wanted], start + done)? {
            0 => break,
            count => {
                visit(&buffer[..count])?;
                done += count as u64;
            }
        }
    }
    Ok(())
}
