//! Anonymises an agent's text by removing the phrases that say who wrote it.
//!
//! A name that is the subject of a sentence stays: "Claude is cheaper" is an argument, and "As Claude, I" is not.
//! Code is never touched.

use super::{Tier, turn::Turn};
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// Each entry is a family of related names. An author with one name in a family may call itself by any of the others.
const FAMILIES: [&str; 5] = [
    "claude|anthropic|opus|sonnet|haiku",
    "codex|chatgpt|gpt|openai",
    "gemini|google|deepmind|antigravity|agy",
    "kimi|moonshot",
    "opencode|cursor|glm|zhipu|deepseek|qwen|llama|mistral|grok|copilot",
];

/// Fenced blocks, lines indented as code, and spans in backticks.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    let fence = |mark: &str| format!(r"(?ms:^[ \t>]*{mark}[^`\n]*$.*?(?:^[ \t>]*{mark}+[ \t\r]*$|\z))");
    let blocks = ["````", "```", "~~~"].map(fence).join("|");
    Regex::new(&format!(r"{blocks}|\n\n(?:(?: {{4}}|\t)[^\n]*\n?)+|``[^\n]+?``|`[^`\n]+`")).expect("a fixed pattern")
});

/// The text of a turn, for readers who must not know its author. A word that is in `question` is never taken for a
/// signature.
pub fn text_of(turn: &Turn, text: &str, question: &str) -> String {
    let Turn { receipt, progress, .. } = turn;
    let models = [&receipt.model, &progress.targeted_model, &progress.served_model];
    let mut names = vec![&*receipt.agent, &receipt.backend];
    names.extend(models.into_iter().flatten().map(String::as_str).filter(|model| model.len() <= 128));
    blind(text, &names, question)
}

/// Removes from `text` the author's `names`, of which the first is the agent's own.
fn blind(text: &str, names: &[&str], question: &str) -> String {
    apply(&rules(names, &text.to_lowercase(), &question.to_lowercase()), text)
}

fn apply(rules: &[(Regex, &str)], text: &str) -> String {
    let code: Vec<_> = CODE.find_iter(text).map(|found| found.range()).collect();
    let mut blinded = String::new();
    let mut done = 0;
    for span in code.into_iter().chain(std::iter::once(text.len()..text.len())) {
        // The NUL markers let a rule tell the true start and end of the text from the edge of a piece of code.
        let start = if done == 0 { "" } else { "\0" };
        let end = if span.start == text.len() { "" } else { "\0" };
        let mut prose = format!("{start}{}{end}", &text[done..span.start]);
        for (rule, replacement) in rules {
            let replace = |found: &Captures| {
                let part = |name| found.name(name).map_or("", |part| part.as_str());
                format!("{}{replacement}{}{}", part("before"), part("first").to_uppercase(), part("after"))
            };
            prose = rule.replace_all(&prose, replace).into_owned();
        }
        blinded.extend([&prose[start.len()..prose.len() - end.len()], &text[span.clone()]]);
        done = span.end;
    }
    blinded
}

