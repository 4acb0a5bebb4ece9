//! Builds the library that is loaded into recorded programs, for the binary to embed.
//!
//! Stable cargo cannot depend on another crate's shared library, so this runs a cargo of its own on a
//! generated crate. The crates that go into it tell where their source is through `links` metadata, which
//! works from a checkout, from git and from a registry.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Set it to check code for a target that cannot be linked here. The binary then records no device API.
const SKIP: &str = "DEVPROF_SKIP_INJECT";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"))
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-env-changed={SKIP}");
    let out = PathBuf::from(variable("OUT_DIR"));
    let embedded = out.join("inject");
    if env::var_os(SKIP).is_some() || env::var_os("CARGO_CFG_UNIX").is_none() {
        return fs::write(embedded, []);
    }

    let shim = out.join("shim");
    fs::create_dir_all(&shim)?;
    fs::write(shim.join("Cargo.toml"), manifest())?;
    fs::write(shim.join("lib.rs"), "extern crate devprof_inject;\n")?;
    let here = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    if let Some(lock) =
        here.ancestors().take(3).map(|folder| folder.join("Cargo.lock")).find(|lock| lock.exists())
    {
        fs::write(shim.join("Cargo.lock"), fs::read(lock)?)?;
    }

    // The outer build has usually fetched all that is needed.
    let built = cargo(&shim).arg("--offline").output()?.status.success() || cargo(&shim).status()?.success();
    assert!(built, "the injected library did not build; set {SKIP}=1 to do without recording device APIs");
    let extension = if variable("CARGO_CFG_TARGET_VENDOR") == "apple" { "dylib" } else { "so" };
    let library = shim.join(format!("target/{}/release/libdevprof_shim.{extension}", variable("TARGET")));
    fs::copy(library, embedded).map(drop)
}

fn manifest() -> String {
    let [inject, metal, record, text] = ["INJECT", "METAL", "RECORD", "TEXT"].map(|name| {
        let source = variable(&format!("DEP_DEVPROF_{name}_SOURCE"));
        println!("cargo::rerun-if-changed={source}");
        format!("\"{}\"", source.replace('\\', "\\\\").replace('"', "\\\""))
    });
    format!(
        r#"
        [package]
        name = "devprof-shim"
        edition = "2024"

        [lib]
        path = "lib.rs"
        crate-type = ["cdylib"]

        [dependencies]
        devprof-inject.path = {inject}

        [patch.crates-io]
        devprof-metal.path = {metal}
        devprof-record.path = {record}
        devprof-text.path = {text}

        [profile.release]
        lto = true
        codegen-units = 1
        strip = "debuginfo"

        # It is all declarations.
        [profile.release.package.ash]
        opt-level = 1

        [workspace]
        "#
    )
}

fn cargo(shim: &Path) -> Command {
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["build", "--release", "--target", &variable("TARGET"), "--manifest-path"])
        .arg(shim.join("Cargo.toml"));
    // The outer cargo holds the lock of its own folders.
    cargo.env("CARGO_TARGET_DIR", shim.join("target")).env("CARGO_BUILD_BUILD_DIR", shim.join("target"));
    // Hooks catch their own panics, whatever the outer build does with them.
    cargo.env("CARGO_PROFILE_RELEASE_PANIC", "unwind").env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo
}
