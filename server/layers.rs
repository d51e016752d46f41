//! Tests that each top-level module uses only the layers below its own, and that no SQL reads inside JSON.
//! The tests read the sources.
//!
//! A module is used in two ways: by a `crate::` path, or by a call of a method that it adds to `Db` or `Tx`. Test code
//! may use any layer.

use regex::Regex;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// The layers, lowest first. The modules of one layer do not use each other.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["host"],
    &["roster"],
    &["backends"],
    &["store"],
    &["mail"],
    &["runtime"],
    &["jobs"],
    &["runs"],
    &["councils", "deliberations", "manifests", "rooms", "setup"],
    &["reviews"],
    &["implement"],
    &["flows", "network", "workflows"],
    &["bridge"],
    &["clean", "operator", "projects", "prune"],
    &["features"],
    &["http"],
    &["cli"],
];

struct SourceFile {
    /// The path below `server/`.
    path: String,
    /// The top-level module that the file belongs to.
    module: String,
    /// The text without its comments and its tests.
    code: String,
}

#[test]
fn no_module_uses_its_own_layer_or_a_higher_one() {
    let files = source_files();
    let method_owners = database_methods(&files);
    let mut crossings = BTreeSet::new();
    for file in &files {
        let mut used = first_segments(&file.code, "crate::");
        for method in database_calls_in(&file.code) {
            used.extend(method_owners.get(&method).cloned());
        }
        for module in used {
            if module != file.module && layer_of(&module) >= layer_of(&file.module) {
                crossings.insert((file.path.clone(), module));
            }
        }
    }
    assert!(crossings.is_empty(), "each of these files uses a module that is not below its own: {crossings:?}");
}

/// The compiler cannot see a field's name inside SQL, so renaming the field would silently break the query.
#[test]
fn no_sql_names_a_json_field() {
    let json_access = Regex::new(r"->>|-> *'|'\$\.|(?i)json_extract").unwrap();
    let mut files = source_files();
    files.retain(|file| json_access.is_match(&file.code));
    let paths: Vec<&String> = files.iter().map(|file| &file.path).collect();
    assert!(paths.is_empty(), "give the value a column, or read its type in Rust: {paths:?}");
}

/// `.ci/run` builds the Rust tests without the `network` feature, so one that needed it would never run.
#[test]
fn the_networks_node_is_tested_only_end_to_end() {
    let node = Path::new(env!("CARGO_MANIFEST_DIR")).join("server/network/node");
    for file in fs::read_dir(node).unwrap() {
        let path = file.unwrap().path();
        assert!(!fs::read_to_string(&path).unwrap().contains("cfg(test)"), "{}", path.display());
    }
}

#[test]
fn the_crate_root_lists_the_modules_lowest_first() {
    let layers: Vec<usize> = top_level_modules().iter().map(|module| layer_of(module)).collect();
    assert!(layers.is_sorted(), "{:?}", top_level_modules());
}

#[test]
fn the_files_of_model_have_no_import_cycle() {
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in source_files().iter().filter(|file| file.module == "model") {
        let name = file.path.trim_start_matches("model/").trim_end_matches(".rs");
        let named = first_segments(&file.code, "super::");
        imports.insert(name.to_owned(), named.iter().map(|item| model_file_of(item).to_owned()).collect());
    }
    // Each pass removes the files that import none of those that are left. Only a cycle, and its users, can remain.
    for _ in 0..imports.len() {
        let left: BTreeSet<String> = imports.keys().cloned().collect();
        imports.retain(|_, imported| !imported.is_disjoint(&left));
    }
    assert!(imports.is_empty(), "{imports:?}");
}

/// The file that defines an item of `model`, which may be one that `model/mod.rs` exports again.
fn model_file_of(item: &str) -> &str {
    match item {
        "Env" => "env",
        "Error" | "ErrorKind" | "Result" => "error",
        "Effort" | "Tier" => "tier",
        "now_ms" => "clock",
        file => file,
    }
}

