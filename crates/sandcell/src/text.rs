//! The account of a run that a model reads: what happened, what survived, and what to do.

mod printed_images;
mod terminal;
mod traceback;
mod values;

use std::collections::BTreeMap;

pub(crate) use sandcell_backend::clip;
use sandcell_backend::show_size;

pub(crate) use self::values::{big_int, repr};
use crate::documents::Account;
use crate::tools::python::counted;
use crate::{Call, CallOutcome, FailureKind, Outcome, State};

const VALUE: &str = "Value:\n";

/// The title and body of each part that has something to say.
fn sections(outcome: &Outcome, value: Option<&str>) -> Vec<(&'static str, String)> {
    let failure = outcome.failure.as_ref();
    let error = failure.map_or(String::new(), |failure| match failure.kind {
        FailureKind::Script { .. } if !failure.traceback.is_empty() => {
            terminal::plain(&traceback::without_libraries(&failure.traceback))
        }
        _ => failure.message.clone(),
    });
    let (stdout, stderr) = (terminal::plain(&outcome.stdout), terminal::plain(&outcome.stderr));
    let stdout = printed_images::labelled(stdout);
    let edits = Account::of(&outcome.proposals);
    let (files, redline, closing) = (files(outcome), edits.redline(), closing(outcome, &edits));
    let sections = [
        ("Output:\n", stdout.as_str()),
        ("Standard error:\n", &stderr),
        (VALUE, value.unwrap_or_default()),
        ("", &error),
        ("Files in out/:\n", &files),
        ("Redline:\n", &redline),
        ("Shapes of the tools' results:\n", &outcome.shapes),
        ("", &closing),
    ];
    sections
        .into_iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(title, body)| (title, body.trim_end_matches('\n').to_owned()))
        .collect()
}

/// Short sections stay whole, and the long ones share the rest. This is what each of those gets.
fn share(sections: impl Iterator<Item = (&'static str, usize)>, max_chars: usize) -> usize {
    let (titles, lengths): (Vec<_>, Vec<_>) = sections.unzip();
    let frame: usize = titles.iter().map(|title| title.len() + 2).sum();
    fair_share(lengths, max_chars.saturating_sub(frame))
}

fn measured((title, body): &(&'static str, String)) -> (&'static str, usize) {
    (title, body.chars().count())
}

pub(crate) fn room_for_value(outcome: &Outcome, max_chars: usize) -> usize {
    share(sections(outcome, None).iter().map(measured).chain([(VALUE, usize::MAX)]), max_chars)
}

pub(crate) fn account(outcome: &Outcome, value: Option<&str>, max_chars: usize) -> String {
    let sections = sections(outcome, value);
    if sections.is_empty() {
        return clip("The script succeeded, with no output.", max_chars);
    }
    let most = share(sections.iter().map(measured), max_chars);
    let parts: Vec<_> =
        sections.iter().map(|(title, body)| format!("{title}{}", clip(body, most))).collect();
    clip(&parts.join("\n\n"), max_chars)
}

/// The largest cap under which `lengths`, each cut to it, add up to at most `total`.
pub(crate) fn fair_share(mut lengths: Vec<usize>, mut total: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = total / (lengths.len() - index);
        if *length > share {
            return share;
        }
        total -= length;
    }
    usize::MAX
}

fn files(outcome: &Outcome) -> String {
    let line = |(path, file): (&std::path::PathBuf, &crate::File)| {
        format!("{} ({})\n", path.to_string_lossy().escape_debug(), show_size(file.size()))
    };
    outcome.files.iter().map(line).collect()
}

fn closing(outcome: &Outcome, edits: &Account) -> String {
    let mut sentences = outcome.notes.clone();
    if !outcome.images.is_empty() {
        let verb = if outcome.images.len() == 1 { "was" } else { "were" };
        sentences.push(format!("{} {verb} shown.", counted(outcome.images.len(), "image")));
    }
    let staged = calls(&outcome.calls, &[CallOutcome::Staged]);
    let state = outcome.own_state.unwrap_or(outcome.state);
    if outcome.failed_as(&FailureKind::TypeCheck) && state != State::Lost {
        let advice =
            "Nothing ran, and variables are unchanged. Fix this and send the whole script again.";
        sentences.push(advice.into());
    } else if outcome.failed_as(&FailureKind::Paused) {
        sentences.extend(Some(calls_that_ran(&outcome.calls)).filter(|it| !it.is_empty()));
        sentences.push(
            "It goes on from there after the answers, unless a new script cancels it.".into(),
        );
    } else if outcome.failure.is_some() {
        sentences.extend(match state {
            State::Kept => Some("Variables are kept.".into()),
            State::RolledBack => Some("Variables are as they were before this script.".into()),
            State::Lost if outcome.went_back => None,
            State::Lost => Some("Variables are lost; the next script starts afresh.".into()),
        });
        sentences.extend(Some(calls_that_ran(&outcome.calls)).filter(|it| !it.is_empty()));
        sentences.extend(staged.map(|calls| format!("Staged and now discarded: {calls}.")));
        sentences.push("No files were released.".into());
    } else {
        let waiting = |calls| format!("Staged for a person to approve, and not applied: {calls}.");
        // The session's own staged call is the one that carries the edits.
        let others =
            outcome.calls.iter().filter(|it| !it.is_own && it.outcome == CallOutcome::Staged);
        let staged = edits.count().into_iter().chain(calls_to(others.map(|it| &*it.tool)));
        sentences
            .extend(staged.reduce(|edits, calls| format!("{edits}, and {calls}")).map(waiting));
    }
    sentences.join(" ")
}

/// The sentences that say which calls have had their effect, or may have. There may be none.
pub(crate) fn calls_that_ran(all: &[Call]) -> String {
    let ran = calls(all, &[CallOutcome::Ok, CallOutcome::Error]);
    let begun = calls(all, &[CallOutcome::Unknown, CallOutcome::Cancelled]);
    let sentences = [ran.map(|it| it + " had already run."), begun.map(|it| it + " may have run.")];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn calls(all: &[Call], wanted: &[CallOutcome]) -> Option<String> {
    let told = |call: &&Call| !call.is_own || call.outcome == CallOutcome::Staged;
    calls_to(all.iter().filter(told).filter(|it| wanted.contains(&it.outcome)).map(|it| &*it.tool))
}

/// Such as "212 calls to fetch_page and 1 call to save".
pub(crate) fn calls_to<'a>(tools: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    tools.for_each(|tool| *counts.entry(tool).or_default() += 1);
    let phrase = |(tool, count)| format!("{} to {tool}", counted(count, "call"));
    let mut phrases: Vec<_> = counts.into_iter().map(phrase).collect();
    let last = phrases.pop()?;
    Some(if phrases.is_empty() { last } else { format!("{} and {last}", phrases.join(", ")) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_account_fits_its_budget(stdout in ".{0,300}", value in ".{0,300}", most in 0..400_usize) {
            let outcome = Outcome { stdout, ..Outcome::default() };
            prop_assert!(account(&outcome, Some(&value), most).chars().count() <= most);
        }
    }
}
