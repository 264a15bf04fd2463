//! Code that the agents share.

pub mod discovery;
pub mod extension;
pub mod flags;
pub mod input_box;
pub mod installed_program;
pub mod json_file;
pub mod jsonc;
pub mod pricing;
#[cfg(test)]
pub mod properties;
#[cfg(any(test, fuzzing))]
pub mod scratch;
pub mod transcript;
pub mod window;
