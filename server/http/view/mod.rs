//! The parts that pages are made of. A page renders them once, and its stream renders them again as they change.

mod card;
mod changes;
mod council;
mod feed;
mod job;
mod job_list;
mod markdown;
mod rail;
mod room;
mod seats;
mod steps;
mod timeline;

pub use card::{Card, Setting, Stage};
pub use changes::JobChanges;
pub use council::CouncilScene;
pub use feed::{Exchange, Scene};
pub use job::{JobControls, JobNotes, JobReceipt, JobScene, JobTurns};
pub use job_list::{JobList, ManifestJobs};
pub use markdown::inline;
pub use rail::{Rail, Subject};
pub use room::{Chips, Roll};

use crate::model::{Error, Result};

pub fn render(template: &impl askama::Template) -> Result<String> {
    template.render().map_err(Error::internal)
}

/// Long answers take a while to render, and must hold up neither other requests nor a database reader.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

/// Tells agents apart by letters as well as by colour.
#[derive(Clone)]
pub struct Avatar {
    pub letters: String,
    pub hue: usize,
}

impl Avatar {
    /// `everyone` is in the order of joining.
    pub fn of(name: &str, everyone: &[String]) -> Self {
        let initial = |name: &str| name.chars().next().map(|c| c.to_ascii_uppercase());
        let shared = everyone.iter().any(|other| other != name && initial(other) == initial(name));
        let second = name.rsplit_once(['-', '_', '.']).map_or(name.chars().nth(1), |(_, last)| last.chars().next());
        let letters = initial(name).into_iter().chain(second.filter(|_| shared)).collect();
        Self { letters, hue: everyone.iter().position(|other| other == name).unwrap_or(7) % 8 }
    }
}

/// In the server's time zone, which is its user's.
pub fn time_of_day(ms: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(ms).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%-d %b %H:%M").to_string()
}
