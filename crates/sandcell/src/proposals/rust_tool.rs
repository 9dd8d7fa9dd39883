//! Approves a proposal with the tools of a Rust host.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Action, Binder, Ending, Proposal, Source};
use crate::{Arguments, Result, Tool, ToolError, Value};

impl Proposal {
    /// Runs its tool, found by name in `tools`, unless it is no longer pending. `by` names the
    /// person, for the audit log. Edits to documents need no tools.
    ///
    /// A tool that fails is no error here: see the [`status`](Self::status) of what is returned.
    pub fn approve(&self, by: &str, tools: &[Tool]) -> Result<Self> {
        let tool = tools.iter().rfind(|tool| tool.spec.name == self.tool());
        let Some((claim, action)) = self.claim(Some(by), tool.as_ref(), &mut || true)? else {
            return self.refreshed();
        };
        let ended = catch_unwind(AssertUnwindSafe(|| match action {
            Action::Call((tool, arguments)) => (tool.function)(&arguments),
            Action::Save(save) => {
                save.save().map_err(|it| ToolError::new("OSError", it.to_string()))
            }
        }));
        let mut value = None;
        match ended {
            Ok(Ok(returned)) => {
                value = Value::encode(&returned, u64::MAX).ok();
                claim.finish(Ending::Applied(value.as_deref()))
            }
            Ok(Err(ToolError { type_name, message })) => {
                claim.finish(Ending::Failed(&format!("{type_name}: {message}")))
            }
            Err(_) => {
                claim.finish(Ending::Unknown("the tool panicked; check whether it took effect"))
            }
        }?;
        // A store without payloads has not kept the value, but this caller may still have it.
        let mut now = self.refreshed()?;
        now.record.value = value;
        Ok(now)
    }
}

impl<'a> Binder for &'a Tool {
    type Call = (&'a Tool, Arguments);

    fn fingerprint(&self) -> Result<String> {
        Ok(Tool::fingerprint(self))
    }

    /// A Rust tool has no validators, so it is always given the arguments as the script sent them.
    fn bind(&self, source: Source<'_>) -> Result<Option<(Vec<u8>, Self::Call)>> {
        let Source::Sent(sent) = source else { return Ok(None) };
        Ok(Arguments::decode(sent).and_then(|arguments| {
            let shown = Tool::bind(self, &arguments).ok()?.encode(u64::MAX).ok()?;
            Some((shown, (*self, arguments)))
        }))
    }
}
