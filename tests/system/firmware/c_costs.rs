//! The instruction, flash, RAM and stack costs of the C API. With `--nocapture` the tests print Markdown tables.

use crate::c_programs::{CrossBuild, parse_bytes};
use crate::costs::count_instructions;
use crate::qemu::{M0, M4F};
use object::{Object, ObjectSection};

const SOURCE: &str = "tests/device/c/costs.c";
const FEATURES: [&str; 15] = [
    "sketch",
    "sketch_with_quantiles",
    "sketch_with_density",
    "sketch_with_frames",
    "sketch_with_persistence",
    "range_sketch",
    "pair_sketch_with_frames",
    "row_frames",
    "detector",
    "detector_with_frames",
    "detector_with_persistence",
    "predictor",
    "predictor_with_persistence",
    "knn",
    "knn_with_persistence",
];
/// As in `costs.c`.
const SAMPLE_COUNT: f64 = 20_000.0;
/// Under `-icount shift=7`.
const MICROSECONDS_PER_INSTRUCTION: f64 = 0.128;

/// Returns the flash and RAM bytes of the program that runs `function`, and the numbers that it prints.
fn run_function(build: &CrossBuild, function: &str) -> ([u64; 2], Vec<u32>) {
    let program = build.link_program(&[&format!("-Wl,--defsym=run_feature={function}")]);
    let bytes = std::fs::read(&program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let get_size = |name| {
        file.section_by_name(name)
            .map_or(0, |section| section.size())
    };
    let parse_number = |line: &String| u32::from_le_bytes(parse_bytes(line).try_into().unwrap());
    (
        [
            get_size(".text") + get_size(".rodata") + get_size(".data"),
            get_size(".bss"),
        ],
        build
            .run_program(&program)
            .iter()
            .map(parse_number)
            .collect(),
    )
}

#[test]
fn a_c_insert_meets_its_overhead_budget() {
    println!("\n| mean instructions | Rust | C |\n|---|--:|--:|");
    for (chip, ticks_per_microsecond, max_overhead) in [(M4F, 168.0, 10.0), (M0, 16.0, 12.0)] {
        let (_, tick_counts) = run_function(
            &CrossBuild::compile_source(SOURCE, chip, "release"),
            "count_insert_ticks",
        );
        let rust_counts = count_instructions(chip);
        for (name, ticks) in ["insert, no range", "insert, declared range"]
            .into_iter()
            .zip(&tick_counts[1..])
        {
            let c_mean = f64::from(ticks - tick_counts[0])
                / SAMPLE_COUNT
                / ticks_per_microsecond
                / MICROSECONDS_PER_INSTRUCTION;
            let rust_mean = rust_counts
                .iter()
                .find(|row| row.name == name)
                .unwrap()
                .mean;
            println!(
                "| {name}, {} | {rust_mean} | {} |",
                chip.target,
                c_mean.ceil()
            );
            assert!(c_mean <= rust_mean as f64 + max_overhead, "{name}");
        }
    }
}

#[test]
fn each_c_feature_has_bounded_stack_usage() {
    println!("\n| feature | flash | flash, `small` | RAM | stack |\n|---|--:|--:|--:|--:|");
    let builds =
        ["release", "small"].map(|profile| CrossBuild::compile_source(SOURCE, M4F, profile));
    let baselines = builds
        .each_ref()
        .map(|build| run_function(build, "use_nothing").0);
    for feature in FEATURES {
        let [(sizes, stack), (small_sizes, small_stack)] = builds
            .each_ref()
            .map(|build| run_function(build, &format!("use_{feature}")));
        let stack_bytes = stack[0].max(small_stack[0]);
        let (flash_bytes, small_flash_bytes) =
            (sizes[0] - baselines[0][0], small_sizes[0] - baselines[1][0]);
        println!(
            "| {} | {flash_bytes} | {small_flash_bytes} | {} | {stack_bytes} |",
            feature.replace('_', " "),
            sizes[1]
        );
        assert!(stack_bytes <= 8 << 10, "{feature}");
    }
}
