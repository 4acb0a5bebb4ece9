//! A kernel's source, and all that its compiled form depends on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What all configurations share.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Code {
    /// Absolute.
    pub path: PathBuf,
    pub text: String,
    pub entry: String,
    pub options: Vec<String>,
    /// Searched after the folder of `path`.
    pub includes: Vec<PathBuf>,
}

pub struct Source<'a> {
    pub code: &'a Code,
    /// Names, and values as the language writes them.
    pub definitions: Vec<(&'a str, String)>,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Copy)]
pub enum Parameter {
    Buffer,
    /// With its type in C.
    Scalar(&'static str),
}

impl Code {
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.path.parent().into_iter().chain(self.includes.iter().map(PathBuf::as_path))
    }

    pub(crate) fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().replace(['"', '\\'], "_")
    }

    /// A hash of the text, the options and every file that it may include from the user's folders. `None` if
    /// a macro names one, which only the compiler could follow.
    pub fn fingerprint(&self) -> Option<String> {
        let (mut hash, mut seen) = (blake3::Hasher::new(), BTreeSet::new());
        hash.update(format!("{:?}", (&self.entry, &self.options)).as_bytes());
        let words: Vec<_> = self.options.iter().flat_map(|option| option.split_whitespace()).collect();
        // Any word of the options may be a folder to search, or a file to compile or link.
        let mut named: Vec<_> =
            words.iter().map(|word| PathBuf::from(word.trim_start_matches("-I"))).collect();
        for paths in
            ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().filter_map(std::env::var_os)
        {
            named.extend(std::env::split_paths(&paths));
        }
        let mut waiting = vec![(self.path.clone(), self.text.clone().into_bytes())];
        waiting.extend(
            named
                .iter()
                .filter(|path| path.is_file())
                .filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?))),
        );
        while let Some((path, bytes)) = waiting.pop() {
            hash.update(blake3::hash(&bytes).as_bytes());
            for line in String::from_utf8_lossy(&bytes).lines() {
                let directive = line
                    .trim_start()
                    .strip_prefix('#')
                    .and_then(|rest| rest.trim_start().strip_prefix("include"));
                let Some(rest) = directive else { continue };
                let name = rest.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()?;
                let folders =
                    path.parent().into_iter().chain(self.folders()).chain(named.iter().map(PathBuf::as_path));
                let files = folders
                    .filter_map(|folder| folder.join(name).canonicalize().ok())
                    .filter(|file| seen.insert(file.clone()));
                waiting.extend(files.filter_map(|file| Some((file.clone(), std::fs::read(file).ok()?))));
            }
        }
        Some(hash.finalize().to_hex().to_string())
    }
}

impl Source<'_> {
    /// The text for a language with C's preprocessor. Messages keep the lines of the user's file.
    pub(crate) fn with_macros(&self) -> String {
        let macros: String =
            self.definitions.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
        format!("{macros}#line 1 \"{}\"\n{}\n", self.code.file_name(), self.code.text)
    }
}
