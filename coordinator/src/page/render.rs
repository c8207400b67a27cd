//! The document, and its sections on the fleet itself.

use bulkhead_proto::admin::WorkerStatus;
use bulkhead_support::brakes::describe_limit;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::colour::colour;
use super::insights;
use super::moves::Move;
use super::parts::{table, text, traces, worker};
use super::snapshot::{Found, Snapshot};
use crate::jaeger::{JaegerUrl, Traces};
use crate::status::WELL;

/// Without a snapshot, it shows the sentence that says why.
pub fn document(
    snapshot: Result<&Snapshot, &str>,
    search: &str,
    jaeger: Option<&JaegerUrl>,
    nonce: &str,
) -> Markup {
    let headline = snapshot.map_or_else(|why| why, |snapshot| &snapshot.fleet.summary);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Bulkhead" }
                link rel="icon" href="data:,";
                style nonce=(nonce) { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                p #stale role="alert" hidden { "The coordinator does not answer. These figures are " span { "0" } " s old." }
                header {
                    h1 { "Bulkhead " span #age .note { "as of 0 s ago" } }
                    form role="search" {
                        input type="search" name="name" value=(search) maxlength="600"
                            placeholder="Namespace, node or deploy/web -n shop" aria-label="Namespace, node or object";
                        button { "Find" }
                    }
                }
                main {
                    p #headline .wide .(if headline == WELL { "well" } else { "unwell" }) role="status" { (headline) }
                    @if let Ok(snapshot) = snapshot { (sections(snapshot, search, jaeger)) }
                }
                script nonce=(nonce) { (PreEscaped(include_str!("page.js"))) }
            }
        }
    }
}

fn sections(snapshot: &Snapshot, search: &str, jaeger: Option<&JaegerUrl>) -> Markup {
    let marked = matches!(snapshot.found, Some(Found::Owners(_))).then_some(search);
    html! {
        @if let Some(found) = &snapshot.found { (insights::found(found, search, jaeger)) }
        (summary(snapshot))
        (brakes(snapshot))
        @if let Some(diff) = &snapshot.diff { (insights::diff(diff)) }
        section #shards {
            h2 { "Shards by owner" }
            (snapshot.ring.draw(marked))
            p .note { "Outside in: namespaces, nodes and cluster duties. Grey is unowned." }
        }
        (workers(snapshot, jaeger))
        (insights::top(snapshot, jaeger))
        (moves(snapshot, jaeger))
    }
}

fn summary(Snapshot { fleet, losses, .. }: &Snapshot) -> Markup {
    let lease = fleet.lease.clone().unwrap_or_default();
    let count = |state: &str| fleet.shards.iter().filter(|shard| shard.state == state).count();
    html! {
        section #summary .wide {
            dl {
                div { dt { "Lease" } dd { (lease.state) " " span .note { (lease.holder.unwrap_or_default()) } } }
                div { dt { "Fence" } dd { (fleet.fence) } }
                div { dt { "Shards" } dd { (count("active")) " active, " (count("moving")) " moving, " (count("unowned")) " unowned"
                    @for state in ["impaired", "held-back"] { @if count(state) > 0 { ", " (count(state)) " " (state) } } } }
                div {
                    dt { "Coordinators" }
                    @for replica in &fleet.coordinators {
                        dd { (replica.name) @if replica.planner { " " span .note { "planner" } } }
                    }
                }
                @if !fleet.relays.is_empty() {
                    div {
                        dt { "Relays" }
                        @for relay in &fleet.relays {
                            dd { (relay.name) " " span .note { (relay.state) ", " (relay.workers) " workers" } }
                        }
                    }
                }
            }
            div #losses aria-live="polite" {
                @for loss in losses {
                    p .warning { (loss.worker) " was lost at " (loss.at.strftime("%T")) " UTC" @if loss.is_back { ", and is back" } "." }
                }
            }
            @for warning in &fleet.warnings { p .warning { (warning) } }
            @for (name, reason) in &fleet.missing_controllers { p .note { (name) " does not run: " (reason) } }
        }
    }
}

fn brakes(Snapshot { fleet, .. }: &Snapshot) -> Markup {
    html! {
        @if !fleet.pauses.is_empty() || !fleet.write_limits.is_empty() {
            section #brakes .wide {
                h2 { "Pauses and limits" }
                ul {
                    @for pause in &fleet.pauses { li { (pause.description) " " span .note { "since " (pause.since) } } }
                    @for limit in &fleet.write_limits { li { (describe_limit(&limit.namespace, limit.writes_per_second)) } }
                }
                p .note { "A spare kube-controller-manager knows nothing of these." }
            }
        }
    }
}

