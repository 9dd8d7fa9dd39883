//! The tools that a run may call, each with its rule and its name in Python.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sandcell_protocol::Signature;

use crate::{Error, Mode, Policy, Result, Rule};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// What the engine knows of a tool.
#[derive(Debug, Clone, Default)]
pub struct ToolSpec {
    /// The host's name for it, which need not be an identifier.
    pub name: String,
    /// Whether scripts await it.
    pub awaitable: bool,
    /// Its docstring.
    pub doc: String,
    /// The names of its parameters.
    pub parameters: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Toolbox {
    /// The session's tools, beneath a run's. They have the lower indexes.
    beneath: Option<Arc<Toolbox>>,
    tools: Vec<(Signature, Rule)>,
    by_name: HashMap<String, usize>,
}

impl Toolbox {
    pub(super) fn new(
        specs: Vec<ToolSpec>,
        policy: &Policy,
        beneath: Option<Arc<Self>>,
    ) -> Result<Self> {
        if !policy.rules().is_empty() {
            let parameters = specs.iter().map(|spec| {
                (spec.name.as_str(), spec.parameters.iter().map(String::as_str).collect())
            });
            // A rule for one of the session's tools is no misspelling of one of the run's.
            let known = |key: &str| beneath.as_ref().is_some_and(|tools| tools.find(key).is_some());
            policy.check_tools(&parameters.collect::<Vec<_>>(), known)?;
        }

        let first = beneath.as_ref().map_or(0, |beneath| beneath.tools.len());
        let mut by_name = HashMap::new();
        for (index, ToolSpec { name, .. }) in specs.iter().enumerate() {
            if by_name.insert(name.clone(), first + index).is_some() {
                let fix = "pass the tools as a dict, to give each its own name";
                return Err(Error::Usage(format!("two tools are named {name:?}; {fix}")));
            }
        }

        let inherited = || beneath.iter().flat_map(|beneath| &beneath.tools).map(|(tool, _)| tool);
        let mut taken: HashSet<_> = inherited().map(|tool| tool.alias.clone()).collect();
        let mut tools = Vec::new();
        for ToolSpec { name, awaitable, doc, .. } in specs {
            let rule = policy.rule_for(&name, Mode::Allow);
            let mut alias = identifier(&name);
            if let Some(replaced) = inherited().find(|tool| tool.name == name) {
                alias = replaced.alias.clone();
            } else if alias != name {
                // A tool whose name is an identifier keeps it.
                while by_name.contains_key(&alias) || !taken.insert(alias.clone()) {
                    alias.push('_');
                }
            }
            tools.push((Signature { name, alias, awaitable, doc }, rule));
        }
        Ok(Self { beneath, tools, by_name })
    }

    /// Of this layer's tools alone.
    pub(super) fn signatures(&self) -> Vec<Signature> {
        self.tools.iter().map(|(signature, _)| signature.clone()).collect()
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied().or_else(|| self.beneath.as_ref()?.find(name))
    }

    pub(super) fn rule(&self, index: usize) -> &Rule {
        let beneath = self.beneath.iter().flat_map(|beneath| &beneath.tools);
        &beneath.chain(&self.tools).nth(index).expect("indexes come from `find`").1
    }

    /// Whether the tool's rule does more than allow it.
    pub(super) fn is_guarded(&self, index: usize) -> bool {
        *self.rule(index) != Rule::new(Mode::Allow)
    }
}

/// `name`, changed as little as Python needs.
fn identifier(name: &str) -> String {
    let allowed = |c: char| if c.is_alphabetic() || c.is_ascii_digit() { c } else { '_' };
    let mut alias: String = name.chars().map(allowed).collect();
    if alias.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        alias.insert(0, '_');
    }
    if KEYWORDS.split(' ').any(|keyword| keyword == alias) {
        alias.push('_');
    }
    alias
}
