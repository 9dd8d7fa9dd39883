//! Putting a policy together.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::network::Network;
use super::rules::{self, Rules, Table};
use super::{Checked, Limit, Limits, Parts, Policy, Rule, Secret, credentials, mounts, narrow};
use crate::{Error, Result};

/// A policy in the making, from [`Policy::builder`] or [`Policy::narrow`].
#[derive(Clone)]
#[must_use]
pub struct PolicyBuilder {
    parent: Option<Policy>,
    // A part that is `None` is inherited from the parent.
    mounts: Option<Vec<(String, PathBuf)>>,
    network: Option<Vec<String>>,
    credentials: Option<Vec<(String, String, Secret)>>,
    rules: Table,
    limits: Vec<(Limit, String)>,
}

impl PolicyBuilder {
    pub(super) fn new(parent: Option<Policy>) -> Self {
        Self {
            parent,
            mounts: None,
            network: None,
            credentials: None,
            rules: Table::new(),
            limits: Vec::new(),
        }
    }

    /// Shows a folder or a file to the cell, read-only, as `name`.
    pub fn mount(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.mounts.get_or_insert_default().push((name.into(), path.into()));
        self
    }

    /// Drops all mounts, inherited ones included.
    pub fn no_mounts(mut self) -> Self {
        self.mounts = Some(Vec::new());
        self
    }

    /// Allows HTTP requests, each entry being `[METHODS] HOST[:PORT][/PATH]`. Without methods an
    /// entry allows GET and HEAD, and without a port, 80 and 443.
    pub fn network(mut self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.network.get_or_insert_default().extend(entries.into_iter().map(Into::into));
        self
    }

    /// Drops all network entries, inherited ones included.
    pub fn no_network(mut self) -> Self {
        self.network = Some(Vec::new());
        self
    }

    /// Adds a header to the requests to one host, out of the script's sight.
    pub fn credential(
        mut self,
        host: impl Into<String>,
        header: impl Into<String>,
        secret: Secret,
    ) -> Self {
        self.credentials.get_or_insert_default().push((host.into(), header.into(), secret));
        self
    }

    /// Drops all credentials, inherited ones included.
    pub fn no_credentials(mut self) -> Self {
        self.credentials = Some(Vec::new());
        self
    }

    /// Sets the rule for a tool's name, or for a glob with `*` and `?`. An exact name wins;
    /// otherwise the strictest mode and the tightest ceilings of all matching globs apply.
    pub fn rule(mut self, tools: impl Into<String>, rule: impl Into<Rule>) -> Self {
        self.rules.insert(tools.into(), rule.into());
        self
    }

    /// Sets one limit, from a number or from a size such as `"2GiB"`.
    pub fn limit(mut self, limit: Limit, value: impl Display) -> Self {
        self.limits.push((limit, value.to_string()));
        self
    }

    /// Sets every limit.
    pub fn limits(self, limits: Limits) -> Self {
        Limit::ALL.into_iter().fold(self, |builder, limit| builder.limit(limit, limits.get(limit)))
    }

    /// Checks every part, and makes the mounts absolute.
    pub fn build(self) -> Result<Policy> {
        self.assemble().map(|parts| Policy(Arc::new(parts))).map_err(Error::Policy)
    }

    fn assemble(self) -> Checked<Parts> {
        let parent = self.parent.as_ref().map(|policy| &*policy.0);
        let mut parts = parent.cloned().unwrap_or_default();
        if let Some(given) = self.mounts {
            parts.mounts.clear();
            for (name, path) in given {
                let path = mounts::locate(&name, &path, Path::new(""))?;
                if parts.mounts.insert(name.clone(), path).is_some() {
                    return Err(format!("mount {name:?} is given twice"));
                }
            }
        }
        if let Some(given) = self.network {
            parts.network = Network::default();
            given.iter().try_for_each(|entry| parts.network.add(entry))?;
            parts.credentials.retain(|credential| parts.network.reaches(&credential.site));
        }
        if let Some(given) = self.credentials {
            parts.credentials.clear();
            for (host, header, secret) in given {
                credentials::add(&mut parts.credentials, &parts.network, &host, &header, secret)?;
            }
        }
        self.limits
            .iter()
            .try_for_each(|(limit, value)| super::set_limit(&mut parts.limits, *limit, value))?;
        self.rules.keys().try_for_each(|key| rules::check_key(key))?;
        self.rules.values().try_for_each(Rule::check)?;
        match parent {
            Some(parent) => narrow::within(parent, parts, &self.rules),
            None => Ok(Parts { rules: Rules::new(self.rules), ..parts }),
        }
    }
}
