//! Locations as reviewers give them, against one small change.

use super::*;
use crate::reviews::{
    change::{ChangeKind, ChangedFile},
    diff::{FileDiff, Line, LineKind},
    model::Severity,
};

/// Each changed file, whole, with a diff's markers.
const DIFFS: [(&str, &str); 6] = [
    (
        "src/cart.js",
        " function total(items) {\n   log(items);\n-  check(items);\n-  let sum = 1;\n+  let sum = 0;\n \n\
         +  for (const item of items) {\n+    sum += item.price;\n+  }\n+  log(items);\n   return sum;\n }",
    ),
    ("src/gone.js", "-export const rate = 3;\n-export const fee = 4;"),
    ("src/new-name.js", " one();\n+two();"),
    ("src/index.js", "+start();\n+shared();"),
    ("web/index.js", "+render();\n+shared();"),
    ("unapplied.js", "+onlyInThePatch();"),
];
const UNCHANGED: [(&str, &str); 2] = [("a/real.js", "real();\r\n"), ("lib/tax.js", "first();\r\nsecond();\r\n")];

fn diff(path: &str, marked: &str) -> FileDiff {
    let mut lines: Vec<Line> = Vec::new();
    for line in marked.lines() {
        let next = |side| Some(1 + lines.iter().filter_map(|line| line.number(side)).max().unwrap_or(0));
        let (kind, old, new) = match &line[..1] {
            "+" => (LineKind::Added, None, next(Side::New)),
            "-" => (LineKind::Removed, next(Side::Old), None),
            _ => (LineKind::Context, next(Side::Old), next(Side::New)),
        };
        lines.push(Line { kind, old, new, text: line[1..].to_owned() });
    }
    FileDiff { path: path.to_owned(), lines }
}

/// An empty text or a zero stands for null.
fn place(path: &str, line: u32, end_line: u32, quote: &str) -> Option<Place> {
    let mut change = Change::default();
    let mut sources = HashMap::new();
    for (path, marked) in DIFFS {
        let renamed_from = (path == "src/new-name.js").then(|| "src/old-name.js".to_owned());
        let kind = ChangeKind::Modified;
        change.files.push(ChangedFile { path: path.into(), kind, renamed_from, added: 0, removed: 0, omission: None });
        sources.insert(path.to_owned(), Source::new(None, Some(&diff(path, marked))));
    }
    for (path, text) in UNCHANGED {
        sources.insert(path.to_owned(), Source::new(Some(text), None));
    }
    let claim = Claim {
        title: String::new(),
        body: String::new(),
        severity: Severity::High,
        path: (!path.is_empty()).then(|| path.to_owned()),
        line: (line > 0).then_some(line),
        end_line: (end_line > 0).then_some(end_line),
        quote: (!quote.is_empty()).then(|| quote.to_owned()),
        suggestion: None,
    };
    let candidates = Candidates::of(&claim, &change, &["/home/me/.cache/snapshot".into(), "/home/me".into()]);
    assert!(candidates.all().all(|path| !path.starts_with('/') && path.split('/').all(|name| name != "..")));
    place_of(&claim, &candidates, &sources)
}

fn check(path: &str, line: u32, end_line: u32, quote: &str, expected: &str) {
    let found = match place(path, line, end_line, quote) {
        Some(Place { path, lines: Some(Lines { side, first, last, .. }) }) => format!("{path} {side:?} {first}-{last}"),
        Some(Place { path, lines: None }) => path,
        None => "nowhere".to_owned(),
    };
    assert_eq!(found, expected, "{path}:{line}-{end_line} {quote:?}");
}

