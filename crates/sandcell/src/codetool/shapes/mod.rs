//! The shapes of what tools return when their signatures do not say, such as `-> dict`.
//!
//! ```text
//! a tool returns ─▶ sample ─the run ends─▶ keys ─┬─▶ the run's text, once in a session
//!                                                └─▶ the store ─▶ later sessions' context
//! ```

mod keys;
mod sample;
mod shape;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sandcell_store::{ResultShape, Store};

use super::Catalogue;
use crate::tools::stubs::Stubs;
use crate::tools::{ToolSpec, Toolbox};
use crate::{FailureKind, Mode, Outcome, Policy};
use keys::{Audience, Keys};
use sample::Sample;
use shape::Shape;

/// The most tools whose results one run looks at. The others wait for a later run.
const MAX_SAMPLED: usize = 16;
const MAX_SHAPE_CHARS: usize = 1_000;
/// The most characters of shapes in a run's text, and in a context.
const MAX_RUN_CHARS: usize = 2_000;
const MAX_CONTEXT_CHARS: usize = 3_000;
/// With less room than this for each, some shapes are left for later.
const FEWEST_CHARS: usize = 150;
const MAX_STORED_BYTES: usize = 64 << 10;

/// What one code tool's model has been told of its tools' results. Clones are handles to it.
#[derive(Debug, Clone)]
pub struct ResultShapes {
    store: Option<Store>,
    /// The most characters of shapes in one run's text.
    room: usize,
    /// What the store held at the first look. It is read once, so that the context neither waits
    /// for the store again, nor changes and so spoils a prompt's cache.
    stored: Arc<OnceLock<HashMap<String, ResultShape>>>,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Debug, Default)]
struct Memory {
    /// The tools, by name, about whose results there is no more to say.
    settled: HashSet<String>,
    /// Those that have returned nothing but text, numbers and the like.
    plain: HashSet<String>,
    /// The shapes that the context last gave.
    in_context: HashMap<String, Shape>,
}

/// The results of one run, by the index of their tool.
#[derive(Debug)]
pub(crate) struct Samples {
    shapes: ResultShapes,
    tools: Arc<Toolbox>,
    taken: BTreeMap<usize, Sample>,
}

impl ResultShapes {
    /// For a code tool whose runs' texts may have `max_chars` characters.
    pub fn new(store: Option<crate::Store>, max_chars: usize) -> Self {
        let room = MAX_RUN_CHARS.min(max_chars / 3);
        Self { store: store.map(|it| it.0), room, stored: Arc::default(), memory: Arc::default() }
    }

    /// The shapes that earlier sessions stored for these tools, for a prompt. It is empty if there
    /// are none, or if the store cannot be read, since a model can do without them.
    pub(super) fn context(&self, catalogue: &Catalogue, policy: &Policy) -> String {
        let Some(store) = &self.store else { return String::new() };
        let stored = self.stored.get_or_init(|| store.result_shapes().unwrap_or_default());
        let gives_results = |(_, tool): &&(String, ToolSpec)| {
            matches!(tool.origin.rule(&tool.name, policy).mode(), Mode::Allow | Mode::Ask)
        };
        let known = catalogue.tools.iter().filter(gives_results).filter_map(|(alias, tool)| {
            Some((alias.as_str(), tool, current(stored.get(&tool.name)?, tool)?))
        });
        let known: Vec<_> = known.take(MAX_CONTEXT_CHARS / FEWEST_CHARS * 2).collect();
        let lines = lines(known.iter().map(|(alias, _, shape)| (*alias, shape)), MAX_CONTEXT_CHARS);
        let mut text = String::new();
        for ((_, tool, shape), line) in known.into_iter().zip(lines) {
            if let Some(line) = line {
                text += &format!("\n{line}");
                self.memory.lock().in_context.insert(tool.name.clone(), shape);
            }
        }
        if text.is_empty() {
            text
        } else {
            format!("Shapes of these tools' earlier results:{text}")
        }
    }
}

impl Samples {
    pub(crate) fn new(shapes: ResultShapes, tools: Arc<Toolbox>) -> Self {
        Self { shapes, tools, taken: BTreeMap::new() }
    }

    /// Looks at what a call returned, unless its tool's shape has been told.
    pub(crate) fn add(&mut self, tool: usize, arguments: &[u8], result: &[u8]) {
        let has_room = self.taken.len() < MAX_SAMPLED || self.taken.contains_key(&tool);
        let is_settled = || self.shapes.memory.lock().settled.contains(&self.tools.spec(tool).name);
        if has_room && !self.tools.is_own(tool) && !is_settled() {
            self.taken.entry(tool).or_default().add(arguments, result);
        }
    }

