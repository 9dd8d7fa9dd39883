//! The tools that a run may call, each with its rule and its name in Python.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sandcell_protocol::Signature;

use super::names::aliases;
use super::{Contract, LazyContract};
use crate::sources::sha256;
use crate::{Error, Mode, Policy, Result, Rule};

/// What the engine knows of a tool.
#[derive(Debug, Clone, Default)]
pub struct ToolSpec {
    /// The host's name for it, which need not be an identifier.
    pub name: String,
    /// Whether scripts await it.
    pub awaitable: bool,
    /// Its description.
    pub doc: String,
    /// What `inspect.signature` shows in a script, such as `(id, limit=...)`. It may be empty.
    pub signature: String,
    /// The names of its parameters.
    pub parameters: Vec<String>,
    /// How the policy applies to it.
    pub origin: ToolOrigin,
    /// Whether it may say, once it is called, that the call needs a person's approval.
    pub may_ask: bool,
    /// The group that it is listed under when there are many tools. If empty, one is guessed.
    pub group: String,
    /// The module that defines it, which helps with that guess. It may be empty.
    pub module: String,
    /// What it takes and gives. A tool without a contract may take and give anything.
    pub contract: Option<LazyContract>,
}

impl ToolSpec {
    pub(super) fn contract(&self) -> Result<Arc<Contract>> {
        let untyped = || Ok(Contract::untyped(&self.parameters, &Default::default()).into());
        self.contract.as_ref().map_or_else(untyped, LazyContract::get)
    }

    /// Changes when what the tool takes or gives does, but not with their descriptions.
    pub(crate) fn signature_hash(&self) -> Result<String> {
        let contract = self.contract()?.for_check("", None, false);
        Ok(sha256(contract.as_bytes()))
    }
}

/// Where a tool comes from, which decides how the policy applies to it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ToolOrigin {
    /// The application's, allowed unless a rule says otherwise.
    #[default]
    Host,
    /// Imported, and not marked read-only: a person is asked unless a rule says otherwise.
    Unvetted,
    /// sandcell's own, which changes nothing. No rule applies.
    Own,
    /// sandcell's own, which is always staged.
    OwnStaged,
}

impl ToolOrigin {
    /// The rule in force for a tool of this origin.
    pub fn rule(self, tool: &str, policy: &Policy) -> Rule {
        match self {
            Self::Host => policy.rule_for(tool, Mode::Allow),
            Self::Unvetted => policy.rule_for(tool, Mode::Ask),
            Self::Own => Rule::new(Mode::Allow),
            Self::OwnStaged => Rule::new(Mode::Stage),
        }
    }

    fn is_own(self) -> bool {
        matches!(self, Self::Own | Self::OwnStaged)
    }
}

#[derive(Debug)]
struct Entry {
    spec: ToolSpec,
    alias: String,
    rule: Rule,
}

/// A session's tools, or a run's on top of them. A run's tool hides one of the session's that has
/// the same name or alias.
#[derive(Debug)]
pub(crate) struct Toolbox {
    /// The session's tools, beneath a run's. They have the lower indexes.
    beneath: Option<Arc<Toolbox>>,
    tools: Vec<Entry>,
    by_name: HashMap<String, usize>,
    by_alias: HashMap<String, usize>,
}

