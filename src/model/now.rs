//! What a session or a subagent is doing, and the requests on which it waits for a person.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Timestamp;
use super::{message, text};

const MAX_TEXT: usize = 200;
const MAX_OPTIONS: usize = 12;
/// The tool with which Claude Code proposes a plan. Other agents' plans go by the same name.
pub const PLAN: &str = "ExitPlanMode";
/// The tools that run a shell command.
const SHELLS: [&str; 4] = ["Bash", "bash", "shell", "PowerShell"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NowKind {
    Tool,
    Reply,
    Permission,
    Question,
    Error,
    #[default]
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// The latest thing that a session or a subagent did, or what it waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Now {
    pub kind: NowKind,
    pub tool: Option<String>,
    /// A call's command or file, a question, an error or the end of a reply, in at most 200
    /// characters. `null` where the `excerpts` setting or a hook's `details` leaves it out.
    pub text: Option<String>,
    pub at: Option<Timestamp>,
    /// The id of the permission prompt or question, set while the `answer` command can answer it.
    pub request_id: Option<String>,
    /// A question's choices.
    pub options: Vec<String>,
}

/// A permission prompt or a question that can be answered through a socket, without typing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenRequest {
    pub id: String,
    pub now: Now,
    /// The full text of the request: the command, the diff or the questions.
    pub whole: String,
    pub questions: Vec<Question>,
    pub plan: Option<Plan>,
    /// The socket that takes the answer.
    #[serde(skip)]
    pub socket: PathBuf,
    /// The subagent that asks, if one does.
    pub subagent: Option<String>,
}

