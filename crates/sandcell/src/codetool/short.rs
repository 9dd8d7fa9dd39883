//! The code tool's description for MCP clients, some of which keep only its first 2,048 characters.
//!
//! It opens with three helpers, through which a script reads whatever has been left out. Each part
//! after them shrinks to fit. Lengths are in bytes, which no client's count of characters exceeds.

use super::catalogue::{code_block, stubs};
use super::{Catalogue, Skills, groups};
use crate::quoting::visible;
use crate::tools::python::thousands;
use crate::{DocumentSet, Error, Policy, Result};

const MAX_BYTES: usize = 2_000;
const MAX_MISSING_BYTES: usize = 320;
const MAX_PACKAGES_BYTES: usize = 340;
/// The room that the session's facts must leave for the functions.
const FUNCTIONS_BYTES: usize = 350;
/// A line that is cut shorter than this says nothing.
const FEWEST_LINE_BYTES: usize = 60;
/// More mounts or skills than these are only named, so that the rules have room too.
const MAX_LISTED: usize = 3;
/// More stubs than these could never fit, and take time to write.
const MAX_STUBS: usize = 40;
/// Less than the default size of a reply, so that a model sees all of a page that it prints.
const PAGE_BYTES: usize = 7_000;
const GAP: &str = "\n\n";

const OPENING: &str = "Run a Python script on real CPython in a sandbox. You get back what it \
    prints and the value of its last expression, so reduce data in the script. Variables persist \
    between calls. Write files for the user to out/. Figures come back as images.";

/// What a short description tells of one session.
#[derive(Debug, Clone, Copy)]
pub struct Overview<'a> {
    /// The whole context, which is given if it fits.
    pub context: &'a str,
    /// The session's policy.
    pub policy: &'a Policy,
    /// Whether anyone answers its `ask` rules.
    pub has_approver: bool,
    /// Its skills.
    pub skills: &'a Skills,
    /// Its documents.
    pub documents: &'a DocumentSet,
    /// Why each server that should have given tools has not.
    pub missing: &'a [String],
    /// The installed packages.
    pub packages: &'a [String],
}

impl Catalogue {
    /// The name and the description of each tool that a short description offers, all of which
    /// are awaited. They call [`search`](Self::search), [`describe`](Self::describe) and
    /// [`page_of_rest`](Self::page_of_rest).
    pub fn short_helpers(&self) -> [(String, String); 3] {
        let [search, describe] =
            [self.search_helper(), self.describe_helper()].map(|it| (it.name, it.doc));
        let doc = "All that is known of this session, a page at a time.";
        [search, describe, (self.free_name("describe_session"), doc.into())]
    }

    /// A description of at most 2,000 bytes, which stands for the context too.
    pub fn short_description(&self, overview: Overview<'_>) -> Result<String> {
        let missing = missing(overview.missing);
        let packages = packages(overview.packages);
        let room = |parts: &[&str]| {
            MAX_BYTES.saturating_sub(parts.iter().map(|it| it.len() + GAP.len()).sum())
        };
        let fewest_functions = self.functions(FUNCTIONS_BYTES)?;

        let mut opening = self.opening(overview, true);
        let mut session = joined(&[overview.context, &self.instructions]);
        if session.len() > room(&[&opening, &missing, &packages, &fewest_functions]) {
            opening = self.opening(overview, false);
            let room = room(&[&opening, &missing, &packages, &fewest_functions]);
            session = match overview.context {
                context if context.len() <= room => context.to_owned(),
                _ => lines_within(&self.facts(overview)?, room),
            };
        }
        let functions = self.functions(room(&[&opening, &missing, &packages, &session]))?;
        // Only a helper's name that has grown very long to avoid the tools' names could need this.
        Ok(cut(&joined(&[&opening, &missing, &session, &functions, &packages]), MAX_BYTES))
    }

    /// One page, counted from 1, of the `context` and of the full `description` without its stubs.
    /// A page that does not exist is an [`Error::Usage`].
    pub fn page_of_rest(&self, description: &str, context: &str, page: usize) -> Result<String> {
        let general = match description.split_once(self.listing()) {
            Some((before, after)) if !self.listing().is_empty() => {
                joined(&[before.trim_end(), after.trim_start()])
            }
            _ => description.to_owned(),
        };
        let whole = joined(&[context, &self.instructions, &general]);
        let (pages, [.., (name, _)]) = (pages(&whole), self.short_helpers());
        let count = pages.len();
        match page.checked_sub(1).and_then(|at| pages.get(at)) {
            None => Err(Error::Usage(format!("the pages are numbered from 1 to {count}"))),
            Some(text) if page == count => Ok((*text).to_owned()),
            Some(text) => Ok(format!(
                "{text}\n[Page {page} of {count}. Next: print(await {name}({}))]",
                page + 1
            )),
        }
    }

