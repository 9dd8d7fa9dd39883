//! The tools as a model sees them: as stubs, or if they are many, as groups that it can search.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use once_cell::race::OnceBox;

use serde_json::json;

use super::search::Index;
use super::{groups, instructions};
use crate::quoting::{repr, start_of};
use crate::tools::names::unused_name;
use crate::tools::python::thousands;
use crate::tools::stubs::Stubs;
use crate::tools::{Contract, ToolOrigin, ToolSpec, Toolbox};
use crate::{Error, Policy, Result};

const MAX_LISTED: usize = 100;
const MAX_LISTING_BYTES: usize = 24_000;
const MAX_DESCRIBED: usize = 50;
/// Less than the default size of a reply, so that a model sees all that it printed.
const MAX_DESCRIBED_BYTES: usize = 7_000;
const MAX_SUMMARY_CHARS: usize = 120;
const MAX_QUERY_CHARS: usize = 1_000;
/// How much of an unknown name is repeated in the answer.
const MAX_NAME_CHARS: usize = 100;
/// The share of its characters that a name must have in common with a misspelling of it.
const MIN_LIKENESS: f32 = 0.8;
pub(super) const DEFAULT_MATCHES: usize = 10;

/// A tool that a search found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Match {
    /// Its name in scripts.
    pub name: String,
    /// The first paragraph of its description, shortened.
    pub summary: String,
}

/// The tools that a script can call, and the text that tells a model of them.
#[derive(Debug)]
pub struct Catalogue {
    /// Each tool after its alias, sorted by the tool's name.
    pub(super) tools: Vec<(String, ToolSpec)>,
    listing: String,
    /// The end of the listing, which quotes what servers say about their tools.
    pub(super) instructions: String,
    helpers: Vec<ToolSpec>,
    index: OnceBox<Index>,
}

impl Catalogue {
    /// Lists the tools of a session, and those that each run is given on top of them.
    pub fn new(mut session: Vec<ToolSpec>, run: Vec<ToolSpec>) -> Result<Self> {
        // It is for the session to refuse two tools of one name, when it opens.
        let mut seen = HashSet::new();
        session.retain(|tool| seen.insert(tool.name.clone()));
        let (first_of_run, policy) = (session.len(), Policy::default());
        let beneath = Arc::new(Toolbox::new(session, &policy, None)?);
        let toolbox = Toolbox::new(run, &policy, Some(beneath))?;
        let mut tools: Vec<_> = (toolbox.callable())
            .filter(|(index, ..)| *index >= first_of_run || !toolbox.is_own(*index))
            .map(|(_, alias, tool)| (alias.to_owned(), tool.clone()))
            .collect();
        tools.sort_by(|a, b| a.1.name.cmp(&b.1.name));

        let mut catalogue = Self {
            tools,
            listing: String::new(),
            instructions: String::new(),
            helpers: Vec::new(),
            index: OnceBox::new(),
        };
        if !catalogue.tools.is_empty() {
            catalogue.listing = match catalogue.list_in_full()? {
                Some(listing) => listing,
                None => catalogue.list_by_group()?,
            };
        }
        Ok(catalogue)
    }

    /// Adds to the listing what the server behind each group says about using its tools.
    #[must_use]
    pub fn with_instructions(mut self, by_group: &BTreeMap<String, String>) -> Self {
        if !by_group.is_empty() {
            self.instructions = instructions::paragraphs(by_group);
            self.listing += &format!("\n\n{}", self.instructions);
        }
        self
    }

    /// The part of the code tool's description that tells of the tools.
    pub fn listing(&self) -> &str {
        &self.listing
    }

