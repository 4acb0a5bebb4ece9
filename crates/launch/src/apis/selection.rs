//! Deciding from `--api` which APIs are recorded, and switching their hooks on.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use devprof_record::settings;
use serde::{Deserialize, Serialize};

use super::descriptor::Api;
use super::hook_options::HookOptions;
use super::list::ALL;
use super::setup::{Hook, Setup};
use super::{metal, torch};
use crate::error::Error;
use crate::library;

/// One value of `--api`.
#[derive(Clone, Copy)]
pub enum ApiChoice {
    Api(&'static Api),
    /// Turns the default APIs off, without naming another.
    None,
}

impl ApiChoice {
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().copied().map(Self::Api).chain([Self::None])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Api(api) => api.name,
            Self::None => "none",
        }
    }

    pub fn help(self) -> &'static str {
        match self {
            Self::Api(api) => api.help,
            Self::None => {
                "No device API; only samples, and the spans that the program marks itself"
            }
        }
    }

    fn api(self) -> Option<&'static Api> {
        match self {
            Self::Api(api) => Some(api),
            Self::None => None,
        }
    }
}

impl fmt::Display for ApiChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The hooks that were switched on for a program.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Hooks {
    api_names: Vec<String>,
    /// Sentences that say what cannot be recorded, why, and what to do about it.
    pub(crate) gaps: Vec<String>,
}

impl Hooks {
    pub(crate) fn is_on(&self, api: &Api) -> bool {
        self.api_names.iter().any(|name| name == api.name)
    }
}

/// The APIs that the user wants.
struct Selection {
    requested: Vec<&'static Api>,
    includes_defaults: bool,
}

impl Selection {
    fn new(choices: &[ApiChoice], options: &HookOptions) -> Self {
        let mut requested: Vec<_> = choices.iter().filter_map(|choice| choice.api()).collect();
        if !options.torch_extras.is_empty() {
            requested.push(&torch::API);
        }
        // An API such as PyTorch launches its kernels through another, so alone it is an addition.
        let is_addition = |choice: &ApiChoice| choice.api().is_some_and(|api| !api.is_default);
        Self {
            requested,
            includes_defaults: choices.iter().all(is_addition),
        }
    }

    fn requests(&self, api: &Api) -> bool {
        self.requested.iter().any(|other| other.name == api.name)
    }

    fn includes(&self, api: &Api) -> bool {
        self.requests(api) || (self.includes_defaults && api.is_default)
    }

    fn check_available(&self) -> Result<(), Error> {
        for api in &self.requested {
            if let Some(reason) = api.why_unavailable() {
                return Err(Error::ApiUnavailable {
                    api: api.name,
                    reason,
                });
            }
        }
        Ok(())
    }

    /// Returns the path of the injected library, or `None` if the recording does without it.
    fn unpack_library(&self) -> Result<Option<PathBuf>, Error> {
        if !library::is_embedded() {
            return Ok(None);
        }
        match library::unpack() {
            // With `--api none`, only a program that uses the C header would load the library.
            Err(_) if self.requested.is_empty() && !self.includes_defaults => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

/// Sets up the environment of `command` so that the chosen APIs are recorded.
pub(crate) fn switch_on(
    command: &mut Command,
    executable: &Path,
    choices: &[ApiChoice],
    options: &HookOptions,
) -> Result<Hooks, Error> {
    let selection = Selection::new(choices, options);
    selection.check_available()?;
    let mut hooks = Hooks::default();
    if let Some(library) = selection.unpack_library()? {
        command.env(settings::LIBRARY, &library);
        for api in ALL {
            if !selection.includes(api) || !api.is_available() {
                continue;
            }
            let mut setup = Setup {
                command,
                executable,
                library: &library,
                options,
                is_requested: selection.requests(api),
                gaps: &mut hooks.gaps,
            };
            if (api.switch_on)(&mut setup)? == Hook::On {
                hooks.api_names.push(api.name.into());
            }
        }
    }
    options.apply(command)?;
    metal::check_gputrace(options, hooks.is_on(&metal::API))?;
    Ok(hooks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn included(names: &[&str]) -> Vec<&'static str> {
        let choices: Vec<_> = ApiChoice::all()
            .filter(|api| names.contains(&api.name()))
            .collect();
        let selection = Selection::new(&choices, &HookOptions::default());
        ALL.iter()
            .filter(|api| selection.includes(api))
            .map(|api| api.name)
            .collect()
    }

    #[test]
    fn torch_alone_adds_to_the_defaults_and_any_other_choice_replaces_them() {
        let defaults = included(&[]);
        assert!(defaults.contains(&"cuda") && !defaults.contains(&"torch"));
        assert_eq!(included(&["torch"]).len(), defaults.len() + 1);
        assert_eq!(included(&["torch", "cuda"]), ["cuda", "torch"]);
        assert_eq!(included(&["torch", "none"]), ["torch"]);
        assert!(included(&["none"]).is_empty());
    }
}