fn workers(Snapshot { fleet, losses, heaviest, .. }: &Snapshot, jaeger: Option<&JaegerUrl>) -> Markup {
    let lost = losses.iter().filter(|loss| !loss.is_back);
    let lost = lost.map(|loss| WorkerStatus {
        name: loss.worker.clone(),
        state: "lost".into(),
        ..Default::default()
    });
    let mut workers: Vec<_> = fleet.workers.iter().cloned().chain(lost).collect();
    workers.sort_by(|a, b| a.name.cmp(&b.name));
    let most = workers.iter().map(|worker| worker.load).fold(1.0, f64::max);
    let row = |it: &WorkerStatus| {
        [
            worker(Some(&it.name)),
            html! { span .trouble[it.state != "ready"] { (it.state) } @if it.cordoned { ", cordoned" } },
            html! {
                svg .bar aria-hidden="true" {
                    rect width=(format!("{:.1}%", 100.0 * it.load / most)) height="100%" rx="2" fill=(colour(Some(&it.name))) {}
                }
                (format!("{:.1}", it.load))
            },
            text(it.shards),
            text(it.standbys),
            traces(jaeger, Traces::Worker(&it.name)),
        ]
    };
    html! {
        section #workers {
            h2 { "Load per worker" }
            (table(["Worker", "State", "Load", "Shards", "Standbys", ""], workers.iter().map(row)))
            p .note { "An idle, empty namespace has a load of about 1." }
            @for (name, namespaces) in heaviest.iter().filter(|(_, namespaces)| !namespaces.is_empty()) {
                p .note { "Heaviest on " bdi { (name) } ": " (namespaces.join(", ")) }
            }
        }
    }
}

fn moves(Snapshot { moves, earlier_moves, .. }: &Snapshot, jaeger: Option<&JaegerUrl>) -> Markup {
    let row = |Move { at, shard, from, to }: &Move| {
        [
            html! { time title=(at.strftime("%F %T")) { (at.strftime("%T")) } },
            html! { code { (shard) } },
            worker(Some(from)),
            worker(Some(to)),
            traces(jaeger, Traces::MovesOf(&shard.to_string())),
        ]
    };
    html! {
        section #moves .wide {
            h2 { "Recent moves" }
            (table(["UTC", "Shard", "From", "To", ""], moves.iter().map(row)))
            @if moves.is_empty() { p .note { "None since this coordinator started." } }
            @if *earlier_moves > 0 { p .note { "and " (earlier_moves) " more since this coordinator started" } }
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::Shard;
    use bulkhead_proto::admin::PauseStatus;
    use bulkhead_proto::insight::{Explained, Explanation, Tenant, Top};

    use super::*;
    use crate::lease_status::LeaseStatus;
    use crate::members::tests::named;
    use crate::page::losses::Loss;
    use crate::page::ring::Ring;
    use crate::page::snapshot::ShownDiff;
    use crate::store::State;
    use crate::table::{Row, Table};

    #[test]
    fn every_name_stays_text() {
        let name = || "\"><img src=x>".to_owned();
        let (mut state, mut table, at) = (State::default(), Table::found(None), jiff::Timestamp::UNIX_EPOCH);
        table.rows.push(Row::new(Shard::Duty(name().as_str().into()), false));
        state.members = named(&[&name()]);
        let mut fleet = crate::status::fleet(&state, &table, &LeaseStatus::new(false));
        (fleet.summary, fleet.pauses) =
            (name(), vec![PauseStatus { description: name(), ..Default::default() }]);
        let objects = vec![Explained { reason: name(), ..Explained::default() }];
        let snapshot = Snapshot {
            heaviest: Default::default(),
            fleet,
            ring: Ring::of(&table, &state.members),
            top: Top {
                namespaces: vec![Tenant { name: name(), ..Tenant::default() }],
                problems: vec![name()],
            },
            owners: vec![Some(name())],
            moves: vec![Move { at, shard: Shard::Duty(name().as_str().into()), from: name(), to: name() }],
            earlier_moves: 1,
            losses: vec![Loss { worker: name(), at, is_back: false }],
            diff: Some(ShownDiff {
                age: Default::default(),
                lines: vec![name()],
                unlisted: 0,
                unjudged: vec![name()],
            }),
            found: Some(Found::Explanation(Explanation { summary: name(), objects, problems: vec![name()] })),
        };
        let page = document(Ok(&snapshot), &name(), "http://jaeger".parse().ok().as_ref(), "n").into_string();
        assert!(!page.contains("<img"), "{page}");
        let sections: Vec<_> = page.split("<section").collect();
        assert_eq!(sections.len(), 9);
        assert!(sections.iter().all(|section| section.contains("&quot;&gt;&lt;img src=x&gt;")), "{page}");
    }
}
