//! Whether a candidate did what it should, and nothing else.

mod argument;
mod comparison;
mod guarded;

use std::fmt;

pub use argument::Argument;
pub(crate) use argument::Role;
pub(crate) use comparison::Limits;
pub use comparison::{Tolerance, compare};
pub use guarded::Guarded;
use serde::{Deserialize, Serialize};

/// What became of a candidate. Of several faults, the earliest here is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It passed every check.
    Ok,
    /// It could not be built.
    CompileError,
    /// The device refused to run it.
    LaunchError,
    /// It faulted, panicked or ended its process.
    Crashed,
    /// It did not end in time.
    TimedOut,
    /// It wrote before or after a buffer.
    OutOfBounds,
    /// It changed an input.
    InputModified,
    /// It left part of an output as it was.
    UnwrittenOutput,
    /// An output differs from the reference's.
    WrongOutput,
}

/// Why a candidate is not correct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejection {
    /// Never [`Verdict::Ok`].
    pub verdict: Verdict,
    /// All of this in words, or the compiler's or the driver's message.
    pub message: String,
    /// The argument's name.
    pub buffer: Option<String>,
    /// Of the first bad element, in row-major order. It is negative before the buffer.
    pub first_index: Option<i64>,
    /// The bad elements.
    pub count: Option<u64>,
    /// The largest absolute difference among them, if all are finite.
    pub worst_error: Option<f64>,
}

impl Verdict {
    /// As in JSON, such as `wrong_output`.
    pub fn name(self) -> &'static str {
        [
            "ok",
            "compile_error",
            "launch_error",
            "crashed",
            "timed_out",
            "out_of_bounds",
            "input_modified",
            "unwritten_output",
            "wrong_output",
        ][self as usize]
    }
}

impl Rejection {
    pub(crate) fn new(verdict: Verdict, message: impl ToString) -> Self {
        Self {
            verdict,
            message: message.to_string(),
            buffer: None,
            first_index: None,
            count: None,
            worst_error: None,
        }
    }

    /// `None` if there are no bad elements. `what` is what happened to them.
    fn of_elements(
        verdict: Verdict,
        name: &str,
        what: &str,
        mut bad: impl Iterator<Item = i64>,
    ) -> Option<Self> {
        let (first, count) = (bad.next()?, bad.count() as u64 + 1);
        let message = match count {
            1 => format!("{name}[{first}] was {what}"),
            _ => format!("{count} elements were {what}, from {name}[{first}] on"),
        };
        Some(Self {
            buffer: Some(name.into()),
            first_index: Some(first),
            count: Some(count),
            ..Self::new(verdict, message)
        })
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.verdict.name(), self.message)
    }
}

impl std::error::Error for Rejection {}
