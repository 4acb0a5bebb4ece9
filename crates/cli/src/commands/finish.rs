use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::input;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Trace folders. `report` reads them as they are; this makes them smaller, and readable by DuckDB
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
}

impl Arguments {
    pub(crate) fn run(self) -> Result<ExitCode> {
        input::parts(&self.traces)?.iter().try_for_each(|part| part.finish())?;
        Ok(ExitCode::SUCCESS)
    }
}
