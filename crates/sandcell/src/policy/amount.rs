//! The numbers that ceilings bound.

use std::fmt;

use bigdecimal::{BigDecimal, Signed};

/// The bound on an amount's digits and exponent. It admits every float, and keeps a script from
/// asking for arithmetic on `1e999999999`.
const MOST_DIGITS: u64 = 400;

/// An exact decimal that is finite and not negative.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Amount(pub(super) BigDecimal);

impl Amount {
    pub(super) fn parse(text: &str) -> Option<Self> {
        decimal(text).filter(|number| !number.is_negative()).map(Self)
    }
}

/// The finite number that the text spells.
pub(super) fn decimal(text: &str) -> Option<BigDecimal> {
    if text.len() as u64 > MOST_DIGITS {
        return None;
    }
    let number: BigDecimal = text.parse().ok()?;
    (number.fractional_digit_count().unsigned_abs() <= MOST_DIGITS).then_some(number)
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.normalized().write_plain_string(f)
    }
}
