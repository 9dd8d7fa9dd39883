//! The one page that a security reviewer reads.

use std::fmt;

use super::{Budget, Limit, Policy, Rule};

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.review(None))
    }
}

impl Policy {
    /// The one-page review, for sessions that have this budget. `Display` gives it for none.
    pub fn review(&self, budget: Option<&Budget>) -> String {
        let mounts = self.mounts().iter().map(|(name, path)| {
            let note = if path.exists() { "" } else { " (missing)" };
            (name.clone(), format!("{}{note}", path.display()))
        });
        let network = (self.0.network.entries().iter())
            .map(|entry| (format!("{}{}", entry.site, entry.prefix), entry.method_list()));
        let credentials = self
            .credentials()
            .map(|(host, header, secret)| (host, format!("{header} from ${}", secret.variable())));
        let mut rules: Vec<_> =
            self.rules().iter().map(|(key, rule)| (key.clone(), rule.to_string())).collect();
        if !self.rules().contains_key("*") {
            let default = "allow; ask if it is imported and not read-only";
            rules.push(("any other tool".to_owned(), default.to_owned()));
        }
        let limits = Limit::ALL.map(|limit| (limit.name().to_owned(), self.limits().show(limit)));

        let totals = match budget.and_then(Budget::name) {
            Some(name) => format!("kept in the stored budget {name:?}, which all processes share"),
            None => format!("{IN_MEMORY}, unless the session has a stored budget"),
        };

        let mut sections = vec![
            section("Mounts (read-only)", mounts.collect()),
            section("Network", network.collect()),
            section(
                "Credentials (added by the host, over HTTPS or loopback)",
                credentials.collect(),
            ),
            section("Tools (an exact name wins, then the strictest glob)", rules),
        ];
        if self.rules().values().any(Rule::has_totals) {
            sections.push(format!("Totals\n  {}", escape(&totals)));
        }
        sections.push(section("Limits", limits.into()));
        sections.join("\n\n")
    }
}

const IN_MEMORY: &str = "each total starts again with the process";

/// The rule in the words of the policy's review.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = vec![self.mode().name().to_owned()];
        words.extend(self.max().map(|(name, max)| format!("{name} at most {max} per call")));
        for part in self.parts() {
            let per = part.per_period();
            words.extend(part.total_words());
            words.extend(part.max_calls().map(|calls| format!("calls at most {calls}{per}")));
        }
        words.extend(self.is_signed().then(|| "negative amounts count by their size".into()));
        words.extend(self.unique_sets().map(|it| format!("unique by {}", it.join(" and "))));
        f.write_str(&words.join("; "))
    }
}

impl Rule {
    /// The rule as the reviewer of a proposal reads it, who may be relying on its totals.
    pub(crate) fn describe(&self, budget: &Budget) -> String {
        match self.has_totals() && budget.name().is_none() {
            true => format!("{self}; {IN_MEMORY}"),
            false => self.to_string(),
        }
    }

    /// The arguments that a proposal's rule bounds. A store keeps that rule only in these words.
    #[doc(hidden)]
    pub fn bounded_in(words: &str) -> Vec<&str> {
        let ceilings = words.split("; ").filter_map(|it| it.rsplit_once(" at most "));
        // A bare number is that of `max_calls`.
        ceilings.filter(|(_, most)| most.contains(' ')).map(|(argument, _)| argument).collect()
    }
}

fn section(title: &str, rows: Vec<(String, String)>) -> String {
    if rows.is_empty() {
        return format!("{title}\n  none");
    }
    let rows: Vec<_> = rows.iter().map(|(name, text)| (escape(name), escape(text))).collect();
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let lines: String =
        rows.iter().map(|(name, text)| format!("\n  {name:width$}  {text}")).collect();
    format!("{title}{lines}")
}

/// Escapes line breaks, terminal escapes and changes of text direction, any of which could forge
/// part of the page.
fn escape(text: &str) -> String {
    let escape =
        |c: char| if c.is_ascii_graphic() { c.into() } else { c.escape_debug().to_string() };
    text.chars().map(escape).collect()
}
