//! A [`Report`] as text.

mod capture;
mod device;
mod host;

use devprof_analysis::Report;

use crate::page::{Page, Style};

/// A part of the report that can be asked for alone.
#[derive(Clone, Copy)]
pub struct Section {
    pub name: &'static str,
    print: fn(&mut Page, &Report),
}

impl Section {
    /// In the order of the page.
    pub const ALL: &[Self] = &[
        Self { name: "unfinished", print: capture::unfinished },
        Self { name: "devices", print: device::devices },
        Self { name: "steps", print: host::steps },
        Self { name: "kernels", print: device::kernels },
        Self { name: "ops", print: host::ops },
        Self { name: "copies", print: device::copies },
        Self { name: "fallbacks", print: host::fallbacks },
        Self { name: "ranges", print: host::ranges },
        Self { name: "calls", print: host::calls },
        Self { name: "latency", print: device::latency },
        Self { name: "memory", print: device::memory },
        Self { name: "counters", print: host::counters },
        Self { name: "instants", print: host::instants },
    ];
}

/// How complete the capture is, and then the sections named in `only`, or all if it is empty.
pub fn report(report: &Report, only: &[String], style: Style) -> String {
    let mut page = Page::new(style);
    capture::verdict(&mut page, report);
    for section in
        Section::ALL.iter().filter(|section| only.is_empty() || only.iter().any(|name| name == section.name))
    {
        (section.print)(&mut page, report);
    }
    page.finish()
}

/// A name with whatever sets its row apart.
fn label(name: &str, shape: Option<&str>, graph: bool) -> String {
    [Some(name), shape, graph.then_some("(graph)")].into_iter().flatten().collect::<Vec<_>>().join(" ")
}