    /// The name in scripts of each tool, in the order of the tools' own names.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|(alias, _)| alias.as_str())
    }

    /// If the tools are too many to list: the two tools that each run must be given as well. The
    /// first calls [`search`](Self::search), and the second [`describe`](Self::describe).
    pub fn helpers(&self) -> &[ToolSpec] {
        &self.helpers
    }

    /// The tools that best match some keywords, or the name of a group.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Match> {
        let index = self.index.get_or_init(|| Box::new(Index::new(&self.tools)));
        let found = index.search(start_of(query, MAX_QUERY_CHARS), limit);
        let tools = found.into_iter().map(|at| &self.tools[at]);
        tools.map(|(alias, it)| Match { name: alias.clone(), summary: summary(&it.doc) }).collect()
    }

    /// The stubs of these tools, after a suggestion for each name that is unknown. Too many names
    /// are an [`Error::Usage`].
    pub fn describe(&self, names: &[String]) -> Result<String> {
        let asked = distinct(names.iter().map(String::as_str));
        if asked.len() > MAX_DESCRIBED {
            let count = thousands(asked.len());
            return Err(Error::Usage(format!(
                "ask for at most {MAX_DESCRIBED} at a time, not {count}"
            )));
        }
        let own_names = self.tools.iter().map(|(_, tool)| tool.name.as_str());
        let places: HashMap<_, _> = own_names.zip(0..).chain(self.aliases().zip(0..)).collect();
        let known: BTreeSet<usize> =
            asked.iter().filter_map(|it| places.get(it)).copied().collect();
        let unknown = asked.iter().filter(|it| !places.contains_key(*it));
        let advice: String = unknown.map(|it| self.suggest(start_of(it, MAX_NAME_CHARS))).collect();
        let stubs = stubs(known.into_iter().map(|at| &self.tools[at]))?;
        Ok(advice + &stubs.abridged(MAX_DESCRIBED_BYTES))
    }

    fn suggest(&self, name: &str) -> String {
        let alike = self.aliases().map(|alias| (likeness(name, alias), alias));
        let nearest = (alike.filter(|it| it.0 >= MIN_LIKENESS))
            .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)));
        let found = self.search(name, 3);
        let near = nearest.map(|it| it.1).into_iter().chain(found.iter().map(|it| &*it.name));
        let advice = match distinct(near).join(", ") {
            none if none.is_empty() => format!("Try {}", self.free_name("search_tools")),
            names => format!("Nearest: {names}"),
        };
        format!("# There is no function {}. {advice}.\n", repr(name, false))
    }

    fn list_in_full(&self) -> Result<Option<String>> {
        if self.tools.len() > MAX_LISTED {
            return Ok(None);
        }
        Ok(stubs(&self.tools)?.adequate(MAX_LISTING_BYTES).map(|it| code_block(&it)))
    }

    fn list_by_group(&mut self) -> Result<String> {
        let (search, describe) = (self.search_helper(), self.describe_helper());
        let sizes = groups::sizes(self.tools.iter().map(|(_, tool)| tool));
        let instructions = format!(
            "There are {} functions, too many to list. Find those you need with `{}`, and print \
             `{}` of them before you call them. Do not guess names or arguments.\n\nGroups: {}.",
            thousands(self.tools.len()),
            search.name,
            describe.name,
            groups::tally(sizes),
        );
        self.helpers = vec![search, describe];
        let stubs = Stubs::new(self.helpers.iter().map(|it| (it.name.as_str(), it)))?;
        Ok(format!("{instructions}\n\n{}", code_block(&stubs.abridged(MAX_LISTING_BYTES))))
    }

    pub(super) fn search_helper(&self) -> ToolSpec {
        let (text, limit) =
            (json!({"type": "string"}), json!({"type": "integer", "default": DEFAULT_MATCHES}));
        let input = json!({"properties": {"query": text, "limit": limit}, "required": ["query"]});
        let found =
            json!({"properties": {"name": text, "summary": text}, "required": ["name", "summary"]});
        let output =
            json!({"type": "array", "items": {"$ref": "#/$defs/Match"}, "$defs": {"Match": found}});
        let doc = "The functions that best match some keywords, or a group's name.";
        self.helper("search_tools", doc, Contract::from_schemas(&input, &output).0)
    }

    pub(super) fn describe_helper(&self) -> ToolSpec {
        let text = json!({"type": "string"});
        let names = json!({"anyOf": [{"type": "array", "items": text}, text]});
        let input = json!({"properties": {"names": names}, "required": ["names"]});
        let doc = "The stubs of these functions. The fewer you ask for, the more detail you get.";
        self.helper("describe_tools", doc, Contract::from_schemas(&input, &text).0)
    }

    fn helper(&self, name: &str, doc: &str, contract: Contract) -> ToolSpec {
        ToolSpec {
            name: self.free_name(name),
            awaitable: self.tools.iter().any(|(_, tool)| tool.awaitable),
            doc: doc.into(),
            origin: ToolOrigin::Own,
            contract: Some(contract.into()),
            ..ToolSpec::default()
        }
    }

    /// `name`, with underscores added until none of the application's tools has it.
    pub(super) fn free_name(&self, name: &str) -> String {
        unused_name(name, |name| self.aliases().any(|alias| alias == name))
    }
}

pub(super) fn stubs<'a>(tools: impl IntoIterator<Item = &'a (String, ToolSpec)>) -> Result<Stubs> {
    Stubs::new(tools.into_iter().map(|(alias, tool)| (alias.as_str(), tool)))
}

pub(super) fn code_block(stubs: &str) -> String {
    format!("```python\n{stubs}```")
}

fn summary(doc: &str) -> String {
    let paragraph = doc.trim().split("\n\n").next().unwrap_or_default();
    let line = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= MAX_SUMMARY_CHARS {
        line
    } else {
        format!("{}…", start_of(&line, MAX_SUMMARY_CHARS - 1))
    }
}

/// The share of their characters that two names have in common, in order.
fn likeness(one: &str, other: &str) -> f32 {
    let [one, other] = [one, other].map(|name| name.chars().collect::<Vec<_>>());
    let changes = similar::capture_diff_slices(similar::Algorithm::Myers, &one, &other);
    similar::diff_ratio(&changes, one.len(), other.len())
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
