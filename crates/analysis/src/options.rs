/// What part of a trace to report on, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Nanoseconds since each part began.
    pub from_ns: Option<i64>,
    pub to_ns: Option<i64>,
    /// An empty list takes all, here and below.
    pub devices: Vec<u32>,
    pub ranks: Vec<u32>,
    pub pids: Vec<i64>,
    /// Named rows stay if they hold one of these, in any case.
    pub names: Vec<String>,
    /// Kernels and ops get a row for each shape.
    pub by_shape: bool,
    pub sort: Sort,
}

/// The order of named rows. Figures go from largest to smallest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sort {
    /// Device time, and then host time.
    #[default]
    Total,
    Host,
    Mean,
    Max,
    Count,
    Name,
}
