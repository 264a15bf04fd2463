//! Changes a few values in one of an agent's JSON files, and keeps the rest of its text.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Map, Value};

use crate::system::edits::{self, Edits};

pub struct JsonFile {
    path: PathBuf,
    text: String,
    before: Map<String, Value>,
    pub content: Map<String, Value>,
    parse: Parser,
}

type Parser = fn(&str) -> std::io::Result<Map<String, Value>>;

impl JsonFile {
    /// Reads the file. An absent or blank file counts as an empty object.
    pub fn read(path: &Path, edits: &mut Edits) -> Result<Self> {
        Self::read_with(path, |text| Ok(serde_json::from_str(text)?), edits)
    }

    /// As [`Self::read`], for a file that may have comments and trailing commas.
    pub fn read_jsonc(path: &Path, edits: &mut Edits) -> Result<Self> {
        Self::read_with(path, super::jsonc::parse, edits)
    }

    fn read_with(path: &Path, parse: Parser, edits: &mut Edits) -> Result<Self> {
        let text =
            edits.read(path)?.filter(|text| !text.trim().is_empty()).unwrap_or("{}\n".into());
        let content = parse(&text).with_context(|| edits::unreadable(path))?;
        Ok(Self { path: path.to_owned(), text, before: content.clone(), content, parse })
    }

    /// The error message for a setting that has the wrong type.
    pub fn unexpected(&self, setting: &str) -> String {
        format!(
            "`{setting}` in {} has a type that the agent does not accept, so it was left as it is; correct it first",
            self.path.display()
        )
    }

    /// The object under a top-level key, which is created if it is absent.
    pub fn object(&mut self, key: &str) -> Result<&mut Map<String, Value>> {
        let unexpected = self.unexpected(key);
        self.content.entry(key).or_insert(Map::new().into()).as_object_mut().context(unexpected)
    }

    /// Removes the object or list under these keys if it is empty, and any parent left empty.
    pub fn prune(&mut self, keys: &[&str]) {
        prune(&mut self.content, keys);
    }

    /// Adds the changes to `edits`, and returns whether there were any.
    pub fn save(self, edits: &mut Edits) -> Result<bool> {
        let Self { path, text, before, content, parse } = self;
        if content == before {
            return Ok(false);
        }
        let root = CstRootNode::parse(&text, &ParseOptions::default())
            .with_context(|| edits::unreadable(&path))?;
        patch_object(&root.object_value_or_set(), &before, &content);
        let text = if !before.is_empty() && !text.trim().contains('\n') {
            on_one_line(&root.to_string(), &text)
        } else {
            root.to_string()
        };
        ensure!(
            parse(&text).is_ok_and(|written| written == content),
            "{} has the same key twice, so it was left as it is; delete one of them first",
            path.display()
        );
        // A file that has only comments left still holds something of the user's.
        if content.is_empty() && !text.contains('/') {
            edits.remove_unless_linked(&path, &text)?;
        } else {
            edits.write(&path, &text)?;
        }
        Ok(true)
    }
}

/// Puts a patched object back on one line, with the spacing of the `original` line.
fn on_one_line(text: &str, original: &str) -> String {
    // Copy the spacing of the first key. It is the user's, since our keys are added at the end.
    let is_spaced = original.split_once("\":").is_some_and(|(_, rest)| rest.starts_with(' '));
    let mut joined = String::new();
    for line in text.trim_end().lines().map(str::trim) {
        let is_at_brace = joined.ends_with('{') || line.starts_with('}');
        if (joined.ends_with(',') && is_spaced) || (is_at_brace && original.starts_with("{ ")) {
            joined.push(' ');
        }
        joined.push_str(line);
    }
    joined + &original[original.trim_end().len()..]
}

fn prune(object: &mut Map<String, Value>, keys: &[&str]) {
    let Some((key, inner_keys)) = keys.split_first() else { return };
    let is_empty = match object.get_mut(*key) {
        Some(Value::Object(inner)) => {
            prune(inner, inner_keys);
            inner.is_empty()
        }
        Some(Value::Array(items)) => items.is_empty(),
        _ => false,
    };
    if is_empty {
        object.shift_remove(*key);
    }
}

fn patch_object(object: &CstObject, old: &Map<String, Value>, new: &Map<String, Value>) {
    for (key, old) in old {
        if new.get(key) == Some(old) {
            continue;
        }
        let Some(property) = object.get(key) else { continue };
        match new.get(key) {
            None => property.remove(),
            Some(new) if property.value().is_some_and(|node| patch(&node, old, new)) => {}
            Some(new) => property.set_value(input(new)),
        }
    }
    for (key, new) in new.iter().filter(|(key, _)| !old.contains_key(*key)) {
        object.append(key, input(new));
    }
}

/// Edits the array from `old` to `new`. Items that are in both keep their original text.
fn patch_array(array: &CstArray, old: &[Value], new: &[Value]) {
    let mut wanted = new.iter().peekable();
    for (nth, (node, item)) in array.elements().into_iter().zip(old).enumerate() {
        if wanted.next_if_eq(&item).is_some() {
            continue;
        }
        match wanted.next_if(|next| !old[nth..].contains(next)) {
            Some(changed) if patch(&node, item, changed) => {}
            Some(changed) => {
                array.insert(node.element_index().unwrap_or(nth), input(changed));
                node.remove();
            }
            None => node.remove(),
        }
    }
    for added in wanted {
        array.append(input(added));
    }
}

/// Patches a node in place. Returns false if the value must be replaced whole.
fn patch(node: &CstNode, old: &Value, new: &Value) -> bool {
    match (old, new, node.as_object(), node.as_array()) {
        (Value::Object(old), Value::Object(new), Some(object), _) => {
            patch_object(&object, old, new);
        }
        (Value::Array(old), Value::Array(new), _, Some(array)) => patch_array(&array, old, new),
        _ => return false,
    }
    true
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