    fn opening(&self, overview: Overview<'_>, has_whole_context: bool) -> String {
        let [(search, _), (describe, _), (session, _)] = self.short_helpers();
        let mut text = format!("{OPENING}\n- `print(await {session}())` gives ");
        text += match (has_whole_context, self.instructions.is_empty()) {
            (true, _) => "fuller instructions.",
            (false, true) => "what is cut here about files, skills and rules.",
            (false, false) => {
                "the servers' instructions, and what is cut here about files, skills and rules."
            }
        };
        if !overview.documents.is_empty() {
            text += " Read it before you use a Word document.";
        }
        if !self.tools.is_empty() {
            text += &format!(
                "\n- `await {search}(query)` finds functions, and `print(await {describe}(names))` \
                 gives their arguments and results. Do not guess those.\n\
                 - Functions are globals that return plain data. `await` each, or several with \
                 `asyncio.gather`."
            );
        }
        text
    }

    /// What matters most in the context, a fact to a line. It has nothing of what files hold.
    fn facts(&self, overview: Overview<'_>) -> Result<String> {
        let (mut lines, mut policy) = (Vec::new(), overview.policy.clone());
        lines.extend(named("Word documents, as globals", overview.documents.names()));
        let (names, heading) =
            (overview.skills.names(), "Skills, to read first if a task fits one");
        if names.len() > MAX_LISTED {
            lines.extend(named(heading, names));
        } else if let Some((_, each)) = overview.skills.context(usize::MAX).split_once('\n') {
            lines.push(format!("{heading}:\n{each}"));
        }
        if policy.mounts().len() > MAX_LISTED {
            lines.extend(named("Read-only files and folders", policy.mounts().keys()));
            policy = policy.narrow().no_mounts().build()?;
        }
        lines.push(self.surroundings(
            &policy,
            overview.has_approver,
            &DocumentSet::default(),
            Some(""),
        ));
        Ok(lines.join("\n"))
    }

    /// The fullest account of the tools that fits in `room`.
    fn functions(&self, room: usize) -> Result<String> {
        if self.tools.is_empty() {
            return Ok(String::new());
        }
        if self.tools.len() <= MAX_STUBS {
            let block = code_block(
                &stubs(&self.tools)?.abridged(room.saturating_sub(code_block("").len())),
            );
            if block.len() <= room {
                return Ok(block);
            }
        }
        let calls =
            self.tools.iter().map(|(alias, it)| visible(&format!("{alias}{}", it.signature)));
        let lists = [calls.collect(), self.aliases().map(str::to_owned).collect::<Vec<_>>()];
        let mut lists = lists.iter().map(|it| format!("Functions: {}.", it.join(", ")));
        Ok(lists.find(|it| it.len() <= room).unwrap_or_else(|| self.groups_within(room)))
    }

    /// The groups if there are several, and otherwise the first names.
    fn groups_within(&self, room: usize) -> String {
        let sizes = groups::sizes(self.tools.iter().map(|(_, tool)| tool));
        let (count, names) = (thousands(self.tools.len()), self.aliases().collect::<Vec<_>>());
        let text = match sizes.len() {
            1 => format!("There are {count} functions: {}.", names.join(", ")),
            _ => format!("There are {count} functions, in the groups {}.", groups::tally(sizes)),
        };
        cut(&text, room)
    }
}

fn named(heading: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let names: Vec<_> = names.into_iter().map(|it| visible(it.as_ref())).collect();
    (!names.is_empty()).then(|| format!("{heading}: {}.", names.join(", ")))
}

fn missing(reasons: &[String]) -> String {
    if reasons.is_empty() {
        return String::new();
    }
    let heading = "Some servers are missing. Tell the user; your first result has the details.";
    // A reason may quote what a server said.
    let lines: Vec<_> = reasons.iter().map(|it| format!("- {}", visible(it))).collect();
    let room = MAX_MISSING_BYTES - heading.len() - 1;
    format!("{heading}\n{}", lines_within(&lines.join("\n"), room))
}

