//! Tests of the README and the manual: their links lead somewhere, and the real parser accepts their commands.

mod commands;
mod links;

use comrak::{Arena, Options, nodes::NodeValue};
use std::{
    fs,
    path::{Path, PathBuf},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The parts of a Markdown file that can be checked.
#[derive(Default)]
struct Page {
    path: PathBuf,
    headings: Vec<String>,
    /// The targets of its links and images.
    links: Vec<String>,
    /// The text of its `sh` code blocks.
    scripts: Vec<String>,
    inline_code: Vec<String>,
}

fn pages() -> Vec<Page> {
    let mut paths = ["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)).to_vec();
    add_markdown_files(&Path::new(ROOT).join("docs"), &mut paths);
    paths.iter().map(|path| Page::read(path)).collect()
}

fn add_markdown_files(folder: &Path, paths: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            add_markdown_files(&path, paths);
        } else if path.extension().is_some_and(|extension| extension == "md") {
            paths.push(path);
        }
    }
}

impl Page {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let mut options = Options::default();
        options.extension.table = true;
        let arena = Arena::new();
        let mut page = Self { path: path.canonicalize().unwrap(), ..Self::default() };
        for node in comrak::parse_document(&arena, &text, &options).descendants() {
            match &node.data().value {
                NodeValue::Heading(_) => page.headings.push(node.collect_text()),
                NodeValue::Link(link) | NodeValue::Image(link) => page.links.push(link.url.to_string()),
                NodeValue::CodeBlock(block) if block.info == "sh" => page.scripts.push(block.literal.to_string()),
                NodeValue::Code(code) => page.inline_code.push(code.literal.to_string()),
                _ => {}
            }
        }
        page
    }
}
