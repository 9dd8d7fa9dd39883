//! Properties of the wire format. The seed is fixed, so a failure repeats.

mod frames;
mod values;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Overwrites, inserts or removes a byte.
type Edit = (Index, u8, u8);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    // Small bytes are tags and short lengths, which lead deeper into a decoder than others do.
    prop::collection::vec((any::<Index>(), 0..3_u8, prop_oneof![0..16_u8, any::<u8>()]), 1..5)
}

fn mutate(mut bytes: Vec<u8>, edits: Vec<Edit>) -> Vec<u8> {
    for (place, how, byte) in edits {
        let at = place.index(bytes.len() + 1);
        let end = bytes.len().min(at + usize::from(how != 1));
        bytes.splice(at..end, (how != 2).then_some(byte));
    }
    bytes
}
