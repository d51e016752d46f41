//! Takes out of an agent's text whatever says who wrote it.
//!
//! A name that is the subject of a sentence stays: "Claude is cheaper" is an argument, and "As Claude, I" is not.
//! Code is never touched.

use super::turn::Turn;
use regex::{Captures, Regex};
use std::sync::LazyLock;

const VENDORS: &str = "claude|anthropic|opus|sonnet|haiku|codex|chatgpt|gpt|openai|gemini|google|deepmind|antigravity|\
                       opencode|kimi|moonshot|cursor|glm|zhipu|deepseek|qwen|llama|mistral|grok|copilot";

/// Fenced blocks, lines indented as code, and spans in backticks.
static CODE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let fence = |mark: &str| format!(r"(?ms:^[ \t>]*{mark}[^`\n]*$.*?(?:^[ \t>]*{mark}+[ \t\r]*$|\z))");
    let blocks = ["````", "```", "~~~"].map(fence).join("|");
    Regex::new(&format!(r"{blocks}|\n\n(?:(?: {{4}}|\t)[^\n]*\n?)+|``[^\n]+?``|`[^`\n]+`")).ok()
});

/// The text of a turn, for readers who must not know its author. A word of `question` is never taken for a signature.
pub fn text_of(turn: &Turn, text: &str, question: &str) -> String {
    let (receipt, progress) = (&turn.receipt, &turn.progress);
    let models = [&receipt.model, &progress.targeted_model, &progress.served_model];
    let mut names = vec![&*receipt.agent, &receipt.backend];
    names.extend(models.into_iter().flatten().map(String::as_str));
    blind(text, &names, question)
}

/// The first of `names` is the agent's own.
fn blind(text: &str, names: &[&str], question: &str) -> String {
    let rules = rules(names, &text.to_lowercase(), &question.to_lowercase());
    let code: Vec<_> = CODE.iter().flat_map(|code| code.find_iter(text)).map(|found| found.range()).collect();
    let (mut blinded, mut done) = (String::new(), 0);
    for span in code.into_iter().chain(std::iter::once(text.len()..text.len())) {
        // The marks let a rule tell the true start and end of the text from the edge of a piece of code.
        let (start, end) = (if done == 0 { "" } else { "\0" }, if span.start == text.len() { "" } else { "\0" });
        let mut prose = format!("{start}{}{end}", &text[done..span.start]);
        for (rule, replacement) in &rules {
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

/// Each with what goes between the `before` and the `after` of a match. A `first` letter begins a sentence.
fn rules(names: &[&str], text: &str, question: &str) -> Vec<(Regex, &'static str)> {
    let any_of = |names: Vec<&str>| names.into_iter().map(regex::escape).collect::<Vec<_>>().join("|");
    // The rules are slow to compile, so they know only the names that are in the text.
    let is_there = |name: &&str| !name.is_empty() && text.contains(&name.to_lowercase());
    let all = || names.iter().copied().chain(VENDORS.split('|')).filter(is_there);
    if all().next().is_none() {
        return Vec::new();
    }
    let (name, unasked) = (any_of(all().collect()), all().filter(|name| !question.contains(&name.to_lowercase())));
    let unasked = any_of(unasked.chain(["\u{1}"]).collect());

    let kind = "code|cli|pro|flash|mini|ai|language|coding|model|assistant|agent|member|advisor";
    let maker =
        format!(r"(?:(?:made|built|created|trained|developed|powered) by|from|by|running on|based on) (?:{name})\b");
    let version = r"[- ]?[a-z]?\d+(?:\.\d+)*[a-z]?";
    let ai = r"an? (?:ai|large language|language)(?: (?:language|coding|model|assistant|agent))*";
    let who = |name: &str| {
        format!(
            r"\**(?:(?:the|an?|your|this council['’]s) )?(?:(?:{name})(?:['’]s)? )?(?:(?:{name})(?:{version}|[- ](?:{kind}|{name}))*\b|{ai} {maker})\**(?: \((?:{name})[^)\n\x00]{{0,30}}\))?(?:, {ai})?(?:,? {maker})?(?: (?:on|of|in) (?:this|the) (?:council|panel|room))?"
        )
    };
    let (me, signature) = (who(&name), who(&unasked));
    let opening = r"(?<before>(?:(?m:^)[ \t>*#_-]*|[.!?:;] +))";
    let first = r"(?<first>[a-z])?";
    let whose = r"(?:['’]s (?:position|answer|view|take|analysis|response|review|recommendation))";
    let mut rules = vec![
        (
            format!(
                r"{opening}(?:(?:hi|hello)[,!] )?(?:i am|i['’]m|this is|my name is) {me}(?:[.!;:](?: +|(?m:$))|,? and |, | ?[—–] ?){first}"
            ),
            "",
        ),
        (format!(r"{opening}{me} (?:here|speaking)(?:[.!,:]| ?[—–])\s*{first}"), ""),
        (format!(r"{opening}(?:(?:speaking|writing|answering) )?as {me}, +{first}"), ""),
        (
            format!(
                r"(?<before>(?:(?m:^)|[.!?:;,] +|\b(?:but|and|so|that|because) ))(?:speaking )?as {me},? (?<after>(?:i|my)\b)"
            ),
            "",
        ),
        (format!(r"(?<before>\bi)(?:, (?:as )?{me},| \({me}\))"), ""),
        (format!(r"(?<before>\bi(?: am|['’]m) ){me}(?<after>[.,;!]| and\b| so\b)"), "an advisor"),
        (
            format!(
                r"(?m:^)[ \t*_-]*(?:author|agent|from|written by|signed|answered by)[:,]?[*_]* {me}[.*_ ]*(?:\r?\n|\z)"
            ),
            "",
        ),
        (
            format!(r"\A\s*[#*_ ]*(?:{me}{whose}|(?:position|answer|response) (?:of|from|by) {me}|\[{me}\])[:*_]*\s*"),
            "",
        ),
        (format!(r"\A\s*[#*_ ]*{signature}(?::[*_]*|[*_]*\r?\n)\s*"), ""),
        (format!(r"\s*(?:[—–~]|--) ?{me}[.*_]*\s*\z"), ""),
        (format!(r"\n\s*\n(?:(?:regards|best|thanks|cheers),\s*|- ?)?{signature}[.*_]*\s*\z"), ""),
    ];
    // A name such as `planner` is also a word. One such as `audit-chair` can only be the agent.
    if let Some(own) = names.first().filter(|own| own.contains(['-', '_']) && !question.contains(&own.to_lowercase())) {
        let own = regex::escape(own);
        rules.push((format!(r"(?<before>^|[\s(*@]){own}(?<after>$|[\s)*,:;'’]|\.(?:\s|$))"), "this advisor"));
    }
    let compile = |(rule, replacement): (String, &'static str)| {
        // Unicode's word boundaries would take the engine off its fast path.
        let rule = format!("(?i){}", rule.replace(r"\b", r"(?-u:\b)"));
        Some((Regex::new(&rule).ok()?, replacement))
    };
    rules.into_iter().filter_map(compile).collect()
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
    fn every_rule_compiles() {
        assert_eq!((CODE.is_some(), rules(&["a-(", "", "[x"], "a-( [x", "").len()), (true, 12));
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
            ("Codex here: no.", "No."),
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
    }

    #[test]
    fn code_stays() {
        let code =
            "Use `As Claude, I` here.\n```js\n// As Claude, I wrote this.\n```\n\n    I am Claude.\n~~~\n— Claude";
        check(&[(code, code), ("As Claude, I like `x` — Claude", "I like `x`")], "planner", "");
    }
}
