//! Dividing a plan, showing it, and carrying it over to the file that another plan leaves.

use std::io::{Cursor, Write};

use sandcell_documents::{Action, Edit, Marking, Plan, Signature, Snapshot, WordFile};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const BY: Signature<'_> =
    Signature { author: "us", date: "2026-01-01T10:00:00Z", utc: "2026-01-01T09:00:00Z" };
const NUMBERED: &str = r#"<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>"#;
const NUMBERING: &str = r#"<w:abstractNum w:abstractNumId="1"><w:lvl w:ilvl="0"><w:start w:val="1"/>
    <w:lvlText w:val="%1."/></w:lvl></w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="1"/></w:num>"#;

fn packed(body: &str) -> Outcome<Vec<u8>> {
    let word = r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main""#;
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("[Content_Types].xml", "<Types/>".into()),
        ("_rels/.rels", r#"<L><R Type="officeDocument" Target="main.xml"/></L>"#.into()),
        ("_rels/main.xml.rels", r#"<L><R Type="numbering" Target="lists.xml"/></L>"#.into()),
        ("main.xml", format!("<w:document {word}><w:body>{body}</w:body></w:document>")),
        ("lists.xml", format!("<w:numbering {word}>{NUMBERING}</w:numbering>")),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default())?;
        zip.write_all(content.as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}

fn run(text: &str) -> String {
    format!("<w:r><w:t>{text}</w:t></w:r>")
}

fn clause(content: &str) -> String {
    format!("<w:p>{NUMBERED}{content}</w:p>")
}

/// A contract with a change of theirs, both kinds of cross-reference, and paragraphs that are alike.
fn contract() -> Outcome<WordFile> {
    let theirs = format!(
        r#"<w:del w:author="Counsel"><w:r><w:delText>ten</w:delText></w:r></w:del><w:ins w:author="Counsel">{}</w:ins>"#,
        run("ninety")
    );
    let field = format!(r#"<w:fldSimple w:instr="REF fees \r">{}</w:fldSimple>"#, run("2"));
    let row = |text| {
        format!(
            "<w:tr><w:tc><w:p>{}</w:p></w:tc><w:tc><w:p>{}</w:p></w:tc></w:tr>",
            run(text),
            run("Yes")
        )
    };
    let body = [
        clause(&run("The Supplier supplies.")),
        clause(
            &[
                r#"<w:bookmarkStart w:name="fees"/>"#,
                &run("Pay the Supplier in "),
                &theirs,
                &run(" days."),
            ]
            .concat(),
        ),
        clause(&[run("See "), field, run(", Clauses 1 and 2, and Schedule 2.")].concat()),
        format!("<w:tbl>{}{}{}</w:tbl>", row("Setup"), row("Yes"), row("Yes")),
        format!("<w:p>{}</w:p>", run("End")),
    ];
    Ok(WordFile::open(&packed(&body.concat())?)?)
}

/// An edit to a paragraph, a row or a revision, or to the first place where a paragraph has `words`.
fn edit(snapshot: &Snapshot, action: Action, id: &str, words: &str, text: &str) -> Edit {
    let number =
        id.rsplit(['p', 'r']).next().and_then(|it| it.parse::<usize>().ok()).unwrap_or(1) - 1;
    let whole = match &id[..1] {
        "t" => snapshot.row_text(0, number),
        "r" => snapshot.details.revisions[number].text.clone(),
        _ => snapshot.paragraphs[number].text.clone(),
    };
    let start = whole.find(words).filter(|_| !words.is_empty());
    let cells = text.split('|').map(|it| ("cell".to_owned(), it.to_owned()));
    let pieces = cells
        .enumerate()
        .map(|(at, it)| if at == 0 { ("text".into(), it.1) } else { it })
        .collect();
    let expected = start.map_or(whole, |_| words.into());
    Edit {
        action,
        paragraph: id.into(),
        start,
        expected,
        text: String::new(),
        like: None,
        pieces,
        with_previous: false,
    }
}

fn plan(file: &WordFile, edits: &[(Action, &str, &str, &str)]) -> Outcome<Plan> {
    let mut plan = Plan::new(file.snapshot().clone());
    plan.add(
        &edits.iter().map(|it| edit(file.snapshot(), it.0, it.1, it.2, it.3)).collect::<Vec<_>>(),
    )?;
    Ok(plan)
}

fn applied(file: &WordFile, plan: &Plan) -> Outcome<WordFile> {
    Ok(WordFile::open(&file.apply(plan, &BY)?)?)
}

fn texts(file: &WordFile) -> Vec<(&str, &str)> {
    file.snapshot().paragraphs.iter().map(|it| (&*it.number, &*it.text)).collect()
}

#[test]
fn edits_that_depend_on_each_other_are_taken_together() -> Outcome {
    let file = contract()?;
    let plan = plan(
        &file,
        &[
            (Action::Reject, "r1", "", ""),
            (Action::Rename, "p1", "Supplier", "Vendor"),
            (Action::Delete, "p10", "", ""),
            (Action::Reject, "r2", "", ""),
            (Action::Rename, "p2", "Supplier", "Vendor"),
        ],
    )?;
    assert_eq!(plan.groups(), [vec![0, 3], vec![1, 4], vec![2]]);
    assert!(plan.only(&[0]).is_err_and(|why| why.to_string().contains("depends on edit 3")));
    assert!(plan.only(&[5]).is_err());
    let result = applied(&file, &plan.only(&[3, 0])?)?;
    assert_eq!(texts(&result)[1].1, "Pay the Supplier in ten days.");
    Ok(())
}

#[test]
fn the_redline_keeps_their_changes_apart_and_spells_out_a_decision() -> Outcome {
    use Marking::*;
    let edits = [
        (Action::Replace, "p2", "Pay", "Wire"),
        (Action::Reject, "r1", "", ""),
        (Action::Replace, "p7", "Yes", "No"),
    ];
    let review = plan(&contract()?, &edits)?.review();
    let spans =
        |at: usize| review[at].lines[0].spans.iter().map(|it| (it.0, &*it.1)).collect::<Vec<_>>();
    let ours = [(Deleted, "Pay"), (Inserted, "Wire"), (Same, " the Supplier in ")];
    assert_eq!(
        spans(0),
        [ours, [(TheirDeletion, "ten"), (TheirInsertion, "ninety"), (Same, " days.")]].concat()
    );
    assert_eq!(spans(1)[1..3], [(Kept, "ten"), (TheirInsertion, "ninety")]);
    assert!(review[1].summary.starts_with("Reject Counsel's deletion: what it strikes comes back"));
    assert_eq!(review[2].lines[0].place, "clause 3, table 1, row 2, column 2");
    Ok(())
}

#[test]
fn references_that_go_wrong_are_reported_with_the_edit_that_is_the_cause() -> Outcome {
    let file = contract()?;
    let review = plan(
        &file,
        &[(Action::Comment, "p1", "", "Why?"), (Action::InsertAfter, "p1", "", "Term")],
    )?
    .review();
    assert!(review[0].warnings.is_empty());
    assert_eq!(
        review[1].warnings,
        ["The typed reference to clause 2 in clause 3 names a clause that becomes 3."]
    );
    assert_eq!(review[1].lines[1].place, "clause 3, a cross-reference that follows");
    assert_eq!(
        plan(&file, &[(Action::Delete, "p2", "", "")])?.review()[0].warnings,
        [
            r#"The cross-reference "2" in clause 3 names a clause that goes."#,
            "The typed reference to clause 2 in clause 3 names a clause that goes.",
        ]
    );
    Ok(())
}

#[test]
fn a_renamed_term_in_new_text_is_reported() -> Outcome {
    let edits = [
        (Action::Rename, "p1", "Supplier", "Vendor"),
        (Action::InsertAfter, "p10", "", "The Supplier signs."),
        (Action::InsertAfter, "p10", "", "The Vendor signs."),
    ];
    let review = plan(&contract()?, &edits)?.review();
    assert_eq!(review.iter().map(|it| it.warnings.len()).collect::<Vec<_>>(), [0, 1, 0]);
    Ok(())
}

#[test]
fn one_plan_after_another_gives_what_both_together_do_unless_a_target_was_touched() -> Outcome {
    let file = contract()?;
    let edits = [
        (Action::Replace, "p1", "The", "Each and every"),
        (Action::Replace, "p1", "supplies", "sells"),
        (Action::InsertAfter, "p1", "", "Term"),
        (Action::Delete, "p1", "", ""),
        (Action::Replace, "p2", "ninety", "sixty"),
        (Action::Accept, "r1", "", ""),
        (Action::Reject, "r2", "", ""),
        (Action::DeleteRow, "t1.r2", "", ""),
        (Action::InsertRow, "t1.r1", "", "Yes|Yes"),
        (Action::Replace, "p8", "Yes", "No"),
        (Action::Replace, "p6", "Yes", "Maybe"),
        (Action::Comment, "p10", "", "Why?"),
    ];
    let mut refused = Vec::new();
    for (first, second) in (0..edits.len())
        .flat_map(|a| (0..edits.len()).map(move |b| (a, b)))
        .filter(|it| it.0 != it.1)
    {
        let (earlier, later) = (plan(&file, &[edits[first]])?, plan(&file, &[edits[second]])?);
        let result = applied(&file, &earlier)?;
        let Ok(carried) = later.carried_over(&earlier, result.snapshot()) else {
            refused.push((first, second));
            continue;
        };
        let together = applied(&file, &plan(&file, &[edits[first], edits[second]])?)?;
        assert_eq!(texts(&applied(&result, &carried)?), texts(&together), "{first}, {second}");
    }
    let touching =
        [(0, 2), (0, 3), (1, 2), (1, 3), (3, 0), (3, 1), (3, 2), (4, 6), (6, 4), (7, 10), (10, 7)];
    assert_eq!(refused, touching);
    Ok(())
}

#[test]
fn a_file_can_be_read_as_the_first_release_read_it() -> Outcome {
    let hidden = "<w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden </w:t></w:r>";
    let struck = "<w:tbl><w:tr><w:trPr><w:del/></w:trPr><w:tc><w:p/></w:tc></w:tr></w:tbl>";
    let content = packed(&format!("{struck}<w:p>{hidden}{}</w:p>", run("text")))?;
    let first = |file: WordFile| {
        file.snapshot().paragraphs.first().map(|it| format!("{} {}", it.id, it.text))
    };
    assert_eq!(first(WordFile::open(&content)?).as_deref(), Some("p2 text"));
    assert_eq!(first(WordFile::open_as_released(&content)?).as_deref(), Some("p1 hidden text"));
    Ok(())
}

#[test]
fn a_snapshot_is_understood_with_and_without_its_details() -> Outcome {
    let file = contract()?;
    let (released, whole) = (postcard::to_stdvec(&**file.snapshot())?, file.snapshot().to_bytes());
    assert_eq!(postcard::from_bytes::<Snapshot>(&whole)?.paragraphs.len(), 10);
    assert!(Snapshot::from_bytes(&released)?.original_body().contains("in ninety days"));
    assert!(Snapshot::from_bytes(&whole)?.original_body().contains("in ten days"));
    Ok(())
}
