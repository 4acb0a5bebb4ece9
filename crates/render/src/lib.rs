//! Internal to devprof: results as text. It lays figures out, and computes none.

mod cell;
mod diff;
mod page;
mod report;
mod table;

pub use diff::{diff, diff_markdown};
pub use page::Style;
pub use report::{Section, report, summary};
