//! Finds which version of Claude Code a program is, from where it is installed and without running it.

use crate::backends::Disk;
use serde_json::Value;
use std::path::Path;

pub type Version = [u32; 3];

/// The version of the program at this real path. A wrapper script or a system package has none that can be seen.
pub fn installed(program: &Path, disk: &dyn Disk) -> Option<Version> {
    for path in program.ancestors().take(3) {
        // claude's own installer has `claude/versions/2.1.0`, and Homebrew has `claude-code/2.1.0/claude`.
        let parent = path.parent()?;
        let is_claudes = parent.ends_with("claude/versions")
            || parent.file_name().is_some_and(|name| name.to_string_lossy().starts_with("claude"));
        if is_claudes && let Some(version) = parse(&path.file_name()?.to_string_lossy()) {
            return Some(version);
        }
        let package = disk.read_settings(&parent.join("package.json")).unwrap_or_default();
        let package: Value = serde_json::from_str(&package).unwrap_or_default();
        if package["name"].as_str().is_some_and(|name| name.starts_with("@anthropic-ai/claude-code")) {
            return parse(package["version"].as_str()?);
        }
    }
    None
}

fn parse(text: &str) -> Option<Version> {
    let numbers: Option<Vec<u32>> = text.split('.').map(|number| number.parse().ok()).collect();
    numbers?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::plan::Files;

    #[test]
    fn the_version_is_claudes_own_or_unknown() {
        let disk = Files(&[("/npm/c/package.json", r#"{"name": "@anthropic-ai/claude-code", "version": "2.1.9"}"#)]);
        for (program, expected) in [
            ("/npm/c/bin/claude.exe", Some([2, 1, 9])),
            ("/h/.local/share/claude/versions/2.1.400", Some([2, 1, 400])),
            ("/opt/homebrew/Caskroom/claude-code/2.2.0/claude", Some([2, 2, 0])),
            ("/h/.nodenv/versions/22.1.0/bin/claude", None),
            ("/claude", None),
        ] {
            assert_eq!(installed(Path::new(program), &disk), expected, "{program}");
        }
    }
}
