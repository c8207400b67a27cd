//! Writing quantities, so that the apiserver reads back the same amount.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, DECIMALS, MOST_BINARY, Notation, ONE, Quantity};

/// The last multiple of three that Kubernetes reads as an exponent without wrapping around.
const LARGEST_EXPONENT: i64 = i32::MAX as i64 - 1;

/// The canonical form: a whole number with the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.digits == 0 {
            return f.write_str("0");
        }
        let suits_binary = self.digits % ONE == 0 && (1024 * ONE..=MOST_BINARY).contains(&self.digits.abs());
        if self.notation == Notation::Binary && suits_binary {
            let (number, steps) = factor_out(self.digits / ONE, 1024);
            return write!(f, "{number}{}", BINARY_SUFFIXES[steps]);
        }
        let (number, tens) = factor_out(self.digits, 10);
        let power = self.scale + tens as i64 - DECIMALS;
        let exponent = (power - power.rem_euclid(3)).min(LARGEST_EXPONENT);
        write!(f, "{number}{}", "0".repeat((power - exponent) as usize))?;
        match DECIMAL_SUFFIXES.get((exponent + DECIMALS) as usize / 3) {
            Some(suffix) if self.notation != Notation::Exponent || exponent == 0 => f.write_str(suffix),
            // Also past the last suffix: the apiserver would store `1000E` as `1`.
            _ => write!(f, "e{exponent}"),
        }
    }
}

/// What is left of a number other than zero, and how often `base` went into it.
fn factor_out(mut number: i128, base: i128) -> (i128, usize) {
    let mut times = 0;
    while number % base == 0 {
        (number, times) = (number / base, times + 1);
    }
    (number, times)
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
