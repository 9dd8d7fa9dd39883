//! Reads a paragraph's runs, and whatever wraps them: revisions, links, fields and controls.

use super::forms::{binding, choice};
use super::references::Mark;
use super::story::Reader;
use super::styles::hides;
use super::{Enclosing, Enclosure, Layout, Piece};
use crate::snapshot::{Obstacle, clip};
use crate::xml::{Id, Node};
use crate::{Paragraph, Story};

/// The most bytes kept of a field's instruction, and characters of an equation.
pub(super) const LONGEST_CODE: usize = 300;

/// The paragraph that is being read.
#[derive(Default)]
pub(super) struct Draft<'a> {
    pub paragraph: Paragraph,
    pub layout: Layout,
    /// Its latest `p` element.
    pub last: Option<Node<'a>>,
    /// Whether that has a run which is not a tracked insertion.
    pub has_original: bool,
    /// The parent and the properties of the latest run with text.
    format: (Id, &'a str),
    /// The enclosures that have not been found to lie inside another.
    outermost: Vec<usize>,
}

/// A field that has begun and not ended.
pub(super) struct Field<'a> {
    begin: Node<'a>,
    start: Mark,
    instruction: String,
    /// Whether text here is part of an instruction, this field's or an outer one's.
    hidden: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn inline(&mut self, parent: Node<'a>, inserted: bool) {
        for node in parent.children() {
            let start = self.flow.draft.paragraph.text.len();
            match node.name() {
                "r" => self.run(node, inserted),
                "ins" | "moveTo" => self.insertion(node, inserted),
                "del" | "moveFrom" => {
                    self.flow.draft.has_original |= !inserted;
                    self.struck(node, None);
                }
                "smartTag" | "customXml" | "dir" | "bdo" => self.inline(node, inserted),
                "commentRangeStart" | "commentRangeEnd" => self.anchor(node),
                "hyperlink" => {
                    self.inline(node, inserted);
                    self.flow.draft.enclose(Enclosing::Link, start, node.id, node.id);
                }
                "fldSimple" => {
                    let mark = self.mark();
                    self.inline(node, inserted);
                    let instruction = node.attribute("instr").unwrap_or_default();
                    self.note_reference(&instruction, mark);
                    self.flow.draft.field(&instruction, start, node.id, node.id);
                }
                "sdt" => self.control(node, inserted),
                "" | "subDoc" => {
                    if node.local_name() == "AlternateContent" {
                        node.children().take(1).for_each(|choice| self.inline(choice, inserted));
                    } else if node.local_name().starts_with("oMath") && !self.as_released {
                        self.equation(node);
                    }
                    self.flow.draft.close(Obstacle::Untrackable, start, node);
                }
                _ => self.range_mark(node),
            }
        }
    }

    /// An equation reads as a mark with its symbols, which loses fractions, powers and the like.
    fn equation(&mut self, equation: Node<'a>) {
        self.struck(equation, None);
        let is_kept = |it: &Node<'_>| it.local_name() == "t" && it.parent().name() != "del";
        let symbols: String = equation.descendants().filter(is_kept).map(Node::text).collect();
        let mark = format!("[equation: {}]", clip(&symbols, LONGEST_CODE));
        self.flow.draft.push(&mark, equation, (equation.id, ""));
        self.snapshot.details.equations += 1;
    }

    pub(super) fn is_hidden(&self, properties: Option<Node<'a>>) -> bool {
        let hiding = &self.styles.hiding;
        let by_style = || {
            let style = || properties?.value("rStyle");
            self.flow.hides || !hiding.is_empty() && style().is_some_and(|it| hiding.contains(&*it))
        };
        !self.as_released && properties.and_then(hides).unwrap_or_else(by_style)
    }

    fn hide(&mut self, text: &str) {
        let (paragraph, hidden) = (self.layouts.len(), &mut self.snapshot.details.hidden);
        match hidden.last_mut() {
            Some(last) if last.0 == paragraph => last.1 += text,
            _ => {
                hidden.push((paragraph, text.into()));
                self.flow.draft.paragraph.objects.push("hidden text".into());
            }
        }
    }

    fn control(&mut self, control: Node<'a>, inserted: bool) {
        let start = self.flow.draft.paragraph.text.len();
        control.child("sdtContent").inspect(|content| self.inline(*content, inserted));
        self.note_control(control, self.layouts.len(), start..self.offset());
        let (obstacle, draft) = (self.obstacle(control), &mut self.flow.draft);
        match obstacle {
            Some(obstacle) => draft.close(obstacle, start, control),
            None if control.properties("sdtPr").and_then(binding).is_some() => {
                draft.enclose(Enclosing::Bound, start, control.id, control.id)
            }
            None => draft.enclose(Enclosing::Control, start, control.id, control.id),
        }
        let lock = control.properties("sdtPr").and_then(|it| it.value("lock"));
        if lock.as_deref() == Some("sdtLocked") {
            draft.paragraph.no_deletion = Some(Obstacle::Locked);
        }
    }

    fn run(&mut self, run: Node<'a>, inserted: bool) {
        let mut format = (run.parent().id, "");
        let (start, properties) = (self.flow.draft.paragraph.text.len(), run.properties("rPr"));
        let is_invisible = self.is_hidden(properties);
        for node in run.children() {
            let hidden = self.flow.fields.last().is_some_and(|field| field.hidden);
            let draft = &mut self.flow.draft;
            match node.name() {
                "rPr" => format.1 = node.markup(),
                "fldChar" => self.field_character(node),
                "instrText" => {
                    let field = self
                        .flow
                        .fields
                        .last_mut()
                        .filter(|it| it.instruction.len() < LONGEST_CODE);
                    field
                        .into_iter()
                        .for_each(|it| it.instruction += &clip(&node.text(), LONGEST_CODE));
                }
                "commentReference" => {
                    self.anchor(node);
                    continue;
                }
                _ if hidden => {}
                "t" if is_invisible => self.hide(&node.text()),
                "tab" | "ptab" | "noBreakHyphen" | "br" | "cr" | "sym" if is_invisible => {
                    self.hide(" ")
                }
                "t" => draft.push(&node.text(), node, format),
                "tab" | "ptab" => draft.push("\t", node, format),
                "noBreakHyphen" => draft.push("\u{2011}", node, format),
                "br" | "cr" => match node.raw_attribute("type") {
                    Some(kind @ ("page" | "column")) => {
                        draft.paragraph.objects.push(format!("{kind} break"));
                    }
                    _ => draft.push("\n", node, format),
                },
                "sym" => {
                    let code = node.raw_attribute("char").map(|it| u32::from_str_radix(it, 16));
                    let symbol =
                        code.and_then(|it| char::from_u32(it.ok()?)).filter(|it| *it >= ' ');
                    draft.push(&symbol.unwrap_or('\u{fffd}').to_string(), node, format);
                }
                "footnoteReference" => self.refer_to_note(node, Story::Footnote),
                "endnoteReference" => self.refer_to_note(node, Story::Endnote),
                "ruby" => {
                    let start = draft.paragraph.text.len();
                    node.child("rubyBase").inspect(|base| self.inline(*base, inserted));
                    self.flow.draft.close(Obstacle::Untrackable, start, node);
                }
                "" | "drawing" | "pict" | "object" => self.object(node, format),
                _ => {}
            }
            self.flow.draft.has_original |= !inserted && node.name() != "rPr";
        }
        properties.inspect(|properties| self.run_format(*properties, start));
    }

    fn object(&mut self, node: Node<'a>, format: (Id, &'a str)) {
        let draft = &mut self.flow.draft;
        let has_choices = node.local_name() == "AlternateContent";
        // Word writes an emoji as a choice whose fallback is plain text.
        if let Some(text) =
            node.children().last().filter(|_| has_choices).and_then(|it| it.child("t"))
        {
            let start = draft.paragraph.text.len();
            draft.push(&text.text(), node, format);
            return draft.field("", start, node.id, node.id);
        }
        draft.paragraph.objects.push("picture".into());
        let shown = node.children().next().filter(|_| has_choices).unwrap_or(node);
        let mut past = 0;
        for content in shown.descendants().filter(|it| it.local_name() == "txbxContent") {
            if content.id >= past {
                past = content.after();
                self.text_boxes.push((self.flow.part, self.layouts.len(), content));
                draft.paragraph.no_deletion = Some(Obstacle::Untrackable);
            }
        }
    }

    fn field_character(&mut self, node: Node<'a>) {
        self.link_field(node);
        let (start, fields) = (self.mark(), &mut self.flow.fields);
        match node.raw_attribute("fldCharType") {
            Some("begin") => {
                fields.push(Field { begin: node, start, instruction: String::new(), hidden: true });
            }
            Some("separate") => {
                let hidden = fields.iter().nth_back(1).is_some_and(|outer| outer.hidden);
                fields.last_mut().into_iter().for_each(|field| field.hidden = hidden);
            }
            Some("end") => {
                if let Some(field) = fields.pop().filter(|field| field.start.0.0 == start.0.0) {
                    self.end_field(&field, node);
                }
            }
            _ => {}
        }
    }

    fn end_field(&mut self, Field { begin, start, instruction, .. }: &Field<'a>, end: Node<'a>) {
        let (offset, format) = (start.0.1, end.parent().properties("rPr"));
        let is_seen = !(self.as_released
            || self.is_hidden(format)
            || self.flow.fields.last().is_some_and(|outer| outer.hidden));
        let choice = choice(*begin).filter(|_| is_seen);
        // Word writes no text for an older check box or list, and draws it from its settings.
        if let Some((shown, _)) = choice.as_ref().filter(|_| self.offset() == offset) {
            self.flow.draft.push(
                shown,
                end,
                (end.parent().parent().id, format.map_or("", Node::markup)),
            );
        }
        self.flow.draft.field(instruction, offset, begin.id, end.id);
        self.note_reference(instruction, *start);
        if choice.is_some() || instruction.trim().eq_ignore_ascii_case("FORMTEXT") {
            self.note_form_field(*begin, offset, choice.map(|it| it.1).unwrap_or_default());
        }
    }
}

