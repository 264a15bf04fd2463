//! Reading JSON files that may have comments and trailing commas, and may hold API keys.

use std::io;
use std::path::Path;

use jsonc_parser::ParseOptions;
use serde::de::DeserializeOwned;

use crate::system::files::{self, MIB};

/// The options match the agents' parsers, so that a file that they reject gives us no figures.
const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A parse error gives only the line number, because the parser's message could quote a secret.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    parse(&files::read_text(path, 32 * MIB)?)
}

pub fn parse<T: DeserializeOwned>(text: &str) -> io::Result<T> {
    jsonc_parser::parse_to_serde_value(text, &OPTIONS).map_err(|error| {
        io::Error::other(format!("line {} is not understood", error.line_display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_trailing_commas_go_and_strings_stay() {
        let value: serde_json::Value =
            parse("{\"a\": \"http://x\\\",]\", // why\n \"b\": [1,],\n}").unwrap();
        assert_eq!(value, serde_json::json!({"a": "http://x\",]", "b": [1]}));
    }

    #[test]
    fn deep_nesting_is_an_error_and_no_crash() {
        assert!(parse::<serde_json::Value>(&"[".repeat(100_000)).is_err());
    }
}
