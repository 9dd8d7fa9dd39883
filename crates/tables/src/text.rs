//! Bytes as text. A library names the encoding.

use std::collections::HashSet;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

use crate::Decoding;

/// The most bytes that the detector is given, since it tries each in some 25 encodings.
const EVIDENCE: usize = 2_048;
/// With fewer different bytes beyond ASCII than this, the detector is told to expect the commonest
/// encoding, cp1252. Left to itself, it takes a lone `£` for a Polish letter.
const ENOUGH_LETTERS: usize = 3;
/// The detector takes its hint as the country of a web site.
const WESTERN: &[u8] = b"uk";

/// The text, and Python's name for its encoding unless that is plain UTF-8.
pub fn decode(bytes: &[u8]) -> (String, Option<String>) {
    let (text, decoding) = decode_with(bytes, &[]);
    (text, decoding.encoding)
}

/// As [`decode`], for the start of a file. `elsewhere` has whole lines from the rest of it.
pub(crate) fn decode_with(bytes: &[u8], elsewhere: &[u8]) -> (String, Decoding) {
    let marked = Encoding::for_bom(bytes).map(|it| it.0);
    let is_utf8 = || [bytes, elsewhere].iter().all(|it| str::from_utf8(it).is_ok());
    let (encoding, other) = match marked {
        Some(marked) => (marked, None),
        None if str::from_utf8(bytes).is_ok() && (is_utf8() || !bytes.is_ascii()) => (UTF_8, None),
        None => guess([bytes, elsewhere]),
    };
    let (text, _, has_errors) = encoding.decode(bytes);
    // The web reads the bytes that a code page leaves undefined as controls, and Python refuses them.
    let has_undefined = encoding.is_single_byte()
        && text.as_bytes().contains(&0xc2)
        && text.contains(|c| matches!(c, '\u{80}'..='\u{9f}'));
    let decoding = Decoding {
        encoding: python_name(encoding, marked.is_some()),
        is_guess: marked.is_none() && encoding != UTF_8,
        other_encoding: other.and_then(|it| python_name(it, false)),
        has_bad_bytes: has_errors || has_undefined || (encoding == UTF_8 && !is_utf8()),
        is_unchecked: false,
    };
    (text.into_owned(), decoding)
}

/// The likeliest encoding, and another if the detector's answer depends on what it expects.
fn guess(parts: [&[u8]; 2]) -> (&'static Encoding, Option<&'static Encoding>) {
    // The detector scores letters by their neighbours, so signs and units would only mislead it.
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let is_word = |run: &[u8]| !run.is_ascii() && (run.len() > 2 || run.iter().all(|it| *it > 127));
    let words = evidence(parts, |cell| {
        cell.split(|it| !is_letter(it)).any(|run| run.len() > 1 && is_word(run))
    });
    let letters = words.iter().filter(|it| !it.is_ascii()).collect::<HashSet<_>>().len();
    let evidence = if words.is_empty() { evidence(parts, |_| true) } else { words };
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&evidence, true);
    let [free, hinted] = [None, Some(WESTERN)].map(|it| detector.guess(it, Utf8Detection::Allow));
    let (best, other) = if letters < ENOUGH_LETTERS { (hinted, free) } else { (free, hinted) };
    (best, Some(other).filter(|it| it.decode(&evidence).0 != best.decode(&evidence).0))
}

/// The first cells that are wanted. Those in ASCII read the same in every encoding.
fn evidence(parts: [&[u8]; 2], is_wanted: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    // No encoding that the detector knows has these bytes within a character.
    let cells = parts.into_iter().flat_map(|it| it.split_inclusive(|it| b"\r\n\t,;".contains(it)));
    let mut evidence = Vec::new();
    for cell in cells.filter(|cell| !cell.is_ascii() && is_wanted(cell)) {
        evidence.extend(cell);
        if evidence.len() >= EVIDENCE {
            break;
        }
    }
    evidence
}

/// The web's names stand for supersets, which Python knows by other names.
fn python_name(encoding: &'static Encoding, has_bom: bool) -> Option<String> {
    let name = match encoding.name() {
        "UTF-8" if !has_bom => return None,
        "UTF-8" => "utf-8-sig",
        "UTF-16LE" | "UTF-16BE" => "utf-16",
        "Shift_JIS" => "cp932",
        "EUC-KR" => "cp949",
        "GBK" => "gb18030",
        "Big5" => "cp950",
        name => name,
    };
    Some(name.to_lowercase().replace("windows-", "cp"))
}

/// Fails for what no encoding could make sense of.
pub(crate) fn check_is_text(text: &str) -> crate::Result<()> {
    let start = &text.as_bytes()[..text.len().min(1_000)];
    if start.iter().filter(|byte| **byte == 0).count() * 5 > start.len() {
        return Err("it is binary, or UTF-16 or UTF-32 with no mark that says so".into());
    }
    Ok(())
}
