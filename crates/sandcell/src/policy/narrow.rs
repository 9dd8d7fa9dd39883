//! Keeping a child policy within its parent.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use super::rules::{self, Table};
use super::{Checked, Credential, Limit, Parts, Rule};

/// Gives `child` its parent's rules and the `added` ones. Fails if any part of the child allows
/// more than the parent does.
pub(super) fn within(parent: &Parts, mut child: Parts, added: &Table) -> Checked<Parts> {
    let wider = |what: String| format!("narrow cannot widen a policy: {what}");
    for (name, path) in &mut child.mounts {
        *path = mount_within(parent, name, path).map_err(wider)?;
    }
    if let Some(entry) = child.network.entries().iter().find(|it| !parent.network.covers(it)) {
        return Err(wider(format!("the parent's network does not allow all of \"{entry}\"")));
    }
    let inherited = |ours: &&Credential| {
        parent.credentials.iter().any(|theirs| theirs.covers(ours) && theirs.secret == ours.secret)
    };
    if let Some(Credential { site, header, .. }) =
        child.credentials.iter().find(|it| !inherited(it))
    {
        return Err(wider(format!("the parent has no such {header} credential for {site}")));
    }
    if let Some(limit) =
        Limit::ALL.into_iter().find(|&it| child.limits.get(it) > parent.limits.get(it))
    {
        let (ours, theirs) = (child.limits.show(limit), parent.limits.show(limit));
        return Err(wider(format!("limits.{} is {ours}, and the parent's {theirs}", limit.name())));
    }
    // `Rules::and` keeps all of the parent's rules in force, so a wider rule would be harmless. It
    // is refused so that its author learns that it would have no effect.
    for (key, rule) in added {
        let bound = rules::look_up(parent.rules.table(), key);
        if let Some(excess) = bound.and_then(|bound| excess(rule, &bound)) {
            return Err(wider(format!("rule {key:?} has {excess}")));
        }
    }
    child.rules = parent.rules.and(added);
    Ok(child)
}

/// Gives the path with its links resolved, so that a link changed later cannot redirect the mount.
fn mount_within(parent: &Parts, name: &str, path: &Path) -> Checked<PathBuf> {
    if parent.mounts.values().any(|theirs| theirs == path) {
        return Ok(path.to_owned());
    }
    let real = (path.canonicalize())
        .map_err(|error| format!("could not resolve mount {name:?} at {path:?}: {error}"))?;
    let mut roots = parent.mounts.values().filter_map(|theirs| theirs.canonicalize().ok());
    if !roots.any(|root| real.starts_with(root)) {
        return Err(format!("mount {name:?} is {real:?}, which is outside the parent's mounts"));
    }
    Ok(real)
}

fn excess(rule: &Rule, bound: &Rule) -> Option<String> {
    if rule.mode < bound.mode {
        return Some(format!("mode {}, and the parent's {}", rule.mode.name(), bound.mode.name()));
    }
    if rule.signed && !bound.signed && bound.bounded_arguments().next().is_some() {
        return Some("signed, and the parent's refuses negative amounts".into());
    }
    for (argument, ours) in &rule.max {
        if let Some(theirs) = bound.max.get(argument).filter(|&theirs| ours > theirs) {
            return Some(format!("max {ours} for {argument:?}, and the parent's {theirs}"));
        }
    }
    // More arguments tell more calls apart, and so let more of them through.
    let is_looser = |ours: &[String], theirs: &[String]| {
        ours.len() > theirs.len() && theirs.iter().all(|name| ours.contains(name))
    };
    if let Some(theirs) = bound.unique_sets().find(|theirs| is_looser(&rule.unique, theirs)) {
        return Some(format!("unique {:?}, and the parent's {theirs:?}", rule.unique));
    }
    bound.parts().find_map(|part| excess_total(rule, part))
}

/// A total over a longer period than the parent's restricts something, whatever its size. One that
/// starts again at other times than the parent's does so only if it is smaller.
fn excess_total(rule: &Rule, bound: &Rule) -> Option<String> {
    let length = |rule: &Rule| (rule.per().is_none(), rule.per());
    let is_wider = |order: Ordering| match rule.calendar == bound.calendar {
        true => order.is_gt(),
        false => length(rule) <= length(bound) && order.is_ge(),
    };
    let (our_period, their_period) = (rule.per_period(), bound.per_period());
    for (argument, ours) in &rule.max_total {
        if let Some(theirs) = bound.max_total.get(argument).filter(|&it| is_wider(ours.cmp(it))) {
            return Some(format!(
                "max_total {ours}{our_period} for {argument:?}, and the parent's \
                 {theirs}{their_period}"
            ));
        }
    }
    let (ours, theirs) = rule.max_calls.zip(bound.max_calls)?;
    is_wider(ours.cmp(&theirs))
        .then(|| format!("max_calls {ours}{our_period}, and the parent's {theirs}{their_period}"))
}
