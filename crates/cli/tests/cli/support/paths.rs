//! Where the project, the corpus and the files that tests build are.

use std::path::Path;

/// The binary under test.
pub(crate) const DEVPROF: &str = env!("CARGO_BIN_EXE_devprof");

/// Makes an absolute path from one that is relative to the top of the project.
pub(crate) fn project(path: &str) -> String {
    let cli_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    let top = cli_crate.ancestors().nth(2).unwrap();
    top.join(path).to_str().unwrap().into()
}

/// The path of something that `scripts/install-test-tools` installs.
pub(crate) fn test_tool(path: &str) -> String {
    project(&format!("target/test-tools/{path}"))
}

/// The path of something that the tests build. It is kept from one run to the next.
pub(super) fn built(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"))
}

/// The folder of real traces and tuning results. They are other people's data, so a clone lacks it.
pub(super) fn corpus_folder() -> String {
    std::env::var("DEVPROF_CORPUS").unwrap_or_else(|_| project("../shared"))
}
