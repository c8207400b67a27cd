//! The sections that show what workers have found: `top`, `diff` and the answer to a search.

use bulkhead_model::shard::Space;
use bulkhead_proto::insight::{Explained, Explanation, Tenant};
use maud::{Markup, html};

use super::colour::colour;
use super::parts::{table, text, traces, worker};
use super::snapshot::{Found, ShownDiff, Snapshot};
use crate::jaeger::{JaegerUrl, Traces};
use crate::status::counted;

pub fn top(Snapshot { top, owners, fleet, .. }: &Snapshot, jaeger: Option<&JaegerUrl>) -> Markup {
    let highest = top.namespaces.iter().flat_map(|tenant| &tenant.history).copied().fold(1.0, f32::max);
    let row = |(tenant, owner): (&Tenant, &Option<String>)| {
        let (name, owner) = (tenant.name.as_str(), owner.as_deref().filter(|_| !tenant.name.is_empty()));
        [
            html! {
                @if name.is_empty() { span .note { "cluster-scoped" } } @else { (name) }
                @if fleet.pins.contains_key(name) { " " span .note { "pinned" } }
            },
            text(format!("{:.1}", tenant.writes_per_second)),
            plot(&tenant.history, highest, owner),
            text(format!("{:.1}", tenant.reconciles_per_second)),
            text(format!("{:.1}", tenant.errors_per_second)),
            text(format!("{:.0} ms", tenant.queue_wait_seconds * 1e3)),
            text(tenant.cached_objects),
            html! {
                @if let Some(culprit) = &tenant.busiest {
                    @if let Some(object) = &culprit.object { (object.kind) " " (object.name) " " }
                    span .note { (culprit.controller) }
                }
            },
            html! { @if !name.is_empty() { (worker(owner)) } },
            html! { @if !name.is_empty() { (traces(jaeger, Traces::Namespace(name))) } },
        ]
    };
    let headings = [
        "Namespace",
        "Writes/s",
        "Last 3 min",
        "Reconciles/s",
        "Errors/s",
        "Queue wait",
        "Objects",
        "Most from",
        "Owner",
        "",
    ];
    html! {
        section #busiest .wide {
            h2 { "Busiest namespaces" }
            (table(headings, top.namespaces.iter().zip(owners).map(row)))
            @for problem in &top.problems { p .note { "Incomplete: " (problem) "." } }
        }
    }
}

/// All plots have one scale.
fn plot(history: &[f32], highest: f32, owner: Option<&str>) -> Markup {
    let history = if history.len() < 2 { &[0.0; 2] } else { history };
    let point = |(at, rate): (usize, &f32)| {
        format!("{:.1},{:.1}", 100.0 * at as f32 / (history.len() - 1) as f32, 19.0 - 18.0 * rate / highest)
    };
    let points: Vec<_> = history.iter().enumerate().map(point).collect();
    let label = format!("Up to {:.1} writes a second", history.iter().copied().fold(0.0, f32::max));
    html! {
        svg .plot viewBox="0 0 100 20" role="img" aria-label=(label) {
            polyline points=(points.join(" ")) stroke=(colour(owner)) {}
        }
    }
}

pub fn diff(ShownDiff { age, lines, unlisted, unjudged }: &ShownDiff) -> Markup {
    html! {
        section #diff .wide {
            h2 { "What a takeover would write" }
            @if lines.is_empty() && *unlisted == 0 { p { "Nothing." } }
            ul { @for line in lines { li { (line) } } }
            @if *unlisted > 0 {
                p { (counted(*unlisted as usize, "write")) " beyond this list, or to objects that you may not list." }
            }
            @if !unjudged.is_empty() { p .warning { "Not judged: " (unjudged.join(", ")) "." } }
            p .note { "As of " (age.as_secs()) " s ago. " code { "bulkhead diff" } " looks again, and shows all." }
        }
    }
}

pub fn found(found: &Found, search: &str, jaeger: Option<&JaegerUrl>) -> Markup {
    html! {
        section #found .wide {
            h2 { bdi { (search[..search.floor_char_boundary(600)]) } }
            @match found {
                Found::Hint(hint) => p .warning { (hint) },
                Found::Explanation(explanation) => (explained(explanation)),
                Found::Owners(owners) => (table(
                    ["As a", "Owner", "Standby", "Shard", "State", ""],
                    owners.iter().map(|(space, is_known, shard)| [
                        html! { (space) @if !is_known { span .note { ", if it exists" } } },
                        worker(shard.owner.as_deref()),
                        worker(shard.standby.as_deref()),
                        html! { code { (shard.id) } },
                        text(&shard.state),
                        traces(jaeger, if *space == Space::Node { Traces::Object(search) } else { Traces::Namespace(search) }),
                    ]),
                )),
            }
        }
    }
}

fn explained(Explanation { summary, objects, problems }: &Explanation) -> Markup {
    let row = |entry: &Explained| {
        [
            html! { span .note { ("↳ ".repeat(entry.depth as usize)) } (entry.title()) },
            text(&entry.reason),
            text(&entry.controller),
            html! { @if !entry.worker.is_empty() { (worker(Some(&entry.worker))) } },
            text(entry.last_outcome.as_deref().unwrap_or_default()),
            text(entry.next_attempt.as_deref().unwrap_or_default()),
            html! { @if let Some(url) = &entry.trace_url { a href=(url) { "trace" } } },
        ]
    };
    html! {
        p #cause { (summary) }
        (table(["Object", "Reason", "Controller", "Worker", "Last pass", "Next pass", ""], objects.iter().map(row)))
        @for problem in problems { p .note { "Incomplete: " (problem) "." } }
    }
}
