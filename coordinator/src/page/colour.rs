//! A worker's colour. It follows from the name alone, so it is the same whoever else is up, and on every replica.

use bulkhead_model::shard::hash_name;

/// Okabe and Ito's, which the colour-blind can tell apart.
const PALETTE: [&str; 7] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"];

/// The palette goes to the first of a numbered series. Beyond it, steps of the golden angle keep hues apart.
pub fn colour(worker: Option<&str>) -> String {
    let Some(name) = worker else { return "#8b929c".to_owned() };
    let number = name[name.trim_end_matches(|it: char| it.is_ascii_digit()).len()..].parse::<u16>().ok();
    match number.and_then(|number| PALETTE.get(usize::from(number))) {
        Some(colour) => (*colour).to_owned(),
        None => {
            let hue =
                number.map_or((hash_name(name) % 360) as f64, |number| f64::from(number) * 137.508 % 360.0);
            format!("hsl({hue:.0} 58% 54%)")
        }
    }
}
