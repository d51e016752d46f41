//! Small reviews, in which the rarity of a word says little.

use super::*;
use crate::reviews::{diff::Side, model::Severity};

/// A line of code, and for each of its faults the words of several reviewers. A bar ends each title.
const LINES: [(&str, &[&[&str]]); 4] = [
    (
        "for (let i = 0; i <= items.length; i++) total += items[i].price;",
        &[
            &[
                "Off-by-one in the loop|With i <= items.length the last iteration reads undefined and throws.",
                "Loop reads past the end of items|items[items.length] is undefined, so .price raises a TypeError.",
                "Out-of-bounds array access|Any cart crashes the total, because the index goes one too far.",
            ],
            &[
                "The total ignores quantity|Two of one item are charged at the price of one.",
                "Quantity is left out|The price is not multiplied by the quantity, so customers pay too little.",
            ],
        ],
    ),
    (
        "db.query(`SELECT * FROM users WHERE name = '${name}'`);",
        &[
            &[
                "SQL injection|The name is put into the query unescaped.",
                "Unsanitized input reaches the database|A name with a quote changes the SQL statement.",
            ],
            &[
                "The query is not awaited|The function returns before the users are loaded.",
                "Missing await|db.query gives a promise, whose rejection nobody handles.",
            ],
        ],
    ),
    (
        "return sum(scores) / len(scores)",
        &[
            &[
                "Division by zero|An empty list of scores raises ZeroDivisionError.",
                "average crashes on empty input|len(scores) is 0 when nobody has played.",
            ],
            &["Scores may be strings|The CSV reader does not convert them, so sum fails with a TypeError."],
        ],
    ),
    (
        "if (user.role !== 'admin') deleteAccount(id);",
        &[
            &[
                "The admin check is inverted|Everyone but an admin can delete an account.",
                "Reversed permission test|Ordinary users may call deleteAccount, and admins may not.",
            ],
            &["user may be null|A request with no session throws when role is read."],
        ],
    ),
];
const LOOP: &str = LINES[0].0;
const OFF_BY_ONE: &[&str] = LINES[0].1[0];
const QUANTITY: &[&str] = LINES[0].1[1];

/// `place` is `path:line`, a path, or empty.
fn report(reviewer: &str, words: &str, place: &str, code: &str) -> Report {
    let (title, body) = words.split_once('|').unwrap_or((words, ""));
    let (path, line) = place.split_once(':').unwrap_or((place, ""));
    let lines = line.parse().ok().map(|first| Lines { side: Side::New, first, last: first, code: vec![code.into()] });
    Report {
        reviewer: reviewer.into(),
        title: title.into(),
        body: body.into(),
        severity: Severity::High,
        place: (!path.is_empty()).then(|| Place { path: path.into(), lines }),
        claimed_place: None,
        suggestion: None,
    }
}

fn sorted_groups(reports: &[Report], settled: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut groups = group(reports, settled);
    groups.sort();
    groups
}

