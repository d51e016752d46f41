//! `convene search`: prints the stored texts, of any project, that hold the given words.

use super::{Output, starter};
use crate::{
    host::Home,
    http::api::records::SearchHistory,
    model::{Error, Result},
    store::search_query::Hit,
};
use std::process::ExitCode;

/// Search the rooms, councils, votes, decisions and jobs of every project
///
/// Texts that have the words as a phrase come first, then those that have them all. Each group is newest first. The last
/// word may be unfinished, and nothing is an operator.
#[derive(clap::Args)]
pub struct Search {
    /// What to look for; put `--` before a word that begins with a hyphen
    #[arg(required = true)]
    query: Vec<String>,
    /// At most this many results
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
}

impl Search {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let query = self.query.join(" ");
        if query.trim().is_empty() {
            return Err(Error::invalid("There is nothing to search for."));
        }
        let request = SearchHistory { query: format!("{query} "), limit: self.limit + 1 };
        let mut hits = starter::server(home).await?.call(&request).await?;
        let has_more = hits.len() > self.limit as usize;
        hits.truncate(self.limit as usize);
        let entry = |hit: &Hit| format!("{} · {}\n  {}\n  {}\n", hit.title, hit.author, hit.excerpt.concat(), hit.url);
        output.show(&serde_json::json!({"query": query, "results": hits, "has_more": has_more}), || {
            if hits.is_empty() {
                "Nothing was found.".into()
            } else {
                hits.iter().map(entry).collect::<Vec<_>>().join("\n")
            }
        });
        if has_more {
            output.note(&format!("There are more results than these {}. Add a word, or raise --limit.", self.limit));
        }
        Ok(ExitCode::SUCCESS)
    }
}
