//! Frames on a byte stream: two little-endian `u32` lengths, then the head and the body.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

const PREFIX: usize = 8;
/// Most frames fit a first read of this size, and a thousand idle sessions can each afford it.
const SMALL_READ: usize = 4096;
const LARGE_READ: usize = 256 << 10;

/// Gathers the bytes that arrive into frames.
#[derive(Debug)]
pub struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// A large frame's head and its body's length, set aside so that the body starts the buffer.
    large: Option<(Vec<u8>, usize)>,
    max_head: usize,
    max_body: usize,
}

impl Inbox {
    /// An inbox that refuses heads and bodies past these sizes.
    pub fn new(max_head: usize, max_body: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0, large: None, max_head, max_body }
    }

    /// Reads once, and returns how many bytes came; 0 at the end of the stream. The buffer grows
    /// with the bytes received, never with a length that was merely announced.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let room = if self.end < SMALL_READ / 2 { SMALL_READ } else { LARGE_READ };
        if self.buffer.len() < self.end + room {
            self.buffer.resize(self.end + room, 0);
        }
        let count = source.read(&mut self.buffer[self.end..])?;
        self.end += count;
        Ok(count)
    }

    /// Moves bytes that have arrived outside any frame into `target`, and returns how many.
    pub fn take_raw(&mut self, target: &mut [u8]) -> usize {
        let count = target.len().min(self.end - self.start);
        target[..count].copy_from_slice(&self.buffer[self.start..self.start + count]);
        self.start += count;
        count
    }

    /// Forgets what has come, to start on another stream.
    pub fn clear(&mut self) {
        *self = Self::new(self.max_head, self.max_body);
    }

    /// The next whole frame's head and body, if one has arrived.
    pub fn take<Head: DeserializeOwned>(&mut self) -> Result<Option<(Head, Vec<u8>)>, Error> {
        if self.large.is_some() {
            return self.take_large();
        }
        let Some((prefix, rest)) = self.buffer[self.start..self.end].split_first_chunk::<PREFIX>()
        else {
            return Ok(None);
        };
        let lengths = u64::from_le_bytes(*prefix);
        let (head_len, body_len) = (lengths as u32 as usize, (lengths >> 32) as usize);
        if head_len > self.max_head {
            return Err(Error::Malformed);
        }
        if body_len > self.max_body {
            return Err(Error::TooLarge);
        }
        let Some((head, rest)) = rest.split_at_checked(head_len) else { return Ok(None) };
        if body_len >= LARGE_READ {
            self.large = Some((head.to_vec(), body_len));
            self.start += PREFIX + head_len;
            return self.take_large();
        }
        let Some(body) = rest.get(..body_len) else { return Ok(None) };
        self.start += PREFIX + head_len + body_len;
        Ok(Some((parse(head)?, body.to_vec())))
    }

    /// The buffer leaves with its body, so that it is neither copied nor kept.
    fn take_large<Head: DeserializeOwned>(&mut self) -> Result<Option<(Head, Vec<u8>)>, Error> {
        let arrived = self.end - self.start;
        let Some((head, length)) = self.large.take_if(|(_, length)| *length <= arrived) else {
            return Ok(None);
        };
        let following = self.buffer[self.start + length..self.end].to_vec();
        self.end = following.len();
        let mut body = std::mem::replace(&mut self.buffer, following);
        body.truncate(self.start + length);
        body.drain(..std::mem::take(&mut self.start));
        body.shrink_to_fit();
        Ok(Some((parse(&head)?, body)))
    }
}

fn parse<Head: DeserializeOwned>(bytes: &[u8]) -> Result<Head, Error> {
    match postcard::take_from_bytes(bytes) {
        Ok((head, [])) => Ok(head),
        _ => Err(Error::Malformed),
    }
}

/// Frames that wait for room in the stream.
#[derive(Debug, Default)]
pub struct Outbox {
    chunks: VecDeque<Vec<u8>>,
    sent: usize,
    unsent: usize,
}

impl Outbox {
    /// Queues a frame.
    pub fn push(&mut self, head: &impl Serialize, body: Vec<u8>) -> Result<(), Error> {
        let mut frame = Vec::with_capacity(128);
        frame.resize(PREFIX, 0);
        postcard::to_io(head, &mut frame).map_err(|_| Error::Malformed)?;
        let length = |n: usize| u32::try_from(n).map(u64::from).map_err(|_| Error::TooLarge);
        let lengths = length(frame.len() - PREFIX)? | length(body.len())? << 32;
        frame[..PREFIX].copy_from_slice(&lengths.to_le_bytes());
        self.unsent += frame.len() + body.len();
        if body.len() < LARGE_READ {
            frame.extend(body);
            self.chunks.push_back(frame);
        } else {
            self.chunks.extend([frame, body]);
        }
        Ok(())
    }

    /// Writes until nothing is left or `sink` fails. After `WouldBlock`, a later call resumes.
    pub fn flush(&mut self, mut sink: impl Write) -> io::Result<()> {
        while let Some(chunk) = self.chunks.front() {
            match sink.write(&chunk[self.sent..]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => (self.sent, self.unsent) = (self.sent + count, self.unsent - count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
            if self.sent == chunk.len() {
                self.chunks.pop_front();
                self.sent = 0;
            }
        }
        Ok(())
    }

    /// Queues what `later` still holds. It may be partly written only if this one is empty.
    pub fn append(&mut self, mut later: Self) {
        if self.is_empty() {
            *self = later;
        } else {
            self.chunks.append(&mut later.chunks);
            self.unsent += later.unsent;
        }
    }

    /// How many bytes are still to be written.
    pub fn len(&self) -> usize {
        self.unsent
    }

    /// Whether everything has been written.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }
}
