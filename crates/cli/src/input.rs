//! The traces that a command is given.

use std::path::PathBuf;

use anyhow::Result;
use devprof_analysis::{Options, Report, Summary};
use devprof_trace::{Folder, Part};
use rayon::prelude::*;

/// The parts of these traces. A trace that is named twice counts once.
pub(crate) fn parts(paths: &[PathBuf]) -> Result<Vec<Part>> {
    let (mut parts, mut seen) = (Vec::new(), Vec::new());
    for path in paths {
        let (folder, real) = (Folder::open(path)?, path.canonicalize()?);
        if !seen.contains(&real) {
            parts.extend(folder.parts()?);
            seen.push(real);
        }
    }
    Ok(parts)
}

pub(crate) fn report(parts: &[Part], options: &Options) -> Result<Report> {
    let mut all = Summary::default();
    // A few at a time, so that memory goes with the processors and not with the ranks.
    for batch in parts.chunks(rayon::current_num_threads().min(8)) {
        let summaries: Result<Vec<_>> =
            batch.par_iter().map(|part| Ok(Summary::of(&part.load()?, options))).collect();
        all = summaries?.into_iter().fold(all, Summary::merge);
    }
    Ok(all.into_report(options))
}
