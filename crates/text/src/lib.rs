//! Internal to devprof: converts sizes, times and untrusted names to and from the text that people
//! read and type, and masks the secrets in command lines.

mod bounded;
mod libraries;
mod parse;
mod print;
mod secrets;
mod symbol;

pub use bounded::read_small;
pub use libraries::{is_library, is_native_library};
pub use parse::{ParseError, parse_duration, parse_percent, parse_size};
pub use print::{
    bytes, count, counted, duration, flop_rate, needs_escaping, printable, quoted, rate, short_id,
    stable_hash,
};
pub use secrets::{command_line, mask_secrets};
pub use symbol::simplify_symbol;
