//! Lists the reasons why work on a queue may be counted but not timed.

/// The message of each variant ends a warning, in which "it" is the queue.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Untimed {
    #[error("it has no timestamps")]
    NoTimestamps,
    #[error("its device is a group of several")]
    DeviceGroup,
    #[error("it cannot reset queries, and the program has turned hostQueryReset off")]
    NoHostQueryReset,
    #[error("it cannot reset queries, and a command buffer is for simultaneous use")]
    SimultaneousUse,
    #[error("it is protected")]
    ProtectedPool,
    #[error("its submit is protected, or names devices of a group")]
    UnextendableSubmit,
    #[error("one command buffer was in flight on two queues at once")]
    InFlightTwice,
    #[error("the device had no memory for timestamps")]
    OutOfMemory,
    #[error("a command buffer was recorded before the window opened")]
    StandingBy,
}
