//! The options that a code tool refuses, in any language.

use crate::{Error, Mode, Policy, Result};

const FEWEST_CHARS: i64 = 200;

/// Refuses a limit on a run's text that leaves no room to tell of a failure.
pub fn check_max_chars(max_chars: i64) -> Result<()> {
    if max_chars < FEWEST_CHARS {
        let why = format!("max_chars must be {FEWEST_CHARS} or more, not {max_chars}");
        return Err(Error::Usage(why));
    }
    Ok(())
}

/// Refuses a policy whose proposals would be lost. `fix` says how a host in the caller's language
/// gives a store or a receiver of results.
pub fn check_receiver(policy: &Policy, has_receiver: bool, fix: &str) -> Result<()> {
    if !has_receiver && policy.rules().values().any(|rule| rule.mode() == Mode::Stage) {
        let why = "the policy has `stage` rules, but nobody would receive the proposals";
        return Err(Error::Usage(format!("{why}; {fix}")));
    }
    Ok(())
}
