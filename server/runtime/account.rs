//! Builds the spend report: what was spent, by day, project, agent, model and who paid.

use crate::{
    model::{
        Error, Result,
        budget::Budget,
        now_ms,
        spend::{Launch, Spend},
    },
    store::Db,
};
use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What was spent in the last `days`, today included.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub days: u16,
    pub daily_budget: Budget,
    pub today: Spend,
    pub total: Spend,
    pub by_day: Vec<Share>,
    pub by_project: Vec<Share>,
    pub by_agent: Vec<Share>,
    pub by_model: Vec<Share>,
    pub by_billing: Vec<Share>,
}

/// One row of the report, such as one day or one agent.
#[derive(Serialize, Deserialize)]
pub struct Share {
    pub name: String,
    #[serde(flatten)]
    pub spend: Spend,
}

impl Account {
    pub fn read(db: &Db, days: u16) -> Result<Self> {
        let launches = db.launches_since(midnight(days.saturating_sub(1))?)?;
        let today = midnight(0)?;
        let by = |name: &dyn Fn(&Launch) -> String| {
            let mut shares = BTreeMap::<String, Spend>::new();
            for launch in &launches {
                shares.entry(name(launch)).or_default().add(launch.tokens, launch.charge, launch.has_ended);
            }
            let mut shares: Vec<Share> = shares.into_iter().map(|(name, spend)| Share { name, spend }).collect();
            shares.sort_by_key(|share| std::cmp::Reverse(share.spend.turns));
            shares
        };
        let zone = TimeZone::system();
        let mut by_day =
            by(&|launch| day_of(Timestamp::from_millisecond(launch.at_ms).unwrap_or_default(), &zone).to_string());
        by_day.sort_by(|a, b| b.name.cmp(&a.name));
        Ok(Self {
            days,
            daily_budget: db.budget(None)?,
            today: total(launches.iter().filter(|launch| launch.at_ms >= today)),
            total: total(&launches),
            by_day,
            by_project: by(&|launch| launch.project.clone()),
            by_agent: by(&|launch| launch.agent.clone()),
            by_model: by(&|launch| launch.model.clone()),
            by_billing: by(&|launch| launch.charge.source.label().to_owned()),
        })
    }

    pub fn tables(&self) -> [(&'static str, &[Share]); 5] {
        [
            ("Billing", &self.by_billing),
            ("Day", &self.by_day),
            ("Project", &self.by_project),
            ("Agent", &self.by_agent),
            ("Model", &self.by_model),
        ]
    }
}

fn total<'a>(launches: impl IntoIterator<Item = &'a Launch>) -> Spend {
    let mut spend = Spend::default();
    for launch in launches {
        spend.add(launch.tokens, launch.charge, launch.has_ended);
    }
    spend
}

fn day_of(time: Timestamp, zone: &TimeZone) -> Date {
    zone.to_datetime(time).date()
}

/// The start of the day that many days ago, in the server's time zone.
pub(super) fn midnight(days_ago: u16) -> Result<i64> {
    let zone = TimeZone::system();
    let now = Timestamp::from_millisecond(now_ms()).map_err(Error::internal)?;
    let day = day_of(now, &zone).saturating_sub(i32::from(days_ago).days());
    zone.to_timestamp(day.at(0, 0, 0, 0)).map(|time| time.as_millisecond()).map_err(Error::internal)
}
