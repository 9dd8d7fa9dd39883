//! Keeps the head and the tail of what a script prints.

use std::collections::VecDeque;

use crate::text::fair_share;

/// One stream of one run.
#[derive(Debug)]
pub(super) struct Capture {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
    /// The start of a character whose other bytes have not come yet.
    partial: Vec<u8>,
}

impl Capture {
    pub(super) fn new(limit: u64) -> Self {
        let half = limit.div_ceil(2) as usize;
        Self { half, head: Vec::new(), tail: VecDeque::new(), total: 0, partial: Vec::new() }
    }

    /// Takes bytes, and returns the whole characters among them.
    pub(super) fn push(&mut self, bytes: &[u8]) -> String {
        self.total += bytes.len();
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.half));

        self.partial.extend(bytes);
        let rest = self.partial.split_off(whole_characters(&self.partial));
        String::from_utf8_lossy(&std::mem::replace(&mut self.partial, rest)).into_owned()
    }

    /// Returns what is left of a character that was never finished.
    pub(super) fn end(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.partial)).into_owned()
    }

    pub(super) fn total(&self) -> usize {
        self.total
    }

    /// The text so far, of which `most` bytes are kept.
    pub(super) fn so_far(&self, most: usize) -> String {
        let most = most.min(2 * self.half);
        let kept = || self.head.iter().chain(&self.tail).copied();
        let between = (self.head.len() + self.tail.len()).saturating_sub(2 * most);
        let (head, tail) = (kept().take(most).collect(), kept().skip(most + between).collect());
        Self { head, tail, partial: Vec::new(), ..*self }.into_text(most)
    }

    /// The text of both streams, which share `limit` bytes.
    pub(super) fn finish(streams: [Self; 2], limit: u64) -> [String; 2] {
        let most = fair_share(streams.iter().map(|it| it.total).collect(), limit as usize);
        streams.map(|stream| stream.into_text(most))
    }

    fn into_text(self, most: usize) -> String {
        let mut kept = self.head;
        kept.extend(self.tail);
        if self.total <= most {
            return String::from_utf8_lossy(&kept).into_owned();
        }
        let head = &kept[..whole_characters(&kept[..most.div_ceil(2)])];
        let tail = &kept[kept.len() - most / 2..];
        let tail = &tail[tail.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count()..];
        let gap = self.total - head.len() - tail.len();
        let [head, tail] = [head, tail].map(String::from_utf8_lossy);
        format!("{head}\n[{gap} bytes left out]\n{tail}")
    }
}

/// The length of `bytes` without a last character that is cut short.
fn whole_characters(bytes: &[u8]) -> usize {
    let cut_short = |start: &usize| {
        str::from_utf8(&bytes[*start..])
            .is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(cut_short).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_cutting_of_the_bytes_gives_the_same_text(text in ".{0,60}", size in 1..9_usize, limit in 0..200_u64) {
            let mut capture = Capture::new(limit);
            let streamed: String = text.as_bytes().chunks(size).map(|chunk| capture.push(chunk)).collect();
            prop_assert_eq!(&streamed, &text);

            let so_far = capture.so_far(limit as usize);
            let [kept, _] = Capture::finish([capture, Capture::new(limit)], limit);
            prop_assert_eq!(&so_far, &kept);
            match kept.split_once("\n[") {
                None => prop_assert!(kept == text && text.len() as u64 <= limit),
                Some((head, rest)) => {
                    let (gap, tail) = rest.split_once(" bytes left out]\n").unwrap();
                    prop_assert!(text.starts_with(head) && text.ends_with(tail));
                    prop_assert!((head.len() + tail.len()) as u64 <= limit);
                    prop_assert_eq!(head.len() + gap.parse::<usize>().unwrap() + tail.len(), text.len());
                }
            }
        }
    }
}
