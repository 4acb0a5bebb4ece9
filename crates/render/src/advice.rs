//! The wording that text, Markdown and a notebook share for something to fix.

use devprof_table::{Advice, percent};
use devprof_text::duration;

pub(crate) fn headline(advice: &Advice) -> String {
    if let Some(size) = &advice.size {
        return format!("{}: {size}, on {}", advice.name, advice.whole);
    }
    let mut headline = format!(
        "{}: up to {}, {} of {}",
        advice.name,
        duration(advice.gain_ns as f64),
        percent(advice.share),
        advice.whole
    );
    if advice.predicted_gain_ns == Some(0) {
        headline += "; predicted to gain nothing alone";
    } else if let Some(ns) = advice.predicted_gain_ns {
        headline += &format!("; predicted {}", duration(ns as f64));
        if advice.has_knock_on_gains {
            headline += " with what it lets overlap";
        }
    }
    headline
}
