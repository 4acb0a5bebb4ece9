use std::process::ExitCode;

use anyhow::Result;
use devprof_device::Api;
use serde_json::json;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let (mut devices, mut missing) = (Vec::new(), Vec::new());
        for api in Api::ALL {
            match api.devices() {
                Ok(found) => devices.extend(found),
                Err(why) => missing.push((api, why.to_string())),
            }
        }
        if self.json {
            let missing: Vec<_> =
                missing.iter().map(|(api, reason)| json!({"api": api, "reason": reason})).collect();
            output::json(&json!({"schema": 1, "devices": devices, "missing": missing}))?;
        } else {
            output::text(&devprof_render::devices(
                &devices,
                &missing,
                output::style_for(&std::io::stdout(), usize::MAX),
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
