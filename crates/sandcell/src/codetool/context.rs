//! What a model is told of one session: its mounts, network, rules, limits and files.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::{Catalogue, ResultShapes, Skills};
use crate::quoting::{json_string, start_of};
use crate::tools::python::{short_number, thousands};
use crate::{Budget, DocumentSet, Mode, Policy};

const MAX_LISTED: usize = 20;
/// A mount may hold millions of files.
const MAX_SCANNED: usize = 1_000;
const MAX_FILE_NAME_CHARS: usize = 100;
const MODES: [(Mode, &str); 3] = [
    (Mode::Ask, "Waits for a person's approval, and raises PermissionError without it"),
    (
        Mode::Stage,
        "Only staged: a person applies the call later, and whatever its stub says, it returns \
         {\"status\": \"staged\", \"proposal\": str, \"note\": str}",
    ),
    (Mode::Deny, "Not allowed"),
];

/// What a code tool's context is made from. Three parts come as text, because they may take a cell
/// or a store, and only the caller knows whether it may wait for those.
#[derive(Debug, Clone, Copy)]
pub struct ContextParts<'a> {
    /// The session's policy, without the mounts of its skills.
    pub policy: &'a Policy,
    /// Whether anyone can be asked about a call.
    pub has_approver: bool,
    /// The session's Word documents.
    pub documents: &'a DocumentSet,
    /// The code tool's skills.
    pub skills: &'a Skills,
    /// The shapes of results that earlier sessions have stored.
    pub shapes: &'a ResultShapes,
    /// The limit on a run's text.
    pub max_chars: usize,
    /// The text of [`previews`](super::previews). With `None`, the context has nothing of what a
    /// file holds, not even a document's headings.
    pub previews: Option<&'a str>,
    /// The text of [`conversation_context`](super::conversation_context).
    pub conversation: &'a str,
    /// The text of [`Catalogue::totals_left`].
    pub totals: &'a str,
}

impl Catalogue {
    /// The code tool's context. It reads the mounted folders, and the stored shapes once.
    pub fn context(&self, parts: ContextParts<'_>) -> String {
        let ContextParts { policy, has_approver, documents, previews, .. } = parts;
        let sections = [
            &parts.skills.context(parts.max_chars),
            &self.surroundings(policy, has_approver, documents, previews),
            parts.conversation,
            parts.totals,
            &parts.shapes.context(self, policy),
        ];
        sections.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The mounts, network, rules and limits, and then the `previews` and any `documents`.
    pub(super) fn surroundings(
        &self,
        policy: &Policy,
        has_approver: bool,
        documents: &DocumentSet,
        previews: Option<&str>,
    ) -> String {
        let mut lines: Vec<_> = policy.mounts().iter().map(|(name, at)| mount(name, at)).collect();
        let mut hosts: Vec<_> = policy.network().collect();
        hosts.sort();
        lines.push(if hosts.is_empty() {
            "Scripts have no network.".to_owned()
        } else {
            let hosts = first_few(&hosts, "");
            format!("`await fetch(url, method=, headers=, json=)`, urllib, requests and httpx reach: {hosts}.")
        });
        lines.extend(self.rules(policy, has_approver));
        lines.extend(self.limits(policy));
        let contents = [previews.unwrap_or_default(), &documents.context(previews.is_some())];
        lines.extend(contents.iter().filter(|it| !it.is_empty()).map(|it| format!("\n{it}")));
        lines.join("\n")
    }

    /// A line on what is left of the totals that have been drawn on, or nothing if there are none.
    /// It is `None` if that takes a store, and the caller may not wait for one.
    pub fn totals_left(&self, policy: &Policy, budget: &Budget, may_wait: bool) -> Option<String> {
        if !policy.rules().values().any(|rule| rule.has_totals()) {
            return Some(String::new());
        } else if may_wait {
            budget.reclaim_rejected();
        } else if budget.name().is_some() {
            return None;
        }
        let (now, mut items) = (SystemTime::now(), Vec::new());
        for (alias, tool) in &self.tools {
            let rule = tool.origin.rule(&tool.name, policy);
            match budget.left(&tool.name, &rule, now) {
                Ok(left) if left.is_empty() || rule.mode() == Mode::Deny => {}
                Ok(left) => items.push(format!("{alias} ({left})")),
                Err(_) => return Some("What is left of the totals could not be read.".into()),
            }
        }
        let line = || format!("Left of the totals: {}.", first_few(&items, ""));
        Some(if items.is_empty() { String::new() } else { line() })
    }

    fn limits(&self, policy: &Policy) -> [String; 2] {
        let limits = policy.limits();
        let mut time = format!("A script may take {} s", short_number(limits.seconds));
        if !self.tools.is_empty() || policy.allows_network() {
            time += &format!(" and make {} calls", thousands(limits.calls as usize));
        }
        let threads = if limits.threads == 0 { " It cannot start threads." } else { "" };
        let processes = match limits.processes {
            0 => "It cannot start processes, so there is no subprocess or shell.".to_owned(),
            1 => "It may have 1 process at a time.".to_owned(),
            most => format!("It may have {} processes at a time.", thousands(most as usize)),
        };
        [time + ".", processes + threads]
    }

    fn rules(&self, policy: &Policy, has_approver: bool) -> Vec<String> {
        let (mut by_mode, mut limited) = (MODES.map(|_| Vec::new()), Vec::new());
        for (alias, tool) in &self.tools {
            let rule = tool.origin.rule(&tool.name, policy);
            let mode = match rule.mode() {
                Mode::Ask if !has_approver => Mode::Deny,
                mode => mode,
            };
            if let Some(at) = MODES.iter().position(|it| it.0 == mode) {
                by_mode[at].push(alias.clone());
            }
            let ceilings = rule.ceilings();
            if !ceilings.is_empty() && mode != Mode::Deny {
                limited.push(format!("{alias} ({ceilings})"));
            }
        }
        let lists = MODES.iter().map(|it| it.1).zip(by_mode).chain([("Ceilings", limited)]);
        let line = |(heading, items): (&str, Vec<_>)| {
            (!items.is_empty()).then(|| format!("{heading}: {}.", first_few(&items, "")))
        };
        lists.filter_map(line).collect()
    }
}

fn mount(name: &str, path: &Path) -> String {
    let Ok(mut files) = file_names(path) else { return format!("Read-only file: {name}") };
    files.sort();
    // A file's name may hold anything, such as a line that reads as an instruction.
    let quote = |name: &String| json_string(start_of(name, MAX_FILE_NAME_CHARS));
    let quoted: Vec<_> = files.iter().map(quote).collect();
    let holds = match files.len() {
        0 => "nothing".to_owned(),
        MAX_SCANNED => first_few(&quoted, "at least "),
        _ => first_few(&quoted, ""),
    };
    format!("Read-only folder {name}/, which holds: {holds}")
}

fn file_names(folder: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry?;
        let kind = entry.file_type()?;
        let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
        Ok(format!("{}{}", entry.file_name().display(), if is_folder { "/" } else { "" }))
    };
    folder.read_dir()?.take(MAX_SCANNED).map(name).collect()
}

/// The first items, and a count of the others that comes after `qualifier`.
pub(super) fn first_few(items: &[String], qualifier: &str) -> String {
    let (shown, others) = items.split_at(items.len().min(MAX_LISTED));
    match others.len() {
        0 => shown.join(", "),
        count => format!("{} and {qualifier}{} more", shown.join(", "), thousands(count)),
    }
}
