//! Turning what Pi expanded for its model back into what was typed.

use std::fmt::Write;

use crate::agents::shared::transcript::markup;
use crate::model::timeline::{Entry, EntryKind};

pub fn tidy(entry: &mut Entry) {
    if entry.kind != EntryKind::Prompt {
        return;
    }
    let (mut typed, mut rest) = (String::new(), entry.text.as_str());
    for (tag, sign) in [("skill", "/skill:"), ("file", "@")] {
        while let Some((element, more)) = markup::leading(rest, tag)
            && let Some(name) = element.attribute("name")
        {
            let _ = write!(typed, "{sign}{name} ");
            rest = more;
        }
    }
    entry.text = typed + rest;
}
