//! The page's markup. maud escapes all that is not `PreEscaped`.

use bulkhead_model::shard::Space;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::jaeger::{JaegerUrl, Traces};
use super::snapshot::Snapshot;
use crate::status::units;

pub fn document(
    snapshot: Option<&Snapshot>,
    search: &str,
    jaeger: Option<&JaegerUrl>,
    nonce: &str,
) -> Markup {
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
                header {
                    h1 { "Bulkhead" }
                    form role="search" {
                        input type="search" name="name" value=(search) maxlength="253"
                            placeholder="Namespace or node" aria-label="Namespace or node";
                        button { "Find its owner" }
                    }
                }
                p #stale .warning role="alert" hidden { "The coordinator does not answer, so this is out of date." }
                main {
                    @if let Some(snapshot) = snapshot {
                        (View { snapshot, search, jaeger }.all())
                    } @else {
                        p .warning { "This coordinator has no shard table. Its /readyz says what it is waiting for." }
                    }
                }
                script nonce=(nonce) { (PreEscaped(include_str!("page.js"))) }
            }
        }
    }
}

struct View<'a> {
    snapshot: &'a Snapshot,
    search: &'a str,
    jaeger: Option<&'a JaegerUrl>,
}

impl View<'_> {
    fn all(&self) -> Markup {
        let marked = (!self.snapshot.found.is_empty()).then_some(self.search);
        html! {
            (self.summary())
            @if !self.search.is_empty() { (self.found()) }
            section #shards {
                h2 { "Shards by owner" }
                (self.snapshot.ring.draw(marked))
                p .note { "Outside in: namespaces, nodes and cluster duties. Grey is unowned." }
            }
            (self.workers())
            (self.busiest())
            (self.moves())
        }
    }

    fn summary(&self) -> Markup {
        let fleet = &self.snapshot.fleet;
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
                @for warning in &fleet.warnings { p .warning { (warning) } }
                @for (name, reason) in &fleet.missing_controllers { p .note { (name) " does not run: " (reason) } }
            }
        }
    }

    fn found(&self) -> Markup {
        html! {
            section #found .wide {
                @if self.snapshot.found.is_empty() {
                    p .warning { "A name has at most 253 bytes." }
                } @else {
                    h2 { "Who owns " bdi { (self.search) } }
                    table {
                        (heading(&["As a", "Owner", "Standby", "Shard", "State", ""]))
                        @for (space, shard) in &self.snapshot.found {
                            @let traces = if *space == Space::Node { Traces::Object } else { Traces::Namespace };
                            tr {
                                td { (space) }
                                td { (self.worker(shard.owner.as_deref())) }
                                td { (self.worker(shard.standby.as_deref())) }
                                td { code { (shard.id) } }
                                td { (shard.state) }
                                (self.link(traces(self.search)))
                            }
                        }
                    }
                }
            }
        }
    }

    fn workers(&self) -> Markup {
        let workers = &self.snapshot.fleet.workers;
        let most = workers.iter().map(|worker| worker.load).fold(0.0, f64::max);
        html! {
            section #workers {
                h2 { "Load per worker" }
                table {
                    (heading(&["Worker", "State", "Load", "Shards", "Standbys", ""]))
                    @for worker in workers {
                        tr {
                            td { (self.worker(Some(&worker.name))) }
                            td { (worker.state) @if worker.cordoned { ", cordoned" } }
                            (self.bar(worker.load, most, &worker.name))
                            td { (worker.shards) }
                            td { (worker.standbys) }
                            (self.link(Traces::Worker(&worker.name)))
                        }
                    }
                }
                p .note { "An idle, empty namespace has a load of about 1." }
            }
        }
    }

    fn busiest(&self) -> Markup {
        let Snapshot { busiest, fleet, .. } = self.snapshot;
        let most = busiest.first().map_or(0.0, |(busy, _)| units(busy.load));
        html! {
            section #busiest {
                h2 { "Busiest namespaces" }
                table {
                    (heading(&["Namespace", "Load", "Owner", ""]))
                    @for (busy, owner) in busiest {
                        tr {
                            td { (busy.name) @if fleet.pins.contains_key(&busy.name) { " " span .note { "pinned" } } }
                            (self.bar(units(busy.load), most, owner))
                            td { (self.worker(Some(owner))) }
                            (self.link(Traces::Namespace(&busy.name)))
                        }
                    }
                }
                @if busiest.is_empty() { p .note { "No worker owns a namespace." } }
            }
        }
    }

    fn moves(&self) -> Markup {
        html! {
            section #moves {
                h2 { "Recent moves" }
                table {
                    (heading(&["UTC", "Shard", "From", "To", ""]))
                    @for change in &self.snapshot.moves {
                        @let shard = change.shard.to_string();
                        tr {
                            td { time title=(change.at.strftime("%F %T")) { (change.at.strftime("%T")) } }
                            td { code .clipped title=(shard) { (shard) } }
                            td { (self.worker(Some(&change.from))) }
                            td { (self.worker(Some(&change.to))) }
                            (self.link(Traces::MovesOf(&shard)))
                        }
                    }
                }
                @if self.snapshot.moves.is_empty() { p .note { "None since this coordinator started." } }
            }
        }
    }

    fn worker(&self, name: Option<&str>) -> Markup {
        html! {
            span .worker {
                svg .dot viewBox="-1 -1 2 2" aria-hidden="true" { circle r="1" fill=(self.snapshot.ring.colour(name)) {} }
                (name.unwrap_or("nobody"))
            }
        }
    }

    fn bar(&self, load: f64, most: f64, worker: &str) -> Markup {
        html! {
            td .load {
                svg .bar aria-hidden="true" {
                    rect width=(format!("{:.1}%", 100.0 * load / most.max(1.0))) height="100%" rx="2"
                        fill=(self.snapshot.ring.colour(Some(worker))) {}
                }
                (format!("{load:.1}"))
            }
        }
    }

    fn link(&self, traces: Traces) -> Markup {
        html! { td .link { @if let Some(jaeger) = self.jaeger { a href=(jaeger.search(traces)) { "traces" } } } }
    }
}

