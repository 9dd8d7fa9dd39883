//! Everything a session may touch: mounts, network, credentials, tools and limits.

mod amount;
mod arguments;
mod budget;
#[cfg(test)]
mod budget_tests;
mod builder;
mod credentials;
mod demand;
mod left;
mod load;
mod mounts;
mod narrow;
pub(crate) mod network;
mod period;
mod review;
mod rule;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandcell_backend::{set_limit, spelling};

pub use budget::Budget;
pub(crate) use budget::{Charge, Totals};
pub use builder::PolicyBuilder;
pub use credentials::Secret;
pub(crate) use credentials::{Credential, is_reserved_header};
pub use period::Period;
pub use rule::{Mode, Rule};

use crate::{Error, Limit, Limits, Result};
use network::Network;
use rules::Rules;

/// A value, or a sentence on what is wrong with it, to which the caller may add a file and line.
type Checked<T> = Result<T, String>;

/// Everything a session may touch. The default has no mounts and no network.
///
/// A policy is immutable, valid once built and cheap to clone. It holds the names of secrets,
/// never their values. `Display` gives the one-page capability review.
///
/// ```
/// use sandcell::{Limit, Mode, Policy, Rule};
///
/// let policy = Policy::builder()
///     .mount("data", "./exports")
///     .network(["api.example.com", "POST api.example.com/search"])
///     .rule("issue_refund", Rule::new(Mode::Stage).with_max("amount_cents", 15_000)?)
///     .limit(Limit::Memory, "2GiB")
///     .build()?;
/// let subagent = policy.narrow().rule("issue_refund", Mode::Deny).build()?;
/// assert_eq!(subagent.limits().memory, 2 << 30);
/// # Ok::<(), sandcell::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy(Arc<Parts>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Parts {
    mounts: BTreeMap<String, PathBuf>,
    network: Network,
    credentials: Vec<Credential>,
    rules: Rules,
    limits: Limits,
}

impl Policy {
    /// Starts a policy from the default.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::new(None)
    }

    /// Reads a TOML file. Relative mounts are relative to the file's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with_defaults(path, Limits::default())
    }

    /// As [`load`](Self::load), with these limits wherever the file sets none.
    pub fn load_with_defaults(path: impl AsRef<Path>, limits: Limits) -> Result<Self> {
        load::load(path.as_ref(), limits).map(|parts| Self(Arc::new(parts))).map_err(Error::Policy)
    }

    /// Starts a policy that inherits whatever is left out, and fails to build on any widening.
    ///
    /// Mounts, network and credentials, where given, replace this policy's. Rules add to this
    /// policy's, and limits are inherited one by one.
    pub fn narrow(&self) -> PolicyBuilder {
        PolicyBuilder::new(Some(self.clone()))
    }

    /// A copy with one more mount, or with another path for the mount of that name.
    pub fn with_mount(&self, name: &str, path: impl AsRef<Path>) -> Result<Self> {
        let path = mounts::locate(name, path.as_ref(), Path::new("")).map_err(Error::Policy)?;
        let mut parts = Parts::clone(&self.0);
        parts.mounts.insert(name.to_owned(), path);
        Ok(Self(Arc::new(parts)))
    }

    /// The absolute host path behind each name. Existence is checked when a session opens.
    pub fn mounts(&self) -> &BTreeMap<String, PathBuf> {
        &self.0.mounts
    }

    /// The network entries, in their normal spelling.
    pub fn network(&self) -> impl Iterator<Item = String> {
        self.0.network.entries().iter().map(ToString::to_string)
    }

    /// The host, header and secret of each credential.
    pub fn credentials(&self) -> impl Iterator<Item = (String, &str, &Secret)> {
        self.0.credentials.iter().map(|it| (it.site.to_string(), it.header.as_str(), &it.secret))
    }

    /// The tool rules by name or glob, inherited ones included.
    pub fn rules(&self) -> &BTreeMap<String, Rule> {
        self.0.rules.table()
    }

    /// The resource limits.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(crate) fn allows_network(&self) -> bool {
        !self.0.network.entries().is_empty()
    }

    pub(crate) fn allowed_requests(&self) -> &Network {
        &self.0.network
    }

    pub(crate) fn credential_list(&self) -> &[Credential] {
        &self.0.credentials
    }

    /// The rule in force for a tool whose mode is `default` where the policy says nothing.
    pub(crate) fn rule_for(&self, tool: &str, default: Mode) -> Rule {
        self.0.rules.rule_for(tool, default)
    }

    /// Fails on rules that cannot do what their author meant, such as a misspelled tool or
    /// parameter. `tools` has each tool's parameter names, and `known` names further tools that
    /// were checked before.
    pub(crate) fn check_tools(
        &self,
        tools: &[(&str, Vec<&str>)],
        known: impl Fn(&str) -> bool,
    ) -> Result<()> {
        self.0.rules.check_tools(tools, known).map_err(Error::Policy)
    }
}

/// What a script is told of a call that the policy does not let through.
pub(crate) fn refusal(tool: &str, why: &str) -> String {
    format!("The policy refused this call to {tool}: {why}.")
}