    /// Whether a run that succeeded has anything for [`tell`](Self::tell).
    pub(crate) fn has_news(&self) -> bool {
        self.taken.iter().any(|(tool, sample)| self.is_news(*tool, &sample.shape, false))
    }

    fn is_news(&self, tool: usize, shape: &Shape, has_failed: bool) -> bool {
        let is_repeat = || self.shapes.memory.lock().plain.contains(&self.tools.spec(tool).name);
        !shape.is_blank() && (shape.has_containers() || has_failed || !is_repeat())
    }

    /// Puts the new shapes in the run's text, and in the store once that has the run. Describing a
    /// tool may run the host's code, so hold no lock.
    pub(crate) fn tell(mut self, outcome: &mut Outcome) {
        // Nobody reads the text of such a run.
        if outcome.failed_as(&FailureKind::Cancelled) {
            return;
        }
        let (has_failed, mut news) = (outcome.failure.is_some(), Vec::new());
        for (index, Sample { shape, texts, repeats, .. }) in std::mem::take(&mut self.taken) {
            if !self.is_news(index, &shape, has_failed) {
                continue;
            }
            let (alias, tool) = (self.tools.alias(index), self.tools.spec(index));
            if !Stubs::new([(alias, tool)].into_iter()).is_ok_and(|it| it.has_vague_result()) {
                self.shapes.memory.lock().settled.insert(tool.name.clone());
                continue;
            }
            let keys = Keys::new(&tool.name, &texts, repeats);
            if let (Some(store), Some(run)) = (&self.shapes.store, &outcome.id) {
                save(store, run, tool, &keys.redact(shape.clone(), Audience::Anyone));
            }
            let (shape, mut memory) =
                (keys.redact(shape, Audience::ThisSession), self.shapes.memory.lock());
            if memory.in_context.get(&tool.name).is_some_and(|known| known.covers(&shape)) {
                memory.settled.insert(tool.name.clone());
            } else if shape.has_containers() || has_failed {
                news.push((alias, tool, shape));
            } else {
                // A script that succeeded with a number or a text has nothing to learn from this.
                memory.plain.insert(tool.name.clone());
            }
        }
        let lines = lines(news.iter().map(|(alias, _, shape)| (*alias, shape)), self.shapes.room);
        let is_hopeless = lines.iter().all(Option::is_none);
        for ((_, tool, _), line) in news.iter().zip(lines) {
            if line.is_some() || is_hopeless {
                self.shapes.memory.lock().settled.insert(tool.name.clone());
            }
            outcome.shapes.extend(line.map(|line| line + "\n"));
        }
    }
}

/// A line for each of the shapes that fit in `room` characters together.
fn lines<'a>(
    shapes: impl ExactSizeIterator<Item = (&'a str, &'a Shape)> + Clone,
    mut room: usize,
) -> Vec<Option<String>> {
    let line = |(alias, shape): (&str, &Shape), most: usize| {
        let start = format!("{alias}() -> ");
        let most = most.checked_sub(start.chars().count() + 1)?.min(MAX_SHAPE_CHARS);
        Some(start + &shape.text_within(most)?)
    };
    let length = |line: &Option<String>| line.as_ref().map_or(0, |it| it.chars().count() + 1);
    let lengths = shapes.clone().map(|it| length(&line(it, usize::MAX)));
    let share = crate::text::fair_share(lengths.collect(), room).max(FEWEST_CHARS);
    let fitted = shapes.map(|it| {
        let line = line(it, share.min(room));
        room -= length(&line);
        line
    });
    fitted.collect()
}

/// The stored shape, unless the tool's signature has changed since.
fn current(stored: &ResultShape, tool: &ToolSpec) -> Option<Shape> {
    (stored.signature == tool.signature_hash().ok()?).then_some(())?;
    serde_json::from_str(&stored.shape).ok()
}

/// Stores a shape. A failure is ignored: it costs a later session no more than one look.
fn save(store: &Store, run: &str, tool: &ToolSpec, shape: &Shape) -> Option<()> {
    let stored = store.result_shape(&tool.name).ok().flatten();
    // A result that shows less than an earlier one, such as an empty page, must not replace it.
    if stored.and_then(|it| current(&it, tool)).is_some_and(|known| known.covers(shape)) {
        return None;
    }
    let shape = serde_json::to_string(shape).ok().filter(|it| it.len() <= MAX_STORED_BYTES)?;
    let signature = tool.signature_hash().ok()?;
    store.keep_result_shape(run, &tool.name, &ResultShape { signature, shape }).ok()
}
