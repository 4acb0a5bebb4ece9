//! The names that rows get in a table.

use std::collections::BTreeSet;

use devprof_trace::{DetailsId, Trace};

use crate::owner::Owner;

/// Names processes by no more of their rank, host and pid than it takes to tell them apart.
#[derive(Clone, Copy)]
pub(crate) struct OwnerLabels {
    shows_rank: bool,
    shows_host: bool,
    shows_pid: bool,
}

impl OwnerLabels {
    pub(crate) fn among<'a>(owners: impl IntoIterator<Item = &'a Owner>) -> Self {
        let distinct = Vec::from_iter(BTreeSet::from_iter(owners));
        let mut labels = Self {
            shows_rank: distinct.len() > 1,
            shows_host: false,
            shows_pid: false,
        };
        for (a, b) in distinct.iter().zip(distinct.iter().skip(1)) {
            if a.rank == b.rank {
                labels.shows_host |= a.host != b.host;
                labels.shows_pid |= a.host == b.host;
            }
        }
        labels
    }

    /// Puts the process before `name`, if there are several processes.
    pub(crate) fn label(self, owner: &Owner, name: &str) -> String {
        let mut parts = Vec::new();
        if self.shows_rank
            && let Some(rank) = owner.rank
        {
            parts.push(format!("rank {rank}"));
        }
        if self.shows_host
            && let Some(host) = &owner.host
        {
            parts.push(host.clone());
        }
        if self.shows_pid
            && let Some(pid) = owner.pid
        {
            parts.push(format!("pid {pid}"));
        }
        parts.push(name.into());
        parts.retain(|part| !part.is_empty());
        parts.join(", ")
    }

    pub(crate) fn device(self, owner: &Owner, id: u32, name: Option<&str>) -> String {
        match name {
            Some(name) => self.label(owner, &format!("{id}: {name}")),
            None => self.label(owner, &format!("device {id}")),
        }
    }
}

/// What follows a name in text to set its row apart from others of that name.
pub(crate) fn name_suffix(shape: Option<&str>, is_in_graph: bool) -> String {
    let mut suffix = String::new();
    if let Some(shape) = shape {
        suffix += &format!(" {shape}");
    }
    if is_in_graph {
        suffix += " (graph)";
    }
    suffix
}

/// Writes a name in an NVTX domain as Nsight Systems does.
pub(crate) fn in_domain(name: &str, domain: Option<&str>) -> String {
    match domain {
        Some(domain) => format!("{domain}:{name}"),
        None => name.into(),
    }
}

/// Writes the file and the line of some details, as in `train.py:12`.
pub(crate) fn source_line(trace: &Trace, details: DetailsId) -> Option<String> {
    let details = &trace.details[details as usize];
    Some(format!("{}:{}", &trace.names[details.file?], details.line?))
}

/// Shortens a line of source for a terminal. The JSON has its whole path.
pub(crate) fn without_folders(source: &str) -> &str {
    source.rsplit(['/', '\\']).next().unwrap_or(source)
}

/// Joins the parts of a sentence, as in `a, b and c`.
pub(crate) fn listed(parts: &[String]) -> String {
    match parts {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => parts.concat(),
    }
}

pub(crate) fn time(ns: i64) -> String {
    devprof_text::duration(ns as f64)
}

/// Prints a time with its sign, also if that is a plus.
pub(crate) fn signed_time(ns: i64) -> String {
    let sign = if ns > 0 { "+" } else { "" };
    format!("{sign}{}", time(ns))
}

pub(crate) fn plus_or_minus(ns: i64) -> String {
    format!("±{}", time(ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(rank: Option<u32>, host: &str, pid: i64) -> Owner {
        let host = Some(host.into());
        Owner {
            rank,
            host,
            pid: Some(pid),
        }
    }

    fn label_of_first(owners: &[Owner]) -> String {
        OwnerLabels::among(owners).label(&owners[0], "step 1")
    }

    #[test]
    fn a_process_is_named_by_what_sets_it_apart() {
        assert_eq!(label_of_first(&[owner(Some(0), "a", 7)]), "step 1");
        let ranks = [owner(Some(0), "a", 7), owner(Some(1), "b", 8)];
        assert_eq!(label_of_first(&ranks), "rank 0, step 1");
        let hosts = [owner(None, "a", 7), owner(None, "b", 8)];
        assert_eq!(label_of_first(&hosts), "a, step 1");
        let children = [owner(None, "a", 7), owner(None, "a", 8)];
        assert_eq!(label_of_first(&children), "pid 7, step 1");
    }
}
