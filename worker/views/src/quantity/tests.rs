use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::parse::NotAQuantity;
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
    for text in ["", "1.2.3", "1 Gi", "1KiB", "1e", "1e9223372036854775808"] {
        assert_eq!(text.parse::<Quantity>(), Err(NotAQuantity), "{text}");
    }
}

#[test]
fn odd_texts_mean_what_they_do_to_the_apiserver() {
    let cases = [
        ("1e4294967296", "1"),
        ("5E-4294967293", "5e3"),
        ("1e9223372036854775807", "100e-3"),
        ("1e-2000000000", "1e-9"),
        ("0e2000000000", "0"),
        ("1e2147483647", "10e2147483646"),
        ("1e30", "1e30"),
        ("1.0000000000000000000000000000000000000000001", "1000000001n"),
        ("0.00000000000000000000000000000000000000000012e45", "120"),
        ("0.0000000000000000000001Ei", "115293n"),
        ("16Ei", "9223372036854775807"),
        ("+1.", "1"),
        ("Gi", "0"),
    ];
    for (text, canonical) in cases {
        assert_eq!(quantity(text).to_string(), canonical, "{text}");
    }
    let bare: Vec<Quantity> = serde_json::from_str(r#"[3, -3, 0.25, " 1k "]"#).unwrap();
    assert_eq!(bare, ["3", "-3", "250m", "1000"].map(quantity));
}

#[test]
fn huge_amounts_add_up_and_compare() {
    let sum = |one, other| (quantity(one) + quantity(other)).to_string();
    assert_eq!(sum("1e30", "2e30"), "3e30");
    assert_eq!(sum("1e30", "1m"), "1000000000000000000000000000000001e-3");
    assert_eq!(sum("1e900", "-1e900"), "0");
    assert_eq!(sum("999E", "1E"), "1e21");
    assert_eq!(sum("7Ei", "7Ei"), "16140901064495857664");
    assert!(quantity("1e2000000000") + quantity("1n") > quantity("1e2000000000"));

    let rising = ["-1e40", "-9e39", "-1", "0", "1n", "9e27", "1e28", "2e30", "1e31", "1e2000000000"];
    assert!(rising.map(quantity).is_sorted_by(|low, high| low < high));
    assert_eq!(quantity("10e39"), quantity("1e40"));
    assert_eq!((quantity("1e28").units(), quantity("-1e99").millis()), (i64::MAX.into(), -i64::MAX));
    assert_eq!(["1e99", "1.5"].map(|text| quantity(text).rounded_up()), ["1e99", "2"].map(quantity));
}

#[test]
fn sums_and_order_are_those_of_integers_at_any_exponent() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..2000 {
        let exponent: i32 = rng.random_range(-9..60) * [1, 1, 1_000_000][rng.random_range(0..3)];
        let at_exponent = |number: i128| quantity(&format!("{number}e{}", exponent.max(-9)));
        let [one, other] = [(); 2].map(|()| i128::from(rng.random::<i64>() >> rng.random_range(0..64)));
        assert_eq!(at_exponent(one) + at_exponent(other), at_exponent(one + other));
        assert_eq!(at_exponent(one).cmp(&at_exponent(other)), one.cmp(&other));
    }
}
