//! Applies steps to executions, and warns about those that are going wrong.

mod check;
pub mod meters;
mod reduce;
pub mod review;
#[cfg(test)]
mod tests;

pub use self::check::nesting;
pub use self::reduce::{apply, trim};
