//! Removing the tags in which an agent wraps text for its model.
//!
//! Agents put such elements at the start or the end of a text. One in the middle is left alone,
//! because there it is part of a file or of what somebody said.

pub struct Wrappers {
    /// The elements whose content is only for the model.
    pub hidden: &'static [&'static str],
    /// The elements whose content a person should read.
    pub shown: &'static [&'static str],
}

pub struct Element<'t> {
    /// The rest of the opening tag, such as ` name="a.txt"`.
    pub attributes: &'t str,
    pub content: &'t str,
}

impl<'t> Element<'t> {
    pub fn attribute(&self, name: &str) -> Option<&'t str> {
        self.attributes.split_once(&format!(" {name}=\""))?.1.split('"').next()
    }
}

impl Wrappers {
    pub fn strip(&self, text: &str) -> String {
        let (mut rest, mut before, mut after) = (text, Vec::new(), Vec::new());
        let tags = || self.hidden.iter().chain(self.shown);
        let kept = |tag: &str, element: &Element<'_>| {
            self.shown.contains(&tag).then(|| element.content.trim().to_owned())
        };
        while let Some((tag, (element, more))) =
            tags().find_map(|tag| Some((tag, leading(rest, tag)?)))
        {
            before.extend(kept(tag, &element));
            rest = more;
        }
        while let Some((tag, (more, element))) =
            tags().find_map(|tag| Some((tag, trailing(rest, tag)?)))
        {
            after.extend(kept(tag, &element));
            rest = more;
        }
        let mut parts = before;
        parts.push(rest.to_owned());
        parts.extend(after.into_iter().rev());
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

/// Splits a text that begins with this element into the element and what follows it.
pub fn leading<'t>(text: &'t str, tag: &str) -> Option<(Element<'t>, &'t str)> {
    let opened = text.trim_start().strip_prefix('<')?.strip_prefix(tag)?;
    if !opened.starts_with([' ', '>']) {
        return None;
    }
    let (attributes, inside) = opened.split_once('>')?;
    let (content, rest) = inside.split_once(&format!("</{tag}>"))?;
    Some((Element { attributes, content }, rest.trim_start_matches(['\r', '\n'])))
}

fn trailing<'t>(text: &'t str, tag: &str) -> Option<(&'t str, Element<'t>)> {
    let inside = text.trim_end().strip_suffix('>')?.strip_suffix(tag)?.strip_suffix("</")?;
    let start = inside.rfind(&format!("\n<{tag}"))?;
    let (element, _) = leading(&text[start..], tag)?;
    Some((text[..start].trim_end(), element))
}

/// The content of the first such element, wherever it stands.
pub fn tagged<'t>(text: &'t str, tag: &str) -> Option<&'t str> {
    text.split_once(&format!("<{tag}>"))?.1.split(&format!("</{tag}>")).next()
}
