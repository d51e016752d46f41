//! Finds the commands in a line of shell, so that each can be checked against a project's rules.

/// Words that come before a command's program without being it.
const PREFIXES: [&str; 8] = ["!", "{", "do", "then", "else", "if", "env", "exec"];

/// The commands in a line of shell, each as its words. Like codex's own rules, this does not see into a script file.
///
/// A program that is named by a path is listed twice: as it is written, and by its name alone.
pub fn commands_in(line: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for words in split_at_operators(line).iter().filter_map(|piece| shlex::split(piece)) {
        let is_prefix = |word: &String| word.contains('=') || PREFIXES.contains(&word.as_str());
        let mut words: Vec<String> = words.into_iter().skip_while(is_prefix).collect();
        let Some(path) = words.first() else { continue };
        let program = path.rsplit('/').next().unwrap_or(path).to_owned();
        if let [_, flags, script, ..] = &words[..]
            && ["sh", "bash", "zsh"].contains(&program.as_str())
            && flags.ends_with('c')
        {
            commands.extend(commands_in(script));
        }
        if words[0] != program {
            commands.push(words.clone());
            words[0] = program;
        }
        commands.push(words);
    }
    commands
}

/// Cuts a line wherever one command ends and another may begin, outside quotes.
fn split_at_operators(line: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut piece = String::new();
    let mut quote = None;
    let mut is_escaped = false;
    for c in line.chars() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' if quote != Some('\'') => is_escaped = true,
            '\'' | '"' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ';' | '&' | '|' | '\n' | '(' | ')' | '`' if quote.is_none() => {
                pieces.push(std::mem::take(&mut piece));
                continue;
            }
            _ => {}
        }
        piece.push(c);
    }
    pieces.push(piece);
    pieces
}
