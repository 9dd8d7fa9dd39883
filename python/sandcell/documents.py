"""Word documents that scripts read and prepare edits to, and that only a reviewer can change.

`Document` and `Edit` are for the host. The sections below describe what a script can do with a
document's variable, which they call `contract`.

## Reading

Text reads as if the existing tracked changes were accepted, and a field reads as its result. A run
sees the file as it is when the script first touches it. The script's own edits do not show.

- `.text` gives the body with its text boxes, a line a paragraph, without automatic numbers.
- `.original_text` gives the same with the tracked changes rejected. Sections and paragraphs have it
  too.
- `.paragraphs` gives those of the body and its tables, each with `.id`, `.text`, `.style`,
  `.number`, `.clause`.
- `.headers`, `.footers`, `.footnotes`, `.endnotes` and `.text_boxes` give their paragraphs.
- `.tables` gives the body's tables, each with `.rows` of cells, which have `.text` and
  `.paragraphs`. Each cell is at the index of its column, so where a row passes over a column, an
  empty cell with no paragraphs stands in. A paragraph's `.row` is the row that it is in, in a
  header, a note or a text box too.
- `.comments` gives every comment, with `.author`, `.date`, `.text`, `.quote`, `.paragraph`,
  `.replies`, `.resolved`, `.is_reply`.
- `.revisions` gives the tracked changes that are there already.
- `.fields` gives a template's text fields, lists and check boxes, as matches with `.name` and
  `.choices`.
- `.outline()` gives a section for each heading and numbered clause, with `.number`, `.heading`,
  `.level`, `.text`, `.paragraphs`.
- `.section(key)` gives the one with that number or heading: `"7.2(a)"`, `"Clause 7"`,
  `"late payment"`.

As a script's value or a tool's argument, each of these is a dict. A section's has no text.

Hidden text is left out, and a paragraph's `.hidden_text` has it. An equation reads as
`[equation: r=2]`, with its symbols and none of its layout. The context says when there is either.

A `.number` is in full, as in a cross-reference: `7.2(a)` where the margin shows `(a)`. Numbers that
were typed count too. Letters, Roman numerals, English ordinals and Chinese counting are shown as
Word shows them, and any other format in digits. `.clause` is the number or heading of the section
around a paragraph. `str()` of a paragraph or a section includes its numbers.

An id such as `p12` outlasts tracked changes: a paragraph inserted after it is `p12.1`. Ids shift
once changes are accepted in Word.

## Finding

`find(pattern, regex=False)` lists the matches in the body, notes, headers, footers and text boxes.
Sections and paragraphs have it too. A match has `.text`, `.paragraph`, `.clause`, `.start`, `.end`
and `.groups`. It may cross runs, links, fields and content controls, but not paragraphs.

Case counts. Straight and curly quotes match each other, as do kinds of space and of hyphen. In
plain text, a stretch of spaces, tabs and line breaks matches one space. With `regex=True`, or a
compiled pattern, the syntax is Python's.

`find_one` raises `LookupError` unless there is exactly one match. The message lists the first 30
matches with their clauses, or the three nearest passages.

## Their changes

A revision has `.author`, `.date`, `.kind`, `.text`, `.paragraph` and `.clause`. Its kind is
`insertion`, `deletion`, `move from`, `move to`, `row insertion`, `row deletion`, `cell insertion`,
`cell deletion` or `formatting`, for which `.detail` says what changed. For the others, `.detail`
names any picture, note or hidden text in them. Neighbouring changes of one kind and author in a
paragraph are one revision. A struck clause has the number that it had.

`accept` and `reject` take a revision or a list. A changed word is a deletion and an insertion, so
decide both. Either end of a move decides the other. To make a counter-proposal, edit their text as
any other: their change stays beside yours. Word keeps no trace of a decision, so the redline spells
out each one. Comments outlast the text that they are about, and a note goes or comes back with its
reference. `comment(revision, text)` is about the struck text, or else the revision's paragraph.

`reply(comment, text)` adds to a thread, and `resolve(comment)` marks it as resolved.

## Editing

A target is a match, a paragraph, a section, or text that stands for `find_one(text)`.

- `replace(target, text)` marks the words that differ, in a match, a paragraph or a section of one
  paragraph. Further lines become paragraphs, unless the target has line breaks.
- `delete(target)` deletes a match's text, and its paragraph if that has nothing else. It deletes
  paragraphs with their pictures and their references to notes.
- `insert_after(target, text, like=None)` and `insert_before` add text at a match. At a paragraph or
  a section they add a paragraph for each line, formatted and numbered as the target is, or as the
  paragraph `like`.
- `comment(target, text)` comments on a match, a paragraph, or a section's first paragraph.
- `insert_row(after, cells)` adds a row with a text for each cell, formatted as the row `after` is.
  After the first row, which is often a header, it is formatted as the second.
- `delete(row)` deletes the row, and `delete(cell)` empties the cell. Deleting a section deletes its
  rows.
- `replace(row, cells)` and `replace(cell, text)` mark the words that differ.
- `replace(field, text)` fills in one of `.fields`. A list or a check box takes one of its
  `.choices`.
- `replace_all(old, new, whole_word=False)` renames throughout, and gives `.changed` matches and
  `.skipped` ones, each with a `.match` and a `.reason`.

A rename skips fields, which Word fills in, and whatever else cannot be edited. It gives way to the
script's other edits of the same words, earlier or later. If text that the script adds or restores
has the old term, the model and the reviewer are warned. Where it gave way to an edit that the
reviewer then leaves out, the term is renamed after all.

Fields that are bound to one value, such as the title, are filled in together. They lose their link
to the document's properties or data, from which Word would overwrite the tracked change, and the
reviewer is told so.

New text, except a comment's, may be a list of text and pieces:
`["See ", contract.bold("clause "), contract.ref(section)]`. There is `italic` too.

New words take the formatting of those that they replace or adjoin. If a target was quoted with
plain quotes or spaces in place of the document's own, those that the new text repeats stay as they
are, unless nothing else differs. Targets may not overlap, except those of comments. The only
paragraph of a cell, or between two tables, is emptied and stays.

An edit that cannot be made safely raises `ValueError` at its line, with the reason. These are:

- a change to part of a field that Word fills in (a whole one can be replaced), or in a field that
  spans paragraphs, such as a table of contents;
- a change in an equation, in the hidden part of a merged cell, in a content control that is locked,
  or to only a part of a placeholder or a choice;
- deleting a paragraph or a row that holds an equation or a text box;
- an edit to text that the script also rejects, or a new paragraph beside a split that it rejects;
- a comment in a header, a footer or a text box, and control characters in new text;
- any edit to a signed document, or one that its protection forbids. A protected form can be filled
  in.

Columns, and the formatting of paragraphs, cannot be edited. Word does not track that a placeholder
was showing or that a box was ticked, so rejecting such an edit restores only the text.

## Cross-references

`ref(section)` is a field that shows the section's number, or its heading if it has none. When a
script adds, deletes or restores clauses, or accepts such a change, each field that shows a changed
number follows as a tracked change, and stays a field. So does one in restored text, and one that
shows a heading which is reworded. A table of contents is left for Word to update.

The model and the reviewer are warned of a field whose clause goes, of one whose heading a rename
changes, and of a typed reference such as "clause 7.2" that has become wrong. Typed ones are
recognised only in English, and not if they name a law or another document. They are taken to count
the clauses as they were before the tracked changes, unless the number is itself tracked.

## Approving

When the script succeeds, its edits to all documents are staged as one proposal, whatever the
policy's rules say. The host checks each target against the file. If that fails, so does the run,
and its reply is discarded.

The model is told how many edits were staged, with the start of their redline.

Approval needs no `tools=`, and works from any process that sees the files at the same paths.
`.value` has the paths written, by name. Changes are dated in the local time of the process that
approves.

A proposal still applies after our own earlier approvals, if they left its targets alone. If they
did not, or if anyone else has changed the file, it is `stale` and nothing is written. For this the
store keeps the file's earlier version while other proposals wait. Without a store, or with
`payloads=False`, only the process that made the earlier approval has it.

Every byte of the XML that no edit touches stays as it is. Each file is replaced atomically, and if
one cannot be saved, the others are put back. A crash between two files leaves the proposal
`unknown`. If a file is read-only or in use, or the disk is full, `approve` raises `UsageError` and
the proposal stays pending. A file keeps its owner and mode; on Windows it takes its folder's
permissions.

Until the changes are accepted, LibreOffice shows a renumbered item's old number in brackets. Its
version 7.4 drops the number of the item after a deleted one on opening any `.docx`, its own too.

Changes that depend on each other are one edit: those of one call, all the places of a rename, the
ends of a move, and a clause with the cross-references that follow it. The audit log says which
edits were approved.

## Documents given as bytes

Edits to one `Document` add up: scripts read its last approved version, and each result has the
edits approved before it. So do edits to one variable of a conversation, whether it is opened again
with the first bytes or the latest. Any other `Document` is a copy of its own, even with the same
bytes and name.

sandcell cannot see your storage. Before you write a result there, check that nobody else has
changed the object. Keep the result before you prune its run, since edits that depend on it then go
stale. A store with `payloads=False` refuses documents given as bytes.

## Limits

`Document()` raises `UsageError`, naming the cause, for a `.doc` or any other format, an encrypted
or damaged file, XML that is not UTF-8, or a file past these limits.

- The file may have 128 MiB, and so may its XML once unpacked.
- It may have 10,000 parts, each with 8,000,000 elements nested 256 levels deep.
- It may have 500,000 paragraphs, or 1,000,000 with rows and the elements of tracked changes.
- One run may make 10,000 edits or lines in a document, with 8 MiB of targets and new text.

Where thousands of words of one paragraph are rewritten, all from the first difference to the last
is marked.
"""

from sandcell._records.documents import Document, Edit

__all__ = ["Document", "Edit"]
