//! Markup that several sections use. maud escapes all that is not `PreEscaped`.

use maud::{Markup, html};

use super::colour::colour;
use crate::jaeger::{JaegerUrl, Traces};

/// Each cell carries its heading, which a narrow screen shows beside it.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    html! {
        table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody {
                @for row in rows {
                    tr { @for (heading, cell) in headings.iter().zip(row) { td data-heading=(heading) { (cell) } } }
                }
            }
        }
    }
}

pub fn text(value: impl ToString) -> Markup {
    html! { (value.to_string()) }
}

pub fn worker(name: Option<&str>) -> Markup {
    html! {
        span .worker {
            svg .dot viewBox="-1 -1 2 2" aria-hidden="true" { circle r="1" fill=(colour(name)) {} }
            (name.unwrap_or("nobody"))
        }
    }
}

pub fn traces(jaeger: Option<&JaegerUrl>, traces: Traces) -> Markup {
    html! { @if let Some(jaeger) = jaeger { a href=(jaeger.search(traces)) { "traces" } } }
}
