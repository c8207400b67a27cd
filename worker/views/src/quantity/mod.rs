//! Resource quantities, such as `250m` and `1.5Gi`. Each text means what it does to the apiserver, and sums print as
//! the apiserver prints them. The cost follows the length of a text, never the number that it spells.

mod parse;
mod print;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::ops::Add;

/// Amounts are counted in billionths.
const DECIMALS: i64 = 9;
const ONE: i128 = 1_000_000_000;
/// Digits stay below this, so that no sum of two overflows.
const DIGITS_LIMIT: i128 = 10i128.pow(37);
/// Kubernetes reads no more than this from a text with a binary suffix.
const MOST_BINARY: i128 = i64::MAX as i128 * ONE;

/// From 10^-9 up, in steps of a thousand.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Exact to a billionth, as in Kubernetes, up to 10^28. Beyond that it keeps 37 digits, rounded away from zero.
/// Comparisons ignore the notation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    /// The amount is `digits` times 10^`scale` billionths.
    digits: i128,
    /// As small as the digits allow and never negative, so each amount has one form.
    scale: i64,
    notation: Notation,
}

/// Divides by 10^`places`, rounding away from zero.
fn drop_places(digits: i128, places: i64) -> i128 {
    let divisor = 10u128.saturating_pow(places.try_into().unwrap_or(u32::MAX));
    digits.unsigned_abs().div_ceil(divisor).cast_signed() * digits.signum()
}

impl Quantity {
    fn new(digits: i128, scale: i64, notation: Notation) -> Self {
        let (mut digits, mut scale) = match scale {
            _ if digits == 0 => (0, 0),
            ..0 => (drop_places(digits, -scale), 0),
            _ => (digits, scale),
        };
        while digits.abs() >= DIGITS_LIMIT {
            (digits, scale) = (drop_places(digits, 1), scale + 1);
        }
        while scale > 0 && digits.abs() < DIGITS_LIMIT / 10 {
            (digits, scale) = (digits * 10, scale - 1);
        }
        Self { digits, scale, notation }
    }

    /// Equal only for quantities that are also written alike.
    pub fn with_notation(self) -> impl Eq + std::hash::Hash {
        (self.digits, self.scale, self.notation)
    }

    pub fn from_units(units: i64) -> Self {
        Self { digits: i128::from(units) * ONE, ..Self::default() }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { digits: i128::from(millis) * (ONE / 1000), ..Self::default() }
    }

    /// The same amount, printed with `Ki`, `Mi` and so on.
    pub fn in_binary(self) -> Self {
        Self { notation: Notation::Binary, ..self }
    }

    /// To a whole number, away from zero.
    pub fn rounded_up(self) -> Self {
        match self.scale {
            DECIMALS.. => self,
            scale => Self::new(drop_places(self.digits, DECIMALS - scale), DECIMALS, self.notation),
        }
    }

    /// Rounded away from zero, and saturating at the range of an `i64`, so that sums of them cannot overflow.
    pub fn units(self) -> i128 {
        self.saturating_count(DECIMALS).into()
    }

    /// In thousandths, rounded away from zero, and saturating.
    pub fn millis(self) -> i64 {
        self.saturating_count(DECIMALS - 3)
    }

    /// In steps of 10^`places` billionths. Whatever has a scale is far out of range.
    fn saturating_count(self, places: i64) -> i64 {
        drop_places(self.digits, places).clamp((-i64::MAX).into(), i64::MAX.into()) as i64
    }

    fn sort_key(self) -> (i64, i128) {
        (self.scale * self.digits.signum() as i64, self.digits)
    }
}

/// The sum keeps the notation of its first term that is not zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let notation = if self.digits == 0 { other.notation } else { self.notation };
        let scale = self.scale.max(other.scale);
        let aligned = |term: Self| match scale - term.scale {
            0 => term.digits,
            places => drop_places(term.digits, places),
        };
        Self::new(aligned(self) + aligned(other), scale, notation)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.sort_key() == other.sort_key()
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}
