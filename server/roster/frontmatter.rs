//! Splits an agent file into top-level keys and a body.
//!
//! This is not a YAML parser, because many published agent files are not YAML. It reads the keys that Convene knows
//! exactly, and steps over the rest. It refuses whatever might be one of Convene's keys, misspelt or misplaced, since a
//! lost `permission` line would widen the agent's tier.

use crate::model::text;

#[derive(Debug, Default)]
pub struct Document {
    pub fields: Vec<Field>,
    /// The number of the line of the closing `---`, if there is frontmatter.
    pub close: Option<usize>,
    pub body: String,
    /// Every top-level key, known or not, as [`text::squash`] spells it, with its lines less their comments.
    texts: Vec<(String, String)>,
}

impl Document {
    /// What a key holds, as it was written. The lines of a list or a map keep their indentation.
    pub fn text_of(&self, squashed_key: &str) -> Option<&str> {
        self.texts.iter().find(|(key, _)| key == squashed_key).map(|(_, text)| &**text)
    }
}

/// One of the known keys, with its value.
#[derive(Debug)]
pub struct Field {
    /// The number of the key's line, counting from 1.
    pub line: usize,
    /// How many of the following lines belong to the field.
    pub more: usize,
    /// One of the `known` keys, in its own spelling.
    pub key: &'static str,
    /// `None` where the key holds a map or a list.
    pub value: Option<String>,
}

/// The number of a line, and what is wrong with it.
pub type LineError = (usize, String);

/// Keys whose text is free prose, and may run on over lines that look like keys.
const PROSE: [&str; 2] = ["name", "description"];

