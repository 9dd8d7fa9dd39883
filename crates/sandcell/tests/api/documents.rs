//! Edits to Word documents.

use std::io::Write;
use std::path::Path;

use sandcell::{Document, DocumentSet, SessionOptions, SessionSpec, Value};

use crate::{in_each_mode, run, value_of};

/// Writes the least that a .docx file can hold, with one paragraph.
fn write_document(path: &Path, text: &str) -> std::io::Result<()> {
    let schemas = "http://schemas.openxmlformats.org";
    let types = format!(
        r#"<Types xmlns="{schemas}/package/2006/content-types"><Override PartName="/word/document.xml"
        ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>"#
    );
    let links = format!(
        r#"<Relationships xmlns="{schemas}/package/2006/relationships"><Relationship Id="rId1"
        Type="{schemas}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/></Relationships>"#
    );
    let body = format!(
        r#"<w:document xmlns:w="{schemas}/wordprocessingml/2006/main">
        <w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body></w:document>"#
    );
    let mut archive = zip::ZipWriter::new(std::fs::File::create(path)?);
    for (name, xml) in
        [("[Content_Types].xml", types), ("_rels/.rels", links), ("word/document.xml", body)]
    {
        archive.start_file(name, zip::write::SimpleFileOptions::default())?;
        archive.write_all(xml.as_bytes())?;
    }
    Ok(archive.finish().map(drop)?)
}

#[test]
fn some_edits_to_bytes_are_previewed_and_approved() {
    in_each_mode(|pool| {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_document(file.path(), "Pay within thirty days.").unwrap();
        let given = |content: Vec<u8>| {
            let documents = [("terms".into(), Document::from_bytes(content, "a.docx").unwrap())];
            let spec =
                SessionSpec::default().documents(DocumentSet::new(documents.into()).unwrap());
            // A spec is plain data, bytes and all.
            let spec = serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
            SessionOptions::new().spec(spec).open(pool).unwrap()
        };
        let mut session = given(std::fs::read(file.path()).unwrap());
        let outcome = run(&mut session, "terms.delete('Pay '); terms.replace('thirty', 'sixty')");
        let [proposal] = &outcome.proposals()[..] else { panic!("{}", outcome.text(2000)) };
        let chosen = proposal.only(&[1]).unwrap();

        let preview = chosen.preview().unwrap().remove("terms").unwrap();
        let applied = chosen.approve("Ada", &[]).unwrap();
        assert!(applied.edits().iter().map(|it| it.is_approved).eq([false, true]));
        let Some(Value::Bytes(result)) = applied.value().get("terms").cloned() else { panic!() };
        for content in [preview, result] {
            let text = value_of(&mut given(content), "terms.text");
            assert_eq!(text, Value::from("Pay within sixty days."));
        }
    });
}

#[test]
fn an_edit_reaches_the_file_only_once_it_is_approved() {
    in_each_mode(|pool| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("terms.docx");
        write_document(&path, "Pay within thirty days.").unwrap();
        let original = std::fs::read(&path).unwrap();
        let documents = [("terms".to_owned(), Document::open(&path).unwrap())];
        let spec = SessionSpec::default().documents(DocumentSet::new(documents.into()).unwrap());
        let mut session = SessionOptions::new().spec(spec).open(pool).unwrap();

        let outcome = run(&mut session, "terms.replace('thirty', 'sixty')");
        let [proposal] = &outcome.proposals()[..] else { panic!("{}", outcome.text(2000)) };
        assert!(proposal.diff().unwrap().ends_with("Pay within [-thirty-]{+sixty+} days."));
        assert_eq!(std::fs::read(&path).unwrap(), original);

        assert_eq!(proposal.approve("Ada", &[]).unwrap().status(), "applied");
        assert_eq!(value_of(&mut session, "terms.text"), Value::from("Pay within sixty days."));
    });
}
