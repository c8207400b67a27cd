//! Resource quantities, such as `250m` and `1.5Gi`. Their sums must print as the apiserver prints them.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Add;
use std::str::FromStr;

use bulkhead_runtime::Name;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const ONE: i128 = 1_000_000_000;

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

/// Exact to a billionth, as in Kubernetes, and saturating near 10^29. Comparisons ignore the notation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    billionths: i128,
    notation: Notation,
}

impl Quantity {
    /// Equal only for quantities that are also written alike.
    pub fn with_notation(self) -> impl Eq + std::hash::Hash {
        (self.billionths, self.notation)
    }

    pub fn from_units(units: i64) -> Self {
        Self { billionths: i128::from(units) * ONE, notation: Notation::Decimal }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { billionths: i128::from(millis) * (ONE / 1000), notation: Notation::Decimal }
    }

    /// The same amount, printed with `Ki`, `Mi` and so on.
    pub fn in_binary(self) -> Self {
        Self { notation: Notation::Binary, ..self }
    }

    /// The next whole number, unless it is one.
    pub fn rounded_up(self) -> Self {
        Self { billionths: self.billionths.saturating_add(ONE - 1).div_euclid(ONE) * ONE, ..self }
    }

    /// Rounded up.
    pub fn units(self) -> i128 {
        self.rounded_up().billionths / ONE
    }

    /// In thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        let magnitude = self.billionths.unsigned_abs().div_ceil(ONE as u128 / 1000);
        i64::try_from(magnitude).unwrap_or(i64::MAX) * self.billionths.signum() as i64
    }
}

/// The sum keeps the notation of its first term that is not zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let notation = if self.billionths == 0 { other.notation } else { self.notation };
        Self { billionths: self.billionths.saturating_add(other.billionths), notation }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.billionths == other.billionths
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
        self.billionths.cmp(&other.billionths)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a quantity")]
pub struct NotAQuantity;

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) = unsigned
            .split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(NotAQuantity);
        }
        let position =
            |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as u32);
        let (notation, factor, exponent) = match (position(&DECIMAL_SUFFIXES), position(&BINARY_SUFFIXES)) {
            (Some(at), _) => (Notation::Decimal, 1, i64::from(at) * 3 - 9),
            (_, Some(at)) => (Notation::Binary, 1024u128.pow(at), 0),
            _ => {
                let exponent: Option<i32> =
                    suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse().ok());
                (Notation::Exponent, 1, exponent.ok_or(NotAQuantity)?.into())
            }
        };
        // Further digits cannot matter, and would overflow.
        let fraction = &fraction[..fraction.len().min(18)];
        let digits = whole.bytes().chain(fraction.bytes());
        let mantissa =
            digits.fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
        let shift = exponent + 9 - fraction.len() as i64;
        let power = 10u128.saturating_pow(shift.unsigned_abs().min(64) as u32);
        let scaled = mantissa.saturating_mul(factor);
        let magnitude = if shift < 0 { scaled.div_ceil(power) } else { scaled.saturating_mul(power) };
        let magnitude = i128::try_from(magnitude).unwrap_or(i128::MAX);
        Ok(Self { billionths: if text.starts_with('-') { -magnitude } else { magnitude }, notation })
    }
}

/// The canonical form: a whole number with the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduce = |mut amount: i128, base: i128, most: usize| {
            let mut steps = 0;
            while steps < most && amount % base == 0 {
                (amount, steps) = (amount / base, steps + 1);
            }
            (amount, steps)
        };
        let (thousands, steps) = reduce(self.billionths, 1000, DECIMAL_SUFFIXES.len() - 1);
        match self.notation {
            _ if self.billionths == 0 => f.write_str("0"),
            Notation::Binary
                if self.billionths % ONE == 0 && self.billionths.unsigned_abs() >= 1024 * ONE as u128 =>
            {
                let (amount, steps) = reduce(self.billionths / ONE, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{amount}{}", BINARY_SUFFIXES[steps])
            }
            Notation::Exponent if steps != 3 => write!(f, "{thousands}e{}", steps as i64 * 3 - 9),
            _ => write!(f, "{thousands}{}", DECIMAL_SUFFIXES[steps]),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Name::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn prints_in_canonical_form() {
        let cases = [
            ("0Gi", "0"),
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("0.5Ki", "512"),
            ("2000", "2k"),
            ("12e5", "1200e3"),
            ("1E", "1E"),
            ("0.1n", "1n"),
            ("-.25", "-250m"),
        ];
        for (text, canonical) in cases {
            assert_eq!(quantity(text).to_string(), canonical, "{text}");
        }
        assert_eq!((Quantity::default() + quantity("512Mi") + quantity("536870912")).to_string(), "1Gi");
        assert_eq!((quantity("1100u").millis(), quantity("1e40").millis()), (2, i64::MAX));
    }

    #[test]
    fn whatever_parses_prints_as_the_same_amount() {
        let pieces =
            ["0", "1", "25", "1024", "999999999999", ".", "-", "+", "e", "E", "Ki", "Ei", "m", "n", "G", " "];
        let mut rng = StdRng::seed_from_u64(1);
        let texts = (0..20_000).map(|_| {
            (0..rng.random_range(0..5)).map(|_| pieces[rng.random_range(0..pieces.len())]).collect::<String>()
        });
        let parsed: Vec<Quantity> = texts.filter_map(|text| text.parse().ok()).collect();
        assert!(parsed.len() > 1000);
        for amount in parsed {
            assert_eq!(quantity(&amount.to_string()), amount);
        }
        for text in ["", "Gi", "1.2.3", "1 Gi", "1KiB", "1e"] {
            assert_eq!(text.parse::<Quantity>(), Err(NotAQuantity), "{text}");
        }
    }
}