fn packages(names: &[String]) -> String {
    let names: String = names.iter().map(|it| format!(", {it}")).collect();
    cut(&format!("There is no pip. Installed: the standard library{names}."), MAX_PACKAGES_BYTES)
}

fn joined(parts: &[&str]) -> String {
    parts.iter().filter(|it| !it.is_empty()).copied().collect::<Vec<_>>().join(GAP)
}

/// The lines that fit in `room`. The longest are cut first, and then the last are left out.
fn lines_within(text: &str, room: usize) -> String {
    let mut lines: Vec<_> = text.lines().filter(|it| !it.is_empty()).take(room).collect();
    let size = |lines: &[&str], width: usize| -> usize {
        lines.iter().map(|it| it.len().min(width) + 1).sum()
    };
    while size(&lines, FEWEST_LINE_BYTES) > room {
        lines.pop();
    }
    let widths = (FEWEST_LINE_BYTES..=room).take_while(|width| size(&lines, *width) <= room);
    let width = widths.last().unwrap_or(FEWEST_LINE_BYTES);
    lines.iter().map(|it| cut(it, width)).collect::<Vec<_>>().join("\n")
}

/// The text within `room`, with an ellipsis if it was cut. Half a name would be taken for a name,
/// so it is cut between words if it can be.
fn cut(text: &str, room: usize) -> String {
    if text.len() <= room {
        return text.to_owned();
    }
    let Some(end) = room.checked_sub(" …".len()) else { return String::new() };
    let start = &text[..text.floor_char_boundary(end)];
    format!("{} …", start.rsplit_once(' ').map_or(start, |it| it.0))
}

/// The text in pieces, which end with a line unless that line fills much of a page.
fn pages(mut text: &str) -> Vec<&str> {
    let mut pages = Vec::new();
    while text.len() > PAGE_BYTES {
        let most = text.floor_char_boundary(PAGE_BYTES);
        let line_end = text[..most].rfind('\n').filter(|at| *at >= PAGE_BYTES / 2);
        let (page, rest) = text.split_at(line_end.map_or(most, |at| at + 1));
        pages.push(page.strip_suffix('\n').unwrap_or(page));
        text = rest;
    }
    pages.push(text);
    pages
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::ToolSpec;

    fn catalogue(count: usize, name_chars: usize) -> Catalogue {
        let tool = |n| ToolSpec {
            name: format!("{}{n}", "ü".repeat(name_chars)),
            doc: "Does something. ".repeat(n % 50),
            group: format!("group{}", n % 97),
            ..ToolSpec::default()
        };
        Catalogue::new((0..count).map(tool).collect(), Vec::new()).unwrap()
    }

    #[test]
    fn it_fits_whatever_it_has_to_tell_and_names_the_helpers_first() {
        for (count, name_chars) in [(1, 3), (1, 3_000), (12, 5), (41, 8), (600, 20)] {
            let catalogue = catalogue(count, name_chars);
            for (lines, width) in [(0, 0), (1, 20), (1, 9_000), (7, 50), (3_000, 1), (400, 90)] {
                let items = vec!["北 ".repeat(width); lines];
                let text = items.join("\n");
                let mount =
                    |policy: Policy, n| policy.with_mount(&format!("m{n}"), "/none").unwrap();
                let overview = Overview {
                    context: &text,
                    policy: &(0..lines.min(200)).fold(Policy::default(), mount),
                    has_approver: false,
                    skills: &Skills::default(),
                    documents: &DocumentSet::default(),
                    missing: &items,
                    packages: &items,
                };
                let short = catalogue.short_description(overview).unwrap();
                assert!(short.len() <= MAX_BYTES, "{short}");
                for helper in ["describe_session(", "search_tools(", "describe_tools("] {
                    assert!(short.find(helper).unwrap() < 500);
                }
                // The last part is there, so none before it has taken more than its room.
                assert!(short.contains("Installed: the standard library"), "{short}");
            }
        }
    }

    #[test]
    fn the_longest_lines_are_cut_first() {
        let text = format!("{}\nNo network.", "word ".repeat(100));
        assert_eq!(lines_within(&text, 80), format!("{}…\nNo network.", "word ".repeat(12)));
    }

    #[test]
    fn pages_lose_nothing() {
        let text = format!("{}\n{}", "北".repeat(9_000), "a line\n".repeat(2_000));
        let pages = pages(&text);
        assert!(pages.iter().all(|it| it.len() <= PAGE_BYTES));
        assert_eq!(pages.concat().replace('\n', ""), text.replace('\n', ""));
    }
}