#[test]
fn two_reports_on_one_line_merge_only_if_they_are_one_fault() {
    let mut wrong = Vec::new();
    for (code, faults) in LINES {
        let all = || faults.iter().enumerate().flat_map(|(fault, texts)| texts.iter().map(move |text| (fault, *text)));
        for (fault, text) in all() {
            for (other_fault, other_text) in all() {
                let reports = [report("a", text, "x.js:9", code), report("b", other_text, "x.js:9", code)];
                let is_merged = group(&reports, &[]).len() == 1;
                let is_recognised = recognise(&[vec![&reports[0]]], &[vec![&reports[1]]]) == [[0]];
                if is_merged != (fault == other_fault) || (is_recognised && fault != other_fault) {
                    wrong.push((Likeness::of(&[&reports[0], &reports[1]]).between(0, 1), text, other_text));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn three_wordings_of_a_fault_are_one_finding_beside_another_on_its_line() {
    let said = [("a", OFF_BY_ONE[0]), ("b", OFF_BY_ONE[1]), ("c", OFF_BY_ONE[2]), ("d", QUANTITY[0])];
    let reports = said.map(|(by, text)| report(by, text, "x.js:9", LOOP));
    assert_eq!(sorted_groups(&reports[..3], &[]), [[0, 1, 2]]);
    assert_eq!(sorted_groups(&reports, &[]), [vec![0, 1, 2], vec![3]]);
}

#[test]
fn the_same_words_merge_only_where_the_places_allow() {
    for (place, groups) in [("x.js:9", 1), ("x.js:15", 1), ("x.js", 1), ("", 1), ("x.js:90", 2), ("y.js:9", 2)] {
        let reports = [report("a", OFF_BY_ONE[0], "x.js:9", LOOP), report("b", OFF_BY_ONE[0], place, LOOP)];
        assert_eq!(group(&reports, &[]).len(), groups, "{place}");
    }
    let reports = [("a", "x.js:9"), ("b", ""), ("c", "y.js:9")].map(|(by, at)| report(by, OFF_BY_ONE[0], at, LOOP));
    assert_eq!(group(&reports, &[]).len(), 2);
}

#[test]
fn a_report_that_names_the_other_file_can_merge_with_one_there() {
    let reports = [
        report("a", "fetchRates lost its currency parameter|bill.js still passes a currency.", "rates.js:3", ""),
        report("b", "The currency is ignored|fetchRates no longer takes a currency.", "src/bill.js:70", ""),
    ];
    assert_eq!(group(&reports, &[]).len(), 1);
}

#[test]
fn words_need_not_be_english() {
    let texts =
        [("a", "购物车为空时循环越界导致崩溃"), ("b", "循环越界，读取了不存在的元素"), ("c", "密码以明文写入日志")];
    assert_eq!(sorted_groups(&texts.map(|(by, text)| report(by, text, "x.js:9", "")), &[]), [vec![0, 1], vec![2]]);
}

#[test]
fn a_group_has_one_report_of_a_reviewer_whoever_answers_first() {
    let said = [("a", OFF_BY_ONE[0]), ("a", OFF_BY_ONE[1]), ("b", OFF_BY_ONE[1]), ("c", OFF_BY_ONE[2]), ("d", "?")];
    let mut reports = said.map(|(by, text)| report(by, text, "x.js:9", LOOP));
    let grouped = |reports: &[Report]| {
        let mut groups = Vec::new();
        for indexes in group(reports, &[]) {
            let mut group: Vec<Report> = indexes.iter().map(|index| reports[*index].clone()).collect();
            group.sort_by_key(|report| report.reviewer.clone());
            groups.push(group);
        }
        groups
    };
    assert_eq!(sorted_groups(&reports, &[]), [vec![0, 3], vec![1, 2], vec![4]]);
    let expected = grouped(&reports);
    reports.rotate_left(2);
    assert_eq!(grouped(&reports), expected);
}

#[test]
fn settled_groups_stay_whole_and_apart_but_can_grow() {
    let said = [("a", OFF_BY_ONE[0]), ("b", OFF_BY_ONE[0]), ("c", QUANTITY[0]), ("d", "Slow"), ("e", QUANTITY[0])];
    let reports = said.map(|(by, text)| report(by, text, "x.js:9", LOOP));
    assert_eq!(sorted_groups(&reports, &[vec![0], vec![1], vec![2, 3]]), [vec![0], vec![1], vec![2, 3, 4]]);
}

#[test]
fn recognises_a_fault_by_its_code_wherever_it_has_moved() {
    let earlier = report("a", OFF_BY_ONE[0], "x.js:9", LOOP);
    let indented = format!("\t{LOOP}");
    for (text, place, code, expected) in [
        (OFF_BY_ONE[0], "x.js:200", indented.as_str(), true),
        (OFF_BY_ONE[1], "x.js:12", LOOP, true),
        (OFF_BY_ONE[0], "renamed.js:9", LOOP, true),
        (OFF_BY_ONE[0], "x.js", "", true),
        (OFF_BY_ONE[0], "x.js:9", "for (let i = 0; i <= rows.length; i++) {", false),
        (OFF_BY_ONE[0], "y.js", "", false),
        (OFF_BY_ONE[0], "", "", false),
        (OFF_BY_ONE[1], "x.js", "", false),
        (QUANTITY[0], "x.js:9", LOOP, false),
    ] {
        let current = report("b", text, place, code);
        assert_eq!(recognise(&[vec![&current]], &[vec![&earlier]]) == [[0]], expected, "{text} at {place}");
    }
    let nowhere = report("a", QUANTITY[0], "", "");
    assert_eq!(recognise(&[vec![&nowhere]], &[vec![&earlier], vec![&nowhere], vec![&nowhere]]), [[1, 2]]);
}

#[test]
fn a_nit_is_taken_for_a_grave_fault_only_in_nearly_the_same_words() {
    let nit = Report { severity: Severity::Low, ..report("a", OFF_BY_ONE[0], "x.js:9", LOOP) };
    let is_recognised = |text, severity| {
        let later = Report { severity, ..report("b", text, "x.js:9", LOOP) };
        recognise(&[vec![&later]], &[vec![&nit]]) == [[0]]
    };
    assert!(is_recognised(OFF_BY_ONE[1], Severity::Medium) && is_recognised(OFF_BY_ONE[0], Severity::High));
    assert!(!is_recognised(OFF_BY_ONE[1], Severity::High));
}

#[test]
fn a_new_copy_of_a_known_fault_is_not_recognised() {
    let at = |place| report("a", OFF_BY_ONE[0], place, LOOP);
    let current = [at("y.js:9"), at("x.js:12"), at("x.js:80")];
    let current: Vec<Vec<&Report>> = current.iter().map(|report| vec![report]).collect();
    assert_eq!(recognise(&current, &[vec![&at("x.js:9")]]), [vec![], vec![0], vec![]]);
}
