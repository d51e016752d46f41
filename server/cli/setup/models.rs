//! `convene models`: prints the models that each backend offers.

use super::{Project, folded};
use crate::{
    cli::Output,
    host::Home,
    model::Result,
    setup::models::{self, Listing},
};
use std::process::ExitCode;

/// List the models that each backend offers; calls none of them
///
/// Each list says its source: `live` from the CLI or endpoint, `cache` from an earlier answer, `config` from your own
/// agent files, or `static` from the bundled ones. Being listed does not prove that your account may use a model.
#[derive(clap::Args)]
pub struct Models {
    /// Only this backend
    #[arg(long, value_name = "BACKEND")]
    cli: Option<String>,
    /// Ask each CLI again, and also the endpoints of your API agents
    #[arg(long, alias = "refresh-models")]
    refresh: bool,
    #[command(flatten)]
    project: Project,
}

impl Models {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let listings = models::list(&self.project.context(home)?, self.cli.as_deref(), self.refresh).await?;
        output.show(&serde_json::json!({"models": listings}), || {
            listings.iter().map(|(backend, listing)| readable(backend, listing)).collect()
        });
        Ok(ExitCode::SUCCESS)
    }
}

fn readable(name: &str, listing: &Listing) -> String {
    let note = listing.note.as_ref().map(|note| format!("  {note}")).unwrap_or_default();
    let models = if listing.models.is_empty() { String::new() } else { folded("   ", &listing.models) };
    let endpoints: String =
        listing.endpoints.iter().map(|(url, at)| readable(&format!("{name} at {url}"), at)).collect();
    format!("{name} ({}){note}\n{models}{endpoints}", listing.source)
}