#[test]
fn normalises_paths() {
    for path in [
        "src/cart.js",
        "./src//cart.js",
        "a/src/cart.js",
        "b/src/cart.js",
        "`src\\cart.js`",
        "cart.js",
        "/src/cart.js",
        "lib/../src/cart.js",
        "/home/me/src/cart.js",
        "file:///home/me/.cache/snapshot/src/cart.js",
    ] {
        check(path, 6, 0, "", "src/cart.js New 6-6");
    }
    check("a/real.js", 1, 0, "", "a/real.js New 1-1");
    check("b/a/real.js", 1, 0, "", "a/real.js New 1-1");
    check("a/src/old-name.js", 2, 0, "", "src/new-name.js New 2-2");
    for path in ["../src/cart.js", "/etc/passwd", "/home/me/../you/src/cart.js", "src", "art.js", "index.js", "."] {
        check(path, 1, 0, "", "nowhere");
    }
}

#[test]
fn a_quote_corrects_the_line() {
    for quote in [
        "sum += item.price;",
        "\tsum+=item.price;\r\n",
        "+    sum += item.price;",
        "          6 +    sum += item.price;",
        "6: sum += item.price;",
        "6→    sum += item.price;",
        "`item.price`",
        "sum += … price",
    ] {
        check("src/cart.js", 2, 0, quote, "src/cart.js New 6-6");
        check("src/cart.js", 600, 601, quote, "src/cart.js New 6-6");
    }
    for (quote, lines) in [
        ("let sum = 0;\nfor (const item of items) {", "New 3-5"),
        ("function total(items) {\n  // ...\n  return sum;", "New 1-9"),
        ("-  let sum = 1;\n+  let sum = 0;", "New 3-3"),
        ("// wrong\nsum += item.price;\n}", "New 6-7"),
        ("    8     9    return sum;", "New 9-9"),
    ] {
        check("src/cart.js", 40, 0, quote, &format!("src/cart.js {lines}"));
    }
    check("lib/tax.js", 1, 0, "second();", "lib/tax.js New 2-2");
}

#[test]
fn repeated_code_is_taken_where_claimed_or_else_where_changed() {
    check("src/cart.js", 2, 0, "log(items);", "src/cart.js New 2-2");
    check("src/cart.js", 1, 0, "log(items);", "src/cart.js New 8-8");
}

#[test]
fn numbers_stand_unless_a_quote_shows_them_wrong() {
    check("src/cart.js", 5, 7, "item.price", "src/cart.js New 5-7");
    check("src/cart.js", 5, 0, "nothing like this", "src/cart.js New 5-5");
    check("src/cart.js", 5, 0, "}", "src/cart.js New 5-5");
    check("src/cart.js", 9, u32::MAX, "", "src/cart.js New 9-10");
    check("src/cart.js", 600, 0, "", "src/cart.js");
    check("src/cart.js", 0, 0, "", "src/cart.js");
    check("unapplied.js", 1, 0, "", "unapplied.js New 1-1");
    assert_eq!(place("lib/tax.js", 1, 2, "").unwrap().lines.unwrap().code, ["first();", "second();"]);
}

#[test]
fn removed_lines_are_on_the_old_side() {
    check("src/cart.js", 3, 0, "-  check(items);", "src/cart.js Old 3-3");
    check("src/cart.js", 0, 0, "log(items);\ncheck(items);", "src/cart.js Old 3-3");
    check("src/gone.js", 2, 0, "", "src/gone.js Old 2-2");
    check("/home/me/.cache/snapshot/.convene-review/base/src/cart.js", 4, 0, "", "src/cart.js Old 4-4");
    check(".convene-review/base/src/cart.js", 6, 0, "", "src/cart.js New 9-9");
}

#[test]
fn a_quote_chooses_among_files_that_are_not_clearly_named() {
    check("", 0, 0, "sum += item.price", "src/cart.js New 6-6");
    check("index.js", 9, 0, "render()", "web/index.js New 1-1");
    check("C:\\elsewhere\\src\\cart.js", 0, 0, "return sum", "src/cart.js New 9-9");
    check("", 0, 0, "shared();", "nowhere");
    check("", 6, 0, "", "nowhere");
    check("src/invented.js", 6, 0, "sum += item.price", "nowhere");
}

crate::model::mangle::survives!(["12 +  sum += item.price;\n...\nreturn sum;", "a/../src/cart.js"], |text| {
    (place("src/cart.js", 3, 0, text), place(text, 1, 0, ""))
});
