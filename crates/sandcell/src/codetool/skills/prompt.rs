//! What a model is told of the skills.

use super::modules::{MAX_NAMED, Module};
use super::{Contents, FOLDER, Skill, Skills};
use crate::quoting::{is_printable, json_string, shortened};
use crate::text::fair_share;
use crate::tools::names::identifier;
use crate::tools::python::thousands;

/// What all the descriptions may take together. Past that, the longest are cut.
const MAX_DESCRIBED_CHARS: usize = 12_000;
const MAX_SUMMARY_CHARS: usize = 100;

const INSTRUCTIONS: &str = "When a task fits a skill's description, first print its file and \
    follow it. Paths in that file start at the skill's folder. Import skills/a-b/scripts/c.py with \
    `from skills.a_b.scripts import c`, or run it as a command: set `sys.argv`, then call \
    `runpy.run_path(path, run_name=\"__main__\")`.";
const MODULES: &str = "`help(module)` lists what a module offers.";

impl Skills {
    /// Their names and descriptions, for a prompt. It is empty if there are none. `max_chars` is
    /// the most that a model is shown of one run.
    pub(crate) fn context(&self, max_chars: usize) -> String {
        if self.0.is_empty() {
            return String::new();
        }
        let is_modules = |it: &Skill| matches!(it.contents, Contents::Modules(_));
        let mut opening = vec!["Skills, read-only, with their authors' descriptions in quotes."];
        opening.extend((!self.0.iter().all(is_modules)).then_some(INSTRUCTIONS));
        opening.extend(self.0.iter().any(is_modules).then_some(MODULES));
        let lengths = self.0.iter().map(|it| it.described(usize::MAX).chars().count());
        let most = fair_share(lengths.collect(), MAX_DESCRIBED_CHARS);
        let line = |it: &Skill| format!("\n- {}: {}", it.heading(max_chars), it.described(most));
        opening.join(" ") + &self.0.iter().map(line).collect::<String>()
    }
}

impl Skill {
    fn heading(&self, max_chars: usize) -> String {
        let name = &self.name;
        match &self.contents {
            Contents::Instructions { file, length, .. } if *length + 100 > max_chars => {
                let length = thousands(*length);
                format!(
                    "{FOLDER}/{name}/{file} ({length} characters, so print a part in each call)"
                )
            }
            Contents::Instructions { file, .. } => format!("{FOLDER}/{name}/{file}"),
            Contents::Modules(_) => format!("modules of the package {FOLDER}.{}", identifier(name)),
        }
    }

    /// What it is for, in about `most` characters.
    fn described(&self, most: usize) -> String {
        match &self.contents {
            Contents::Instructions { description, .. } => quote(description, most),
            Contents::Modules(modules) => list(modules, most),
        }
    }
}

fn list(modules: &[Module], most: usize) -> String {
    let entry = |Module { name, summary }: &Module| match summary.trim() {
        "" => name.clone(),
        summary => format!("{name} ({})", quote(summary, MAX_SUMMARY_CHARS)),
    };
    let mut room = most;
    let fits =
        |entry: &String| room.checked_sub(entry.chars().count()).map(|it| room = it).is_some();
    let mut entries: Vec<_> = modules.iter().take(MAX_NAMED).map(entry).take_while(fits).collect();
    if entries.len() < modules.len() {
        entries.push(format!("{} not named here", thousands(modules.len() - entries.len())));
    }
    entries.join(", ")
}

/// An author's text as one quoted line, so that none of it can pass for a line of ours.
fn quote(text: &str, most: usize) -> String {
    let mut line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.retain(is_printable);
    json_string(&shortened(&line, most))
}
