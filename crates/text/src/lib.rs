//! Internal to devprof: sizes, times and untrusted names, to and from the text that people read and type.

mod parse;
mod print;

pub use parse::{parse_duration, parse_size};
pub use print::{bytes, count, counted, duration, is_hazard, printable, rate};