impl Toolbox {
    pub(crate) fn new(
        specs: Vec<ToolSpec>,
        policy: &Policy,
        beneath: Option<Arc<Self>>,
    ) -> Result<Self> {
        if !policy.rules().is_empty() {
            let parameters = specs.iter().filter(|spec| !spec.origin.is_own()).map(|spec| {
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

        // No script names the session's own tools, so they leave their aliases to the host's.
        let inherited = beneath.iter().flat_map(|beneath| &beneath.tools);
        let inherited = inherited.filter(|tool| !tool.spec.origin.is_own());
        let inherited = inherited.map(|tool| (tool.spec.name.as_str(), tool.alias.as_str()));
        let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
        let aliases = aliases(&names, &inherited.collect());
        let by_alias = aliases.iter().cloned().zip(first..).collect();
        let tool = |(spec, alias): (ToolSpec, _)| Entry {
            rule: spec.origin.rule(&spec.name, policy),
            spec,
            alias,
        };
        let tools = specs.into_iter().zip(aliases).map(tool).collect();
        Ok(Self { beneath, tools, by_name, by_alias })
    }

    /// The index of the tool that a script reaches through `alias`.
    pub(crate) fn find_alias(&self, alias: &str) -> Option<usize> {
        self.by_alias.get(alias).copied().or_else(|| self.beneath.as_ref()?.find_alias(alias))
    }

    /// The index, alias and spec of each tool that is not hidden by another.
    pub(crate) fn callable(&self) -> impl Iterator<Item = (usize, &str, &ToolSpec)> {
        let every = self.beneath.iter().flat_map(|it| &it.tools).chain(&self.tools).enumerate();
        (every.filter(|(index, tool)| self.find_alias(&tool.alias) == Some(*index)))
            .map(|(index, tool)| (index, tool.alias.as_str(), &tool.spec))
    }

    /// The indexes of the tools whose aliases are words of `code`.
    pub(crate) fn named_in(&self, code: &str) -> BTreeSet<usize> {
        let words = code.split(|c| !unicode_ident::is_xid_continue(c));
        words.filter_map(|word| self.find_alias(word)).collect()
    }

    /// Whether a call to any of them could be put to a person.
    pub(crate) fn any_asks(&self) -> bool {
        let asks = |index| self.rule(index).mode() == Mode::Ask || self.spec(index).may_ask;
        self.callable().any(|(index, ..)| asks(index))
    }

    /// The input of the type check: a JSON object with the contract of each tool whose alias is a
    /// word of `code`. Making a contract may run the host's code, so hold no lock.
    pub(crate) fn contracts_for(&self, code: &str) -> Result<String> {
        let member = |index| {
            let Entry { spec, alias, rule } = self.entry(index);
            // A script may call sandcell's own tools with or without `await`.
            let awaitable = (!spec.origin.is_own()).then_some(spec.awaitable);
            let contract = spec.contract()?.for_check(alias, awaitable, rule.mode() == Mode::Stage);
            // An identifier needs no escapes.
            Ok(format!("\"{alias}\":{contract}"))
        };
        let members: Vec<_> = self.named_in(code).into_iter().map(member).collect::<Result<_>>()?;
        Ok(format!("{{{}}}", members.join(",")))
    }

    /// What the cell is told of the tools of this layer alone.
    pub(crate) fn signatures(&self) -> Vec<Signature> {
        let signature = |Entry { spec, alias, .. }: &Entry| Signature {
            name: spec.name.clone(),
            alias: alias.clone(),
            awaitable: spec.awaitable,
            // CPython's built-in functions carry their signatures in this form.
            doc: match spec.signature.as_str() {
                "" => spec.doc.clone(),
                signature => format!("{signature}\n--\n\n{}", spec.doc),
            },
            own: spec.origin.is_own(),
        };
        self.tools.iter().map(signature).collect()
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied().or_else(|| self.beneath.as_ref()?.find(name))
    }

    fn entry(&self, index: usize) -> &Entry {
        let beneath = self.beneath.as_ref().map_or(&[][..], |beneath| &beneath.tools);
        beneath.get(index).unwrap_or_else(|| &self.tools[index - beneath.len()])
    }

    pub(crate) fn spec(&self, index: usize) -> &ToolSpec {
        &self.entry(index).spec
    }

    pub(crate) fn alias(&self, index: usize) -> &str {
        &self.entry(index).alias
    }

    pub(crate) fn rule(&self, index: usize) -> &Rule {
        &self.entry(index).rule
    }

    pub(crate) fn is_own(&self, index: usize) -> bool {
        self.entry(index).spec.origin.is_own()
    }

    /// Whether the tool's rule does more than allow it.
    pub(crate) fn is_guarded(&self, index: usize) -> bool {
        *self.rule(index) != Rule::new(Mode::Allow)
    }
}
