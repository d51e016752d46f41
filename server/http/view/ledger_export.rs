//! Exports a vote as JSON Lines, as a page that needs no server, or as a decision record in Markdown.

use super::{
    ledger::{Body, Side},
    render,
};
use crate::{
    deliberations::{Vote, export},
    http::assets,
    model::Result,
};
use askama::Template;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// The ledger itself, which `verify` checks
    #[default]
    Jsonl,
    /// A page that needs no server
    Html,
    /// A decision record for the repository
    Md,
}

impl Format {
    pub fn render(self, vote: &Vote) -> Result<String> {
        match self {
            Self::Jsonl => Ok(vote.data.ledger.export()),
            Self::Md => Ok(export::record(vote)),
            Self::Html => {
                let body = Body::new(vote, None);
                let styles = assets::styles(&[
                    "tokens", "controls", "frame", "feed", "card", "prose", "pages", "job", "council", "ledger",
                ]);
                render(&Standalone { styles, side: Side::new(&body), body: &body })
            }
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Jsonl => "application/jsonl",
            Self::Html => "text/html",
            Self::Md => "text/markdown",
        }
    }
}

#[derive(Template)]
#[template(path = "ledger/standalone.html")]
struct Standalone<'a> {
    styles: String,
    body: &'a Body<'a>,
    side: Side<'a>,
}