/// A plan that waits for approval.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Plan {
    pub markdown: String,
    /// The permission modes that can follow the approval. The first allows the least.
    pub modes: Vec<Choice>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Question {
    pub id: String,
    pub question: String,
    pub options: Vec<Choice>,
    #[serde(alias = "multiple")]
    pub multi_select: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Choice {
    pub label: String,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// Allows the request this one time.
    Allow,
    /// Approves a plan, with the permission mode that follows.
    Approve(String),
    /// Denies the request, or sends a plan back, if you like with a reason.
    Deny(Option<String>),
    /// Gives one choice for each question.
    Choose(Vec<String>),
    /// Answers each question in the person's own words, or sends a plan back with them.
    Write(Vec<String>),
}

impl Now {
    pub fn new(kind: NowKind, tool: Option<&str>, words: &str, at: Option<Timestamp>) -> Self {
        let words = if kind == NowKind::Reply {
            text::ending(words, MAX_TEXT - 1)
        } else {
            text::excerpt(words, MAX_TEXT - 1)
        };
        let tool = tool.map(|tool| text::excerpt(tool, 60));
        let text = (!words.is_empty()).then_some(words);
        Self { kind, tool, text, at, ..Self::default() }
    }

    /// Describes the first question, which is the one that the agent shows.
    pub fn asking(questions: &[Question], at: Option<Timestamp>) -> Option<Self> {
        let first = questions.first()?;
        let options =
            first.options.iter().take(MAX_OPTIONS).map(|option| text::excerpt(&option.label, 60));
        Some(Self {
            options: options.collect(),
            ..Self::new(NowKind::Question, None, &first.question, at)
        })
    }

    /// Returns a phrase such as `Bash: cargo test` or `asks: Which colour? (Red, Blue)`.
    pub fn words(&self) -> String {
        let lead = match (self.kind, self.tool.as_deref()) {
            (NowKind::Permission, Some(tool)) if SHELLS.contains(&tool) && self.text.is_some() => {
                "wants to run".into()
            }
            (NowKind::Permission, Some(PLAN)) => "proposes a plan".into(),
            (NowKind::Permission, tool) => format!("wants to use {}", tool.unwrap_or("a tool")),
            (NowKind::Question, _) if self.text.is_none() => "asks a question".into(),
            (NowKind::Question, _) => "asks".into(),
            (NowKind::Tool, Some(tool)) => tool.to_owned(),
            _ => return self.text.clone().unwrap_or_default(),
        };
        match (&self.text, self.options.join(", ")) {
            (None, _) => lead,
            (Some(words), options) if options.is_empty() => format!("{lead}: {words}"),
            (Some(words), options) => format!("{lead}: {words} ({options})"),
        }
    }

    pub fn forget_text(&mut self) {
        self.text = None;
        self.options = Vec::new();
    }
}

impl OpenRequest {
    /// Returns the answer as the agent takes it, or why it does not fit this request. Choices become
    /// their full labels, and allowing a plan chooses the mode that allows the least.
    pub fn fit(&self, answer: &Answer) -> Result<Answer, String> {
        if let Some(plan) = &self.plan {
            return plan.fit(answer);
        }
        let count = self.questions.len();
        match answer {
            Answer::Approve(_) => Err("it asks about no plan, so no mode can be chosen".into()),
            Answer::Allow if count > 0 => {
                Err("it asks a question; give one of its choices, --text or --deny".into())
            }
            Answer::Choose(_) | Answer::Write(_) if count == 0 => {
                Err("it asks for permission; give --allow or --deny".into())
            }
            Answer::Choose(given) | Answer::Write(given) if given.len() != count => Err(format!(
                "it asks {}; give one choice for each",
                text::counted(count, "question")
            )),
            Answer::Choose(given) => {
                let labels =
                    self.questions.iter().zip(given).map(|(question, typed)| question.label(typed));
                labels.collect::<Result<_, _>>().map(Answer::Choose)
            }
            Answer::Write(given) => {
                let answers = given.iter().map(|words| message::verbatim(words));
                answers.collect::<Result<_, _>>().map(Answer::Choose)
            }
            Answer::Allow | Answer::Deny(_) => Ok(answer.clone()),
        }
    }
}

impl Plan {
    fn fit(&self, answer: &Answer) -> Result<Answer, String> {
        let mode = match answer {
            Answer::Allow => self.modes.first(),
            Answer::Approve(name) => {
                self.modes.iter().find(|mode| mode.label.eq_ignore_ascii_case(name.trim()))
            }
            Answer::Deny(_) => return Ok(answer.clone()),
            Answer::Write(words) => {
                return Ok(Answer::Deny(Some(message::verbatim(&words.join("\n"))?)));
            }
            Answer::Choose(_) => {
                return Err(
                    "it proposes a plan; give --allow, --mode, or --text to send it back".into()
                );
            }
        };
        mode.map(|mode| Answer::Approve(mode.label.clone())).ok_or_else(|| {
            let names: Vec<&str> = self.modes.iter().map(|mode| mode.label.as_str()).collect();
            format!("that mode cannot follow this plan; choose from {}", names.join(", "))
        })
    }
}

impl Choice {
    pub fn new(label: &str, description: &str) -> Self {
        Self { label: label.into(), description: description.into() }
    }
}

impl Question {
    /// Finds a choice by its label or number. Commas or line ends separate multiple choices.
    fn label(&self, typed: &str) -> Result<String, String> {
        let one = |typed: &str| {
            let lowered = typed.trim().to_lowercase();
            let exact = self.options.iter().find(|option| option.label == typed);
            let named = exact.or_else(|| {
                self.options.iter().find(|option| option.label.to_lowercase() == lowered)
            });
            let numbered = || self.options.get(typed.trim().parse::<usize>().ok()?.checked_sub(1)?);
            named.or_else(numbered).map(|option| option.label.clone())
        };
        let several = || {
            if !self.multi_select {
                return None;
            }
            let separator = if typed.contains('\n') { '\n' } else { ',' };
            Some(typed.split(separator).map(one).collect::<Option<Vec<_>>>()?.join(", "))
        };
        one(typed).or_else(several).ok_or_else(|| {
            let labels: Vec<&str> =
                self.options.iter().map(|option| option.label.as_str()).collect();
            format!(
                "{typed:?} is not one of its choices: {}; --text gives your own words",
                labels.join(", ")
            )
        })
    }

    /// Returns the question, and its numbered choices on a line each.
    pub fn whole(&self) -> String {
        let choices = (1..)
            .zip(&self.options)
            .map(|(nth, Choice { label, description })| format!("  {nth}. {label}  {description}"));
        [self.question.clone()].into_iter().chain(choices).collect::<Vec<_>>().join("\n")
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Allow => f.write_str("allow, this once"),
            Self::Deny(None) => f.write_str("deny"),
            Self::Deny(Some(why)) => write!(f, "deny: {why}"),
            Self::Approve(mode) => write!(f, "approve the plan, and go on in {mode} mode"),
            Self::Choose(labels) | Self::Write(labels) => f.write_str(&labels.join("; ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_the_one_that_was_named_however_like_another() {
        let options = ["-r", "-R", "Yes, with tests"]
            .map(|label| Choice { label: label.into(), ..Choice::default() });
        let question =
            Question { options: options.into(), multi_select: true, ..Question::default() };
        assert_eq!(question.label("-R").unwrap(), "-R");
        assert_eq!(question.label("-R\nYes, with tests").unwrap(), "-R, Yes, with tests");
    }
}
