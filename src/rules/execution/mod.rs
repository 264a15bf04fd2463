//! Executions: what their steps come to, and what is amiss in them.

mod check;
mod meters;
mod reduce;
pub mod review;
#[cfg(test)]
mod tests;

pub use self::check::nesting;
pub use self::reduce::{apply, trim};
