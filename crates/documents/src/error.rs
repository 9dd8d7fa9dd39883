//! Why a file cannot be read, and why an edit is refused.

/// What is wrong with a file. Each message follows the file's name and a colon.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Unreadable {
    #[error("it is empty")]
    Empty,
    #[error("it is in the old .doc format; save it from Word as .docx")]
    Legacy,
    #[error("it is encrypted; remove its password in Word, and save it again")]
    Encrypted,
    #[error("it is {0}, not a Word document; save it as .docx")]
    Foreign(&'static str),
    #[error("it is cut off or damaged ({0}); get a whole copy, or let Word repair it")]
    Damaged(String),
    #[error("{0}; save it again from Word")]
    Unsupported(String),
    #[error("it is past the limit of {0}")]
    TooLarge(String),
}

/// Why an edit cannot be made, in words for whoever wrote it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub(crate) String);
