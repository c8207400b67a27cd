//! One benchmark as a page that needs no other file.

use maud::{DOCTYPE, Markup, html};

use super::plot;
use super::summary::Summary;

const STYLE: &str = "body { font: 15px sans-serif; margin: 2em; color: #1f2328 } svg { max-width: 100% } \
    table { border-collapse: collapse } td, th { padding: .3em 1em; border-bottom: 1px solid #d0d7de } \
    td { text-align: right } tbody th { text-align: left; font-weight: normal; white-space: pre }";

pub fn render(benchmark: &str, setting: &str, summary: &Summary) -> Markup {
    let cells = summary.cells();
    html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { "loadtest " (benchmark) } style { (STYLE) } }
            body {
                h1 { (benchmark) }
                p { code { (setting) } }
                p { "Each value is the median of the runs, with their range." }
                (plot::render(summary))
                table {
                    thead { tr { @for cell in &cells[0] { th { (cell) } } } }
                    tbody {
                        @for line in &cells[1..] {
                            tr { th scope="row" { (line[0]) } @for cell in &line[1..] { td { (cell) } } }
                        }
                    }
                }
            }
        }
    }
}