impl<'a> Draft<'a> {
    fn push(&mut self, text: &str, node: Node<'_>, format: (Id, &'a str)) {
        let Paragraph { text: whole, seams, .. } = &mut self.paragraph;
        let start = whole.len();
        if text.is_empty() {
            return;
        }
        if std::mem::replace(&mut self.format, format) != format && start > 0 {
            seams.push(start);
        }
        // Word shows a new line in the XML as a space.
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() && node.name() == "t" {
            whole.push_str(&text.replace(['\n', '\r'], " "));
        } else {
            whole.push_str(text);
        }
        self.layout.pieces.push(Piece { range: start..whole.len(), node: node.id });
    }

    fn enclose(&mut self, kind: Enclosing, start: usize, first: Id, last: Id) {
        let range = start..self.paragraph.text.len();
        if !range.is_empty() {
            let all = &mut self.layout.enclosures;
            while let Some(inner) = self.outermost.pop_if(|it| all[*it].range.end > start) {
                all[inner].parent = Some(all.len());
            }
            self.outermost.push(all.len());
            all.push(Enclosure { kind, range, nodes: first..=last, parent: None });
        }
    }

    fn guard(&mut self, obstacle: Option<Obstacle>, start: usize, first: Id, last: Id) {
        self.enclose(Enclosing::Closed, start, first, last);
        let range = start..self.paragraph.text.len();
        if !range.is_empty() {
            // The new guard replaces those inside it, so that guards stay in order and never
            // overlap.
            let guards = &mut self.paragraph.guards;
            let inner = guards.drain(guards.partition_point(|it| it.0.start < start)..);
            let obstacle = inner.fold(obstacle, |found, inner| found.or(inner.1));
            guards.push((range, obstacle));
        }
    }

    /// Word computes the text of most fields anew, which would undo a change to a part of it.
    fn field(&mut self, instruction: &str, start: usize, first: Id, last: Id) {
        let name = clip(instruction.trim_start(), 9).to_ascii_uppercase();
        if name.starts_with("HYPERLINK") || name.starts_with("FORMTEXT") {
            self.enclose(Enclosing::Link, start, first, last);
        } else {
            self.guard(None, start, first, last);
        }
    }

    fn close(&mut self, obstacle: Obstacle, start: usize, node: Node<'_>) {
        self.guard(Some(obstacle), start, node.id, node.id);
        if obstacle != Obstacle::Form {
            self.paragraph.no_deletion = Some(obstacle);
        }
    }
}
