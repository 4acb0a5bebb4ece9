//! Converting a run, or a selection from it, to another format.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use devprof_analysis::{Options, Summary, cut, cut_with_labels};
use devprof_codec::CompressedWriter;
use devprof_formats::export::{Chrome, Csv, Format, Perfetto};
use devprof_formats::import::{self, Graphs};
use devprof_trace::{Part, Trace};

use crate::error::Error;
use crate::output::{NewFile, NewFolder, OutputError, check_is_not_input};
use crate::reader::Reader;
use crate::selection::Selection;
use crate::speedscope;

#[derive(Clone, Copy)]
pub enum ExportFormat {
    Perfetto,
    Chrome,
    /// A devprof trace folder.
    Parquet,
    Csv,
    /// The model's tree, and not the events.
    Speedscope,
}

impl ExportFormat {
    fn from_file_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "gz" | "zst" => Self::from_file_name(&path.with_extension("")),
            "pftrace" | "perfetto-trace" | "perfetto" => Some(Self::Perfetto),
            "json" if path.with_extension("").extension() == Some("speedscope".as_ref()) => {
                Some(Self::Speedscope)
            }
            "json" => Some(Self::Chrome),
            "devprof" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            _ => None,
        }
    }
}

pub struct ExportOptions {
    /// The file or folder to make, or `-` for stdout.
    pub output: PathBuf,
    /// By default, the format follows from the ending of `output`.
    pub format: Option<ExportFormat>,
    /// Replaces what is at `output`, unless that is an input.
    pub force: bool,
    pub selection: Selection,
    /// The traces in which the graphs were captured. If there are none, they are looked for.
    pub graphs: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Exported {
    pub spans: u64,
    /// These say what is known to be missing from the export.
    pub warnings: Vec<String>,
}

/// Writes the traces of one run, part by part. The output appears whole or not at all.
pub fn export(paths: &[PathBuf], options: &ExportOptions) -> Result<Exported, Error> {
    let analysis = options.selection.to_options()?;
    let format = options
        .format
        .or_else(|| ExportFormat::from_file_name(&options.output));
    let format = format.ok_or(Error::UnknownFormat)?;
    check_is_not_input(&options.output, &[paths, &options.graphs].concat())?;
    let graphs = Graphs::new(&options.graphs)?;
    // An export carries its inputs' fingerprints, so that it is skipped when it is read beside
    // them.
    let fingerprints = import::fingerprints(&graphs.find_run(paths)?);

    let exporter = Exporter {
        paths,
        graphs,
        analysis,
        output: &options.output,
        force: options.force,
    };
    match format {
        ExportFormat::Perfetto => exporter.write_file(Perfetto::default()),
        ExportFormat::Chrome => exporter.write_file(Chrome::made_from(fingerprints)),
        ExportFormat::Csv => exporter.write_csv(),
        ExportFormat::Speedscope => exporter.write_speedscope(),
        ExportFormat::Parquet => exporter.write_folder(&fingerprints),
    }
}

struct Exporter<'a> {
    paths: &'a [PathBuf],
    graphs: Graphs,
    analysis: Options,
    output: &'a Path,
    force: bool,
}

impl Exporter<'_> {
    /// Makes the output from what `write` writes, unless that fails.
    fn with_file(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<Exported, Error>,
    ) -> Result<Exported, Error> {
        let file = NewFile::create(self.output, self.force)?;
        let mut writer = self.written(CompressedWriter::for_path(self.output, file))?;
        let exported = write(&mut writer)?;
        self.written(writer.finish())?.commit()?;
        Ok(exported)
    }

    fn written<T>(&self, outcome: io::Result<T>) -> Result<T, Error> {
        Ok(outcome.map_err(|cause| OutputError::from_io(self.output, cause))?)
    }

    fn write_file(&self, mut format: impl Format) -> Result<Exported, Error> {
        self.with_file(|out| {
            let exported = self.for_each_part(&mut |trace| self.written(format.add(trace, out)))?;
            self.written(format.finish(out))?;
            Ok(exported)
        })
    }

    fn write_csv(&self) -> Result<Exported, Error> {
        let mut csv = Csv::default();
        self.with_file(|out| {
            self.for_each_prepared_part(
                |trace| cut_with_labels(trace, &self.analysis),
                |trace, labels| self.written(csv.add(trace, &labels, out)),
            )
        })
    }

    /// The parts are not cut, since work at the edge of a piece would lose the modules around it.
    fn write_speedscope(&self) -> Result<Exported, Error> {
        self.with_file(|out| {
            let mut all = Summary::default();
            let mut exported = self.for_each_prepared_part(
                |trace| {
                    let summary = Summary::of(&trace, &self.analysis);
                    (trace, summary)
                },
                |_, summary| {
                    all = std::mem::take(&mut all).merge(summary);
                    Ok(())
                },
            )?;
            let report = all.into_report(&self.analysis);
            if report.tree.is_empty() {
                return Err(Error::NoTree);
            }
            let outermost = report.tree.iter().filter(|node| node.depth == 0);
            exported.spans = outermost.map(|node| node.count).sum();
            self.written(speedscope::write(&report.tree, out))?;
            Ok(exported)
        })
    }

    fn write_folder(&self, fingerprints: &[String]) -> Result<Exported, Error> {
        let folder = NewFolder::create(self.output, self.force, fingerprints)?;
        let mut part_number = 0;
        let exported = self.for_each_part(&mut |trace| {
            Part::new(folder.draft_path(), part_number).store(trace)?;
            part_number += 1;
            Ok(())
        })?;
        folder.commit()?;
        Ok(exported)
    }

    /// Calls `write` with each part that the selection leaves anything of.
    fn for_each_part(
        &self,
        write: &mut dyn FnMut(&Trace) -> Result<(), Error>,
    ) -> Result<Exported, Error> {
        self.for_each_prepared_part(
            |trace| (cut(trace, &self.analysis), ()),
            |trace, ()| write(trace),
        )
    }

    /// `prepare` runs on several parts at once, and what else it returns goes to `write`.
    fn for_each_prepared_part<T: Send>(
        &self,
        prepare: impl Fn(Trace) -> (Trace, T) + Sync,
        mut write: impl FnMut(&Trace, T) -> Result<(), Error>,
    ) -> Result<Exported, Error> {
        let mut exported = Exported::default();
        let mut has_any_part = false;
        let skipped =
            Reader::new(self.paths, &self.graphs).read_run(prepare, |(trace, prepared)| {
                if self.analysis.selects() && has_no_events(&trace) {
                    return Ok(());
                }
                has_any_part = true;
                exported.spans += trace.spans.len() as u64;
                if exported.warnings.is_empty()
                    && let Some(gap) = trace.capture.gaps.first()
                {
                    exported
                        .warnings
                        .push(format!("the capture is incomplete: {gap}"));
                }
                write(&trace, prepared)
            })?;
        if !has_any_part {
            return Err(Error::NothingSelected);
        }
        exported.warnings.extend(skipped.warnings());
        Ok(exported)
    }
}

fn has_no_events(trace: &Trace) -> bool {
    let has_no_measurements = trace.memory.is_empty() && trace.counters.is_empty();
    trace.spans.is_empty() && has_no_measurements && trace.samples.is_empty()
}
