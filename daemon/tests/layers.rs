//! The daemon's modules import only from lower layers, so their graph has no cycle.

use regex::Regex;
use std::fs;
use std::path::{Path, PathBuf};

/// The top-level modules, lowest layer first.
const LAYERS: &[&[&str]] = &[
    &["types"],
    &["mqtt"],
    &["decode", "transform", "report", "state"],
    &["input", "model"],
    &["history"],
    &["output"],
    &["plan"],
    &["config", "pipeline"],
    &["cli"],
    &["lib", "main"],
];

fn find_layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// Returns the first segment of every path in `source` that starts at the crate root.
fn list_imported_modules(source: &str, module_depth: usize) -> Vec<String> {
    let root = format!(r"(?m)(?:\bcrate::|^use (?:super::){{{module_depth}}})");
    let path_pattern = Regex::new(&format!(r"{root}(?:(\w+)|\{{([^;]*)\}};)")).unwrap();
    let nested_group = Regex::new(r"\{[^{}]*\}").unwrap();
    let code = Regex::new("//.*").unwrap().replace_all(source, "");
    let mut modules = Vec::new();
    for captures in path_pattern.captures_iter(&code) {
        let paths = captures.get(1).or(captures.get(2)).unwrap().as_str();
        for path in nested_group.replace_all(paths, "").split(',') {
            modules.extend(path.trim().split("::").next().map(String::from));
        }
    }
    modules
}

#[test]
fn modules_import_only_from_lower_layers() {
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let pattern = glob::Pattern::escape(source_directory.to_str().unwrap()) + "/**/*.rs";
    let files: Vec<PathBuf> = glob::glob(&pattern).unwrap().flatten().collect();
    assert!(!files.is_empty());
    let mut violations = Vec::new();
    for file in files {
        let module_path = file
            .strip_prefix(&source_directory)
            .unwrap()
            .with_extension("");
        let segments: Vec<_> = module_path.iter().filter(|&name| name != "mod").collect();
        let module = segments[0].to_str().unwrap();
        let layer = find_layer(module).unwrap_or_else(|| panic!("add `{module}` to LAYERS"));
        for imported in list_imported_modules(&fs::read_to_string(&file).unwrap(), segments.len()) {
            if imported != module && find_layer(&imported) >= Some(layer) {
                violations.push(format!("{} imports {imported}", module_path.display()));
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn imports_are_found_in_every_spelling() {
    let source =
        "use crate::{a::{b, c}, d};\nuse super::super::e::F;\nlet g = crate::h::i(); // crate::j";
    assert_eq!(list_imported_modules(source, 2), ["a", "d", "e", "h"]);
}
