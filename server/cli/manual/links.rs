//! Tests the relative links of the README and the manual.

use super::{Page, ROOT, pages};
use comrak::Anchorizer;
use std::path::{Path, PathBuf};

/// Returns the file that a relative link leads to, or None if there is no such file.
fn target_of(page: &Page, link: &str) -> Option<PathBuf> {
    let file = link.split('#').next().unwrap();
    if file.is_empty() {
        return Some(page.path.clone());
    }
    page.path.with_file_name(file).canonicalize().ok()
}

/// Whether GitHub gives this anchor to one of the page's headings.
fn has_anchor(page: &Page, anchor: &str) -> bool {
    let mut anchorizer = Anchorizer::new();
    page.headings.iter().any(|heading| anchorizer.anchorize(heading) == anchor)
}

fn resolves(pages: &[Page], from: &Page, link: &str) -> bool {
    let Some(target) = target_of(from, link) else { return false };
    let Some((_, anchor)) = link.split_once('#') else { return true };
    pages.iter().any(|page| page.path == target && has_anchor(page, anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let pages = pages();
    let mut broken = Vec::new();
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            if !resolves(&pages, page, link) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");

    let readme = &pages[0];
    assert!(resolves(&pages, readme, "docs/README.md#guides"));
    assert!(!resolves(&pages, readme, "docs/README.md#nowhere") && !resolves(&pages, readme, "docs/nowhere.md"));
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs").canonicalize().unwrap();
    let mut listed = vec![docs.join("README.md")];
    for index in ["README.md", "migrating/README.md"] {
        let index = Page::read(&docs.join(index));
        listed.extend(index.links.iter().filter_map(|link| target_of(&index, link)));
    }
    for page in pages().iter().filter(|page| page.path.starts_with(&docs)) {
        assert!(listed.contains(&page.path), "docs/README.md does not list {}", page.path.display());
    }
}