fn heading(columns: &[&str]) -> Markup {
    html! { tr { @for column in columns { th scope="col" { (column) } } } }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bulkhead_model::shard::Shard;

    use super::*;
    use crate::lease_status::LeaseStatus;
    use crate::page::moves::Move;
    use crate::page::snapshot::tests::{members, owned_by};
    use crate::store::State;
    use crate::store::format::SeatRecord;
    use crate::table::Row;

    #[test]
    fn every_name_stays_text() {
        let name = "\"><img src=x>";
        let (mut state, mut table, mut lease_status) =
            (State::default(), owned_by(0), LeaseStatus::new(false));
        table.rows.push(Row::new(Shard::Duty(name.into()), false));
        state.table = Some(Arc::new(table));
        state.members = members(&[(name, &[(name, 1)])]);
        state.seats.insert(1, SeatRecord { name: name.into(), fence_problem: Some(name.into()) });
        lease_status.holder_name = Some(name.into());
        let at = jiff::Timestamp::UNIX_EPOCH;
        let moves = vec![Move { at, shard: Shard::Duty(name.into()), from: name.into(), to: name.into() }];
        let snapshot = Snapshot::of(&state, &lease_status, moves, name);
        let page =
            document(snapshot.as_ref(), name, "http://jaeger".parse().ok().as_ref(), "n").into_string();
        assert!(!page.contains("<img"), "{page}");
        let sections: Vec<_> = page.split("<section").collect();
        assert_eq!(sections.len(), 7);
        assert!(sections.iter().all(|section| section.contains("&quot;&gt;&lt;img src=x&gt;")), "{page}");
    }

    #[test]
    fn without_a_table_it_points_at_readyz() {
        assert!(Snapshot::of(&State::default(), &LeaseStatus::new(false), Vec::new(), "").is_none());
        assert!(document(None, "", None, "n").into_string().contains("/readyz"));
    }
}
