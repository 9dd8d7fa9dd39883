//! Reads arbitrary bytes as the host reads a cell's channel.

#![no_main]

use libfuzzer_sys::fuzz_target;
use sandcell_protocol::{Error, FromCell, Inbox, Outbox, Value, measure};

/// Small, so that short inputs reach both sides of each limit.
const MAX_HEAD: usize = 512;
const MAX_BODY: usize = 2048;
const MAX_VALUE: u64 = 16 << 10;

type Frame = (FromCell, Vec<u8>);

fuzz_target!(|input: &[u8]| {
    let Some((step, bytes)) = input.split_first() else { return };
    check_value(bytes);

    let whole = frames(bytes, usize::MAX);
    assert_eq!(frames(bytes, usize::from(*step) + 1), whole, "the size of reads must not matter");

    let (mut outbox, mut written) = (Outbox::default(), Vec::new());
    for (head, body) in &whole.0 {
        check_value(body);
        outbox.push(head, body.clone()).unwrap();
    }
    outbox.flush(&mut written).unwrap();
    assert_eq!(frames(&written, usize::MAX), (whole.0, None));
});

/// The frames up to the first error, when `bytes` arrive `step` at a time.
fn frames(bytes: &[u8], step: usize) -> (Vec<Frame>, Option<Error>) {
    let (mut inbox, mut frames) = (Inbox::new(MAX_HEAD, MAX_BODY), Vec::new());
    for mut chunk in bytes.chunks(step) {
        while !chunk.is_empty() {
            inbox.fill(&mut chunk).unwrap();
            loop {
                match inbox.take() {
                    Ok(Some(frame)) => frames.push(frame),
                    Ok(None) => break,
                    Err(error) => return (frames, Some(error)),
                }
            }
        }
    }
    (frames, None)
}

fn check_value(bytes: &[u8]) {
    let decoded = Value::decode(bytes, MAX_VALUE);
    let size = match measure(bytes, MAX_VALUE) {
        Ok(size) => size,
        Err(error) => return assert_eq!(decoded, Err(error)),
    };
    assert!(size >= bytes.len() as u64, "the limit must bound the bytes too");
    assert_eq!(measure(bytes, size - 1), Err(Error::TooLarge));

    // Bytes are compared because NaN is unequal to itself, and only the second and third encodings
    // because the first may have padded numbers or invalid UTF-8.
    let second = decoded.unwrap().encode(u64::MAX).unwrap();
    let third = Value::decode(&second, u64::MAX).unwrap().encode(u64::MAX).unwrap();
    assert_eq!(second, third);
}
