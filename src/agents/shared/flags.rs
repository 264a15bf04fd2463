//! An agent's command-line flags, as passed on to a successor: a new session that takes over.

#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub name: &'static str,
    pub values: Vec<String>,
    /// The values may hold a secret, so they are never shown.
    pub hidden: bool,
}

/// What a successor in a new pane inherits from the old session.
#[derive(Default)]
pub struct InheritedFlags {
    pub flags: Vec<Flag>,
    /// Describes each option that cannot be passed on and may have restricted the old session.
    pub lost: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Nothing,
    One,
    /// The flag takes every word up to the next flag.
    Several,
}

/// A flag's spellings, the usual one first.
pub type KnownFlag = (&'static [&'static str], Takes);

impl Flag {
    pub fn new(name: &'static str, value: impl Into<String>) -> Self {
        Self { name, values: vec![value.into()], hidden: false }
    }

    pub fn switch(name: &'static str) -> Self {
        Self { name, values: Vec::new(), hidden: false }
    }

    pub fn words(&self) -> Vec<String> {
        match &self.values[..] {
            // As a separate word, this value would be taken for a flag.
            [value] if value.starts_with('-') => vec![format!("{}={value}", self.name)],
            values => [self.name.to_owned()].into_iter().chain(values.iter().cloned()).collect(),
        }
    }

    pub fn shown(&self) -> Vec<String> {
        if self.hidden { Self::new(self.name, "<hidden>").words() } else { self.words() }
    }
}

/// Extracts the `known` flags from a process's arguments. Other flags are dropped, because they
/// might make the successor resume an old session, or print something and exit.
pub fn kept(arguments: &[String], known: &[KnownFlag]) -> Vec<Flag> {
    let mut words = arguments.iter().skip(1).take_while(|word| *word != "--").peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let (name, joined) = match word.split_once('=') {
            _ if !word.starts_with("--") && word.len() > 2 && word.is_char_boundary(2) => {
                (&word[..2], Some(word[2..].trim_start_matches('=')))
            }
            Some((name, value)) => (name, Some(value)),
            None => (word.as_str(), None),
        };
        let Some((names, takes)) = known.iter().find(|(names, _)| names.contains(&name)) else {
            continue;
        };
        let mut values = Vec::from_iter(joined.map(str::to_owned));
        if *takes != Takes::Nothing && joined.is_none() {
            // The system's list of arguments leaves out empty ones, such as that of `--tools ""`.
            values.push(words.next_if(|word| !is_flag(word)).cloned().unwrap_or_default());
            while let Some(more) =
                words.next_if(|word| *takes == Takes::Several && !word.starts_with('-'))
            {
                values.push(more.clone());
            }
        }
        flags.push(Flag { name: names[0], values, hidden: false });
    }
    flags
}

fn is_flag(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or_default();
    name.len() > 1 && name.starts_with('-') && !name.contains(char::is_whitespace)
}

/// Describes the long flags that are neither `known` nor `harmless`. They may be new restrictions.
pub fn unknown(arguments: &[String], known: &[KnownFlag], harmless: &[&str]) -> Vec<String> {
    let values: Vec<String> =
        kept(arguments, known).into_iter().flat_map(|flag| flag.values).collect();
    let words = arguments.iter().skip(1).take_while(|word| *word != "--");
    let mut unknown = Vec::new();
    for word in words.filter(|word| word.starts_with("--") && !values.contains(word)) {
        let name = word.split(['=', ' ']).next().unwrap_or_default();
        if !harmless.contains(&name) && known.iter().all(|(names, _)| !names.contains(&name)) {
            unknown.push(format!("the flag {name}, which this release does not know"));
        }
    }
    unknown
}

/// Sets the flag to `value`, if there is one, so that a choice made during the session replaces the
/// flag that it was started with.
pub fn set(flags: &mut Vec<Flag>, name: &'static str, value: Option<String>) {
    if let Some(value) = value {
        flags.retain(|flag| flag.name != name);
        flags.push(Flag::new(name, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_whose_empty_value_was_left_out_does_not_take_the_next_flag() {
        let known: &[KnownFlag] = &[
            (&["--sources"], Takes::One),
            (&["--note"], Takes::One),
            (&["--tools"], Takes::Several),
        ];
        let arguments =
            ["claude", "--sources", "--note", "- be brief", "--tools"].map(String::from);
        let expected = [
            Flag::new("--sources", ""),
            Flag::new("--note", "- be brief"),
            Flag::new("--tools", ""),
        ];
        assert_eq!(kept(&arguments, known), expected);
    }
}
