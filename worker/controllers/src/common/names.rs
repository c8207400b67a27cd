//! Names that are derived from another object's, such as `web-0`, made to fit where they are used.
//!
//! One that fits stays as it is, and so is the one that stock makes. Results are stored, and must never change.

use std::hash::Hasher;

use bulkhead_runtime::Name;
use compact_str::format_compact;
use fnv::FnvHasher;

/// Of a label's value, and of a host name.
pub const LONGEST_LABEL: usize = 63;
pub const LONGEST_NAME: usize = 253;

/// The digits of a 32-bit number: an ordinal, an index, a time or a hash.
const LONGEST_SUFFIX: usize = 10;

pub fn fit(name: &str, limit: usize) -> Name {
    if name.len() <= limit { name.into() } else { shorten(name, limit) }
}

/// Like [`fit`], for a name that becomes a host name or the start of one, and so can have no dots.
pub fn fit_as_host(name: &str, limit: usize) -> Name {
    if name.contains('.') { shorten(name, limit).replace('.', "-").into() } else { fit(name, limit) }
}

/// Keeps the start and the suffix. A digest of what precedes the suffix keeps owners with one start apart.
fn shorten(name: &str, limit: usize) -> Name {
    let suffix_at = name.rfind('-').filter(|dash| name.len() - dash - 1 <= LONGEST_SUFFIX);
    let (stem, suffix) = name.split_at(suffix_at.unwrap_or(name.len()));
    let mut digest = FnvHasher::default();
    digest.write(stem.as_bytes());
    let ending = format!("-{:08x}{suffix}", digest.finish() as u32);
    let start = &stem[..stem.floor_char_boundary(limit.saturating_sub(ending.len()))];
    format_compact!("{}{ending}", start.trim_end_matches(['.', '-']))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_name_that_fits_stays_and_a_longer_one_keeps_its_suffix() {
        assert_eq!(fit("a.b-0", 5), "a.b-0");
        assert_eq!(fit("foobar-foobar-12", 15), "foo-782e9686-12");
        assert_eq!(fit_as_host("a.b-0", LONGEST_LABEL), "a-b-0466522c-0");
    }

    #[test]
    fn results_are_valid_and_distinct() {
        let is_label = |part: &str| !part.is_empty() && !part.starts_with('-') && !part.ends_with('-');
        let (mut rng, mut sources) = (StdRng::seed_from_u64(1), HashMap::new());
        for _ in 0..2000 {
            let words = (0..rng.random_range(20..70)).map(|_| ["aa", "a.a", "a-a"][rng.random_range(0..3)]);
            let stem: String = words.collect();
            let name = format!("{stem}-{}", u32::MAX >> rng.random_range(0..32));
            let (fitted, host) = (fit(&name, LONGEST_LABEL), fit_as_host(&name, LONGEST_LABEL));
            assert!(fitted.len() <= LONGEST_LABEL && fitted.split('.').all(is_label), "{fitted}");
            assert!(host.len() <= LONGEST_LABEL && !host.contains('.') && is_label(&host), "{host}");
            assert_eq!(sources.entry(host).or_insert(name.clone()), &name);
        }
    }
}
