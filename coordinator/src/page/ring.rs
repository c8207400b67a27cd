//! The shards as three rings, coloured by owner.

use bulkhead_model::shard::{Shard, Space, hash_name};
use maud::{Markup, html};

use super::colour::colour;
use crate::members::Members;
use crate::table::Table;

/// Angles are in degrees.
const TURN: f64 = 360.0;
/// A pinned namespace covers one hash, and must still show.
const LEAST_LENGTH: f64 = 0.3;
const GAP: f64 = 0.6;

pub struct Ring {
    arcs: Vec<Arc>,
}

struct Arc {
    shard: Shard,
    owner: Option<String>,
    start: f64,
    length: f64,
}

fn angle(hash: u64) -> f64 {
    hash as f64 / u64::MAX as f64 * TURN
}

impl Arc {
    fn path(&self, radius: f64) -> String {
        let point = |degrees: f64| {
            let (sin, cos) = degrees.to_radians().sin_cos();
            format!("{:.2} {:.2}", radius * cos, radius * sin)
        };
        // In halves, since the ends of a nearly full circle do not settle where its centre is.
        let [start, middle, end] = [0.0, 0.5, 1.0].map(|part| point(self.start + part * self.length));
        format!("M{start} A{radius} {radius} 0 0 1 {middle} A{radius} {radius} 0 0 1 {end}")
    }
}

impl Ring {
    pub fn of(table: &Table, members: &Members) -> Self {
        let first_duty = table.rows.partition_point(|row| row.shard.space() != Space::Cluster);
        let duty_length = TURN / (table.rows.len() - first_duty).max(1) as f64;
        let arcs = table.rows.iter().enumerate().map(|(position, row)| {
            let range = row.shard.range();
            let (start, length) = match position.checked_sub(first_duty) {
                Some(duty) => (duty as f64 * duty_length, duty_length),
                None => (angle(range.first()), angle(range.last() - range.first())),
            };
            let owner = members.name(row.owner.filter(|id| members.is_live(*id))).map(str::to_owned);
            Arc { shard: row.shard.clone(), owner, start, length: (length - GAP).max(LEAST_LENGTH) }
        });
        Self { arcs: arcs.collect() }
    }

    /// A needle points at where `marked` falls.
    pub fn draw(&self, marked: Option<&str>) -> Markup {
        html! {
            svg #ring viewBox="-160 -160 320 320" role="img" aria-label="Shards by owner" {
                g fill="none" transform="rotate(-90)" {
                    @for arc in &self.arcs {
                        @let (radius, width) = match arc.shard.space() {
                            Space::Namespace => (134.0, 36),
                            Space::Node => (99.0, 22),
                            Space::Cluster => (73.0, 18),
                        };
                        path d=(arc.path(radius)) stroke-width=(width) stroke=(colour(arc.owner.as_deref())) {
                            title { (arc.shard) ": " (arc.owner.as_deref().unwrap_or("unowned")) }
                        }
                    }
                    @if let Some(name) = marked {
                        line #needle x1="86" x2="159" transform=(format!("rotate({:.2})", angle(hash_name(name)))) {}
                    }
                }
                text .count y="4" { (self.arcs.len()) }
                text y="22" { "shards" }
            }
        }
    }
}
