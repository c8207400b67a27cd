//! Reading quantities: every text that the apiserver accepts, with the value that it has there.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

use super::{
    BINARY_SUFFIXES, DECIMAL_SUFFIXES, DECIMALS, DIGITS_LIMIT, MOST_BINARY, Notation, ONE, Quantity,
};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a quantity")]
pub struct NotAQuantity;

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) = unsigned
            .split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        // Both may be empty: `Gi` and `-` are zero.
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.is_empty() || fraction.contains('.') {
            return Err(NotAQuantity);
        }
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let amount = match (position(&DECIMAL_SUFFIXES), position(&BINARY_SUFFIXES)) {
            (Some(at), _) => decimal(whole, fraction, at as i64 * 3 - DECIMALS, Notation::Decimal),
            (_, Some(at)) => binary(whole, fraction, 1024u128.pow(at as u32)),
            _ => {
                let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse().ok());
                decimal(whole, fraction, exponent.ok_or(NotAQuantity)?, Notation::Exponent)
            }
        };
        Ok(if text.starts_with('-') { Self { digits: -amount.digits, ..amount } } else { amount })
    }
}

fn decimal(whole: &str, fraction: &str, exponent: i64, notation: Notation) -> Quantity {
    let (mut digits, mut dropped, mut is_inexact) = (0, 0, false);
    for digit in digits_of(whole).chain(digits_of(fraction)) {
        if digits < DIGITS_LIMIT / 10 {
            digits = digits * 10 + i128::from(digit);
        } else {
            dropped += 1;
            is_inexact |= digit != 0;
        }
    }
    // Kubernetes holds the exponent in 32 bits and lets it wrap around, so `1e4294967296` is 1.
    let exponent = i64::from(exponent.wrapping_sub(fraction.len() as i64) as i32);
    Quantity::new(digits + i128::from(is_inexact), exponent + dropped + DECIMALS, notation)
}

fn binary(whole: &str, fraction: &str, factor: u128) -> Quantity {
    let unit = factor * ONE.cast_unsigned();
    let units =
        digits_of(whole).fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(digit.into()));
    let rest = digits_of(fraction).rfold(0, |sum, digit| (u128::from(digit) * unit + sum).div_ceil(10));
    let billionths =
        units.saturating_mul(unit).saturating_add(rest).min(MOST_BINARY.cast_unsigned()).cast_signed();
    let notation = if (1..ONE).contains(&billionths) { Notation::Decimal } else { Notation::Binary };
    Quantity::new(billionths, 0, notation)
}

fn digits_of(text: &str) -> impl DoubleEndedIterator<Item = u8> {
    text.bytes().map(|digit| digit - b'0')
}

/// The apiserver sends texts, but a metrics API may send a bare number, which Kubernetes' clients accept.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber)
    }
}

struct TextOrNumber;

impl de::Visitor<'_> for TextOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}
