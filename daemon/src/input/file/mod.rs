//! Files, glob patterns, pipes and standard input.

mod catalog;
mod content;
mod fingerprint;
mod finite;
mod follow;
mod rotation;
mod scanner;
mod source;
mod stream;
mod text;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::registry::InputType;
use super::source::{Input, InputKind, OpenContext};
use catalog::FileCatalog;
use finite::FiniteFiles;
use follow::Follower;
use scanner::PathScanner;

pub const INPUT_TYPE: InputType = InputType {
    matches_name: |_| true,
    open_inputs: open_files,
};

/// Whether an input name is a glob pattern. The name of an existing file is not.
pub fn is_glob_pattern(name: &str) -> bool {
    name.contains(['*', '?', '[']) && !Path::new(name).exists()
}

/// Returns the regular files that match `pattern`, sorted. As in a shell, wildcards skip hidden files.
fn expand_pattern(pattern: &str) -> Result<Vec<String>> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let paths =
        glob::glob_with(pattern, options).with_context(|| format!("cannot open {pattern}"))?;
    Ok(paths
        .flatten()
        .filter(|path| path.is_file())
        .filter_map(|path| path.into_os_string().into_string().ok())
        .collect())
}

fn open_files(names: &[&str], context: &OpenContext) -> Result<Vec<Input>> {
    let is_stdin = |name: &str| matches!(name, "-" | "/dev/stdin");
    let stdin_count = names.iter().filter(|name| is_stdin(name)).count();
    ensure!(stdin_count <= 1, "standard input can be read only once");
    let options = context.options;
    ensure!(
        options.follow || !options.from_end,
        "--from-end needs --follow"
    );
    let can_grow =
        |name: &str| is_glob_pattern(name) || !rotation::has_compression_suffix(Path::new(name));
    let is_following = options.follow && names.iter().any(|name| can_grow(name));
    let (mut patterns, mut expanded_names) = (Vec::new(), Vec::new());
    for &name in names {
        if !is_glob_pattern(name) {
            expanded_names.push(name.to_owned());
            continue;
        }
        let matches = expand_pattern(name)?;
        if is_following {
            patterns.push(name.to_owned());
        } else {
            ensure!(
                !matches.is_empty(),
                "cannot open {name}: no file matches this pattern"
            );
            expanded_names.extend(matches);
        }
    }

    let catalog = FileCatalog::new(context.saved_offsets.unwrap_or_default());
    let finite_files = Arc::new(FiniteFiles {
        catalog: catalog.clone(),
        paths: expanded_names
            .iter()
            .filter_map(|name| fs::canonicalize(name).ok())
            .collect(),
        directories: Default::default(),
        encoding: options.encoding,
        bytes_read: context.bytes_read.clone(),
    });
    let (mut inputs, mut followed_paths) = (Vec::new(), Vec::new());
    for name in expanded_names {
        if is_stdin(&name) {
            inputs.push(Input::Bytes(stream::open_stdin(context)?));
            continue;
        }
        let metadata = fs::metadata(&name).with_context(|| format!("cannot open {name}"))?;
        ensure!(
            !metadata.is_dir(),
            "{name} is a directory; specify the files in it"
        );
        if !metadata.is_file() {
            let path = name.clone();
            inputs.push(Input::Bytes(stream::open_pipe(
                &name,
                move || File::open(path),
                context,
            )));
            continue;
        }
        let file = File::open(&name).with_context(|| format!("cannot open {name}"))?;
        if is_following {
            check_followed_file(file).with_context(|| format!("cannot follow {name}"))?;
            followed_paths.push(name);
        } else {
            // A deleted file that is named by its descriptor has no canonical path.
            let (path, files) = (
                fs::canonicalize(&name).unwrap_or_else(|_| name.clone().into()),
                finite_files.clone(),
            );
            inputs.push(Input::from_streams(
                InputKind::Finite(metadata.len()),
                move |coordinator| files.read_input(&name, path, coordinator),
            ));
        }
    }
    if !followed_paths.is_empty() || !patterns.is_empty() {
        let scanner = PathScanner::new(followed_paths, patterns, catalog);
        let starts_at_end = options.from_end;
        inputs.push(Input::from_streams(
            InputKind::Followed,
            move |coordinator| Follower::new(scanner, starts_at_end, coordinator).follow_files(),
        ));
    }
    Ok(inputs)
}

fn check_followed_file(file: File) -> Result<()> {
    let mut start = Vec::new();
    file.take(16).read_to_end(&mut start)?;
    ensure!(
        !text::is_utf16(&start),
        "the file is UTF-16; --follow supports only UTF-8"
    );
    text::reject_binary_format(&start)
}
