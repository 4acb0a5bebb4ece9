//! The headings of the page that more than one file refers to.

pub(crate) const WHERE_THE_TIME_WENT: &str = "Where the time went";
pub(crate) const CALLS: &str = "Calls";
pub(crate) const HOST: &str = "What the host did";
pub(crate) const OTHER: &str = "Other";
pub(crate) const RANKS: &str = "Ranks";
pub(crate) const SERVING: &str = "Phases and requests";
pub(crate) const STEPS: &str = "Steps";
/// The page also draws the rates as a roofline chart.
pub(crate) const ROOFLINE: &str = "Roofline";
pub(crate) const MODULES: &str = "Modules";
