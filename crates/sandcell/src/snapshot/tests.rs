use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sandcell_backend::files::{Ledger, Uploads};
use sandcell_protocol::CHUNK_SIZE;
use sandcell_remote::wire::InnerPath;

use super::*;

const DISK: u64 = 1 << 30;

fn holding(files: &[Vec<u8>]) -> Snapshot {
    let (spool, mut manifest, mut chunks) =
        (Spool::default(), Manifest::default(), Chunks::default());
    let store =
        |bytes: &Vec<u8>| spool.store(&bytes[..], bytes.len() as u64).expect("there is room");
    let uploads: Uploads =
        (0..).map(|number| format!("{number}")).zip(files.iter().map(store)).collect();
    let listed =
        HashedFiles::default().list((&Ledger::default(), &uploads), &mut manifest, &mut chunks);
    listed.and_then(|()| Snapshot::gather(manifest, chunks, &spool)).expect("it can be read")
}

fn unpack(snapshot: &Snapshot, disk: u64) -> Result<Vec<Vec<u8>>> {
    let (manifest, chunks) = &*snapshot.0;
    let (_, uploads) = HashedFiles::default().unpack((manifest, chunks), &Arc::default(), disk)?;
    let read = |file: &crate::File| {
        let mut bytes = vec![0; file.size() as usize];
        file.read_at(&mut bytes, 0).map(|_| bytes).expect("it can be read")
    };
    Ok(uploads.values().map(read).collect())
}

fn files() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let size = prop_oneof![0..50_usize, CHUNK_SIZE - 1..CHUNK_SIZE + 2, Just(2 * CHUNK_SIZE)];
    prop::collection::vec((0..3_u8, size).prop_map(|(byte, size)| vec![byte; size]), 0..5)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn files_come_back_from_the_bytes(files in files()) {
        let restored = Snapshot::from_bytes(holding(&files).to_bytes()?)?;
        prop_assert!(unpack(&restored, DISK)? == files);
    }

    #[test]
    fn any_changed_missing_or_added_byte_is_refused(files in files(), at: prop::sample::Index, flip in 1..=255_u8) {
        let bytes = holding(&files).to_bytes()?;
        let (at, mut changed) = (at.index(bytes.len()), bytes.clone());
        changed[at] ^= flip;
        for wrong in [changed, bytes[..at].to_vec(), [&bytes[..], &[flip]].concat()] {
            prop_assert!(Snapshot::from_bytes(wrong).is_err());
        }
    }
}

/// Checksums stop accidents. These are snapshots that somebody made up.
#[test]
fn a_forged_manifest_names_no_path_outside_and_no_more_bytes_than_the_limit() {
    let snapshot = holding(&[vec![7; CHUNK_SIZE]]);
    let refusal = |change: &dyn Fn(&mut Manifest), disk| {
        let (mut manifest, chunks) = (*snapshot.0).clone();
        change(&mut manifest);
        let forged =
            Snapshot(Arc::new((manifest, chunks))).to_bytes().and_then(Snapshot::from_bytes);
        forged.and_then(|it| unpack(&it, disk)).expect_err("it is refused").to_string()
    };
    let outside = |it: &mut Manifest| it.out.push((InnerPath::of("../x".as_ref()), None));
    assert!(refusal(&outside, DISK).contains("damaged"));
    assert!(refusal(&|it| it.uploads[0].0 = "../x".into(), DISK).contains("one plain file name"));
    assert!(refusal(&|it| it.uploads[0].1.size = u64::MAX, DISK).contains("damaged"));
    let repeated = |it: &mut Manifest| {
        let hashes = vec![it.uploads[0].1.hashes[0]; 8];
        let content = Content { size: 8 * CHUNK_SIZE as u64, hashes };
        it.out.push((InnerPath::of("x".as_ref()), Some(content)));
    };
    assert!(refusal(&repeated, 2 * CHUNK_SIZE as u64).contains("Limits.disk"));
}
