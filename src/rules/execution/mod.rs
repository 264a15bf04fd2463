//! Applies steps to executions, and warns about those that are going wrong.

mod check;
mod meters;
pub mod readings;
mod reduce;
pub mod review;
#[cfg(test)]
mod tests;

pub use self::check::nesting;
pub use self::reduce::{apply, trim};