#[test]
fn every_form_of_use_is_seen() {
    let code = "use crate::{host::{Home, files}, jobs, model::Error}; crate::cli::main(); tx\n.add_mail(&mail);";
    assert_eq!(Vec::from_iter(first_segments(code, "crate::")), ["cli", "host", "jobs", "model"]);
    assert_eq!(Vec::from_iter(database_calls_in(code)), ["add_mail"]);
}

fn layer_of(module: &str) -> usize {
    let layer = LAYERS.iter().position(|modules| modules.contains(&module));
    layer.unwrap_or_else(|| panic!("`{module}` is in no layer"))
}

/// The modules that `lib.rs` declares, in its order, without those that only tests have.
fn top_level_modules() -> Vec<String> {
    let declaration = Regex::new(r"(?m)^(#\[cfg\(test\)\]\n)?mod (\w+);").unwrap();
    let declared = declaration.captures_iter(include_str!("lib.rs"));
    declared.filter(|found| found.get(1).is_none()).map(|found| found[2].to_owned()).collect()
}

fn source_files() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("server");
    let modules = top_level_modules();
    let test_line = Regex::new(r"#\[cfg\(test\)\]\n.*").unwrap();
    let mut files = Vec::new();
    for entry in ignore::WalkBuilder::new(&root).standard_filters(false).build() {
        let full_path = entry.unwrap().into_path();
        let path = full_path.strip_prefix(&root).unwrap().to_string_lossy().into_owned();
        let module = path.split(['/', '.']).next().unwrap().to_owned();
        let is_test = path.ends_with("tests.rs") || path.contains("/tests/");
        if !path.ends_with(".rs") || is_test || !modules.contains(&module) {
            continue;
        }
        let text = fs::read_to_string(&full_path).unwrap();
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let without_test_lines = test_line.replace_all(before_tests, "");
        let lines: Vec<&str> = without_test_lines.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        files.push(SourceFile { path, module, code: lines.join("\n") });
    }
    files
}

/// The segment that follows `root` in each path of `code`, including those inside braces.
fn first_segments(code: &str, root: &str) -> BTreeSet<String> {
    let first_word =
        |path: &str| path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>();
    let mut modules = BTreeSet::new();
    for path in code.split(root).skip(1) {
        modules.insert(first_word(path));
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            match character {
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(character, '{' | ',') {
                modules.insert(first_word(&path[at + 1..]));
            }
        }
    }
    modules.remove("");
    modules
}

/// The module that defines each method of `Db` and `Tx`, by the method's name.
fn database_methods(files: &[SourceFile]) -> BTreeMap<String, String> {
    let definition = Regex::new(r"(?m)^    pub(?:\([a-z: ]+\))? fn (\w+)").unwrap();
    let mut owners = BTreeMap::new();
    for file in files {
        for block in database_impls_in(&file.code) {
            for found in definition.captures_iter(block) {
                owners.insert(found[1].to_owned(), file.module.clone());
            }
        }
    }
    owners
}

/// The methods that `code` calls on a `db` or a `tx`, or on `self` in an `impl` of one.
fn database_calls_in(code: &str) -> BTreeSet<String> {
    static CALL: std::sync::LazyLock<Regex> =
        std::sync::LazyLock::new(|| Regex::new(r"(?-u)\b(db|tx|self)\s*\.(\w+)\(").unwrap());
    let on_handle = CALL.captures_iter(code).filter(|found| &found[1] != "self");
    let on_self = database_impls_in(code).flat_map(|block| CALL.captures_iter(block));
    on_handle.chain(on_self).map(|found| found[2].to_owned()).collect()
}

fn database_impls_in(code: &str) -> impl Iterator<Item = &str> {
    let blocks = code.split("\nimpl Db<'_> {").skip(1).chain(code.split("\nimpl Tx<'_> {").skip(1));
    blocks.filter_map(|rest| rest.split("\n}").next())
}
