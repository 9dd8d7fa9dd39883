//! Policies to and from plain Python data. Numbers cross as decimal text, which loses nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sandcell::{Limit, Secret};

use crate::error::{detached, raise};

type Ceilings = BTreeMap<String, String>;
/// Mode, `max`, `max_total`, `max_calls`, `per`, `zone`, `unique` and `signed`.
type RuleData =
    (String, Ceilings, Ceilings, Option<u64>, Option<String>, String, Vec<String>, bool);
/// Host, header, variable and prefix.
type CredentialData = (String, String, String, String);

#[pyclass(frozen, eq, module = "sandcell._native")]
#[derive(PartialEq)]
pub(crate) struct Policy(pub(crate) sandcell::Policy);

#[pymethods]
impl Policy {
    #[new]
    fn new(
        parent: Option<&Self>,
        mounts: Option<BTreeMap<String, PathBuf>>,
        network: Option<Vec<String>>,
        credentials: Option<Vec<CredentialData>>,
        rules: BTreeMap<String, PyRef<'_, Rule>>,
        limits: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let mut builder = parent.map_or_else(sandcell::Policy::builder, |parent| parent.0.narrow());
        if let Some(mounts) = mounts {
            builder = builder.no_mounts();
            for (name, path) in mounts {
                builder = builder.mount(name, path);
            }
        }
        if let Some(network) = network {
            builder = builder.network(network);
        }
        if let Some(credentials) = credentials {
            builder = builder.no_credentials();
            for (host, header, variable, prefix) in credentials {
                builder = builder.credential(host, header, Secret::env(variable, prefix));
            }
        }
        for (key, rule) in rules {
            builder = builder.rule(key, rule.0.clone());
        }
        for (name, value) in limits {
            builder = builder.limit(name.parse().map_err(raise)?, value);
        }
        builder.build().map(Self).map_err(raise)
    }

    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        sandcell::Policy::load(path).map(Self).map_err(raise)
    }

    /// Reads a file, with this policy's limits wherever the file sets none.
    fn load_over(&self, path: PathBuf) -> PyResult<Self> {
        sandcell::Policy::load_with_defaults(path, *self.0.limits()).map(Self).map_err(raise)
    }

    fn with_mount(&self, name: &str, path: PathBuf) -> PyResult<Self> {
        self.0.with_mount(name, path).map(Self).map_err(raise)
    }

    fn mounts(&self) -> BTreeMap<String, PathBuf> {
        self.0.mounts().clone()
    }

    fn network(&self) -> Vec<String> {
        self.0.network().collect()
    }

    fn credentials(&self) -> Vec<CredentialData> {
        let convert = |(host, header, secret): (String, &str, &Secret)| {
            (host, header.into(), secret.variable().into(), secret.prefix().into())
        };
        self.0.credentials().map(convert).collect()
    }

    fn rules(&self) -> BTreeMap<String, Rule> {
        self.0.rules().iter().map(|(key, rule)| (key.clone(), Rule(rule.clone()))).collect()
    }

    fn rule_for(&self, tool: &str, origin: &str) -> Rule {
        Rule(crate::tools::origin(origin).rule(tool, &self.0))
    }

    fn limits<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (limits, fields) = (self.0.limits(), PyDict::new(py));
        for limit in Limit::ALL {
            match limit {
                Limit::Seconds => fields.set_item(limit.name(), limits.seconds),
                _ => fields.set_item(limit.name(), limits.get(limit) as u64),
            }?;
        }
        Ok(fields)
    }

    fn review(&self, budget: Option<&Budget>) -> String {
        self.0.review(budget.map(|budget| &budget.0))
    }
}

#[pyclass(frozen, eq, module = "sandcell._native")]
#[derive(PartialEq)]
pub(crate) struct Rule(sandcell::Rule);

#[pymethods]
impl Rule {
    #[new]
    fn new(data: RuleData) -> PyResult<Self> {
        to_rule(data).map(Self).map_err(raise)
    }

    fn data(&self) -> RuleData {
        let rule = &self.0;
        let own = |(argument, ceiling): (&str, String)| (argument.to_owned(), ceiling);
        (
            rule.mode().name().into(),
            rule.max().map(own).collect(),
            rule.max_total().map(own).collect(),
            rule.max_calls(),
            rule.per().map(|period| period.name().into()),
            rule.zone().into(),
            rule.unique().into(),
            rule.is_signed(),
        )
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

fn to_rule(data: RuleData) -> sandcell::Result<sandcell::Rule> {
    let (mode, max, max_total, max_calls, per, zone, unique, signed) = data;
    let mut rule = sandcell::Rule::new(mode.parse()?).with_unique(unique).with_signed(signed);
    for (argument, ceiling) in max {
        rule = rule.with_max(&argument, ceiling)?;
    }
    for (argument, ceiling) in max_total {
        rule = rule.with_max_total(&argument, ceiling)?;
    }
    if let Some(per) = per {
        rule = rule.with_per(per.parse()?, &zone)?;
    }
    Ok(max_calls.into_iter().fold(rule, sandcell::Rule::with_max_calls))
}

#[pyclass(frozen, module = "sandcell._native")]
pub(crate) struct Budget(pub(crate) sandcell::Budget);

#[pymethods]
impl Budget {
    #[new]
    fn new() -> Self {
        Self(sandcell::Budget::new())
    }

    fn name(&self) -> Option<&str> {
        self.0.name()
    }

    fn spent(&self, py: Python<'_>, tool: &str, argument: Option<&str>) -> PyResult<String> {
        detached(py, || self.0.spent(tool, argument))
    }

    fn start_again(&self) {
        self.0.start_again();
    }
}