/// The patterns that find an author naming itself, each with the text that goes between its `before` and `after`
/// groups. A `first` group is a letter that then begins a sentence.
///
/// Any vendor's name is removed where the sentence says "I". Where a name might be the subject instead, only the
/// author's own is.
fn rules(names: &[&str], text: &str, question: &str) -> Vec<(Regex, &'static str)> {
    let is_own =
        |family: &&str| family.split('|').any(|word| names.iter().any(|name| name.to_lowercase().contains(word)));
    // The last family lists unrelated vendors, so one of its names does not imply the others.
    let own_families = FAMILIES[..4].iter().copied().filter(is_own);
    let own: Vec<&str> = names.iter().copied().chain(own_families.flat_map(|family| family.split('|'))).collect();
    let all: Vec<&str> = names.iter().copied().chain(FAMILIES.iter().flat_map(|family| family.split('|'))).collect();
    // The rules are slow to compile, so they know only the names that are in the text.
    let any_of = |names: &[&str], unless_in: &str| {
        let fits = |name: &String| !name.is_empty() && text.contains(name) && !unless_in.contains(name);
        let names: Vec<String> =
            names.iter().map(|name| name.to_lowercase()).filter(fits).map(|it| regex::escape(&it)).collect();
        if names.is_empty() { None } else { Some(names.join("|")) }
    };
    let Some(name) = any_of(&all, "") else { return Vec::new() };

    let kind = "code|cli|pro|flash|mini|ai|language|coding|model|assistant|agent|member|advisor";
    let version = r"[- ]?[a-z]?\d+(?:\.\d+)*[a-z]?";
    let tail = format!(r"(?:{version}|[- ](?:{kind}|{name}))*\b");
    let maker = format!(
        r"(?:(?:made|built|created|trained|developed|powered) by|from|by|running on|based on) (?:{name}){tail}"
    );
    let ai = r"an? (?:ai|large language|language|coding)(?: (?:language|coding|model|assistant|agent))*";
    let apposition = format!(r"(?:{ai}|(?:{name})['’]s (?:official )?(?:{kind})(?: (?:{kind}))*(?: for (?:{name}))?)");
    let who = |names: Option<String>| {
        let names = names.unwrap_or("\u{1}".into());
        format!(
            r"\**(?:(?:the|an?|your|this council['’]s) )?(?:(?:{name})(?:['’]s)? )?(?:(?:{names}){tail}|{ai},? {maker})\**(?: \((?:{name})[^)\n\x00]{{0,30}}\))?(?:, {apposition})?(?:,? {maker})?(?: (?:on|of|in) (?:this|the) (?:council|panel|room))?"
        )
    };
    let anyone = who(Some(name.clone()));
    let me = who(any_of(&own, ""));
    let signature = who(any_of(&own, question));
    let opening = r"(?<before>(?:(?m:^)[ \t>*#_-]*|[.!?:;] +))";
    let first = r"(?<first>[a-z])?";
    let whose = r"(?:(?:['’]s)? (?:position|answer|view|take|analysis|response|review|recommendation|verdict))";
    let credit = r"(?:author|agent|model|from|signed|(?:written|answered|co-authored)[ -]by|generated (?:with|by))";
    let mut rules = vec![
        (
            format!(
                r"{opening}(?:(?:hi|hello)[,!] )?(?:i am|i['’]m|my name is) {anyone}(?:[.!;:](?: +|(?m:$))|,? and |, | ?[—–] ?){first}"
            ),
            "",
        ),
        (format!(r"{opening}(?:{me} (?:here|speaking)(?:[.!,:]| ?[—–])|this is {signature}[.!:])\s+{first}"), ""),
        (
            format!(
                r"{opening}(?:speaking|writing|answering|from my (?:perspective|view)|in my role) as {anyone}, +{first}"
            ),
            "",
        ),
        (format!(r"{opening}as {anyone},? (?<first>i)\b"), ""),
        (format!(r"{opening}as {anyone},? (?<first>m)(?<after>y)\b"), ""),
        (
            format!(
                r"(?<before>(?:, +|\b(?:but|and|so|that|because) ))(?:speaking )?as {anyone},? (?<after>(?:i|my)\b)"
            ),
            "",
        ),
        (format!(r"(?<before>\bi)(?:, (?:as )?{anyone},| \({anyone}\))"), ""),
        (format!(r"(?<before>\bi(?: am|['’]m) ){anyone}(?<after>[.,;!]| and\b| so\b)"), "an advisor"),
        (
            format!(
                r"(?m:^)[ \t*_🤖-]*{credit}[:,]?[*_]* \[?{signature}(?:\]\([^)\n]*\)| <[^>\n]*>)?[.*_ ]*(?:\r?\n|\z)"
            ),
            "",
        ),
        (
            format!(
                r"\A\s*[#*_ ]*(?:{signature}{whose}(?::|[*_]*\r?\n)|(?:position|answer|response) (?:of|from|by) {me}|\[{me}\])[:*_]*\s*"
            ),
            "",
        ),
        (format!(r"\A\s*[#*_ ]*{}(?::[*_]*|[*_]*\r?\n)\s*", who(any_of(&names[..1], question))), ""),
        (format!(r"(?:\s*\n|(?<before>[.!?\x00]))[ \t]*(?:[—–~]|--) ?{me}[.*_]*\s*\z"), ""),
        (format!(r"\n\s*\n(?:regards|best|thanks|cheers),\s*{me}[.*_]*\s*\z"), ""),
    ];
    // A name such as `planner` is also a word. One such as `audit-chair` can hardly be anything but the agent.
    let is_distinctive = names[0].contains(['-', '_']) && names[0].parse::<Tier>().is_err();
    if is_distinctive && let Some(own) = any_of(&names[..1], question) {
        rules.push((format!(r"(?<before>^|[\s(*@]){own}(?<after>$|[\s)*,:;'’]|\.(?:\s|$))"), "this advisor"));
    }
    let compile = |(rule, replacement): (String, &'static str)| {
        // Unicode's word boundaries would take the engine off its fast path.
        let rule = format!("(?i){}", rule.replace(r"\b", r"(?-u:\b)"));
        (Regex::new(&rule).expect("a fixed pattern around escaped names"), replacement)
    };
    rules.into_iter().map(compile).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(cases: &[(&str, &str)], agent: &str, question: &str) {
        for (text, expected) in cases {
            assert_eq!(blind(text, &[agent, "claude", "served-1"], question), *expected);
        }
    }

    #[test]
    fn self_identification_goes() {
        let cases = [
            ("As Claude, I would use an outbox.", "I would use an outbox."),
            ("Good. As an AI model trained by OpenAI, my view is no.", "Good. My view is no."),
            ("Speaking as the planner on this council, queues lose.", "Queues lose."),
            ("I'm Claude Opus 4.5, made by Anthropic. Use a queue.", "Use a queue."),
            ("I am Gemini, a large language model built by Google, and I say yes.", "I say yes."),
            ("Yes, but as GPT-5.5 I cannot run it.", "Yes, but I cannot run it."),
            ("Note that I am served-1, so check.", "Note that I am an advisor, so check."),
            ("Claude here: no.", "No."),
            ("As Claude Code, Anthropic's official CLI, I would wait.", "I would wait."),
            ("I'm Codex, a coding agent based on GPT-5. Wait.", "Wait."),
            ("I am a large language model, trained by Google. Wait.", "Wait."),
            ("In my role as planner, wait.", "Wait."),
            ("**Planner verdict:** Wait.\nModel: served-1\nCo-Authored-By: Claude <a@example.com>", "Wait.\n"),
            ("I, Kimi, disagree.", "I disagree."),
            ("## Planner's position\n\nYes.\n\n— Claude (Anthropic)", "Yes."),
            ("[planner] Yes.\nAuthor: claude\nNo.", "Yes.\nNo."),
            ("**planner:** Yes.\n\nBest,\nClaude Code\n", "Yes."),
        ];
        check(&cases, "planner", "Which?");
        check(
            &[("So audit-a thinks so; see audit-a.md.", "So this advisor thinks so; see audit-a.md.")],
            "audit-a",
            "",
        );
    }

    #[test]
    fn a_name_that_is_the_subject_stays() {
        let texts = [
            "Claude is cheaper than GPT-5, and the query planner agrees.",
            "As Claude is cheaper, use it. Models such as Gemini, I think, are slower.",
            "Claude: use it for review.\n\n- Claude\n- Gemini",
            "This is Google's way. I am planner-agnostic.",
            "Pick one.\n\nClaude",
        ];
        check(&texts.map(|text| (text, text)), "planner", "Should we pay for Claude or Gemini?");
        let texts = [
            "Cursor: keyset pagination.",
            "**Cursor**\n\nBest model for this job — Claude Sonnet 4.5",
            "Vendors considered:\n\n- OpenAI",
            "As Google, Amazon and Stripe all do, mount it read-only. This is Google, not a startup.",
        ];
        check(&texts.map(|text| (text, text)), "read-only", "How should we page?");
        check(&[("a-( [x", "this advisor [x")], "a-(", "");
    }

    #[test]
    fn code_stays() {
        let code =
            "Use `As Claude, I` here.\n```js\n// As Claude, I wrote this.\n```\n\n    I am Claude.\n~~~\n— Claude";
        check(&[(code, code), ("As Claude, I like `x` — Claude", "I like `x`")], "planner", "");
    }

    const SIGNED: &str = "As Claude, I agree.\n```\ncodex\n```\n— ash (gpt-5)";
    static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| rules(&["ash", "gpt-5"], &SIGNED.to_lowercase(), ""));

    crate::model::mangle::survives!([SIGNED], |text| apply(&RULES, text));
}
