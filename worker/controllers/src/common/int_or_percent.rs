//! Amounts that are a number or a percentage, such as maxUnavailable.

use bulkhead_runtime::Name;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum IntOrPercent {
    Int(i32),
    Percent(Name),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("invalid value for IntOrString: {0:?} is not a percentage")]
pub struct NotAPercentage(Name);

impl IntOrPercent {
    pub fn rounded_down(&self, total: i32) -> Result<i32, NotAPercentage> {
        self.of(total, 0)
    }

    pub fn rounded_up(&self, total: i32) -> Result<i32, NotAPercentage> {
        self.of(total, 99)
    }

    fn of(&self, total: i32, bias: i64) -> Result<i32, NotAPercentage> {
        let text = match self {
            Self::Int(amount) => return Ok(*amount),
            Self::Percent(text) => text,
        };
        let percent: Option<i64> = text.strip_suffix('%').and_then(|digits| digits.parse().ok());
        let hundredths = percent.ok_or_else(|| NotAPercentage(text.clone()))?.saturating_mul(total.into());
        Ok((hundredths.saturating_add(bias) / 100).try_into().unwrap_or(i32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_round_as_asked_and_numbers_stay() {
        let quarter = IntOrPercent::Percent("25%".into());
        assert_eq!(
            (quarter.rounded_down(5), quarter.rounded_up(5), quarter.rounded_up(4)),
            (Ok(1), Ok(2), Ok(1))
        );
        assert_eq!(IntOrPercent::Int(3).rounded_down(100), Ok(3));
        assert_eq!(IntOrPercent::Percent("999999999999%".into()).rounded_up(5), Ok(i32::MAX));
        assert!(IntOrPercent::Percent("25".into()).rounded_up(5).is_err());
    }
}
