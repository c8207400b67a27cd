//! A small bar chart for each figure: the median as a bar, and the range as a line.

use maud::{Markup, html};

use super::summary::{Figure, Summary};
use crate::contender::Contender;

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 410;
const LINE_HEIGHT: usize = 22;
const MARGIN: usize = 16;
const NAME_WIDTH: f64 = 95.0;
const LONGEST_BAR: f64 = 230.0;

pub fn render(summary: &Summary) -> Markup {
    let figures: Vec<_> = summary.figures.iter().filter(|figure| !figure.label.starts_with(' ')).collect();
    let bars = figures.iter().map(|figure| figure.engines.len()).max().unwrap_or(0);
    let panel_height = (bars + 1) * LINE_HEIGHT + MARGIN;
    let (width, height) =
        (COLUMNS * PANEL_WIDTH + MARGIN, figures.len().div_ceil(COLUMNS) * panel_height + MARGIN);
    html! {
        svg xmlns="http://www.w3.org/2000/svg" role="img" width=(width) height=(height)
            viewBox={"0 0 " (width) " " (height)} font-family="sans-serif" font-size="13" fill="#1f2328" {
            title { "Medians and ranges, by engine" }
            rect width=(width) height=(height) fill="white" {}
            @for (place, figure) in figures.iter().enumerate() {
                @let (x, y) = (place % COLUMNS * PANEL_WIDTH + MARGIN, place / COLUMNS * panel_height + MARGIN);
                g transform={"translate(" (x) " " (y) ")"} { (panel(figure)) }
            }
        }
    }
}

fn panel(figure: &Figure) -> Markup {
    let largest = figure.engines.values().map(|spread| spread.max).fold(f64::MIN_POSITIVE, f64::max);
    let length = |value: f64| (value.max(0.0) / largest * LONGEST_BAR).round();
    html! {
        text y="13" font-weight="bold" { (figure.label) }
        @for (line, (engine, spread)) in figure.engines.iter().enumerate() {
            g transform={"translate(" (NAME_WIDTH) " " ((line + 1) * LINE_HEIGHT) ")"} {
                text x=(-NAME_WIDTH) y="13" { (engine.name()) }
                rect width=(length(spread.median)) height="16" fill=(colour(*engine)) {}
                line x1=(length(spread.min)) x2=(length(spread.max)) y1="8" y2="8" stroke="#1f2328" {}
                text x=(length(spread.max) + 6.0) y="13" { (format!("{:.*}", figure.decimals, spread.median)) }
            }
        }
    }
}

fn colour(engine: Contender) -> &'static str {
    match engine {
        Contender::Bulkhead | Contender::Existing => "#2f81f7",
        Contender::TunedStock => "#8c959f",
        Contender::DefaultStock | Contender::Floor => "#c8ced4",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::summary::tests::summary;

    #[test]
    fn bars_are_to_scale_and_labels_stay_text() {
        let plot = render(&summary("<b>", &[(Contender::TunedStock, 8.0), (Contender::Bulkhead, 4.0)])).0;
        for part in [r#"<rect width="230""#, r#"<rect width="115""#, "&lt;b&gt;"] {
            assert!(plot.contains(part), "{part} is not in {plot}");
        }
    }
}
