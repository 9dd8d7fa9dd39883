//! Python stubs for a model to read, made from tools' contracts, and a search over the tools.
//!
//! `read` turns contracts into a `graph` of types, in which equal ones are then merged. `write`
//! prints as much of it as there is room for. Every word from a schema passes through `quote`.

mod graph;
mod notes;
mod quote;
mod read;
mod search;
mod write;

pub use search::{Entry, Index};

use graph::Graph;

/// How much a text tells. A type that is nested past a depth becomes a plain `dict`.
#[derive(Debug, Clone, Copy)]
struct Detail {
    argument_depth: usize,
    result_depth: usize,
    result_notes: bool,
    doc_chars: usize,
    note_chars: usize,
}

const fn detail(depths: [usize; 2], result_notes: bool, chars: [usize; 2]) -> Detail {
    let ([argument_depth, result_depth], [doc_chars, note_chars]) = (depths, chars);
    Detail { argument_depth, result_depth, result_notes, doc_chars, note_chars }
}

/// From the fullest down. These say all that a script needs for a call.
const ADEQUATE: [Detail; 3] = [
    detail([graph::MAX_DEPTH, graph::MAX_DEPTH], true, [20_000, 1_000]),
    detail([6, 4], false, [4_000, 400]),
    detail([4, 2], false, [2_000, 240]),
];
const BRIEF: [Detail; 3] = [
    detail([3, 1], false, [1_000, 160]),
    detail([1, 1], false, [300, 60]),
    detail([0, 0], false, [200, 0]),
];

/// The stubs of some tools.
#[derive(Debug)]
pub struct Stubs(Graph);

impl Stubs {
    /// Reads contracts in JSON, in any order.
    pub fn new<'a>(contracts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut graph = read::graph(contracts);
        graph.merge();
        Self(graph)
    }

    /// The fullest text within `max_bytes`, unless that leaves out too much.
    pub fn adequate(&self, max_bytes: usize) -> Option<String> {
        self.first_within(&ADEQUATE, max_bytes)
    }

    /// The fullest text within `max_bytes`, or else the shortest.
    pub fn abridged(&self, max_bytes: usize) -> String {
        let [brief @ .., shortest] = BRIEF;
        let fitting = self.adequate(max_bytes).or_else(|| self.first_within(&brief, max_bytes));
        fitting.unwrap_or_else(|| write::text(&self.0, shortest))
    }

    fn first_within(&self, details: &[Detail], max_bytes: usize) -> Option<String> {
        let mut texts = details.iter().map(|detail| write::text(&self.0, *detail));
        texts.find(|text| text.len() <= max_bytes)
    }
}