pub fn parse(source: &str, known: &[&'static str]) -> Result<Document, LineError> {
    // A line that was copied from a terminal with its colours must not lose its setting.
    let source = text::strip_escapes(&text::unix_newlines(source));
    let lines: Vec<&str> = source.lines().collect();
    let open = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
    let mut document = Document::default();
    if lines.get(open).is_some_and(|line| is_fence(line)) {
        let base = indent(lines[open]);
        let closes = |line: &&str| is_fence(line) && indent(line) < base + 2;
        let length = lines[open + 1..].iter().position(closes);
        let close = open + 1 + length.ok_or((open + 1, "the frontmatter has no closing `---`".to_owned()))?;
        read_fields(&lines[..close], open + 1, known, &mut document)?;
        document.close = Some(close + 1);
    }

    let body_at = document.close.unwrap_or(0);
    document.body = lines[body_at..].join("\n").trim().to_owned();
    if body_at == 0 || document.body.lines().next().is_some_and(is_fence) {
        refuse_stray_settings(&lines, body_at)?;
    }
    Ok(document)
}

/// Reads the frontmatter's `lines`, from the one at index `at`, into `document`.
fn read_fields(
    lines: &[&str],
    mut at: usize,
    known: &[&'static str],
    document: &mut Document,
) -> Result<(), LineError> {
    let Document { fields, texts, .. } = document;
    while let Some(line) = lines.get(at) {
        at += 1;
        let number = at;
        let Some((name, written)) = split_key(line) else {
            match key_without_colon(line, known) {
                Some(key) => return Err((number, format!("`{key}` needs a colon, as in `{key}: value`"))),
                None => continue,
            }
        };
        let key = recognise(name, known);
        let more = continuation(line, written, &lines[at..], key.is_none_or(|key| PROSE.contains(&key)));
        at += more.len();
        texts.push((text::squash(name), without_comments(written, more)));

        let opens_block = written.starts_with(['|', '>']);
        let plain = scalar(written);
        let is_map = plain.is_empty() && more.iter().any(|line| split_key(line).is_some() || is_list_item(line));
        if !plain.is_empty() && !opens_block && !is_open_quote(written) {
            let is_known = |line: &&str| split_key(line).and_then(|(name, _)| recognise(name, known)).is_some();
            if let Some(offset) = more.iter().position(is_known) {
                return Err((number + 1 + offset, format!("this key is indented under `{name}`; line the two up")));
            }
        }
        let Some(key) = key else {
            match misspelt(name, &plain, known) {
                Some(key) => return Err((number, format!("`{name}` is not a key; did you mean `{key}`?"))),
                None => continue,
            }
        };
        if let Some(first) = fields.iter().find(|field| field.key == key) {
            return Err((number, format!("`{key}` is set twice, first on line {}", first.line)));
        }
        let value = if is_map { None } else { Some(joined_value(written, more)) };
        fields.push(Field { line: number, more: more.len(), key, value });
    }
    Ok(())
}

/// The one value that a key's line and the lines under it hold together.
fn joined_value(written: &str, more: &[&str]) -> String {
    let mut parts = Vec::new();
    if !written.starts_with(['|', '>']) {
        parts.push(written);
    }
    parts.extend(more.iter().map(|line| line.trim()));
    parts.retain(|part| !part.starts_with('#'));
    scalar(parts.join(" ").trim())
}

fn without_comments(first: &str, more: &[&str]) -> String {
    let lines = std::iter::once(&first).chain(more).map(|line| line.trim_end());
    let kept = lines.map(|line| line.strip_suffix(comment(line)).unwrap_or(line));
    kept.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
}

/// The lines that belong to the key on `line`: the rest of an open quotation, or whatever is nested under it.
fn continuation<'a>(line: &str, written: &str, rest: &'a [&'a str], is_prose: bool) -> &'a [&'a str] {
    if is_open_quote(written)
        && let Some(quote) = written.chars().next()
        && let Some(last) = rest.iter().position(|line| line.trim_end().ends_with(quote))
        // A quotation that was never closed must not swallow the settings after it.
        && !rest[..=last].iter().any(|next| indent(next) <= indent(line) && sets_tier_or_backend(next))
    {
        return &rest[..=last];
    }
    let is_blank = scalar(written).is_empty();
    let is_scalar_setting = !is_prose && !is_blank && !written.starts_with(['|', '>']);
    let nested = |next: &&&str| {
        // Under a one-line setting, an indented key is a slip of the space bar and not a child.
        let deeper = indent(next) > indent(line) && !(is_scalar_setting && split_key(next).is_some());
        next.trim().is_empty() || deeper || (is_blank && is_list_item(next))
    };
    &rest[..rest.iter().take_while(nested).count()]
}

/// Splits a line that looks like `key: value`.
fn split_key(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once([':', '：'])?;
    let name = name.trim().trim_matches(['"', '\'']);
    let looks_like_key = name.starts_with(char::is_alphabetic)
        && name.split_whitespace().count() <= 2
        && name.chars().all(|c| c.is_alphanumeric() || c.is_whitespace() || "_-.‐‑–—".contains(c));
    if looks_like_key { Some((name, value.trim())) } else { None }
}

/// The known key that `name` spells, in any case and with any separators.
fn recognise(name: &str, known: &[&'static str]) -> Option<&'static str> {
    let name = text::squash(name);
    known.iter().chain(&PROSE).copied().find(|key| text::squash(key) == name)
}

/// The known key that `name` is probably a misspelling of.
fn misspelt(name: &str, value: &str, known: &[&'static str]) -> Option<&'static str> {
    // These keys of other tools happen to be spelt much like Convene's.
    let is_foreign = (name == "mode" && ["subagent", "primary", "all"].contains(&value))
        || ["capabilities", "provides", "effect"].contains(&&*name.to_lowercase());
    if is_foreign { None } else { text::closest(name, known.iter().copied()) }
}

/// The known key in a line such as `permission = read-only`, `permission read-only` or `- permission: read-only`.
fn key_without_colon(line: &str, known: &[&'static str]) -> Option<&'static str> {
    let line = line.trim().trim_start_matches(['-', '*', ' ']);
    let (name, rest) = line.split_once(['=', ' ', '\t', ';', ':'])?;
    let is_setting = line[name.len()..].trim_start().starts_with('=') || rest.split_whitespace().count() == 1;
    known.iter().copied().find(|key| is_setting && name.eq_ignore_ascii_case(key))
}

/// A value without its quotes and trailing comment.
fn scalar(written: &str) -> String {
    split_comment(written).0.trim().to_owned()
}

/// The comment that ends a value, with the space before it.
pub fn comment(written: &str) -> &str {
    let written = written.trim_end();
    match split_comment(written.trim_start()).1.trim_start().len() {
        0 => "",
        length => &written[written[..written.len() - length].trim_end().len()..],
    }
}

/// Splits what follows a key into its value, without any quotes around it, and its comment.
fn split_comment(written: &str) -> (&str, &str) {
    let is_comment = |rest: &str| rest.trim_start().chars().next().is_none_or(|c| c == '#');
    for (open, close) in [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')] {
        let Some(inner) = written.strip_prefix(open) else { continue };
        if let Some((end, _)) = inner.match_indices(close).find(|(end, _)| is_comment(&inner[end + close.len_utf8()..]))
        {
            return (&inner[..end], &inner[end + close.len_utf8()..]);
        }
    }
    let mut in_double_quotes = false;
    let mut in_single_quotes = false;
    let mut follows_space = true;
    for (at, c) in written.char_indices() {
        match c {
            '"' => in_double_quotes = !in_double_quotes,
            '\'' => in_single_quotes = !in_single_quotes,
            '#' if follows_space && !in_double_quotes && !in_single_quotes => return written.split_at(at),
            _ => {}
        }
        follows_space = c.is_whitespace();
    }
    (written, "")
}

/// Refuses a line near the top of the body that looks as if it was meant to set the tier or the backend.
fn refuse_stray_settings(lines: &[&str], from: usize) -> Result<(), LineError> {
    let before_code = lines.iter().enumerate().skip(from).take(40).take_while(|(_, line)| !line.starts_with("```"));
    match before_code.into_iter().find(|(_, line)| sets_tier_or_backend(line)) {
        Some((at, _)) => {
            Err((at + 1, "this setting is outside the frontmatter, which must open the file with `---`".into()))
        }
        None => Ok(()),
    }
}

/// Whether a line sets the tier or the backend.
fn sets_tier_or_backend(line: &str) -> bool {
    line.split_once([':', '=']).is_some_and(|(name, value)| {
        ["permission", "runagent"].contains(&&*text::squash(name))
            && scalar(value.trim()).split_whitespace().count() <= 2
    })
}

fn is_open_quote(written: &str) -> bool {
    ['"', '\''].iter().any(|quote| written.starts_with(*quote) && written.matches(*quote).count() == 1)
}

/// Whether a line is the `---` that opens or closes frontmatter.
fn is_fence(line: &str) -> bool {
    line.trim().len() >= 3 && line.trim().chars().all(|c| c == '-')
}

fn is_list_item(line: &str) -> bool {
    line.trim_start().starts_with("- ")
}

fn indent(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).count()
}
