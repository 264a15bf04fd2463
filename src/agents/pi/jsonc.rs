//! Reading a JSON file of Pi's that may hold a key.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::system::files::{self, MIB};

/// An error gives only the line, because serde's own words quote the value.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    serde_json::from_slice(&plain_json(&files::read_text(path, 32 * MIB)?))
        .map_err(|error| io::Error::other(format!("line {} is not understood", error.line())))
}

/// Without the `//` comments and trailing commas that Pi allows.
fn plain_json(text: &str) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.bytes().peekable();
    let mut in_string = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if in_string => {
                plain.push(byte);
                plain.extend(bytes.next());
                continue;
            }
            b'"' => in_string = !in_string,
            b'/' if !in_string && bytes.peek() == Some(&b'/') => {
                while bytes.next_if(|next| *next != b'\n').is_some() {}
                continue;
            }
            b'}' | b']' if !in_string => {
                if let Some(comma @ b',') =
                    plain.iter_mut().rfind(|last| !last.is_ascii_whitespace())
                {
                    *comma = b' ';
                }
            }
            _ => {}
        }
        plain.push(byte);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_trailing_commas_go_and_strings_stay() {
        let plain = plain_json("{\"a\": \"http://x\\\",]\", // why\n \"b\": [1,],\n}");
        let value: serde_json::Value = serde_json::from_slice(&plain).unwrap();
        assert_eq!(value, serde_json::json!({"a": "http://x\",]", "b": [1]}));
    }
}
