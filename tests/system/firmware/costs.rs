//! Instruction, flash and stack costs of the core. With `--nocapture` the tests print Markdown tables.
//!
//! Emulated instructions are counted, not timed, so the figures are the same on every run.

use crate::qemu::{Chip, M0, M4F, Qemu, build_package};
use object::{Object, ObjectSection, ObjectSymbol};
use std::path::Path;

const PACKAGE: &str = "tests/device";
/// The RAM size in `tests/device/memory.x`.
const RAM_BYTES: usize = 64 << 10;

pub struct InstructionCount {
    pub name: String,
    pub mean: u64,
    worst: u64,
}

pub fn count_instructions(chip: Chip) -> Vec<InstructionCount> {
    let program =
        build_package(PACKAGE, chip, "release", &["--bin", "instructions"]).join("instructions");
    let row = |line: String| match line.split('|').collect::<Vec<_>>()[..] {
        [name, mean, worst] => InstructionCount {
            name: name.into(),
            mean: mean.parse().unwrap(),
            worst: worst.parse().unwrap(),
        },
        _ => panic!("{line}"),
    };
    let mut qemu = Qemu::boot(chip, &program, &["-serial", "null", "-icount", "shift=7"]);
    qemu.read_lines().map(row).collect()
}

#[test]
fn inserts_meet_their_instruction_budgets() {
    let [m4f, m0] = [M4F, M0].map(count_instructions);
    println!(
        "\n| instructions | M4F mean | M4F worst | M0 mean | M0 worst |\n|---|--:|--:|--:|--:|"
    );
    for (m4f_row, m0_row) in m4f.iter().zip(&m0) {
        println!(
            "| {} | {} | {} | {} | {} |",
            m4f_row.name, m4f_row.mean, m4f_row.worst, m0_row.mean, m0_row.worst
        );
    }
    assert_eq!(m4f.len(), m0.len());
    let mean =
        |rows: &[InstructionCount], name| rows.iter().find(|row| row.name == name).unwrap().mean;
    assert!(mean(&m4f, "insert, declared range") <= 60);
    assert!(mean(&m4f, "insert, no range") <= 120);
    for row in m4f
        .iter()
        .filter(|row| row.name.starts_with("insert, no range"))
    {
        assert!(row.worst <= 600, "{}: {}", row.name, row.worst);
    }
    assert!(mean(&m0, "insert, declared range") <= 300);
}

/// The bytes of code and constants. Also asserts that no `f64` routine or allocator is linked.
pub fn measure_flash_bytes(program: &Path) -> u64 {
    let bytes = std::fs::read(program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let names: Vec<_> = file
        .symbols()
        .map(|symbol| symbol.name().unwrap())
        .collect();
    assert!(names.contains(&"Reset"), "the symbols were stripped");
    for name in names {
        let is_f64 = name.starts_with("__")
            && (name.contains("aeabi_d") || name.ends_with("2d") || name.contains("df"));
        assert!(!is_f64 && !name.contains("rust_alloc"), "{name} is linked");
    }
    let size = |name| {
        file.section_by_name(name)
            .map_or(0, |section| section.size())
    };
    size(".text") + size(".rodata") + size(".data")
}

#[test]
fn estimators_meet_their_flash_and_stack_budgets() {
    println!("\n| sketch, densities, quantiles and framing | flash | stack |\n|---|--:|--:|");
    let measure = |chip: Chip, profile| {
        let programs = build_package(
            PACKAGE,
            chip,
            profile,
            &["--bin", "footprint", "--bin", "bare"],
        );
        let flash = measure_flash_bytes(&programs.join("footprint"))
            - measure_flash_bytes(&programs.join("bare"));
        let mut qemu = Qemu::boot(chip, &programs.join("footprint"), &["-serial", "null"]);
        assert_eq!(qemu.read_lines().next().unwrap(), "done");
        let stack = qemu.measure_stack_bytes(RAM_BYTES);
        println!("| {}, {profile} | {flash} | {stack} |", chip.target);
        assert!(stack <= 8 << 10);
        flash
    };
    measure(M4F, "release");
    measure(M0, "small");
    assert!(measure(M4F, "small") <= 16 << 10);
}
