//! Renders the strip at the foot of a project's page, which says what is left of each plan where that is known.

use super::{Avatar, relative_time};
use crate::{runtime::VendorLimits, setup::usage::Observation};
use askama::Template;
use std::collections::BTreeMap;

#[derive(Template)]
#[template(path = "home/allowances.html")]
pub struct Allowances {
    /// The address of the page that has every limit, and asks for them again.
    url: String,
    vendors: Vec<Allowance>,
}

struct Allowance {
    vendor: String,
    /// An agent that calls an endpoint has none.
    avatar: Option<Avatar>,
    share_left: f64,
    left: String,
    is_low: bool,
    /// When it resets, and how old the reading is.
    times: String,
}

impl Allowances {
    /// Shows each vendor's tightest limit. A turn that was refused outranks any reading.
    pub fn of(url: String, observations: &[Observation], limits: &VendorLimits) -> Self {
        let mut by_vendor: BTreeMap<&str, Allowance> = BTreeMap::new();
        for observation in observations {
            let Some(share_left) = observation.share_left() else { continue };
            let vendor = observation.provider.as_str();
            if by_vendor.get(vendor).is_some_and(|tighter| tighter.share_left <= share_left) {
                continue;
            }
            let mut times = Vec::from_iter(observation.reset_at.map(|at| resets(at.as_millisecond())));
            if !observation.is_fresh() {
                times.push(format!("read {}", relative_time::ago(observation.retrieved_at.as_millisecond())));
            }
            let allowance = Allowance {
                share_left,
                left: observation.left(),
                is_low: observation.is_low(),
                times: times.join(" · "),
                ..Allowance::used_up(vendor)
            };
            by_vendor.insert(vendor, allowance);
        }
        for limit in limits.all() {
            let times = limit.resets_ms.map(resets).unwrap_or_default();
            by_vendor.insert(&limit.vendor, Allowance { times, ..Allowance::used_up(&limit.vendor) });
        }
        Self { url, vendors: by_vendor.into_values().collect() }
    }
}

impl Allowance {
    fn used_up(vendor: &str) -> Self {
        let is_backend = crate::backends::ALL.iter().any(|backend| backend.name() == vendor);
        Self {
            vendor: vendor.to_owned(),
            avatar: if is_backend { Some(Avatar::new(vendor, vendor, None, &[])) } else { None },
            share_left: 0.0,
            left: "limit reached".to_owned(),
            is_low: true,
            times: String::new(),
        }
    }
}

fn resets(ms: i64) -> String {
    format!("resets {}", relative_time::coming(ms))
}
