//! Reads any bytes as a Word document. What opens is then edited, and must open again.
//!
//! Mutations rarely get through a zip's checksums, so input that is not a zip is taken for the
//! content of the parts, with a zero byte between them.

#![no_main]

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Cursor, Write};

use libfuzzer_sys::fuzz_target;
use sandcell_documents::{Action, Edit, Plan, Signature, Snapshot, WordFile};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const NAMESPACES: &str =
    r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main""#;
/// The kind of each part, and its root.
const PARTS: [(&str, &str); 7] = [
    ("document", "document"),
    ("numbering", "numbering"),
    ("comments", "comments"),
    ("commentsExtended", "commentsEx"),
    ("styles", "styles"),
    ("footnotes", "footnotes"),
    ("header", "hdr"),
];

fn packed(input: &[u8]) -> zip::result::ZipResult<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, content: &[u8]| -> zip::result::ZipResult<()> {
        zip.start_file(
            name,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
        )?;
        Ok(zip.write_all(content)?)
    };
    let mut links = String::new();
    for ((kind, root), content) in PARTS.into_iter().zip(input.split(|it| *it == 0)) {
        let (start, end) = (format!("<w:{root} {NAMESPACES}>"), format!("</w:{root}>"));
        add(&format!("{kind}.xml"), &[start.as_bytes(), content, end.as_bytes()].concat())?;
        links += &format!(r#"<R Type="{kind}" Target="{kind}.xml"/>"#);
    }
    add("[Content_Types].xml", b"<Types/>")?;
    add("_rels/.rels", br#"<L><R Type="officeDocument" Target="document.xml"/></L>"#)?;
    add("_rels/document.xml.rels", format!("<L>{links}</L>").as_bytes())?;
    Ok(zip.finish()?.into_inner())
}

/// An edit of some kind to something that the snapshot has. `pick` gives a number below a bound.
fn edit(snapshot: &Snapshot, pick: &mut impl FnMut(usize) -> usize) -> Option<Edit> {
    use Action::*;
    let actions = [
        Replace,
        Delete,
        InsertBefore,
        InsertAfter,
        Comment,
        Rename,
        InsertRow,
        DeleteRow,
        Accept,
        Reject,
        Reply,
        Resolve,
    ];
    let action = actions[pick(actions.len())];
    let (mut start, mut pieces) = (None, vec![("text".to_owned(), "new\nwords ".to_owned())]);
    let (paragraph, expected) = match action {
        InsertRow | DeleteRow => {
            let table = pick(snapshot.all_tables().count());
            let rows = snapshot.all_tables().nth(table)?;
            let row = pick(rows.len());
            pieces.extend((1..rows[row].len()).map(|_| ("cell".into(), String::new())));
            (format!("t{}.r{}", table + 1, row + 1), snapshot.row_text(table, row))
        }
        Accept | Reject => {
            let at = pick(snapshot.details.revisions.len());
            (format!("r{}", at + 1), snapshot.details.revisions.get(at)?.text.clone())
        }
        Reply | Resolve => {
            let at = pick(snapshot.comments.len());
            (format!("c{}", at + 1), snapshot.comments.get(at)?.text.clone())
        }
        Replace if !snapshot.details.forms.is_empty() && pick(2) == 0 => {
            let form = &snapshot.details.forms[pick(snapshot.details.forms.len())];
            let paragraph = &snapshot.paragraphs[form.paragraph];
            form.choices.last().inspect(|it| pieces[0].1.clone_from(it));
            start = Some(paragraph.text[..form.range.start].chars().count());
            (paragraph.id.clone(), paragraph.text[form.range.clone()].to_owned())
        }
        _ => {
            let paragraph = snapshot.paragraphs.get(pick(snapshot.paragraphs.len()))?;
            if pick(4) == 0 {
                pieces.push((
                    "ref bold".into(),
                    snapshot.paragraphs[pick(snapshot.paragraphs.len())].id.clone(),
                ));
            }
            start = (pick(2) == 0).then(|| pick(paragraph.text.chars().count()));
            let length = start.map_or(usize::MAX, |_| 1 + pick(12));
            (
                paragraph.id.clone(),
                paragraph.text.chars().skip(start.unwrap_or(0)).take(length).collect(),
            )
        }
    };
    Some(Edit {
        action,
        paragraph,
        start,
        expected,
        text: String::new(),
        like: None,
        pieces,
        with_previous: false,
    })
}

fuzz_target!(|input: &[u8]| {
    let content = if input.starts_with(b"PK") { input.to_vec() } else { packed(input).unwrap() };
    let Ok(file) = WordFile::open(&content) else { return };
    let snapshot = file.snapshot();
    let sent = Snapshot::from_bytes(&snapshot.to_bytes()).unwrap();
    assert_eq!(sent.original_body(), snapshot.original_body());
    for index in 0..snapshot.paragraphs.len() {
        snapshot.original_text(index..index + 1, Some(1));
    }

    let mut hasher = DefaultHasher::new();
    input.len().hash(&mut hasher);
    let mut pick = |bound: usize| {
        bound.hash(&mut hasher);
        hasher.finish() as usize % bound.max(1)
    };
    let [first, second] = [12, 1].map(|count| {
        let mut plan = Plan::new(snapshot.clone());
        for edit in (0..count).filter_map(|_| edit(snapshot, &mut pick)) {
            _ = plan.add(&[edit]);
        }
        plan
    });
    assert_eq!(first.review().len(), first.groups().concat().len());
    let by = Signature { author: "us", date: "2026-01-01T10:00:00Z", utc: "2026-01-01T09:00:00Z" };
    let result = WordFile::open(&file.apply(&first, &by).unwrap()).unwrap();
    if let Ok(carried) = second.carried_over(&first, result.snapshot()) {
        result.apply(&carried, &by).unwrap();
    }
});
