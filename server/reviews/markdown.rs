//! Writes a review as Markdown, for a file and for the mail to the session that asked for it.

use super::summary::Summary;

pub fn render(summary: &Summary, url: &str) -> String {
    format!("{}: {url}", summary.headline())
}
